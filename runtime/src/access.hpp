#pragma once

#include <ruda/runtime/program.hpp>

#include "stream.hpp"

namespace ruda::detail {

/// The memory that a buffer and its slices share.
class Allocation : public Interface {
 public:
  const Device& device() const { return device_; }
  virtual bool is_pinned() const { return false; }

  /// Comes before any work on the memory is submitted to `stream`.
  void use(Stream& stream) {
    if ((streams_.load(std::memory_order_acquire) & stream.bit()) != 0) return;
    share(stream);
    streams_ |= stream.bit();
  }

  std::atomic<void*> watcher = nullptr;

 protected:
  Allocation(const Device& device, u64 streams) : device_(device), streams_(streams) {}

 private:
  /// Called at least once for each stream that is not among the first `streams`.
  virtual void share(Stream& stream) = 0;

  const Device& device_;
  std::atomic<u64> streams_;
};

/// The runtime's way into the private parts of its public classes.
struct Access {
  static RawBuffer make_buffer(std::shared_ptr<Allocation> allocation, u64 address, usize size) {
    RawBuffer buffer;
    buffer.address_ = address;
    buffer.size_ = size;
    buffer.allocation_ = std::move(allocation);
    return buffer;
  }

  /// Whether `device` can use the buffer.
  static bool is_on(const RawBuffer& buffer, const Device& device) {
    return buffer.allocation_ == nullptr || &buffer.allocation_->device() == &device;
  }

  static bool is_pinned(const RawBuffer& buffer) { return buffer.allocation_ && buffer.allocation_->is_pinned(); }

  static void use(const RawBuffer& buffer, Stream& stream) {
    if (buffer.allocation_) buffer.allocation_->use(stream);
  }

  static i64 handles(const RawBuffer& buffer) { return buffer.allocation_.use_count(); }

  static std::atomic<void*>* watcher(const RawBuffer& buffer) {
    return buffer.allocation_ ? &buffer.allocation_->watcher : nullptr;
  }

  static const DeviceEvent& event(const Event& event) { return *event.event_; }
  static Event make_event(std::shared_ptr<DeviceEvent> event) { return Event(std::move(event)); }
  static ClientState& state(const ComputeClient& client) { return *client.state_; }
  static ComputeClient make_client(std::shared_ptr<ClientState> state) { return ComputeClient(std::move(state)); }
  static const ProgramState& state(const Program& program) { return program.usable(); }

  static const RawBuffer* buffer(const Argument& argument) { return argument.buffer_; }
  static const DeviceTensor* tensor(const Argument& argument) { return argument.tensor_; }
  static std::span<const std::byte> bytes(const Argument& argument) { return argument.bytes_; }
  static std::optional<DType> dtype(const Argument& argument) { return argument.dtype_; }
};

}  // namespace ruda::detail
