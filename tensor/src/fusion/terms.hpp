#pragma once

#include <ruda/ruprim/reduce.hpp>

#include "fusion/formula.hpp"

// What decides the code of a fused kernel. It has no sizes, strides or numbers.
namespace ruda::tensors {

struct Term {
  enum class Kind : u8 { tensor, number, formula, reduction, product };

  const Formula* formula = nullptr;
  Kind kind{};
  DType dtype{};
  prim::Reduction reduction{};
  u8 count = 0;  ///< Of its operands, which are earlier terms.
  std::array<u8, max_operands> operands{};
  std::array<DType, max_operands> as{};
  std::array<u8, 2> padding{};
};

using Terms = std::vector<Term>;

/// Some terms, by their numbers.
using Selection = std::basic_string<u8>;

/// The terms other than formulas from which `results` are computed, in order.
Selection inputs_of(const Terms& terms, const Selection& results);

/// Traces each term at most once, for one element. Each is rounded to its type, as it would be in a kernel of its own.
class TermValues {
 public:
  /// `input` gives the terms that are not formulas.
  TermValues(const Terms& terms, std::function<AnyItem(u8)> input)
      : terms_(terms), input_(std::move(input)), values_(terms.size()) {}

  AnyItem operator()(u8 term);

 private:
  const Terms& terms_;
  std::function<AnyItem(u8)> input_;
  std::vector<std::optional<AnyItem>> values_;
};

/// The cached function from `inputs` to `results`. It needs the `GraphLock`.
const TracedFunction& function_of(const Terms& terms, const Selection& inputs, const Selection& results);

/// Bytes for a key.
std::string_view bytes_of(const Terms& terms);

}  // namespace ruda::tensors
