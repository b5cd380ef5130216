#include <sched.h>
#include <unistd.h>

#include <fstream>

#include <ruda/ir/error.hpp>

#include "cpu/executable.hpp"
#include "cpu/stream.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using namespace cpu;

constexpr std::align_val_t alignment{256};

class CpuDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceStream> make_stream() override { return std::make_unique<CpuStream>(workers_); }

  std::unique_ptr<DeviceGraph> make_graph(std::span<const Command> commands) override {
    return std::make_unique<CpuGraph>(commands);
  }

  u64 allocate(MemoryKind, usize size) override {
    void* memory = operator new(size, alignment, std::nothrow);
    if (memory == nullptr) fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes on cpu", size);
    return reinterpret_cast<u64>(memory);
  }

  void release(MemoryKind, u64 address) noexcept override { operator delete(to_pointer(address), alignment); }

  std::string assemble(const std::string&, bool) override { return {}; }

  std::shared_ptr<Executable> load(const std::string& binary, const ir::Function& function,
                                   const Footprint& footprint) override {
    return std::make_shared<CpuExecutable>(binary, function, footprint);
  }

 private:
  DeviceInfo info_ = describe_cpu();
  Workers workers_{info_.multiprocessors};
};

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (const usize colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "CPU";
}

}  // namespace

DeviceInfo describe_cpu() {
  cpu_set_t allowed;
  DeviceInfo info;
  info.id = "cpu";
  info.name = processor_name();
  info.multiprocessors =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? static_cast<u32>(CPU_COUNT(&allowed)) : 1;
  // These two are an H100's, so that what runs there can be tested here.
  info.max_units = 1024;
  info.max_shared_bytes = usize{227} * 1024;
  info.memory_bytes = static_cast<usize>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return info;
}

std::shared_ptr<Device> make_cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace ruda::detail
