#pragma once

#include <bitset>

#include <ruda/rudnn/row_tiling.hpp>

#include "common/checks.hpp"
#include "rows/formula.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::rows {

using AxisSet = std::bitset<ir::max_rank>;

/// `shape` with one element along each of `axes`.
Shape collapsed(const Shape& shape, AxisSet axes);

/// A formula with its operands. A row is the elements that differ only along `axes`. It checks nothing.
struct Pass {
  Pass(const ComputeClient& on, const Formula& formula, DType arithmetic, const Shape& whole, AxisSet row_axes)
      : client(on), signature{&formula, arithmetic, {}}, shape(whole), axes(row_axes) {}

  /// A tensor has the pass's rank, and broadcasts to its shape. Without one, the formula finds no such operand. The
  /// first is an input, and decides the order in which the elements are visited.
  Pass& add(Role role, Name name, const std::optional<DeviceTensor>& tensor);
  Pass& add_number(Name name, f64 value);
  Pass& add_position(Name name);

  /// Outputs may overlap inputs in any way, and a row output may be a row input that only `report` uses.
  void run(const RowTiling& tiling = {}) const;

  /// What stands in a slot.
  struct Operand {
    std::optional<DeviceTensor> tensor{};
    f64 number = 0;
  };

  const DeviceTensor& tensor(usize slot) const { return operands[slot].tensor.value(); }

  const ComputeClient& client;
  Signature signature;
  Shape shape;
  AxisSet axes;
  std::vector<Operand> operands;
};

/// Reads each row once, and keeps it on the chip. It launches nothing and says so if the rows do not suit that.
bool try_resident(const Pass& pass, const RowTiling& tiling);

/// By ruPRIM's reductions and maps, which take any shape and strides.
void run_composed(const Pass& pass);

}  // namespace ruda::dnn::rows
#pragma GCC visibility pop
