#pragma once

#include <atomic>
#include <functional>

#include <ruda/runtime/client.hpp>

// How a layer that puts work off hears of what would change that work's inputs.
namespace ruda::detail {

/// Calls come from any thread, with no lock of the runtime held, and may submit work.
class Deferral {
 public:
  Deferral() = default;
  Deferral(const Deferral&) = delete;
  Deferral& operator=(const Deferral&) = delete;
  virtual ~Deferral() = default;

  /// For a buffer whose `watcher_of` is set. What outside code does with one is not certain.
  virtual void before_write(const RawBuffer& buffer, bool is_certain) = 0;

  /// A graph is about to be captured or replayed on the stream.
  virtual void before_graph(const void* stream) = 0;

  /// Must call `submit`, whose work the client is capturing.
  virtual void within_capture(const ComputeClient& client, const std::function<void()>& submit) = 0;
};

/// Called once, while the library is loaded. `deferral` lasts for ever.
void set_deferral(Deferral& deferral);

/// A word for the deferring layer, which a buffer shares with its slices. An empty buffer may have none.
std::atomic<void*>* watcher_of(const RawBuffer& buffer);

/// Whether no other buffer shares its memory.
bool is_only_handle(const RawBuffer& buffer);

/// The same for all clients whose work runs in one order.
const void* stream_of(const ComputeClient& client);

/// The same for a client and its copies.
const void* identity_of(const ComputeClient& client);

/// Tells apart the graphs that exist. It is null unless this thread is capturing the client.
const void* capture_of(const ComputeClient& client);

/// During a capture: the graph will call `prepare` before each replay, also one that is itself captured.
void before_each_replay(const ComputeClient& client, std::function<void()> prepare);

}  // namespace ruda::detail
