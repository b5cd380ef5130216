#include <ruda/runtime/client.hpp>

#include <cstring>

#include <ruda/ir/error.hpp>

#include "access.hpp"
#include "client_state.hpp"
#include "deferral.hpp"
#include "device_state.hpp"
#include "environment.hpp"
#include "log.hpp"
#include "support/format.hpp"
#include "wide_integer.hpp"

namespace ruda {
namespace {

using detail::Access;
using detail::fail;

void check_transfer(std::string_view call, const detail::ClientState& state, const RawBuffer& buffer,
                    usize other_size) {
  if (!Access::is_on(buffer, state.device())) {
    fail<ArgumentError>("{}: the buffer is on {}, but the client is on {}", call, buffer.device().id,
                        state.device().info().id);
  }
  if (buffer.size_bytes() != other_size) {
    fail<ArgumentError>("{}: the buffer has {} bytes, but the other side has {}", call, buffer.size_bytes(),
                        other_size);
  }
}

std::string default_device() {
  std::string first = list_devices().front().id;
  if (first == "cpu") {
    static std::once_flag once;
    std::call_once(once, [] {
      detail::log(detail::LogLevel::warning,
                  detail::format("running on the CPU because {}; RUDA_DEVICE=cpu silences this", why_no_gpu()));
    });
  }
  return first;
}

}  // namespace

ComputeClient ComputeClient::open() {
  const std::string chosen = detail::environment("RUDA_DEVICE");
  try {
    return open(chosen.empty() ? default_device() : chosen);
  } catch (const ArgumentError& error) {
    fail<ArgumentError>("RUDA_DEVICE: {}", error.what());
  }
}

ComputeClient ComputeClient::open(std::string_view device) {
  const std::shared_ptr<detail::DeviceState> shared = detail::open_device(device);
  return ComputeClient(std::make_shared<detail::ClientState>(shared, shared->default_stream()));
}

ComputeClient ComputeClient::new_stream() const {
  return ComputeClient(std::make_shared<detail::ClientState>(state_->shared(), state_->shared()->borrow_stream()));
}

const DeviceInfo& ComputeClient::device() const { return state_->device().info(); }

RawBuffer ComputeClient::allocate(detail::WideInteger count, usize item_size, MemoryKind kind) const {
  state_->throw_if_pending();
  static const DeviceInfo host = detail::describe_cpu();
  const DeviceInfo& holder = kind == MemoryKind::pinned ? host : device();
  if (count.negative) fail<ArgumentError>("cannot allocate {} elements", to_string(count));
  if (count.bits > holder.memory_bytes / item_size) {
    fail<OutOfMemoryError>("out of memory: {} elements of {} bytes are more than the {} bytes that {} has", count.bits,
                           item_size, holder.memory_bytes, holder.id);
  }
  const usize size = count.bits * item_size;
  detail::DeviceState& shared = *state_->shared();
  return kind == MemoryKind::pinned ? shared.allocate_pinned(size) : shared.allocate(size, state_->stream());
}

MemoryUsage ComputeClient::memory_usage(MemoryKind kind) const { return state_->shared()->pool(kind).usage(); }

usize ComputeClient::trim_memory(MemoryKind kind) const { return state_->shared()->pool(kind).trim(); }

void ComputeClient::limit_memory(usize bytes, MemoryKind kind) const { state_->shared()->pool(kind).set_limit(bytes); }

DeviceTensor ComputeClient::empty_tensor(const Shape& shape, DType dtype) const {
  return {allocate(shape.element_count(), size_of(dtype)), dtype, shape};
}

void ComputeClient::write_bytes(const RawBuffer& buffer, std::span<const std::byte> bytes) const {
  check_transfer("write", *state_, buffer, bytes.size());
  if (!bytes.empty()) state_->write(buffer, bytes);
}

void ComputeClient::read_bytes(const RawBuffer& buffer, std::span<std::byte> bytes) const {
  check_transfer("read", *state_, buffer, bytes.size());
  state_->refuse_in_capture("read");
  state_->read(buffer, bytes);
}

RawBuffer ComputeClient::start_read(const RawBuffer& buffer) const {
  check_transfer("read", *state_, buffer, buffer.size_bytes());
  state_->refuse_in_capture("read");
  RawBuffer pinned = allocate(buffer.size_bytes(), 1, MemoryKind::pinned);
  copy_bytes(buffer, pinned);
  return pinned;
}

void ComputeClient::finish_read(const Event& copied) const { state_->sync_to(copied); }

void ComputeClient::copy_bytes(const RawBuffer& from, const RawBuffer& to) const {
  const usize size = from.size_bytes();
  check_transfer("copy", *state_, from, to.size_bytes());
  check_transfer("copy", *state_, to, size);
  if (from.address() < to.address() + size && to.address() < from.address() + size) {
    throw ArgumentError("copy: the buffers overlap; copy through a third");
  }
  if (size != 0) state_->copy(from, to);
}

void ComputeClient::fill_bytes(const RawBuffer& buffer, u8 value) const {
  check_transfer("fill", *state_, buffer, buffer.size_bytes());
  if (buffer.size_bytes() != 0) state_->fill(buffer, value);
}

void ComputeClient::gather(const DeviceTensor& tensor, DType dtype, std::span<std::byte> bytes) const {
  if (dtype != tensor.dtype()) fail<ArgumentError>("read: cannot read {} as {}", to_string(tensor), name_of(dtype));
  const usize size = size_of(dtype);
  const RawBuffer reached = tensor.storage().slice(tensor.reach().begin, tensor.reach().end, size);
  if (tensor.is_contiguous()) return read_bytes(reached, bytes);

  std::vector<std::byte> storage(reached.size_bytes());
  read_bytes(reached, storage);
  for (usize i = 0; i < bytes.size() / size; ++i) {
    usize at = tensor.offset() - tensor.reach().begin;
    usize rest = i;
    for (usize axis = tensor.rank(); axis-- > 0;) {
      const usize extent = tensor.shape().begin()[axis];
      at += rest % extent * static_cast<usize>(tensor.strides().begin()[axis]);
      rest /= extent;
    }
    std::memcpy(&bytes[i * size], &storage[at * size], size);
  }
}

void ComputeClient::sync() const {
  state_->refuse_in_capture("sync");
  state_->sync();
}

void ComputeClient::flush() const {
  state_->throw_if_pending();
  state_->stream().queue().is_idle();
}

Event ComputeClient::record() const {
  state_->throw_if_pending();
  state_->refuse_in_capture("record");
  return Access::make_event(state_->stream().record());
}

void ComputeClient::wait(const Event& event) const {
  state_->throw_if_pending();
  state_->refuse_in_capture("wait");
  const detail::DeviceEvent& point = Access::event(event);
  if (point.device_id() != device().id) {
    fail<ArgumentError>("wait: the event is on {}, but the client is on {}", point.device_id(), device().id);
  }
  state_->stream().queue().wait(point);
}

Graph ComputeClient::capture(void (*call)(void*), void* submit) const {
  const std::shared_ptr<detail::Capture> work = detail::collect_work(*this, [&] { call(submit); });
  if (!work->commands.empty()) work->graph = state_->device().make_graph(work->commands);
  return {state_, work};
}

void Graph::replay() const {
  detail::deferral().before_graph(&client_->stream());
  const std::scoped_lock lock(capture_->replaying);
  for (const std::function<void()>& prelude : capture_->preludes) prelude();
  client_->replay(*capture_);
}

usize Graph::size() const { return capture_->commands.size(); }

}  // namespace ruda
