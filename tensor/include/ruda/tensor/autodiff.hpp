#pragma once

#include <functional>
#include <string>

#include <ruda/tensor/tensor.hpp>

// An op on a tensor that requires a gradient adds a step to its result's history, which `Tensor::backward` follows.
namespace ruda {

/// While one lasts, this thread's ops make no history, and leaves may be updated in place.
class NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_enabled_;
};

bool is_grad_enabled();

/// What the gradient function of a step is given.
struct Backward {
  std::vector<Tensor> gradients;  ///< Of each result. One that was not used has zeros.
  std::vector<Tensor> saved;
  std::vector<bool> needs;  ///< Whether each input requires a gradient.

  const Tensor& gradient() const { return gradients.at(0); }
};

/// Gives a gradient for each input, or no tensor where that is zero or not needed. Each is summed over the axes along
/// which it broadcasts its input, and converted to that one's type.
using GradientFunction = std::function<std::vector<Tensor>(const Backward&)>;

/// Makes an op of any computation: it gives `result` with one step from `inputs` as its history. The tensors that
/// `gradient` reads belong in `saved`, which sees that they are unchanged and frees them. Either list may have gaps.
Tensor with_gradient(std::string name, const Tensor& result, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& saved, GradientFunction gradient);

/// The same for several results. Those of integers get no history.
std::vector<Tensor> with_gradients(std::string name, const std::vector<Tensor>& results,
                                   const std::vector<Tensor>& inputs, const std::vector<Tensor>& saved,
                                   GradientFunction gradient);

/// `function(inputs)`, whose ops save nothing. The backward pass calls it again, with the same random numbers, and so
/// what it refers to must last until then.
Tensor checkpoint(std::function<Tensor(const std::vector<Tensor>&)> function, const std::vector<Tensor>& inputs);

}  // namespace ruda
