#pragma once

#include <variant>

#include <ruda/ir/dtype.hpp>

// How a step changes a parameter. Each rule has the formula and the defaults of its namesake in `torch.optim`.
namespace ruda::optim {

struct Sgd {
  f64 rate = 1e-3;
  f64 momentum = 0;
  f64 dampening = 0;
  f64 weight_decay = 0;

  /// It needs momentum, and no dampening.
  bool nesterov = false;
};

/// Its weight decay is added to the gradient.
struct Adam {
  f64 rate = 1e-3;
  f64 beta1 = 0.9;
  f64 beta2 = 0.999;
  f64 epsilon = 1e-8;
  f64 weight_decay = 0;

  /// Divides by the largest second moment so far.
  bool amsgrad = false;
};

/// Its weight decay shrinks the parameter itself.
struct AdamW {
  f64 rate = 1e-3;
  f64 beta1 = 0.9;
  f64 beta2 = 0.999;
  f64 epsilon = 1e-8;
  f64 weight_decay = 0.01;
  bool amsgrad = false;
};

struct RmsProp {
  f64 rate = 0.01;
  f64 alpha = 0.99;
  f64 epsilon = 1e-8;
  f64 weight_decay = 0;
  f64 momentum = 0;

  /// Divides by the gradient's deviation, in place of its root mean square.
  bool centered = false;
};

struct AdaGrad {
  f64 rate = 0.01;
  f64 rate_decay = 0;
  f64 weight_decay = 0;
  f64 initial_sum = 0;
  f64 epsilon = 1e-10;
};

using Rule = std::variant<Sgd, Adam, AdamW, RmsProp, AdaGrad>;

}  // namespace ruda::optim
