#include "choosing.hpp"

#include <ruda/dsl/dsl.hpp>
#include <ruda/rurand/philox.hpp>

#include "traced_state.hpp"

namespace ruda::prng {
namespace {

/// What `integers` would draw for an element, had all the elements this bound.
template <class Word>
Val<Word> draw_at(const Val<usize>& element, const Val<Word>& bound, const Val<u64>& seed, const Val<u64>& offset) {
  constexpr usize lanes = Draws<Word>::size();
  const Val<Draws<Word>> draws = random_below<Word>(seed, offset + element / lanes, bound);
  Var<Word> own = draws[0];
  for (usize lane = 1; lane < lanes; ++lane) own = select(element % lanes == lane, draws[lane], own);
  return own;
}

// A bad weight counts as one step, so that the draws are still indices.
template <class T>
Val<u64> weight_steps(const Val<T>& weight, const Val<T>& largest, const Val<T>& scale, const Val<i64>& column) {
  const Val<bool> is_good = (weight >= 0) & is_finite(weight);
  assert_(is_good, "categorical: weight {} of a row is {}, but must be finite and not negative", column, weight);
  assert_(!is_good | (largest != 0), "categorical: all the weights of a row are 0");
  return select(is_good & (largest > 0) & is_finite(largest), cast<u64>(weight / largest * scale), 1);
}

// The difference is rounded to `f32`, whose `exp` gives the same bits on every device.
template <class T>
Val<u64> logit_steps(const Val<T>& logit, const Val<T>& largest, const Val<T>& scale, const Val<i64>& column) {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  assert_(logit < infinity, "categorical: logit {} of a row is {}, but must be below infinity", column, logit);
  assert_(largest != -infinity, "categorical: all the logits of a row are minus infinity");
  return select(is_finite(largest), cast<u64>(exp(cast<f32>(logit - largest)) * cast<f32>(scale)), 1);
}

void trace_shuffle_ties(Parameters& parameters, DType index_dtype, bool has_base) {
  const Array<u32> keys = AnyArray::input(parameters, DType::u32, "keys").as<u32>();
  const AnyArray order = AnyArray::output(parameters, index_dtype, "order");
  const Val<usize> length = parameters.value<usize>("length");
  const Val<u32> mask = parameters.value<u32>("mask");
  const TracedState state(parameters, has_base);

  const Val<usize> first = ABSOLUTE_POS;
  const auto is_tied = [&](const Val<usize>& other) -> Val<bool> { return ((keys[other] ^ keys[first]) & mask) == 0; };
  if_(first + 1 >= keys.len() || !is_tied(first + 1), [] { return_(); });
  const Val<usize> column = first % length;
  if_(column != 0 && is_tied(first - 1), [] { return_(); });
  for_(first + 1, first - column + length, [&](const Val<usize>& i) {
    if_(!is_tied(i), [] { break_(); });
    const Val<usize> other = first + draw_at<u32>(i, cast<u32>(i - first) + 1, state.seed(), state.offset());
    const AnyItem displaced = order.load(other);
    order.store(other, order.load(i));
    order.store(i, displaced);
  });
}

}  // namespace

const TracedFunction& weight_to_steps(bool is_wide, bool is_logit) {
  static const std::array<TracedFunction, 4> functions{weight_steps<f32>, logit_steps<f32>, weight_steps<f64>,
                                                       logit_steps<f64>};
  return functions.at((is_wide ? 2 : 0) + (is_logit ? 1 : 0));
}

const TracedFunction& draw_below() {
  using Word = const Val<u64>&;
  static const TracedFunction function(
      "draw_below", [](Word element, Word bound, Word seed, Word offset, Word base_seed, Word base_offset) {
    return draw_at<u64>(element, bound, seed + base_seed, offset + base_offset);
  });
  return function;
}

const Program& shuffle_ties_kernel(DType index_dtype, bool has_base) {
  static library::Kernels<std::pair<DType, bool>> kernels;
  return kernels.get({index_dtype, has_base}, [&] {
    return trace_program("prng.shuffle_ties", {},
                         [&](Parameters& parameters) { trace_shuffle_ties(parameters, index_dtype, has_base); });
  });
}

}  // namespace ruda::prng
