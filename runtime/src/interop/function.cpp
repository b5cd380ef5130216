#include <algorithm>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "cuda/attributes.hpp"
#include "interop/foreign.hpp"
#include "interop/module.hpp"
#include "support/format.hpp"

namespace ruda {
namespace {

using namespace detail;

[[noreturn]] void refuse(const FunctionState& function, std::string_view problem) {
  fail<ArgumentError>("kernel {}: {}", ir::quote(function.stand_in->name), problem);
}

u32 attribute(const FunctionState& function, int which) {
  return cuda::read_attribute(*function.context, function.handle, which);
}

void set_attribute(const FunctionState& function, int which, int value) {
  cuda::check(cuda::Current(*function.context)->function_set(function.handle, which, value),
              "setting a kernel's attribute");
}

void check_shared(const FunctionState& function, usize bytes) {
  if (bytes == 0) return;
  if (const usize limit = attribute(function, cuda::function_max_dynamic_shared); bytes > limit) {
    refuse(function, format("{} bytes of dynamic shared memory are more than its limit of {}; raise that with "
                            "set_max_dynamic_shared_bytes",
                            bytes, limit));
  }
}

/// The bytes of the arguments, one after another.
std::vector<std::byte> pack(const FunctionState& function, const Device& device, std::span<const Argument> arguments) {
  const std::vector<usize>& parameters = function.parameter_sizes;
  if (arguments.size() != parameters.size()) {
    refuse(function, format("it takes {} arguments, not {}", parameters.size(), arguments.size()));
  }
  std::vector<std::byte> packed;
  for (usize i = 0; i < arguments.size(); ++i) {
    std::span<const std::byte> bytes = Access::bytes(arguments[i]);
    const RawBuffer* buffer = Access::buffer(arguments[i]);
    u64 address = 0;
    if (buffer != nullptr) {
      if (!Access::is_on(*buffer, device)) {
        refuse(function,
               format("argument {} is on {}, but the client is on {}", i, buffer->device().id, device.info().id));
      }
      const DeviceTensor* tensor = Access::tensor(arguments[i]);
      address = tensor != nullptr ? tensor->address() : buffer->address();
      bytes = std::as_bytes(std::span(&address, 1));
    }
    if (bytes.size() != parameters[i]) {
      const std::optional<DType> dtype = Access::dtype(arguments[i]);
      const std::string_view given = buffer != nullptr ? "an address" : (dtype ? name_of(*dtype) : "a value");
      refuse(function, format("argument {} must have {} bytes, but it is {} of {}; pass the parameter's exact type", i,
                              parameters[i], given, bytes.size()));
    }
    packed.insert(packed.end(), bytes.begin(), bytes.end());
  }
  return packed;
}

void submit(const FunctionState& function, cuda::Stream stream, const Grid& grid, std::span<const std::byte> packed) {
  std::vector<void*> pointers;
  pointers.reserve(function.parameter_sizes.size());
  for (const usize size : function.parameter_sizes) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the driver only reads them
    pointers.push_back(const_cast<std::byte*>(packed.data()));
    packed = packed.subspan(size);
  }
  const cuda::Result result =
      cuda::Current(*function.context)
          ->launch(function.handle, grid.groups.x, grid.groups.y, grid.groups.z, grid.units.x, grid.units.y,
                   grid.units.z, static_cast<unsigned>(grid.shared_bytes), stream, pointers.data(), nullptr);
  if (result != cuda::success) cuda::throw_error(result, "launching " + function.stand_in->name);
}

}  // namespace

const std::string& CudaFunction::name() const { return state_->stand_in->name; }

std::vector<usize> CudaFunction::parameter_sizes() const { return state_->parameter_sizes; }

void CudaFunction::launch_with(const ComputeClient& client, const Grid& grid,
                               std::span<const Argument> arguments) const {
  const FunctionState& function = *state_;
  ClientState& state = Access::state(client);
  if (!Access::is_on(function.module.raw(), state.device())) {
    refuse(function,
           format("it is loaded on {}, but the client is on {}", function.module.device().id, client.device().id));
  }
  check_grid(*function.stand_in, state.device(), grid);
  check_shared(function, grid.shared_bytes);
  std::vector<std::byte> bytes = pack(function, state.device(), arguments);
  if (grid.groups.count() == 0) return;

  std::vector<Argument> used(arguments.begin(), arguments.end());
  used.emplace_back(function.module);
  state.launch(function.stand_in, used, [held = state_, grid, bytes = std::move(bytes)](DeviceStream& queue) {
    submit(*held, static_cast<cuda::CudaStream&>(queue).handle(), grid, bytes);
  });
}

FunctionAttributes CudaFunction::attributes() const { return cuda::read_attributes(*state_->context, state_->handle); }

void CudaFunction::set_max_dynamic_shared_bytes(usize bytes) const {
  const DeviceInfo& device = state_->module.device();
  const usize fixed = attribute(*state_, cuda::function_static_shared);
  if (bytes > device.max_shared_bytes - fixed) {
    refuse(*state_, format("{} bytes of dynamic and {} of static shared memory are more than the {} of a group on {}",
                           bytes, fixed, device.max_shared_bytes, device.id));
  }
  set_attribute(*state_, cuda::function_max_dynamic_shared, static_cast<int>(bytes));
}

void CudaFunction::set_shared_carveout(std::optional<u32> percent) const {
  if (percent > 100U) refuse(*state_, format("a carve-out is from 0 to 100 percent, not {}", *percent));
  set_attribute(*state_, cuda::function_carveout, percent ? static_cast<int>(*percent) : -1);
}

Occupancy CudaFunction::occupancy(Dim3 units, usize dynamic_shared_bytes) const {
  const u32 limit = state_->stand_in->function.bounds.max_units;
  if (std::max({units.x, units.y, units.z}) > limit || units.count() > limit || units.count() == 0) {
    refuse(*state_, format("a group of {} units is impossible: it has from 1 to {}", to_string(units), limit));
  }
  check_shared(*state_, dynamic_shared_bytes);
  return cuda::find_occupancy(*state_->context, state_->handle, static_cast<u32>(units.count()), dynamic_shared_bytes);
}

Grid CudaFunction::fullest_grid(usize dynamic_shared_bytes) const {
  check_shared(*state_, dynamic_shared_bytes);
  int groups = 0;
  int units = 0;
  cuda::check(cuda::Current(*state_->context)
                  ->best_block_size(&groups, &units, state_->handle, nullptr, dynamic_shared_bytes, 0),
              "finding a kernel's occupancy");
  return {.groups = groups, .units = units, .shared_bytes = dynamic_shared_bytes};
}

}  // namespace ruda
