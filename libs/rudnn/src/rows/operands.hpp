#pragma once

#include "common/tensors.hpp"
#include "rows/pass.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::rows {

/// Checks an op's tensors as they are added, inputs first. One that is missing is passed over.
class CheckedOperands {
 public:
  /// `main` is the first input, and has the shape of the op.
  CheckedOperands(const ComputeClient& client, std::string_view op, Name name, const DeviceTensor& main,
                  const RowTiling& tiling);

  // Floats of the op's shape. These outputs may overlap these inputs.
  CheckedOperands& input(Name name, const std::optional<DeviceTensor>& tensor);
  CheckedOperands& output(Name name, const std::optional<DeviceTensor>& tensor);

  // Floats of another shape, which overlap no output.
  CheckedOperands& input(Name name, const std::optional<DeviceTensor>& tensor, const Shape& shape);
  CheckedOperands& output(Name name, const std::optional<DeviceTensor>& tensor, const Shape& shape);

  CheckedOperands& integers(Name name, const DeviceTensor& tensor, const Shape& shape);

 private:
  struct Entry {
    Name name;
    DeviceTensor tensor;
    bool is_whole;
    bool is_written;
    bool is_float = true;
  };

  CheckedOperands& add(const Entry& entry, const Shape& shape);

  const ComputeClient& client_;
  std::string_view op_;
  std::vector<Entry> entries_;
};

std::optional<DeviceTensor> reshaped(const std::optional<DeviceTensor>& tensor, const Shape& shape);

/// `shape` without `axes`.
Shape without(const Shape& shape, AxisSet axes);

}  // namespace ruda::dnn::rows
#pragma GCC visibility pop
