#include <array>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "cuda/executable.hpp"
#include "cuda/stream.hpp"
#include "environment.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using namespace cuda;

/// `best`, or the older target that `RUDA_TARGET` names, so that one GPU can run the code for others.
codegen::Target chosen_target(const codegen::Target& best) {
  const std::string name = environment("RUDA_TARGET");
  if (name.empty()) return best;
  std::vector<std::string> choices;
  for (codegen::Target target : codegen::Target::all_gpus()) {
    target.max_ptx = best.max_ptx;
    if (target != best && (target.specific || target.sm > best.sm)) continue;
    if (target.name() == name) return target;
    choices.push_back(target.name());
  }
  fail<ArgumentError>("RUDA_TARGET is {}, but the GPU runs {}", ir::quote(name), join(choices));
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal)
      : info_(describe_cuda_device(ordinal)), context_(std::make_shared<PrimaryContext>(ordinal)) {}

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceStream> make_stream() override { return std::make_unique<CudaStream>(context_); }

  std::unique_ptr<DeviceGraph> make_graph(std::span<const Command> commands) override {
    return std::make_unique<CudaGraph>(context_, commands);
  }

  u64 allocate(MemoryKind kind, usize size) override {
    if (kind == MemoryKind::pinned) return allocate_pinned(size);
    const Current driver(*context_);
    Address address = 0;
    const Result result = driver->memory_allocate(&address, size);
    if (result == error_out_of_memory) {
      std::size_t available = 0;
      std::size_t total = 0;
      driver->memory_info(&available, &total);
      fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes on {}, where {} of {} are free", size, info_.id,
                             available, total);
    }
    check(result, "allocating");
    return address;
  }

  void release(MemoryKind kind, u64 address) noexcept override {
    const Current driver(*context_);
    kind == MemoryKind::pinned ? driver->host_free(as_option(address)) : driver->memory_free(address);
  }

  std::string assemble(const std::string& code, bool line_info) override {
    return assemble_ptx(*context_, code, line_info);
  }

  std::shared_ptr<Executable> load(const std::string& binary, const ir::Function& function,
                                   const Footprint& footprint) override {
    return std::make_shared<CudaExecutable>(context_, info_, binary, function.bounds, footprint);
  }

 private:
  /// Addressing is unified on every GPU that ruda supports, so the host's pointer is the device's too.
  u64 allocate_pinned(usize size) const {
    void* host = nullptr;
    check(Current(*context_)->host_allocate(&host, size, host_alloc_portable | host_alloc_mapped),
          format("pinning {} bytes of host memory", size));
    return reinterpret_cast<u64>(host);
  }

  DeviceInfo info_;
  std::shared_ptr<PrimaryContext> context_;
};

}  // namespace

int count_cuda_devices() {
  int count = 0;
  check(api().device_count(&count), "counting devices");
  return count;
}

DeviceInfo describe_cuda_device(int ordinal) {
  if (const int count = count_cuda_devices(); ordinal >= count)
    fail<DeviceError>("the CUDA driver finds {} GPUs", count);
  constexpr std::string_view doing = "describing itself";
  DeviceHandle device = 0;
  check(api().device_get(&device, ordinal), doing);
  const auto attribute = [&](int which) {
    int value = 0;
    check(api().device_attribute(&value, which, device), doing);
    return static_cast<u32>(value);
  };
  std::array<char, 256> name{};
  check(api().device_name(name.data(), name.size() - 1, device), doing);

  DeviceInfo info;
  info.id = format("cuda:{}", ordinal);
  info.name = name.data();
  info.compute_capability = 10 * attribute(attribute_major) + attribute(attribute_minor);
  check(api().driver_version(&info.driver_version), doing);
  info.target = chosen_target(codegen::Target::for_gpu(info.compute_capability, info.driver_version));
  info.multiprocessors = attribute(attribute_multiprocessors);
  info.max_units = attribute(attribute_max_threads);
  check(api().device_memory(&info.memory_bytes, device), doing);
  info.max_shared_bytes = attribute(attribute_max_shared);
  info.l2_cache_bytes = attribute(attribute_l2_cache_size);
  return info;
}

std::shared_ptr<Device> make_cuda_device(int ordinal) { return std::make_shared<CudaDevice>(ordinal); }

}  // namespace ruda::detail
