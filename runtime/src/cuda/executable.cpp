#include "cuda/executable.hpp"

#include <algorithm>
#include <array>

#include <ruda/ir/error.hpp>

#include "cuda/tensor_map.hpp"
#include "support/format.hpp"

namespace ruda::detail::cuda {
namespace {

/// Tells a fault of the code from a fault of the device.
void check_code(Result result, std::string_view doing, const char* log = "") {
  if (result == success) return;
  if (result == error_out_of_memory || is_sticky(result)) throw_error(result, doing);
  fail<CompileError>("the driver failed while {}: {}\n{}", doing, describe(result), log);
}

/// An array or a view is one parameter for each of its words.
std::vector<u16> parameter_offsets(const Footprint& footprint) {
  std::vector<u16> offsets;
  const auto add = [&](usize offset, usize words) {
    for (usize i = 0; i < words; ++i) offsets.push_back(static_cast<u16>(offset + i * sizeof(u64)));
  };
  for (const auto& [type, offset, accessed, written] : footprint.params) {
    add(offset, type.kind == ir::Kind::view ? 1 + 2 * usize{type.rank} : (type.is_global() ? 2 : 1));
  }
  add(footprint.status_offset, 2);
  return offsets;
}

/// The options and the logs of one compilation by the driver.
struct Jit {
  explicit Jit(bool line_info)
      : values{errors.data(), as_option(errors.size() - 1), notices.data(), as_option(notices.size() - 1),
               as_option(line_info ? 1 : 0)} {}
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;
  ~Jit() = default;

  std::string log() const { return std::string(notices.data()) + errors.data(); }
  bool has_serial_wgmma() const { return log().find("instructions are serialized") != std::string::npos; }

  /// Such code is right, but several times slower than its author means it to be.
  void refuse_serial_wgmma() const {
    if (!has_serial_wgmma()) return;
    fail<CompileError>(
        "the driver would run its wgmma instructions one at a time; between wgmma_fence and wgmma_wait, leave their "
        "variables alone, and use fewer registers\n{}",
        log());
  }

  std::array<char, 4096> errors{};
  std::array<char, 4096> notices{};
  std::array<int, 5> keys{jit_error_log, jit_error_log_size, jit_info_log, jit_info_log_size, jit_line_info};
  std::array<void*, 5> values;
};

}  // namespace

std::string assemble_ptx(const PrimaryContext& context, std::string ptx, bool line_info) {
  // Only the driver's linker hands out a cubin, and code that is compiled for linking ignores this instruction.
  if (ptx.find("setmaxnreg.") != std::string::npos) return {};
  const Current driver(context);
  Jit jit(line_info);
  LinkState link = nullptr;
  check(driver->link_create(jit.keys.size(), jit.keys.data(), jit.values.data(), &link), "starting to compile PTX");
  const std::unique_ptr<LinkStateTag, decltype(Api::link_destroy)> owner(link, driver->link_destroy);
  check_code(driver->link_add(link, jit_input_ptx, ptx.data(), ptx.size() + 1, "kernel.ptx", 0, nullptr, nullptr),
             "compiling PTX", jit.errors.data());
  void* cubin = nullptr;
  std::size_t size = 0;
  check_code(driver->link_complete(link, &cubin, &size), "linking", jit.errors.data());
  // For the linker, even the slow path of a division is an outside call, beside which wgmma is serialised.
  if (jit.has_serial_wgmma()) return {};
  return {static_cast<const char*>(cubin), size};
}

CudaExecutable::CudaExecutable(std::shared_ptr<PrimaryContext> context, const DeviceInfo& device,
                               const std::string& code, const ir::LaunchBounds& bounds, const Footprint& footprint)
    : context_(std::move(context)),
      footprint_(footprint),
      bounds_(bounds),
      multiprocessors_(device.multiprocessors),
      overlaps_(footprint.waits_for_previous && device.target.has(ir::Feature::dependent_launch)),
      takes_maps_(!footprint.tensor_maps.empty() && device.target.has(ir::Feature::bulk_copy)),
      offsets_(parameter_offsets(footprint)),
      launching_("launching " + footprint.entry) {
  const Current driver(*context_);
  Module module = nullptr;
  const bool is_cubin = code.starts_with("\177ELF");
  Jit jit(!is_cubin && code.find("\t.loc\t") != std::string::npos);
  check_code(is_cubin
                 ? driver->module_load(&module, code.data())
                 : driver->module_load_with(&module, code.c_str(), jit.keys.size(), jit.keys.data(), jit.values.data()),
             "loading a kernel", jit.errors.data());
  module_.reset(module, [owner = context_](Module unused) { Current(*owner)->module_unload(unused); });
  jit.refuse_serial_wgmma();
  check_code(driver->module_function(&function_, module, footprint.entry.c_str()), "loading a kernel");
  if (footprint.is_shared_dynamic()) {
    const usize most = footprint.takes_dynamic_shared ? device.max_shared_bytes : footprint.shared_bytes;
    check(driver->function_set(function_, function_max_dynamic_shared, static_cast<int>(most)),
          "reserving shared memory");
  }
}

LaunchConfig CudaExecutable::config_for(const Grid& grid, Stream stream) const {
  return {{grid.groups.x, grid.groups.y, grid.groups.z},
          {grid.units.x, grid.units.y, grid.units.z},
          static_cast<unsigned>(dynamic_shared_bytes() + grid.shared_bytes),
          stream,
          nullptr,
          0};
}

u64 CudaExecutable::resident_groups(const Grid& grid) const {
  constexpr std::string_view doing = "counting resident groups";
  const Current driver(*context_);
  LaunchConfig config = config_for(grid, nullptr);
  int count = 0;
  if (bounds_.cluster_size() == 1) {
    check(driver->occupancy(&count, function_, static_cast<int>(grid.units.count()), config.shared_bytes), doing);
    return static_cast<u64>(count) * multiprocessors_;
  }
  config.groups = bounds_.cluster();
  LaunchAttribute cluster{launch_cluster_dimension, {}};
  std::ranges::copy(config.groups, cluster.value.begin());
  config.attributes = &cluster;
  config.attribute_count = 1;
  check(driver->cluster_occupancy(&count, function_, &config), doing);
  return static_cast<u64>(count) * bounds_.cluster_size();
}

void CudaExecutable::launch(Stream stream, const Grid& grid, std::span<const std::byte> arguments) const {
  if (takes_maps_ || footprint_.syncs_grid) return launch_specially(stream, grid, arguments);
  // The driver takes the bytes in one piece a little faster than one by one.
  std::size_t size = arguments.size();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the driver only reads them
  auto* bytes = const_cast<std::byte*>(arguments.data());
  std::array<void*, 5> packed{as_option(launch_param_pointer), bytes, as_option(launch_param_size), &size, nullptr};
  if (overlaps_) {
    LaunchConfig config = config_for(grid, stream);
    LaunchAttribute overlapping{launch_overlapping, {1}};
    config.attributes = &overlapping;
    config.attribute_count = 1;
    return check(Current(*context_)->launch_with(&config, function_, nullptr, packed.data()), launching_);
  }
  check(Current(*context_)->launch(function_, grid.groups.x, grid.groups.y, grid.groups.z, grid.units.x, grid.units.y,
                                   grid.units.z, static_cast<unsigned>(dynamic_shared_bytes() + grid.shared_bytes),
                                   stream, nullptr, packed.data()),
        launching_);
}

void CudaExecutable::launch_specially(Stream stream, const Grid& grid, std::span<const std::byte> arguments) const {
  // NOLINTBEGIN(*-member-init, *-const-cast): clearing the arrays would slow every launch, and the driver only reads
  std::array<void*, max_argument_bytes> parameters;
  std::array<TensorMap, max_argument_bytes / sizeof(TensorMap)> maps;
  void** next = parameters.data();
  for (const u16 offset : offsets_) *next++ = const_cast<std::byte*>(arguments.data()) + offset;
  // NOLINTEND(*-member-init, *-const-cast)
  const Current driver(*context_);
  for (usize i = 0; takes_maps_ && i < footprint_.tensor_maps.size(); ++i) {
    const TensorMapUse& use = footprint_.tensor_maps[i];
    encode_map(maps.at(i), use, footprint_.params[use.param], arguments.data());
    *next++ = &maps.at(i);
  }

  LaunchConfig config = config_for(grid, stream);
  const auto [x, y, z] = config.groups;
  const auto [units_x, units_y, units_z] = config.units;
  Result result = success;
  if (overlaps_) {
    std::array<LaunchAttribute, 2> attributes{{{launch_overlapping, {1}}, {launch_cooperatively, {1}}}};
    config.attributes = attributes.data();
    config.attribute_count = footprint_.syncs_grid ? 2 : 1;
    result = driver->launch_with(&config, function_, parameters.data(), nullptr);
  } else if (footprint_.syncs_grid) {
    result = driver->launch_cooperative(function_, x, y, z, units_x, units_y, units_z, config.shared_bytes, stream,
                                        parameters.data());
  } else {
    result = driver->launch(function_, x, y, z, units_x, units_y, units_z, config.shared_bytes, stream,
                            parameters.data(), nullptr);
  }
  check(result, launching_);
}

}  // namespace ruda::detail::cuda
