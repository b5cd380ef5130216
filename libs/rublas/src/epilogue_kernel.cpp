#include <ruda/dsl/dsl.hpp>
#include <ruda/rublas/epilogue.hpp>

#include "product/scaling.hpp"

namespace ruda::blas {

Val<f32> fast_gelu(const Val<f32>& x) {
  const Val<f32> half = x * 0.5;
  return half * fast::tanh(x * (x * x * 0.0356774081 + 0.7978845608)) + half;
}

namespace {

/// Unlike `max`, it keeps a NaN.
Val<f32> rectified(const Val<f32>& x) { return select(x < 0, 0, x); }

template <class T>
const Epilogue& scaling_in(bool adds) {
  static const Epilogue scale{[](const Val<T>& sum, const Val<T>& alpha) { return alpha * sum; }};
  static const Epilogue scale_and_add{[](const Val<T>& sum, const Val<T>& alpha, const Val<T>& beta, const Val<T>& c) {
    return alpha * sum + beta * c;
  }};
  return adds ? scale_and_add : scale;
}

}  // namespace

const Epilogue& scaling(DType dtype, bool adds) {
  return dtype == DType::i32 ? scaling_in<i32>(adds)
                             : (dtype == DType::f64 ? scaling_in<f64>(adds) : scaling_in<f32>(adds));
}

const Epilogue& epilogues::bias() {
  static const Epilogue once{[](const Val<f32>& sum, const Val<f32>& bias) { return sum + bias; }};
  return once;
}

const Epilogue& epilogues::relu() {
  static const Epilogue once{rectified};
  return once;
}

const Epilogue& epilogues::bias_relu() {
  static const Epilogue once{[](const Val<f32>& sum, const Val<f32>& bias) { return rectified(sum + bias); }};
  return once;
}

const Epilogue& epilogues::bias_gelu() {
  static const Epilogue once{[](const Val<f32>& sum, const Val<f32>& bias) { return fast_gelu(sum + bias); }};
  return once;
}

}  // namespace ruda::blas
