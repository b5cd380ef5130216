#include "cuda/attributes.hpp"

#include <ruda/codegen/detail/abi.hpp>

namespace ruda::detail::cuda {

u32 read_attribute(const PrimaryContext& context, Function function, int which) {
  int value = 0;
  check(Current(context)->function_get(&value, which, function), "reading a kernel's attributes");
  return static_cast<u32>(value);
}

FunctionAttributes read_attributes(const PrimaryContext& context, Function function) {
  const auto read = [&](int which) { return read_attribute(context, function, which); };
  const u32 carveout = read(function_carveout);  // -1 for none
  return {.registers = read(function_registers),
          .local_bytes = read(function_local),
          .static_shared_bytes = read(function_static_shared),
          .max_dynamic_shared_bytes = read(function_max_dynamic_shared),
          .constant_bytes = read(function_constant),
          .max_units = read(function_max_threads),
          .ptx_version = read(function_ptx_version),
          .binary_version = read(function_binary_version),
          .caches_loads_in_l1 = read(function_cache_mode) != 0,
          .shared_carveout = carveout <= 100 ? std::optional(carveout) : std::nullopt};
}

Occupancy find_occupancy(const PrimaryContext& context, Function function, u32 units, usize dynamic_shared_bytes) {
  using abi::plane_size;
  constexpr std::string_view doing = "finding a kernel's occupancy";
  const Current driver(context);
  int groups = 0;
  int max_units = 0;
  check(driver->occupancy(&groups, function, static_cast<int>(units), dynamic_shared_bytes), doing);
  check(driver->device_attribute(&max_units, attribute_resident_threads, context.device()), doing);
  return {.groups = static_cast<u32>(groups),
          .planes = static_cast<u32>(groups) * ((units + plane_size - 1) / plane_size),
          .max_planes = static_cast<u32>(max_units) / plane_size};
}

}  // namespace ruda::detail::cuda
