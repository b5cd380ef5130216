#pragma once

#include <ruda/runtime/device_tensor.hpp>

namespace ruda {

/// What a quantised `DeviceTensor` holds apart from its data, and how its views are made. `ruda::quant` implements it.
/// The tensor has checked each view's arguments against its shape.
class Quantisation {
 public:
  Quantisation() = default;
  Quantisation(const Quantisation&) = delete;
  Quantisation& operator=(const Quantisation&) = delete;
  virtual ~Quantisation() = default;

  /// Stands for the dtype in messages.
  virtual std::string name() const = 0;

  virtual DeviceTensor slice(usize axis, usize begin, usize end, usize step) const = 0;
  virtual DeviceTensor select(usize axis, usize index) const = 0;
  virtual DeviceTensor permute(std::span<const int> axes) const = 0;
  virtual DeviceTensor reshape(const Shape& shape) const = 0;
};

}  // namespace ruda
