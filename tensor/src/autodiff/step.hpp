#pragma once

#include "autodiff/saved.hpp"

// A tensor's history: the steps that made it, which hold each other but no tensors with a history.
namespace ruda::tensors {

constexpr bool has_gradient(DType dtype) { return is_float(dtype) || is_complex(dtype); }

/// Where the gradient of a step's input goes.
struct Edge {
  std::shared_ptr<Step> step{};  ///< Null if it needs none.
  u32 result = 0;
  Layout layout{};  ///< The input's. Unless it is that result's too, the input is a view of it.
};

struct Step {
  struct Result {
    Layout layout;
    DType dtype;
  };

  explicit Step(const ComputeClient& on);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  /// It does not recurse, however long the history.
  ~Step();

  bool is_leaf() const { return name.empty(); }

  const ComputeClient client;
  const u64 number;  ///< Higher than that of any step that it holds.
  std::string name;
  std::vector<Result> results;
  std::vector<Edge> inputs;
  std::vector<Saved> saved;
  GradientFunction gradient;  ///< Null once the step has been freed.
  Tensor total;               ///< A leaf's gradient.
};

Edge edge_of(const Tensor& tensor);

std::shared_ptr<Step> make_step(std::string name, const std::vector<Tensor>& results, const std::vector<Tensor>& inputs,
                                const std::vector<Tensor>& saved, GradientFunction gradient);

/// The elements of `tensor`, which has the strides of `whole`, that `part` is of that.
Tensor part_of(const Tensor& tensor, const Layout& whole, const Layout& part);

/// Gives a function that makes uninitialised tensors for the gradients of `inputs`, and holds none of those. If they
/// are the parts of one tensor, so are the gradients, and then that one's takes no copy.
std::function<std::vector<Tensor>()> empty_gradients(const std::vector<Tensor>& inputs);

/// Whether it is all of a node that nothing else can see or change.
bool is_own(const Tensor& tensor, const Layout& wanted);

/// Whether an op on these would make history.
bool needs_gradient(std::initializer_list<Tensor> inputs);

/// Within this, ops make history even under a `NoGrad`.
void with_grad_enabled(const std::function<void()>& calls);

}  // namespace ruda::tensors
