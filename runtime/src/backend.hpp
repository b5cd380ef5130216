#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include <ruda/codegen/detail/abi.hpp>
#include <ruda/codegen/detail/footprint.hpp>
#include <ruda/runtime/device.hpp>
#include <ruda/runtime/grid.hpp>
#include <ruda/runtime/memory.hpp>

#include "memory_cache.hpp"

// What the runtime asks of a kind of device. Addresses are the device's, and everything is thread safe.
namespace ruda::detail {

/// A base for interfaces, which are never copied.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

/// A kernel, loaded on one device.
class Executable : public Interface {
 public:
  /// How many groups like the grid's can run at once.
  virtual u64 resident_groups(const Grid& grid) const = 0;
};

class DeviceEvent : public Interface {
 public:
  virtual bool is_done() const = 0;
  virtual void wait() const = 0;

  /// Both events are done, and belong to the same device.
  virtual double milliseconds_since(const DeviceEvent& start) const = 0;

  virtual const std::string& device_id() const = 0;
};

/// Commands, made ready to run as one.
class DeviceGraph : public Interface {};

/// Work that runs in order. Only `download` and `synchronize` wait for it. Destroying it finishes the work.
class DeviceStream : public Interface {
 public:
  virtual void download(std::span<std::byte> bytes, u64 from) = 0;

  /// Either side may be pinned memory.
  virtual void copy(u64 to, u64 from, usize size) = 0;
  virtual void fill(u64 to, u8 value, usize size) = 0;

  /// The caller keeps `executable` alive until the launch has finished.
  virtual void launch(const Executable& executable, const Grid& grid, std::span<const std::byte> arguments) = 0;

  /// The graph may be destroyed while it runs.
  virtual void replay(const DeviceGraph& graph) = 0;

  virtual std::shared_ptr<DeviceEvent> record() = 0;

  /// Holds later work back until an event of the same device is done.
  virtual void wait(const DeviceEvent& event) = 0;

  /// Also sends on any work that the driver was gathering.
  virtual bool is_idle() = 0;

  virtual void synchronize() = 0;
};

/// Submits one copy, fill or launch.
using Command = std::function<void(DeviceStream&)>;

class Device : public Interface {
 public:
  virtual const DeviceInfo& info() const = 0;
  virtual std::unique_ptr<DeviceStream> make_stream() = 0;
  virtual std::unique_ptr<DeviceGraph> make_graph(std::span<const Command> commands) = 0;

  /// At least 256-byte aligned. Throws `OutOfMemoryError`.
  virtual u64 allocate(MemoryKind kind, usize size) = 0;

  /// No work uses the memory any more. This may still wait for the device.
  virtual void release(MemoryKind kind, u64 address) noexcept = 0;

  /// Turns what codegen made into what `load` takes: PTX into a cubin. Empty means that `load` takes the code as it is.
  virtual std::string assemble(const std::string& code, bool line_info) = 0;

  virtual std::shared_ptr<Executable> load(const std::string& binary, const ir::Function& function,
                                           const Footprint& footprint) = 0;

  MemoryCache& loaded() { return loaded_; }

 private:
  MemoryCache loaded_;
};

std::vector<std::shared_ptr<Device>> opened_devices();

DeviceInfo describe_cpu();
std::shared_ptr<Device> make_cpu_device();

/// These throw `DeviceError` with the reason when there is no driver, or the GPU is missing or too old.
int count_cuda_devices();
DeviceInfo describe_cuda_device(int ordinal);
std::shared_ptr<Device> make_cuda_device(int ordinal);

}  // namespace ruda::detail
