// Evaluates pending work before its inputs change, and keeps it on the right side of a graph's ends.
#include <ruda/runtime/detail/deferral.hpp>

#include "fusion/evaluate.hpp"

namespace ruda::tensors {
namespace {

thread_local const ComputeClient* capturing = nullptr;

/// The nodes that share bytes with a buffer.
std::vector<std::shared_ptr<Node>> nodes_in(const RawBuffer& buffer) {
  std::vector<std::shared_ptr<Node>> nodes;
  const std::atomic<void*>* watcher = detail::watcher_of(buffer);
  for (auto* node = static_cast<Node*>(watcher != nullptr ? watcher->load() : nullptr); node != nullptr;
       node = node->next_alias) {
    const bool overlaps = node->buffer.address() < buffer.address() + buffer.size_bytes() &&
                          buffer.address() < node->buffer.address() + node->buffer.size_bytes();
    if (std::shared_ptr<Node> held = overlaps ? node->weak_from_this().lock() : nullptr) nodes.push_back(held);
  }
  return nodes;
}

/// Another thread may be waiting to destroy a node that has no holders.
bool will_last(const Node& node) { return !node.is_doomed && node.holders() != 0; }

/// A reader that will last, or the end of the chain that alone holds it, which then fuses.
std::shared_ptr<Node> lasting_reader(const Node& node) {
  for (const Source& source : node.readers) {
    Node* reader = source.reader;
    if (!will_last(*reader)) continue;
    while (reader->holders() == 1 && !reader->readers.empty() && will_last(*reader->readers.front().reader))
      reader = reader->readers.front().reader;
    if (std::shared_ptr<Node> held = reader->weak_from_this().lock()) return held;
  }
  return nullptr;
}

/// From the latest back, which frees all that only those needed.
void evaluate_pending(const void* stream, bool of_this_thread) {
  const GraphLock lock;
  std::vector<std::weak_ptr<Node>> found;
  for (Node& node : pending_nodes()) {
    if (detail::stream_of(node.client) == stream && (!of_this_thread || node.thread == std::this_thread::get_id()))
      found.push_back(node.weak_from_this());
  }
  for (auto next = found.rbegin(); next != found.rend(); ++next) {
    if (const std::shared_ptr<Node> node = next->lock()) evaluate(*node);
  }
}

class TensorDeferral final : public detail::Deferral {
 public:
  void before_write(const RawBuffer& buffer, bool is_certain) override {
    const GraphLock lock;
    evaluate_readers(buffer);
    for (const std::shared_ptr<Node>& node : nodes_in(buffer)) node->version += is_certain ? 1 : 0;
  }

  void before_graph(const void* stream) override { evaluate_pending(stream, false); }

  void within_capture(const ComputeClient& client, const std::function<void()>& submit) override {
    const Scoped<const ComputeClient*> scope(capturing, &client);
    submit();
    evaluate_pending(detail::stream_of(client), true);
  }
};

// It runs while the library is loaded, and so before any code that could make a client.
[[maybe_unused]] const bool is_installed = (detail::set_deferral(*new TensorDeferral), true);

}  // namespace

void evaluate_readers(const RawBuffer& buffer) {
  for (const std::shared_ptr<Node>& node : nodes_in(buffer)) {
    while (const std::shared_ptr<Node> reader = lasting_reader(*node)) evaluate(*reader);
  }
}

const ComputeClient& submitter(const ComputeClient& client) {
  return capturing != nullptr && detail::stream_of(*capturing) == detail::stream_of(client) ? *capturing : client;
}

}  // namespace ruda::tensors
