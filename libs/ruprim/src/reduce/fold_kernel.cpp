#include <ruda/dsl/logic.hpp>

#include <cmath>

#include "reduce/fold.hpp"
#include "walk/numbers.hpp"

namespace ruda::prim::walk {
namespace {

bool seeks_largest(Reduction reduction) { return reduction == Reduction::max || reduction == Reduction::argmax; }

AnyVal extreme_of(DType dtype, bool is_highest) {
  if (is_float(dtype)) return constant(dtype, is_highest ? HUGE_VAL : -HUGE_VAL);
  const u64 highest = ~u64{0} >> (64 - 8 * size_of(dtype) + (is_signed_integer(dtype) ? 1 : 0));
  return constant(DType::u64, is_highest ? highest : ~highest).to(dtype);
}

/// Combines neighbours, level by level.
template <class T, class Combine>
T tree(std::vector<T> values, const Combine& combine) {
  for (usize count = values.size(); count > 1; count /= 2) {
    for (usize i = 0; i < count / 2; ++i) values[i] = combine(values[2 * i], values[2 * i + 1]);
  }
  return values[0];
}

}  // namespace

AnyItem Fold::identity() const {
  if (!kernel_.reduction) return *setting_;
  std::vector<AnyVal> fields(kernel_.state.fields().size(), constant(word(), 0));
  switch (*kernel_.reduction) {
    case Reduction::product:
    case Reduction::all: fields[0] = constant(word(), 1); break;
    // The index of zero is right if nothing beats this, because then all elements tie.
    case Reduction::min:
    case Reduction::max:
    case Reduction::argmin:
    case Reduction::argmax: fields[0] = extreme_of(word(), !seeks_largest(*kernel_.reduction)); break;
    default: break;
  }
  return state(fields);
}

/// For a variance, only the number.
AnyItem Fold::lift(Items inputs) const {
  if (!kernel_.is_first) return inputs[0];
  const AnyVal index = inputs.back().fields()[0];
  if (finds_index(kernel_.reduction)) inputs.pop_back();
  const AnyItem element = task_.fusion.before ? task_.fusion.before->call(inputs)[0] : inputs[0];
  if (finds_index(kernel_.reduction)) return state({element.fields()[0], index});
  if (kernel_.reduction == Reduction::any || kernel_.reduction == Reduction::all) return state({is_nonzero(element)});
  if (kernel_.reduction != Reduction::variance) return element.to(kernel_.state);
  const DType complex = word() == DType::f64 ? DType::complex128 : DType::complex64;
  return element.to(kernel_.state.fields().size() == 4 ? complex : word());
}

AnyItem Fold::gather(const std::vector<Items>& points) const {
  Items lifted;
  for (const Items& inputs : points) lifted.push_back(lift(inputs));
  return kernel_.is_first && kernel_.reduction == Reduction::variance ? spread_of(lifted) : join(lifted);
}

AnyItem Fold::join(Items states) const {
  return tree(std::move(states), [&](const AnyItem& a, const AnyItem& b) { return append(a, b); });
}

/// Numbers in registers can have two passes, which need no division and cancel nothing.
AnyItem Fold::spread_of(const Items& numbers) const {
  const auto add = [](const AnyVal& a, const AnyVal& b) { return a + b; };
  std::vector<AnyVal> fields;
  std::vector<AnyVal> squares;
  for (usize part = 0; part < numbers[0].fields().size(); ++part) {
    std::vector<AnyVal> parts;
    for (const AnyItem& number : numbers) parts.push_back(number.fields()[part]);
    fields.push_back(tree(parts, add) * (1 / static_cast<f64>(parts.size())));
    for (const AnyVal& x : parts) squares.push_back((x - fields[part]) * (x - fields[part]));
  }
  fields.push_back(constant(word(), numbers.size()));
  fields.push_back(tree(squares, add));
  return state(fields);
}

/// The pairwise update of Chan, Golub and LeVeque.
AnyItem Fold::merge_spreads(const AnyItem& a, const AnyItem& b) const {
  const std::vector<AnyVal>& x = a.fields();
  const std::vector<AnyVal>& y = b.fields();
  const usize parts = x.size() - 2;
  const AnyVal count = x[parts] + y[parts];
  const AnyVal share = y[parts] / ruda::max(count, 1);
  AnyVal squares = x.back() + y.back();
  std::vector<AnyVal> fields;
  for (usize part = 0; part < parts; ++part) {
    const AnyVal gap = y[part] - x[part];
    fields.push_back(x[part] + gap * share);
    // In this order, a side with no elements adds zero however far away the other is.
    squares = squares + gap * (gap * (x[parts] * share));
  }
  fields.push_back(count);
  fields.push_back(squares);
  return state(fields);
}

AnyItem Fold::combine(const AnyItem& a, const AnyItem& b, bool is_ordered) const {
  if (!kernel_.reduction) return task_.reducer.combine()->call({a, b})[0];
  const std::vector<AnyVal>& x = a.fields();
  const std::vector<AnyVal>& y = b.fields();
  const bool is_real = x.size() == 1;
  const bool is_largest = seeks_largest(*kernel_.reduction);
  switch (*kernel_.reduction) {
    case Reduction::sum:
    case Reduction::mean: return is_real ? x[0] + y[0] : state({x[0] + y[0], x[1] + y[1]});
    case Reduction::product:
      return is_real ? x[0] * y[0] : state({x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]});
    case Reduction::variance: return merge_spreads(a, b);
    case Reduction::any: return x[0] | y[0];
    case Reduction::all: return x[0] & y[0];
    case Reduction::min:
    case Reduction::max: return select(beats(y[0], x[0], is_largest), b, a);
    default: break;
  }
  const Val<bool> wins = beats(y[0], x[0], is_largest);
  return select(is_ordered ? wins : Val<bool>(wins | ((y[1] < x[1]) & !beats(x[0], y[0], is_largest))), b, a);
}

AnyItem Fold::result(const AnyItem& state) const {
  const std::vector<AnyVal>& x = state.fields();
  if (finds_index(kernel_.reduction)) return x[1].to(DType::i64);
  if (kernel_.reduction == Reduction::any || kernel_.reduction == Reduction::all) return x[0].to(DType::boolean);
  if (kernel_.reduction == Reduction::variance) return x.back() / setting_->fields()[0];
  if (kernel_.reduction != Reduction::mean) return state;
  std::vector<AnyVal> parts;
  parts.reserve(x.size());
  for (const AnyVal& part : x) parts.push_back(part / setting_->fields()[0]);
  return {state.type(), parts};
}

Items Fold::finish(const AnyItem& state, const Items& late_inputs) const {
  if (!kernel_.is_last) return {state};
  Items arguments{result(state)};
  if (!task_.fusion.after) return arguments;
  arguments.insert(arguments.end(), late_inputs.begin(), late_inputs.end());
  return task_.fusion.after->call(arguments);
}

}  // namespace ruda::prim::walk
