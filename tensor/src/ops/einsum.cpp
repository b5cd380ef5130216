// `einsum` is made of views, sums and products of two operands at a time, which have their own gradients.
#include <algorithm>
#include <map>

#include <ruda/tensor/arrange.hpp>
#include <ruda/tensor/einsum.hpp>
#include <ruda/tensor/reductions.hpp>

#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

/// A character for each axis: its letter, or within an ellipsis one of the last digits of `dots`.
using Labels = std::string;

constexpr std::string_view dots = "01234567";
static_assert(dots.size() == ir::max_rank);

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

template <class Predicate>
Labels filtered(Labels labels, Predicate keeps) {
  std::erase_if(labels, std::not_fn(keeps));
  return labels;
}

Labels among(const Labels& labels, const Labels& others) {
  return filtered(labels, [&](char label) { return has(others, label); });
}

Labels without(const Labels& labels, const Labels& others) {
  return filtered(labels, [&](char label) { return !has(others, label); });
}

struct Factor {
  Tensor tensor;
  Labels labels;

  /// With its axes in the order that they have in `order`, which may have more.
  Tensor permuted(const Labels& order) const {
    std::vector<int> axes;
    for (const char label : among(order, labels)) axes.push_back(static_cast<int>(labels.find(label)));
    return tensor.permute(axes);
  }

  /// The same with an axis of one element for each of those others.
  Tensor aligned(const Labels& order) const {
    Shape shape;
    for (const char label : order) shape.push_back(has(labels, label) ? tensor.shape()[labels.find(label)] : 1);
    return permuted(order).reshape(shape);
  }

  void sum_over(const Labels& summed) {
    if (summed.empty()) return;
    std::vector<int> axes;
    for (const char label : summed) axes.push_back(static_cast<int>(labels.find(label)));
    tensor = sum(std::move(tensor), axes);
    labels = without(labels, summed);
  }
};

/// An equation, checked against its operands.
class Equation {
 public:
  Equation(std::string_view text, const std::vector<Tensor>& operands) : text_(text) {
    std::string rest(text);
    std::erase(rest, ' ');
    const usize arrow = rest.find("->");
    const std::string inputs = rest.substr(0, arrow);
    const auto count = static_cast<usize>(std::ranges::count(inputs, ',') + 1);
    if (count != operands.size()) refuse_it(format("it is for {} operands, but is given {}", count, operands.size()));
    Labels all;
    for (usize begin = 0; const Tensor& operand : operands) {
      const std::string part = inputs.substr(begin, inputs.find(',', begin) - begin);
      begin += part.size() + 1;
      all += factors.emplace_back(Factor{operand, labels_for(part, operand)}).labels;
      note_extents(factors.back());
    }
    arrow == std::string::npos ? derive_output(all) : read_output(rest.substr(arrow + 2), all);
  }

  [[noreturn]] void refuse_it(std::string_view why) const { refuse("einsum", format("in \"{}\", {}", text_, why)); }

  Shape shape_of(const Labels& labels) const {
    if (labels.size() > ir::max_rank) refuse_it(format("a result would have more than {} axes", ir::max_rank));
    Shape shape;
    for (const char label : labels) shape.push_back(extents.at(label));
    return shape;
  }

  std::vector<Factor> factors;
  Labels output;
  std::map<char, usize> extents;

 private:
  /// With so many axes in place of any ellipsis.
  Labels expanded(std::string part, usize in_dots) const {
    const usize at = part.find("...");
    if (at != std::string::npos) part.erase(at, 3);
    for (const char c : part) {
      if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z'))
        refuse_it(format("'{}' is neither a letter nor part of an operand's one \"...\"", c));
    }
    return at == std::string::npos ? part : part.insert(at, dots.substr(dots.size() - in_dots));
  }

  Labels labels_for(const std::string& part, const Tensor& operand) const {
    const usize letters = expanded(part, 0).size();
    Labels labels = expanded(part, operand.rank() - std::min(letters, operand.rank()));
    if (labels.size() != operand.rank())
      refuse_it(format("\"{}\" does not name the axes of {}", part, describe(operand)));
    return labels;
  }

  void note_extents(const Factor& factor) {
    const Shape& shape = factor.tensor.shape();
    for (usize axis = 0; axis < shape.rank(); ++axis) {
      const char label = factor.labels[axis];
      usize& extent = extents.try_emplace(label, 1).first->second;
      const usize own = shape[factor.labels.find(label)];
      if (shape[axis] != own || (own != extent && own != 1 && extent != 1)) {
        refuse_it(format("{} has {} elements in {}, but also {}",
                         has(dots, label) ? "an axis of \"...\"" : Labels{label}, shape[axis], describe(factor.tensor),
                         shape[axis] != own ? own : extent));
      }
      if (own != 1) extent = own;
    }
  }

  void derive_output(const Labels& all) {
    for (const auto& [label, extent] : extents) {
      if (has(dots, label) || std::ranges::count(all, label) == 1) output += label;
    }
  }

  void read_output(const std::string& part, const Labels& all) {
    output = expanded(part, among(Labels(dots), all).size());
    for (const char label : output) {
      if (!has(all, label)) refuse_it(format("no operand has the result's {}", label));
      if (std::ranges::count(output, label) > 1) refuse_it(format("the result has {} twice", label));
    }
  }

  std::string_view text_;
};

class Contraction {
 public:
  Contraction(Equation equation, DType dtype, const MatmulOptions& options)
      : equation_(std::move(equation)), factors_(equation_.factors), dtype_(dtype), options_(options) {
    equation_.shape_of(equation_.output);
    for (Factor& factor : factors_) simplify(factor);
    for (Factor& factor : factors_) {
      factor.tensor = factor.tensor.to(dtype);
      factor.sum_over(without(factor.labels, needed_besides(factor, factor)));
      factor.tensor = factor.tensor.to(dtype);
    }
  }

  Tensor run() {
    while (factors_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      factors_[first] = product_of(factors_[first], factors_[second]);
      factors_.erase(factors_.begin() + static_cast<i64>(second));
    }
    return factors_[0].permuted(equation_.output);
  }

 private:
  /// Takes its diagonals, and drops the axes that broadcast.
  void simplify(Factor& factor) const {
    auto& [tensor, labels] = factor;
    for (usize axis = 0; axis < labels.size();) {
      const char label = labels[axis];
      const usize again = labels.find(label, axis + 1);
      if (again != Labels::npos) {
        tensor = diagonal(tensor, 0, static_cast<int>(axis), static_cast<int>(again));
        labels.erase(again, 1).erase(axis, 1).push_back(label);
      } else if (tensor.shape()[axis] != equation_.extents.at(label)) {
        tensor = tensor.select(static_cast<int>(axis), 0);
        labels.erase(axis, 1);
      } else {
        ++axis;
      }
    }
  }

  /// The axes of the result and of all other factors.
  Labels needed_besides(const Factor& a, const Factor& b) const {
    Labels needed = equation_.output;
    for (const Factor& factor : factors_) needed += &factor == &a || &factor == &b ? "" : factor.labels;
    return needed;
  }

  /// The two whose product most shrinks what is left, among those whose product has few enough axes.
  std::array<usize, 2> cheapest_pair() const {
    const auto size_of = [&](const Labels& labels) {
      f64 size = 1;
      for (const char label : labels) size *= static_cast<f64>(equation_.extents.at(label));
      return size;
    };
    std::optional<std::tuple<bool, f64, usize, usize>> best;
    for (usize second = 1; second < factors_.size(); ++second) {
      for (usize first = 0; first < second; ++first) {
        const Factor& a = factors_[first];
        const Factor& b = factors_[second];
        const Labels kept = among(a.labels + without(b.labels, a.labels), needed_besides(a, b));
        const std::tuple cost(kept.size() > ir::max_rank, size_of(kept) - size_of(a.labels) - size_of(b.labels), first,
                              second);
        best = std::min(best.value_or(cost), cost);
      }
    }
    return {std::get<2>(best.value()), std::get<3>(best.value())};
  }

  Factor product_of(const Factor& a, const Factor& b) const {
    const Labels shared = among(a.labels, b.labels);
    const Labels batch = among(shared, needed_besides(a, b));
    const Labels inner = without(shared, batch);
    const Labels rows = without(a.labels, shared);
    const Labels columns = without(b.labels, shared);
    const Labels kept = batch + rows + columns;
    const Shape shape = equation_.shape_of(kept);
    const DType dtype = factors_.size() == 2 ? options_.output.value_or(dtype_) : dtype_;

    // These would be matrix products with one element or no sums.
    if (inner.empty() || kept == batch) {
      const DType wide = is_integer(dtype_) ? DType::i64 : widened(dtype_);
      Factor terms{a.aligned(kept + inner).to(wide) * b.aligned(kept + inner).to(wide), kept + inner};
      terms.sum_over(inner);
      return {terms.tensor.to(dtype), kept};
    }
    const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
      // Batches stay apart where there is room, since joining them may take a copy.
      Shape extents = equation_.shape_of(batch);
      if (batch.size() > ir::max_rank / 2) extents = {extents.element_count()};
      extents.push_back(equation_.shape_of(down).element_count());
      extents.push_back(equation_.shape_of(across).element_count());
      return factor.permuted(batch + down + across).reshape(extents);
    };
    const MatmulOptions options{dtype, options_.allows_tf32};
    return {matmul(matrices(a, rows, inner), matrices(b, inner, columns), options).reshape(shape), kept};
  }

  Equation equation_;
  std::vector<Factor>& factors_;
  DType dtype_;
  MatmulOptions options_;
};

}  // namespace
}  // namespace tensors

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, const MatmulOptions& options) {
  using namespace tensors;
  Equation checked(equation, operands);
  DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) {
    require_together("einsum", operands[0], operand);
    require_arithmetic("einsum", operand);
    dtype = promoted("einsum", dtype, operand.dtype());
  }
  if (options.output && is_complex(*options.output) != is_complex(dtype))
    checked.refuse_it(format("the result of {} is not of {}", name_of(dtype), name_of(*options.output)));
  // Bools have no products, and a lone operand has none to round its sums.
  DType computed = dtype == DType::boolean && operands.size() > 1 ? DType::i64 : dtype;
  if (operands.size() == 1 && options.output) computed = promoted("einsum", dtype, *options.output);
  return Contraction(std::move(checked), computed, options).run().to(options.output.value_or(dtype));
}

}  // namespace ruda
