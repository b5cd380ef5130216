#pragma once

#include <iosfwd>
#include <string>

#include <ruda/tensor/tensor.hpp>

namespace ruda {

struct PrintOptions {
  u32 precision = 4;  ///< Digits after the point, up to 30.

  /// A tensor with more elements shows only `edge` of them at each end of a longer axis.
  usize threshold = 1000;
  usize edge = 3;

  usize line_width = 100;
};

/// The elements in nested brackets, and then the type, shape and device. It waits, and reads only what it shows.
std::string to_string(const Tensor& tensor, const PrintOptions& options = {});

std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace ruda
