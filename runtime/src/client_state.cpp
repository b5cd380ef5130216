#include "client_state.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include <ruda/ir/error.hpp>

#include "deferral.hpp"
#include "device_state.hpp"
#include "environment.hpp"
#include "loan.hpp"
#include "log.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

/// The captures that this thread is inside, innermost first.
class CaptureScope {
 public:
  /// `count` counts the client's captures on all threads, which spares other launches the search.
  CaptureScope(const ClientState& client, Capture& capture, std::atomic<u32>& count)
      : client_(client), capture_(capture), count_(count) {
    innermost = this;
    ++count_;
  }

  CaptureScope(const CaptureScope&) = delete;
  CaptureScope& operator=(const CaptureScope&) = delete;

  ~CaptureScope() {
    innermost = outer_;
    --count_;
  }

  static Capture* find(const ClientState& client) {
    for (const CaptureScope* scope = innermost; scope != nullptr; scope = scope->outer_) {
      if (&scope->client_ == &client) return &scope->capture_;
    }
    return nullptr;
  }

 private:
  static inline thread_local const CaptureScope* innermost = nullptr;

  const ClientState& client_;
  Capture& capture_;
  std::atomic<u32>& count_;
  const CaptureScope* outer_ = innermost;
};

/// Every launch asks, and this takes a fifth of the instructions that comparing members does.
template <class Variant>
bool is_same(const Variant& a, const Variant& b) {
  if constexpr (std::has_unique_object_representations_v<Variant>) return std::memcmp(&a, &b, sizeof a) == 0;
  return a == b;
}

}  // namespace

ClientState::ClientState(std::shared_ptr<DeviceState> shared, Stream& stream)
    : shared_(std::move(shared)),
      device_(*shared_->device()),
      stream_(&stream, {shared_.get()}),
      mailbox_(*shared_, stream),
      track_(profile::track_of(device_, stream)),
      waits_(environment_flag("RUDA_SYNC")),
      known_(device_, stream) {}

void ClientState::ReturnStream::operator()(const Stream* stream) const noexcept { shared->return_stream(*stream); }

ClientState::~ClientState() {
  const std::string unheard = "a client ended without a sync or read that would have thrown this: ";
  const bool heard_fault = heard_fault_;
  try {
    if (!known_.all_finished() || mailbox_.has_mail()) sync();
    if (track_ != nullptr) profile::flush();
  } catch (const KernelError& error) {
    log(LogLevel::error, unheard + error.what());
  } catch (const std::exception& error) {
    // Without a fault, this is a driver that has shut down because the process is exiting.
    log(KnownPrograms::gpu_has_faulted() && !heard_fault ? LogLevel::error : LogLevel::info, unheard + error.what());
  }
}

[[gnu::always_inline]] inline ClientState::Found ClientState::find(Lock& lock, const ProgramPointer& program,
                                                                   const codegen::Variant& variant) {
  if (KnownPrograms::Entry* entry = known_.find(program->tag)) {
    for (const auto& [known_variant, executable] : entry->variants) {
      if (!is_same(known_variant, variant)) continue;
      known_.count_hit();
      return {*entry, *executable};
    }
  }
  return load(lock, program, variant);
}

ClientState::Found ClientState::load(Lock& lock, const ProgramPointer& program, const codegen::Variant& variant) {
  lock.unlock();
  std::shared_ptr<Executable> executable = load_program(device_, *program, variant);
  lock.lock();
  KnownPrograms::Entry& entry = remember(program);
  return {entry, *entry.variants.emplace_back(variant, std::move(executable)).second};
}

KnownPrograms::Entry& ClientState::remember(const ProgramPointer& program) {
  if (known_.is_crowded()) {
    // A report needs its program. What had finished before the mailbox was seen empty has made none.
    const Stream::Ticket passed = stream_->passed();
    if (!mailbox_.has_mail()) known_.forget_unused(passed);
  }
  return known_.find_or_add(program);
}

void ClientState::prepare(const ProgramPointer& program, const codegen::Variant& variant) {
  throw_if_pending();
  Lock lock(mutex_);
  find(lock, program, variant);
}

u64 ClientState::resident_groups(const ProgramPointer& program, const Binding& binding) {
  Lock lock(mutex_);
  return find(lock, program, binding.variant()).executable.resident_groups(binding.grid());
}

Capture* ClientState::capturing() const {
  return captures_.load(std::memory_order_relaxed) == 0 ? nullptr : CaptureScope::find(*this);
}

void ClientState::refuse_in_capture(std::string_view call) const {
  if (capturing() == nullptr) return;
  fail<ArgumentError>("{}: not possible during a capture, whose work does not run until the graph is replayed", call);
}

void ClientState::use(const RawBuffer& buffer, Capture* capture) const {
  Access::use(buffer, *stream_);
  if (capture != nullptr) capture->buffers.push_back(buffer);
}

void ClientState::use(std::span<const Argument> arguments, Capture* capture) const {
  for (const Argument& argument : arguments) {
    if (const RawBuffer* buffer = Access::buffer(argument)) use(*buffer, capture);
  }
}

template <class Describe>
void ClientState::submit(Capture* capture, Command command, Describe describe) const {
  if (capture != nullptr) {
    if (waits_) capture->steps.push_back({describe(), nullptr});
    capture->commands.push_back(std::move(command));
  } else if (track_ != nullptr) {
    profile::submit(*track_, stream_->queue(), describe(), command);
  } else {
    command(stream_->queue());
  }
}

void ClientState::launch(const ProgramPointer& program, const Binding& binding, std::span<const Argument> arguments) {
  throw_if_pending();
  for (usize i = 0; i < arguments.size(); ++i) {
    if (program->footprint.params[i].written) announce_write(*Access::buffer(arguments[i]));
  }
  Capture* capture = capturing();
  if (capture != nullptr) [[unlikely]] {
    use(arguments, capture);
  }
  for (const Argument& argument : arguments) {
    if (const RawBuffer* buffer = Access::buffer(argument)) Access::use(*buffer, *stream_);
  }
  Lock lock(mutex_);
  const Found found = find(lock, program, binding.variant());
  if (capture != nullptr || track_ != nullptr || waits_) [[unlikely]] {
    return launch_slowly(lock, found, binding, capture);
  }
  stream_->queue().launch(found.executable, binding.grid(), binding.bytes());
  known_.note_launch(found.entry);
}

void ClientState::launch_slowly(Lock& lock, const Found& found, const Binding& binding, Capture* capture) {
  Command run = [&executable = found.executable, grid = binding.grid(),
                 bytes = std::vector(binding.bytes().begin(), binding.bytes().end())](DeviceStream& queue) {
    queue.launch(executable, grid, bytes);
  };
  submit(capture, std::move(run), [&] { return profile::kernel(found.entry.program->name, binding.grid()); });
  finish_launch(lock, found.entry, capture);
}

void ClientState::launch(const ProgramPointer& stand_in, std::span<const Argument> arguments, Command run) {
  throw_if_pending();
  for (const Argument& argument : arguments) {
    if (const RawBuffer* buffer = Access::buffer(argument)) announce_write(*buffer, false);
  }
  Capture* capture = capturing();
  use(arguments, capture);
  Lock lock(mutex_);
  KnownPrograms::Entry& entry = remember(stand_in);
  knows_outside_ = true;
  submit(capture, std::move(run), [&] { return profile::kernel(stand_in->name); });
  finish_launch(lock, entry, capture);
}

void ClientState::finish_launch(Lock& lock, KnownPrograms::Entry& entry, Capture* capture) {
  if (capture != nullptr) {
    if (waits_) capture->steps.back().program = entry.program;
    // Holding the program keeps it known, and so keeps its code loaded.
    if (std::ranges::count(capture->programs, entry.program) == 0) capture->programs.push_back(entry.program);
    return;
  }
  known_.note_launch(entry);
  lock.unlock();
  if (waits_) sync();
}

// A driver that is given the user's memory may wait for the stream, or read the memory after the call has returned.
void ClientState::write(const RawBuffer& to, std::span<const std::byte> bytes) {
  constexpr usize piece_size = usize{4} << 20;
  constexpr usize max_pieces = 16;  // pinning is slow, so a larger write waits to use its pieces again
  if (bytes.size() <= piece_size || capturing() != nullptr) return copy(shared_->stage(bytes), to);
  std::vector<std::shared_ptr<DeviceEvent>> sent;
  for (usize at = 0; at < bytes.size(); at += piece_size) {
    if (sent.size() >= max_pieces) sent[sent.size() - max_pieces]->wait();
    const usize size = std::min(piece_size, bytes.size() - at);
    copy(shared_->stage(bytes.subspan(at, size)), to.slice(at, at + size));
    sent.push_back(stream_->record());
  }
}

void ClientState::copy(const RawBuffer& from, const RawBuffer& to) {
  throw_if_pending();
  announce_write(to);
  const usize size = to.size_bytes();
  const bool from_host = Access::is_pinned(from);
  const bool to_host = Access::is_pinned(to);
  if (from_host && to_host && device_.info().is_gpu()) {
    // The driver would make the host wait for the stream and do the copying itself.
    const RawBuffer between = shared_->allocate(size, *stream_);
    copy(from, between);
    return copy(between, to);
  }
  Capture* capture = capturing();
  use(from, capture);
  use(to, capture);
  const auto run = [target = to.address(), source = from.address(), size](DeviceStream& queue) {
    queue.copy(target, source, size);
  };
  submit(capture, run,
         [&] { return profile::transfer(from_host == to_host ? "copy" : (from_host ? "upload" : "download"), size); });
}

void ClientState::fill(const RawBuffer& to, u8 value) {
  throw_if_pending();
  announce_write(to);
  Capture* capture = capturing();
  use(to, capture);
  const usize size = to.size_bytes();
  const auto run = [target = to.address(), value, size](DeviceStream& queue) { queue.fill(target, value, size); };
  submit(capture, run, [&] { return profile::transfer("fill", size); });
}

void ClientState::read(const RawBuffer& from, std::span<std::byte> bytes) {
  use(from, nullptr);
  const auto run = [&](DeviceStream& queue) { queue.download(bytes, from.address()); };
  try {
    // A download waits for the stream, which other threads would have to do too while it held the track.
    if (track_ != nullptr) stream_->synchronize();
    if (!bytes.empty()) submit(nullptr, run, [&] { return profile::transfer("download", bytes.size()); });
  } catch (const DeviceError&) {
    heard_fault_ = true;
    throw;
  }
  sync();
}

std::shared_ptr<Capture> ClientState::collect(const std::function<void()>& submit_work) {
  throw_if_pending();
  auto capture = std::make_shared<Capture>();
  const CaptureScope scope(*this, *capture, captures_);
  submit_work();
  return capture;
}

void ClientState::submit_elsewhere(const Capture& capture, DeviceStream& other) {
  const Lock lock(mutex_);
  for (const Command& command : capture.commands) command(other);
}

void ClientState::note_submitted(const Capture& capture) {
  Lock lock(mutex_);
  for (const ProgramPointer& program : capture.programs) note_replayed(program);
  lock.unlock();
  if (waits_) sync();
}

void ClientState::replay(const Capture& capture) {
  throw_if_pending();
  if (Capture* outer = capturing()) {
    const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
    append(outer->commands, capture.commands);
    append(outer->steps, capture.steps);
    append(outer->buffers, capture.buffers);
    append(outer->programs, capture.programs);
    return;
  }
  if (waits_) return replay_in_steps(capture);
  if (!capture.graph) return;
  const Lock lock(mutex_);
  const auto run = [&](DeviceStream& queue) { queue.replay(*capture.graph); };
  submit(nullptr, run, [&] { return profile::graph(capture.commands.size()); });
  for (const ProgramPointer& program : capture.programs) note_replayed(program);
}

void ClientState::replay_in_steps(const Capture& capture) {
  for (usize i = 0; i < capture.steps.size(); ++i) {
    const Capture::Step& step = capture.steps[i];
    Lock lock(mutex_);
    submit(nullptr, capture.commands[i], [&] { return step.work; });
    if (!step.program) continue;
    note_replayed(step.program);
    lock.unlock();
    sync();
  }
}

void ClientState::note_replayed(const ProgramPointer& program) {
  KnownPrograms::Entry& entry = known_.find_or_add(program);
  known_.note_launch(entry);
  knows_outside_ = knows_outside_ || entry.variants.empty();
}

void ClientState::sync_to(const Event& event) {
  event.wait();
  if (mailbox_.has_mail()) sync();
}

void ClientState::sync() {
  try {
    stream_->synchronize();
  } catch (const DeviceError&) {
    heard_fault_ = true;
    throw;
  }
  if (track_ != nullptr) profile::flush();
  release_finished_loans();

  const Lock lock(mutex_);
  if (std::exchange(knows_outside_, false)) known_.forget_outside(stream_->passed());
  if (!mailbox_.has_mail()) return;
  // Other threads may have launched more meanwhile. The lock keeps them from doing so again.
  if (!known_.all_finished()) stream_->synchronize();
  const std::exception_ptr failure = mailbox_.collect([&](u32 tag) {
    const KnownPrograms::Entry* entry = known_.find(tag);
    return entry == nullptr ? nullptr : entry->program.get();
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ruda::detail
