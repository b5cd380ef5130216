#include "interop/foreign.hpp"

#include <array>

#include <ruda/ir/error.hpp>

#include "check/check.hpp"
#include "deferral.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

/// What the driver knows of an address. The type is zero for one that is not CUDA's.
struct Memory {
  Memory(const cuda::PrimaryContext& context, u64 address) {
    using namespace cuda;
    std::array keys{pointer_memory_type, pointer_is_managed,  pointer_ordinal,
                    pointer_on_device,   pointer_range_start, pointer_range_size};
    std::array<void*, keys.size()> values{&type, &is_managed, &ordinal, &on_device, &range_start, &range_size};
    const Result result = Current(context)->pointer_attributes(keys.size(), keys.data(), values.data(), address);
    if (result != error_invalid_value) cuda::check(result, "looking up a pointer");
  }

  bool is_pinned() const { return type == cuda::memory_type_host && is_managed == 0; }

  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = 0;
  cuda::Address on_device = 0;
  cuda::Address range_start = 0;
  std::size_t range_size = 0;
};

}  // namespace

cuda::CudaStream& gpu_queue(std::string_view call, const ClientState& client) {
  auto* queue = dynamic_cast<cuda::CudaStream*>(&client.stream().queue());
  if (queue == nullptr) fail<ArgumentError>("{}: this needs a GPU, but the client is on the CPU device", call);
  return *queue;
}

void require_recent_driver(std::string_view call, const DeviceInfo& device) {
  const cuda::Api& api = cuda::api();
#define RUDA_PRESENT(name, ...) api.name != nullptr&&
  if (RUDA_CUDA_NEWER_FUNCTIONS(RUDA_PRESENT) true) return;
#undef RUDA_PRESENT
  fail<DeviceError>("{}: this needs a driver for CUDA 12.4, but the driver is for {}.{}", call,
                    device.driver_version / 1000, device.driver_version % 1000 / 10);
}

void check_grid(const ProgramState& stand_in, const Device& device, const Grid& grid) {
  // The stand-in has no parameters, so this checks only the grid.
  const Binding checked(stand_in, device, {.groups = grid.groups, .units = grid.units}, {}, Checks::off, 0);
}

int ordinal_of(const ClientState& gpu_client) {
  const std::string& id = gpu_client.device().info().id;
  return std::stoi(id.substr(id.find(':') + 1));
}

cuda::Stream checked_stream(std::string_view call, const cuda::CudaStream& queue, CUstream_st* stream) {
  constexpr std::uintptr_t per_thread_stream = 2;
  if (reinterpret_cast<std::uintptr_t>(stream) == per_thread_stream) {
    fail<ArgumentError>("{}: the per-thread default stream is another one on each thread; create a stream", call);
  }
  auto* const handle = reinterpret_cast<cuda::Stream>(stream);
  const cuda::PrimaryContext& ours = *queue.context();
  cuda::Context theirs = nullptr;
  const cuda::Result result = cuda::Current(ours)->stream_context(handle, &theirs);
  if (cuda::is_sticky(result)) cuda::throw_error(result, "looking up a stream");
  if (result != cuda::success)
    fail<ArgumentError>("{}: the driver rejects the stream: {}", call, cuda::describe(result));
  if (theirs != ours.handle()) {
    fail<ArgumentError>("{}: the stream is of another GPU or context than the primary context of {}", call,
                        ours.device_id());
  }
  return handle;
}

MemoryKind check_memory(std::string_view call, const ClientState& client, u64 address, usize size) {
  if (size == 0) return MemoryKind::device;
  if (address == 0) fail<ArgumentError>("{}: the pointer is null", call);
  if (address + size < address)
    fail<ArgumentError>("{}: {} bytes at {:#x} pass the end of memory", call, size, address);
  const DeviceInfo& device = client.device().info();
  if (!device.is_gpu()) return MemoryKind::device;
  const Memory memory(*gpu_queue(call, client).context(), address);
  if (memory.type == 0) {
    fail<ArgumentError>("{}: {:#x} is not memory that CUDA has allocated or pinned; upload host memory", call, address);
  }
  if (memory.type != cuda::memory_type_host && memory.is_managed == 0 && memory.ordinal != ordinal_of(client)) {
    fail<ArgumentError>("{}: the memory is on cuda:{}, but the client is on {}", call, memory.ordinal, device.id);
  }
  if (memory.is_pinned() && memory.on_device != address) {
    fail<ArgumentError>("{}: {} does not reach this host memory at {:#x}; pass what cudaHostGetDevicePointer gives",
                        call, device.id, address);
  }
  if (const u64 start = address - memory.range_start; start < memory.range_size && size > memory.range_size - start) {
    fail<ArgumentError>("{}: {} bytes were asked for, but the allocation ends {} bytes after the pointer", call, size,
                        memory.range_size - start);
  }
  return memory.is_pinned() ? MemoryKind::pinned : MemoryKind::device;
}

void check_buffer(std::string_view call, const ClientState& client, const RawBuffer& buffer) {
  if (Access::is_on(buffer, client.device())) return;
  fail<ArgumentError>("{}: the buffer is on {}, but the client is on {}", call, buffer.device().id,
                      client.device().info().id);
}

void note_lent(const ClientState& client, const RawBuffer& buffer) {
  announce_write(buffer, false);
  Access::use(buffer, client.stream());
  if (buffer.size_bytes() != 0 && check::watches(client.device())) check::stop_tracking(buffer.address());
}

}  // namespace ruda::detail
