#pragma once

#include <ruda/quant/scheme.hpp>
#include <ruda/tensor/tensor.hpp>

namespace ruda {

/// A handle to codes with their scales, as <ruda/quant/scheme.hpp> defines them. It has no history and gets no
/// gradient. Its ops submit their work at once.
class QuantisedTensor {
  using Integer = detail::WideInteger;

 public:
  /// No tensor. Any use but `is_defined` throws.
  QuantisedTensor() = default;

  /// Both share the memory.
  QuantisedTensor(const ComputeClient& client, const DeviceTensor& tensor);
  static QuantisedTensor from_parts(const Shape& shape, const quant::Scheme& scheme, const Tensor& codes,
                                    const Tensor& scales, const Tensor& zero_points = {});

  bool is_defined() const { return tensor_.has_value(); }
  const Shape& shape() const { return device_tensor().shape(); }
  usize rank() const { return shape().rank(); }
  usize element_count() const { return shape().element_count(); }
  const quant::Scheme& scheme() const { return quant::parts_of(device_tensor()).scheme; }
  const ComputeClient& client() const { return codes().client(); }
  const DeviceInfo& device() const { return client().device(); }

  /// The parts, which share its memory. With no zero points, that is no tensor.
  const Tensor& codes() const;
  Tensor scales() const;
  Tensor zero_points() const;

  /// For the ops of `ruda::quant`.
  const DeviceTensor& device_tensor() const;

  // As those of `Tensor`. Every element keeps its value. A slice or a reshape copies the parts that it cannot view.

  QuantisedTensor permute(const std::vector<int>& axes) const;
  QuantisedTensor transpose(int first = -2, int second = -1) const;
  QuantisedTensor slice(int axis, Integer begin, Integer end, Integer step = 1) const;
  QuantisedTensor reshape(const Shape& shape) const;
  QuantisedTensor reshape(std::initializer_list<Integer> extents) const;
  QuantisedTensor to(const ComputeClient& client) const;

  /// Dequantises in one kernel, waits, and gives the elements in row-major order.
  template <HasDType T = f32>
  std::vector<T> to_vector() const {
    return client().read<T>(readable(dtype_of<T>));
  }

 private:
  DeviceTensor readable(DType dtype) const;

  std::optional<DeviceTensor> tensor_;
  Tensor codes_;
};

namespace quant {

// As the ops on a `DeviceTensor`.

QuantisedTensor quantise(const Tensor& x, const Scheme& scheme);
QuantisedTensor quantise(const Tensor& x, const Scheme& scheme, const Tensor& scales, const Tensor& zero_points = {});
Tensor dequantise(const QuantisedTensor& x, DType dtype = DType::f32);
QuantisedTensor index_select(const QuantisedTensor& x, int axis, const Tensor& index);
QuantisedTensor gather(const QuantisedTensor& x, int axis, const Tensor& index);

}  // namespace quant

/// As with plain weights, and with gradients for `a`, `x` and `bias`. The result has the type of the activations,
/// unless `output` names another.
Tensor matmul(const Tensor& a, const QuantisedTensor& b, std::optional<DType> output = {});
Tensor linear(const Tensor& x, const QuantisedTensor& weight, const Tensor& bias = {},
              std::optional<DType> output = {});

}  // namespace ruda
