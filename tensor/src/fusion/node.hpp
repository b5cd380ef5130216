#pragma once

#include <mutex>
#include <thread>

#include <boost/intrusive/list.hpp>
#include <ruda/ruprim/reduce.hpp>
#include <ruda/tensor/tensor.hpp>

#include "core/layout.hpp"
#include "fusion/formula.hpp"

// The elements of tensors, which are either stored or still to be computed from others.
namespace ruda::tensors {

struct Node;

/// Guards the `work` and the links of all nodes. Nothing waits for a device while holding it.
class GraphLock {
 public:
  GraphLock();

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
};

using Link = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T>
using List = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

/// Some of a node's elements.
struct Placed {
  std::shared_ptr<Node> node;
  Layout layout;
};

/// An operand of pending work: a number, or elements.
struct Source : Link {
  Source(Placed given, DType wanted) : node(std::move(given.node)), layout(given.layout), as(wanted) {}
  Source(const prim::Value& given, DType wanted) : number(given), as(wanted) {}

  std::shared_ptr<Node> node;
  Layout layout;
  std::optional<prim::Value> number;
  DType as;  ///< What it is converted to.
  Node* reader = nullptr;
};

/// A source's number is an `f64` where it is converted to a float, and an `i64` for a `bool` or any integer but `u64`.
std::variant<i64, f64> real_number(const prim::Value& number);

struct Work {
  enum class Kind : u8 { formula, reduction, product };

  Kind kind;

  /// Those of a formula have the node's shape. The node of a reduction keeps its axes. Factors are stored matrices.
  std::vector<Source> sources;

  const Formula* formula = nullptr;
  prim::Reduction reduction{};
  AxisSet axes = 0;
  f64 correction = 0;
  bool allows_tf32 = false;
};

struct Node : Link, std::enable_shared_from_this<Node> {
  Node(const ComputeClient& on, DType type) : client(on), dtype(type) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  bool is_pending() const { return work.has_value(); }

  /// Whether it is pending, and too slow to compute twice.
  bool is_heavy() const { return work && work->kind != Work::Kind::formula; }

  /// The tensors, steps and sources that hold it.
  usize holders() const { return static_cast<usize>(weak_from_this().use_count()); }

  /// Ends its work, and from now on hears of writes to the buffer.
  void store(RawBuffer elements);

  const ComputeClient client;
  const DType dtype;
  std::atomic<u64> version = 0;  ///< Counts the writes.
  List<Source> readers;

  // Once it is stored.
  RawBuffer buffer;
  Node* next_alias = nullptr;  ///< Among the nodes of one allocation.

  // While it is pending. It will be row-major.
  std::optional<Work> work;
  Shape shape;
  std::thread::id thread;
  u64 number = 0;          ///< Later ones have higher numbers.
  u32 size = 0;            ///< At least what `Survey` would count.
  bool was_fused = false;  ///< A kernel has computed it on the way to another.
  bool is_doomed = false;  ///< It ends with the update in place that is under way.

  // For `Survey`.
  u64 surveyed = 0;
  usize uses = 0;
};

/// Sets `Node::uses` of each node below a root to the number of sources there that hold it.
struct Survey {
  explicit Survey(Node& root);

  u32 size = 0;            ///< Of the kernel: 1 for each op, and more for each tensor that it reads.
  Node* anchor = nullptr;  ///< The latest heavy node.

 private:
  void visit(Node& node, u64 survey);
};

/// The pending source with the largest size.
Node* largest_source(const Node& node);

std::shared_ptr<Node> stored_node(const ComputeClient& client, DType dtype, RawBuffer buffer);

/// It first evaluates sources where the pending work would be too much for one kernel.
std::shared_ptr<Node> pending_node(const ComputeClient& client, DType dtype, const Shape& shape, Work work);

/// The nodes that are pending, oldest first.
List<Node>& pending_nodes();

/// Evaluates all that would otherwise see a write to the buffer, but for doomed nodes.
void evaluate_readers(const RawBuffer& buffer);

/// The client through which this thread submits work for `client`'s stream: one that it is capturing, or that one.
const ComputeClient& submitter(const ComputeClient& client);

}  // namespace ruda::tensors
