#include <algorithm>

#include <ruda/dsl/library.hpp>
#include <ruda/runtime/detail/deferral.hpp>
#include <ruda/tensor/fusion.hpp>

#include "core/state.hpp"
#include "fusion/evaluate.hpp"

namespace ruda {
namespace tensors {

void refuse_undefined() {
  throw ArgumentError(
      "the Tensor is undefined: it was default-constructed or moved from, or is a gradient that has not been computed");
}

Tensor tensor_of(Placed placed) {
  Tensor tensor;
  Access::state(tensor) = std::make_shared<State>(State{std::move(placed)});
  return tensor;
}

Tensor empty_with(const ComputeClient& client, const Layout& layout, DType dtype) {
  const auto [lowest, past] = layout.reach();
  const RawBuffer buffer = submitter(client).empty_tensor({past - lowest}, dtype).storage();
  return tensor_of({stored_node(client, dtype, buffer), {layout.shape, layout.strides, layout.offset - lowest}});
}

Placed release(Tensor& tensor) {
  const Tensor held = std::move(tensor);
  return placed_of(held);
}

Tensor defer(const ComputeClient& client, DType dtype, const Shape& shape, Work work, const Layout& layout) {
  Tensor result = tensor_of({pending_node(client, dtype, shape, std::move(work)), layout});
  if (!fusion::is_enabled()) result.evaluate();
  return result;
}

std::string describe(const Tensor& tensor) { return std::string(name_of(tensor.dtype())) + to_string(tensor.shape()); }

void require_together(std::string_view op, const Tensor& a, const Tensor& b) {
  if (detail::stream_of(a.client()) == detail::stream_of(b.client())) return;
  const std::string places = a.device().id == b.device().id ? format("two streams of {}", a.device().id)
                                                            : format("{} and {}", a.device().id, b.device().id);
  refuse(op, format("{} and {} are on {}; move one with to(client)", describe(a), describe(b), places));
}

usize axis_in(std::string_view op, const Tensor& tensor, int axis, usize extra) {
  const auto rank = static_cast<int>(tensor.rank() + extra);
  if (axis < -rank || axis >= rank) refuse(op, format("{} has no axis {}", describe(tensor), axis));
  return static_cast<usize>(axis < 0 ? axis + rank : axis);
}

void require_size(std::string_view op, const Shape& shape, DType dtype) {
  i64 bytes = static_cast<i64>(size_of(dtype));
  for (const usize extent : shape) {
    if (__builtin_mul_overflow(bytes, std::max<usize>(extent, 1), &bytes))
      refuse(op, format("{}{} has more bytes than 63 bits can count", name_of(dtype), to_string(shape)));
  }
}

}  // namespace tensors

using namespace tensors;

Tensor::Tensor(const ComputeClient& client, const DeviceTensor& tensor) {
  require_on(client, "Tensor", "the DeviceTensor", tensor);
  const Layout layout = Layout::of(tensor);
  if (library::may_overlap_itself(layout.collapsed(layout.repeated_axes()).on(tensor.storage(), tensor.dtype()))) {
    refuse("Tensor",
           format("{} with strides {} overlaps itself; copy it first", to_string(tensor), to_string(tensor.strides())));
  }
  *this = tensor_of({stored_node(client, tensor.dtype(), tensor.storage()), layout});
}

const Shape& Tensor::shape() const { return layout_of(*this).shape; }

DType Tensor::dtype() const { return placed_of(*this).node->dtype; }

Strides Tensor::strides() const { return layout_of(*this).device_strides(); }

bool Tensor::is_contiguous() const { return layout_of(*this).is_row_major(); }

const ComputeClient& Tensor::client() const { return submitter(placed_of(*this).node->client); }

const Tensor& Tensor::evaluate() const {
  Node& node = *placed_of(*this).node;
  const GraphLock lock;
  tensors::evaluate(node);
  return *this;
}

DeviceTensor Tensor::device_tensor() const {
  const auto& [node, layout] = placed_of(evaluate());
  return layout.on(node->buffer, node->dtype);
}

void evaluate(const std::vector<Tensor>& tensors) {
  std::vector<Node*> nodes;
  nodes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) nodes.push_back(placed_of(tensor).node.get());
  const GraphLock lock;
  // The latest go first, and keep any of the others that they pass.
  std::ranges::sort(nodes, std::greater{}, &Node::number);
  for (Node* node : nodes) node->was_fused = true;
  for (Node* node : nodes) tensors::evaluate(*node);
}

}  // namespace ruda
