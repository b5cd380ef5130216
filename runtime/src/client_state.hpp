#pragma once

#include <mutex>

#include "binding.hpp"
#include "capture.hpp"
#include "known_programs.hpp"
#include "mailbox.hpp"
#include "profile/timeline.hpp"

namespace ruda::detail {

/// What the copies of a `ComputeClient` share. All its work passes through here on the way to the stream.
class ClientState {
 public:
  /// Takes over a borrowed stream, or the default one.
  ClientState(std::shared_ptr<DeviceState> shared, Stream& stream);
  ClientState(const ClientState&) = delete;
  ClientState& operator=(const ClientState&) = delete;

  /// Waits for the client's kernels, and logs a failure that nobody has heard of.
  ~ClientState();

  const std::shared_ptr<DeviceState>& shared() const { return shared_; }
  Device& device() const { return device_; }
  Stream& stream() const { return *stream_; }
  u64 status_address() const { return mailbox_.status_address(); }

  u64 resident_groups(const ProgramPointer& program, const Binding& binding);
  void prepare(const ProgramPointer& program, const codegen::Variant& variant);

  /// Launches code that ruda did not compile. `stand_in` gives its name and a tag, and is held until the launch has
  /// finished. Only the buffers among `arguments` matter. A capture keeps `run`, which must own what it passes.
  void launch(const ProgramPointer& stand_in, std::span<const Argument> arguments, Command run);

  // These four go to the stream, or to this thread's capture, as that does.
  void launch(const ProgramPointer& program, const Binding& binding, std::span<const Argument> arguments);
  void write(const RawBuffer& to, std::span<const std::byte> bytes);
  void copy(const RawBuffer& from, const RawBuffer& to);
  void fill(const RawBuffer& to, u8 value);

  /// Copies to the host, and waits as `sync` does.
  void read(const RawBuffer& from, std::span<std::byte> bytes);

  /// Collects what `submit_work` submits to this client on this thread.
  std::shared_ptr<Capture> collect(const std::function<void()>& submit_work);
  void replay(const Capture& capture);

  /// Gives collected work to another stream. Once this client's stream follows that, the second call says so.
  void submit_elsewhere(const Capture& capture, DeviceStream& other);
  void note_submitted(const Capture& capture);

  /// This thread's capture of this client, or null.
  Capture* capturing() const;

  /// Throws `ArgumentError` if this thread is capturing this client's work.
  void refuse_in_capture(std::string_view call) const;

  /// The owner of an adopted stream waits for it by other means, so there every call starts with this.
  void throw_if_pending() {
    if (is_adopted_) throw_reported();
  }
  void throw_reported() {
    if (mailbox_.has_mail() && capturing() == nullptr) sync();
  }
  void mark_adopted() { is_adopted_ = true; }

  /// Waits for the event, and for all work only if a kernel has something to report.
  void sync_to(const Event& event);

  /// Waits for all work, and throws what went wrong.
  void sync();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Found {
    KnownPrograms::Entry& entry;
    const Executable& executable;
  };

  /// These let go of `lock` while they compile.
  Found find(Lock& lock, const ProgramPointer& program, const codegen::Variant& variant);
  Found load(Lock& lock, const ProgramPointer& program, const codegen::Variant& variant);

  KnownPrograms::Entry& remember(const ProgramPointer& program);

  void use(const RawBuffer& buffer, Capture* capture) const;
  void use(std::span<const Argument> arguments, Capture* capture) const;

  /// `describe` gives the `profile::Work`, if there is a timeline.
  template <class Describe>
  void submit(Capture* capture, Command command, Describe describe) const;

  /// A launch that is captured, timed or waited for.
  void launch_slowly(Lock& lock, const Found& found, const Binding& binding, Capture* capture);
  void finish_launch(Lock& lock, KnownPrograms::Entry& entry, Capture* capture);

  /// Waits after each launch, as `RUDA_SYNC` asks.
  void replay_in_steps(const Capture& capture);
  void note_replayed(const ProgramPointer& program);

  struct ReturnStream {
    DeviceState* shared;
    void operator()(const Stream* stream) const noexcept;
  };

  std::shared_ptr<DeviceState> shared_;
  Device& device_;
  std::unique_ptr<Stream, ReturnStream> stream_;
  Mailbox mailbox_;

  profile::Track* track_;
  bool is_adopted_ = false;
  bool waits_;  // after each launch, for RUDA_SYNC
  std::atomic<u32> captures_ = 0;
  std::atomic<bool> heard_fault_ = false;

  std::mutex mutex_;
  KnownPrograms known_;
  bool knows_outside_ = false;
};

}  // namespace ruda::detail
