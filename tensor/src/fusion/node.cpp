#include "fusion/node.hpp"

#include <bit>
#include <cstring>

#include <ruda/runtime/detail/deferral.hpp>

#include "fusion/evaluate.hpp"

namespace ruda::tensors {
namespace {

/// Pending work keeps its inputs alive, so these allow 64 ops, or about 12 tensors.
constexpr u32 max_size = 64;
constexpr u32 tensor_size = 4;

std::recursive_mutex& graph_mutex() {
  static auto& mutex = *new std::recursive_mutex;  // Global tensors may end after it would.
  return mutex;
}

}  // namespace

GraphLock::GraphLock() : lock_(graph_mutex()) {}

List<Node>& pending_nodes() {
  static auto& nodes = *new List<Node>;
  return nodes;
}

const Formula& copy_formula() {
  static const auto& formula = *new Formula{"copy", [](Items x) { return x[0]; }, {}, 1};
  return formula;
}

const Formula& fill_formula() {
  static const auto& formula = *new Formula{"fill", copy_formula().body};
  return formula;
}

std::variant<i64, f64> real_number(const prim::Value& number) {
  i64 bits = 0;
  std::memcpy(&bits, number.bytes().data(), sizeof bits);
  if (number.type() == DType::f64) return std::bit_cast<f64>(bits);
  return bits;
}

Node::~Node() {
  const GraphLock lock;
  unlink();
  work.reset();
  std::atomic<void*>* watcher = detail::watcher_of(buffer);
  if (watcher == nullptr) return;
  auto* alias = static_cast<Node*>(watcher->load(std::memory_order_relaxed));
  if (alias == this) {
    watcher->store(next_alias, std::memory_order_release);
    return;
  }
  while (alias->next_alias != this) alias = alias->next_alias;
  alias->next_alias = next_alias;
}

void Node::store(RawBuffer elements) {
  buffer = std::move(elements);
  if (std::atomic<void*>* watcher = detail::watcher_of(buffer)) {
    next_alias = static_cast<Node*>(watcher->load(std::memory_order_relaxed));
    watcher->store(this, std::memory_order_release);
  }
  unlink();
  work.reset();
}

Survey::Survey(Node& root) {
  static u64 surveys = 0;
  visit(root, ++surveys);
}

void Survey::visit(Node& node, u64 survey) {
  if (node.surveyed != survey) node.uses = 0;
  ++node.uses;
  if (std::exchange(node.surveyed, survey) == survey) return;
  size += node.work ? 1 : tensor_size;
  if (!node.work) return;
  if (node.is_heavy() && (anchor == nullptr || node.number > anchor->number)) anchor = &node;
  for (const Source& source : node.work->sources) {
    if (source.node) visit(*source.node, survey);
  }
}

Node* largest_source(const Node& node) {
  Node* largest = nullptr;
  for (const Source& source : node.work.value().sources) {
    if (source.node && source.node->work && (largest == nullptr || source.node->size > largest->size))
      largest = source.node.get();
  }
  return largest;
}

std::shared_ptr<Node> stored_node(const ComputeClient& client, DType dtype, RawBuffer buffer) {
  auto node = std::make_shared<Node>(client, dtype);
  const GraphLock lock;
  node->store(std::move(buffer));
  return node;
}

std::shared_ptr<Node> pending_node(const ComputeClient& client, DType dtype, const Shape& shape, Work work) {
  static u64 made = 0;
  auto node = std::make_shared<Node>(client, dtype);
  node->shape = shape;
  node->thread = std::this_thread::get_id();
  node->size = 1;
  const GraphLock lock;
  node->number = ++made;
  for (Source& source : node->work.emplace(std::move(work)).sources) {
    if (!source.node) continue;
    source.reader = node.get();
    source.node->readers.push_back(source);
    node->size += source.node->work ? source.node->size : tensor_size;
  }
  pending_nodes().push_back(*node);
  while (node->size > max_size) {
    node->size = Survey(*node).size;
    if (node->size > max_size) evaluate(*largest_source(*node));
  }
  return node;
}

}  // namespace ruda::tensors
