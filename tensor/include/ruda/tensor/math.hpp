#pragma once

#include <ruda/tensor/tensor.hpp>

// Elementwise functions, which fuse and have gradients. Halves are computed in `f32`. Where a function is for floats,
// integers give `f32`. At least one operand is a tensor.
namespace ruda {

class TracedFunction;

Tensor sqrt(Tensor x);
Tensor rsqrt(Tensor x);
Tensor cbrt(Tensor x);
Tensor exp(Tensor x);
Tensor exp2(Tensor x);
Tensor expm1(Tensor x);
Tensor log(Tensor x);
Tensor log2(Tensor x);
Tensor log10(Tensor x);
Tensor log1p(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor tan(Tensor x);
Tensor asin(Tensor x);
Tensor acos(Tensor x);
Tensor atan(Tensor x);
Tensor sinh(Tensor x);
Tensor cosh(Tensor x);
Tensor tanh(Tensor x);
Tensor asinh(Tensor x);
Tensor acosh(Tensor x);
Tensor atanh(Tensor x);
Tensor erf(Tensor x);
Tensor erfc(Tensor x);
Tensor sigmoid(Tensor x);
Tensor atan2(Tensor::Operand y, Tensor::Operand x);
Tensor hypot(Tensor::Operand x, Tensor::Operand y);

/// These keep integers. `round` takes a half to the even neighbour.
Tensor abs(Tensor x);
Tensor sign(Tensor x);
Tensor floor(Tensor x);
Tensor ceil(Tensor x);
Tensor trunc(Tensor x);
Tensor round(Tensor x);
Tensor floor_divide(Tensor::Operand a, Tensor::Operand b);

/// Among integers, a negative power of anything but 1 and -1 is 0.
Tensor pow(Tensor::Operand base, Tensor::Operand exponent);

/// NaN if an operand is. Equal ones share the gradient of the first two.
Tensor minimum(Tensor::Operand a, Tensor::Operand b);
Tensor maximum(Tensor::Operand a, Tensor::Operand b);
Tensor clamp(Tensor x, Tensor::Operand low, Tensor::Operand high);

/// `a` where `condition`, of `bool`, holds, and else `b`.
Tensor where(Tensor condition, Tensor::Operand a, Tensor::Operand b);

Tensor is_nan(Tensor x);
Tensor is_inf(Tensor x);
Tensor is_finite(Tensor x);

/// Complex numbers also have `+`, `-`, `*`, `/`, `==`, `!=`, `abs`, `exp` and `where`. The parts are copies.
Tensor complex_from(Tensor::Operand real, Tensor::Operand imag);
Tensor real_part(Tensor z);
Tensor imag_part(Tensor z);
Tensor conj(Tensor z);
Tensor arg(Tensor z);

/// A user's function of up to 8 numbers as an op, from <ruda/dsl/function.hpp>. Operands convert to its parameters'
/// types as by `cast`. Its gradient is derived from its code.
Tensor elementwise(const TracedFunction& function, std::vector<Tensor::Operand> operands);

}  // namespace ruda
