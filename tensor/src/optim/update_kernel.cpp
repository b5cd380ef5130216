#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/items.hpp>
#include <ruda/dsl/library.hpp>

#include "common/launch_order.hpp"
#include "optim/kernels.hpp"
#include "optim/power.hpp"

namespace ruda::optim {
namespace {

/// The places of a parameter's coefficients.
enum Coefficient : u8 {
  step_size,
  decay,
  scale,
  correction,  ///< The share of the gradient in SGD's momentum, or what unbiases the root of Adam's second moment.
};

void trace_coefficients(Parameters& parameters, const Method& method) {
  const auto input = [&]<class T>(T, const char* name) {
    return AnyArray::input(parameters, ItemType::of<T>(), name).template as<T>();
  };
  const Array<u8> has_gradient = input(u8{}, "has_gradient");
  const Array<f64> rate_factors = input(f64{}, "rate_factors");
  const Array<f64> decays = input(f64{}, "decays");
  const Array<f64> shared_rate = input(f64{}, "rate");
  const Array<f64> gradient_scale = input(f64{}, "gradient_scale");
  const Val<f64> first = parameters.value<f64>("first");
  const Val<f64> second = parameters.value<f64>("second");
  Array<i64> steps = AnyArray::output(parameters, DType::i64, "steps").as<i64>();
  Array<f64> coefficients = AnyArray::output(parameters, DType::f64, "coefficients").as<f64>();

  const Val<usize> i = ABSOLUTE_POS;
  if_(i >= steps.len(), [&] { return_(); });
  const Val<i64> step = steps[i] + cast<i64>(has_gradient[i]);
  steps[i] = step;
  const Val<f64> rate = shared_rate[0] * rate_factors[i];
  Var<f64> size = rate;
  Var<f64> corrected = 1.0;
  if (method.formula == Formula::sgd) if_(step > 1, [&] { corrected = 1 - second; });
  if (method.formula == Formula::ada_grad) size = rate / (1 + cast<f64>(step - 1) * first);
  if (method.formula == Formula::adam) {
    size = rate / (1 - power(first, step));
    corrected = 1 / sqrt(1 - power(second, step));
  }
  const auto put = [&](u32 place, const Val<f64>& value) { coefficients[i * coefficient_count + place] = value; };
  put(step_size, size);
  put(decay, method.decouples_decay ? Val<f64>(1 - rate * decays[i]) : Val<f64>(decays[i]));
  put(scale, gradient_scale[0]);
  put(correction, corrected);
}

/// A unit's neighbouring elements.
template <class T>
using Lanes = std::vector<Var<T>>;

template <class T>
void load_whole(const AnyArray& array, const Val<usize>& first, Lanes<T>& lanes) {
  const std::vector<AnyItem> items = array.load(first, lanes.size());
  for (usize lane = 0; lane < lanes.size(); ++lane) lanes[lane] = items[lane].to<T>();
}

template <class T>
void store_whole(const AnyArray& array, const Val<usize>& first, const Lanes<T>& lanes) {
  std::vector<AnyItem> items;
  for (const Var<T>& lane : lanes) items.emplace_back(Val<T>(lane));
  array.store(first, items);
}

/// A unit's elements as they are stored. They stay one value until the slots' branches have joined, since LLVM would
/// else split their load.
template <class S>
using Packed = Var<Vector<S, unit_elements>>;

// These two leave out the lanes past the end.

template <class S>
void load_present(const Array<S>& array, const Val<usize>& first, Packed<S>& lanes) {
  if_(first + unit_elements <= array.len(), [&] { lanes = array.template load<unit_elements>(first); }).else_([&] {
    for (u32 lane = 0; lane + 1 < unit_elements; ++lane)
      if_(first + lane < array.len(), [&] { lanes[lane] = array[first + lane]; });
  });
}

template <class S>
void store_present(Array<S> array, const Val<usize>& first, const Val<Vector<S, unit_elements>>& lanes) {
  if_(first + unit_elements <= array.len(), [&] { array.store(first, lanes); }).else_([&] {
    for (u32 lane = 0; lane + 1 < unit_elements; ++lane)
      if_(first + lane < array.len(), [&] { array[first + lane] = lanes[lane]; });
  });
}

/// Calls `body` for the slot of this group's chunk, which a binary search finds.
void in_own_slot(const std::vector<Val<u32>>& starts, usize begin, usize end, const std::function<void(usize)>& body) {
  if (end - begin == 1) return body(begin);
  const usize middle = (begin + end) / 2;
  if_(GROUP_POS < starts[middle], [&] { in_own_slot(starts, begin, middle, body); }).else_([&] {
    in_own_slot(starts, middle, end, body);
  });
}

/// The numbers that all elements of a parameter share. A complement is taken before it is rounded.
template <class T>
struct Numbers {
  Val<T> first, second, first_complement, second_complement, epsilon, largest_gradient;
  Val<T> step_size, decay, scale, correction;
};

/// Updates the moments of one element, and gives what the step size multiplies.
template <class T>
Val<T> direction(const Method& method, const Numbers<T>& n, const Val<T>& g, const std::vector<Var<T>*>& moments) {
  if (moments.empty()) return g;
  Var<T>& moment = *moments[0];
  Var<T>& last = *moments.back();
  if (method.formula == Formula::sgd) {
    moment = n.first * moment + Val<T>(n.correction * g);
    return method.is_variant ? Val<T>(n.first * moment + g) : Val<T>(moment);
  }
  if (method.formula == Formula::ada_grad) {
    moment += g * g;
    return g / (sqrt(moment) + n.epsilon);
  }
  if (method.formula == Formula::adam) {
    Var<T>& square = *moments[1];
    moment += n.first_complement * (g - moment);
    square = n.second * square + Val<T>(n.second_complement * g * g);
    if (method.is_variant) last = select(last > square, last, square);
    return moment / (sqrt(last) * n.correction + n.epsilon);
  }
  moment = n.second * moment + Val<T>(n.second_complement * g * g);
  Var<T> spread = moment;
  if (method.is_variant) {
    Var<T>& average = *moments[1];
    average += n.second_complement * (g - average);
    spread -= average * average;
  }
  Val<T> scaled = g / (sqrt(spread) + n.epsilon);
  if (!method.has_momentum) return scaled;
  last = n.first * last + scaled;
  return last;
}

template <class T>
void update_element(const Method& method, const Numbers<T>& n, Var<T>& weight, const Val<T>& given,
                    const std::vector<Var<T>*>& moments) {
  Var<T> gradient = given * n.scale;
  if (method.clamps) gradient = clamp(gradient, -n.largest_gradient, n.largest_gradient);
  if (method.decays && method.decouples_decay) weight *= n.decay;
  if (method.decays && !method.decouples_decay) gradient += n.decay * weight;
  const Val<T> change = direction<T>(method, n, gradient, moments);
  weight -= n.step_size * change;
}

/// The parameters are of `S`, and it computes in `T`.
template <class S, class T>
void trace_update(Parameters& parameters, const Method& method, usize slots) {
  constexpr DType dtype = dtype_of<S>;
  std::vector<AnyArray> weights;
  std::vector<AnyArray> gradients;
  for (usize slot = 0; slot < slots; ++slot) {
    weights.push_back(AnyArray::output(parameters, dtype, "parameter" + std::to_string(slot)));
    gradients.push_back(AnyArray::input(parameters, dtype, "gradient" + std::to_string(slot)));
  }
  const bool has_master = dtype != dtype_of<T>;
  std::vector<AnyArray> kept;
  for (const std::string& name : method.moments()) kept.push_back(AnyArray::output(parameters, dtype_of<T>, name));
  const usize moment_count = kept.size();
  if (has_master) kept.push_back(AnyArray::output(parameters, dtype_of<T>, "master"));
  const Array<f64> coefficients = AnyArray::input(parameters, DType::f64, "coefficients").as<f64>();
  std::vector<Val<u32>> starts;
  for (usize slot = 0; slot < slots; ++slot) starts.push_back(parameters.value<u32>("start" + std::to_string(slot)));
  const Val<f64> first = parameters.value<f64>("first");
  const Val<f64> second = parameters.value<f64>("second");
  const Val<f64> epsilon = parameters.value<f64>("epsilon");
  const Val<f64> largest = parameters.value<f64>("largest_gradient");

  common::follow_previous_launch();
  const Val<usize> place = ABSOLUTE_POS * unit_elements;
  const auto place_in = [&](usize slot) -> Val<usize> {
    return (ABSOLUTE_POS - cast<usize>(starts[slot]) * chunk_units) * unit_elements;
  };
  Lanes<T> weight(unit_elements, Var<T>(T{0}));
  std::vector<Lanes<T>> state(kept.size(), weight);
  for (usize i = 0; i < kept.size(); ++i) load_whole(kept[i], place, state[i]);
  Packed<S> stored = Vector<S, unit_elements>{};
  Packed<S> gradient = stored;
  Var<u32> own_slot = 0;
  in_own_slot(starts, 0, slots, [&](usize slot) {
    const Val<usize> at = place_in(slot);
    if_(at >= gradients[slot].len(), [&] { return_(); });
    own_slot = static_cast<u32>(slot);
    load_present(weights[slot].as<S>(), at, stored);
    load_present(gradients[slot].as<S>(), at, gradient);
  });

  const auto own = [&](u32 which) { return cast<T>(coefficients[own_slot * u32{coefficient_count} + which]); };
  const Numbers<T> numbers{cast<T>(first),   cast<T>(second), cast<T>(1 - first), cast<T>(1 - second), cast<T>(epsilon),
                           cast<T>(largest), own(step_size),  own(decay),         own(scale),          own(correction)};
  for (u32 lane = 0; lane < unit_elements; ++lane) {
    weight[lane] = cast<T>(stored[lane]);
    if (has_master) {
      // A parameter that is not its rounded master has been written since the last step, and then it is what counts.
      const Val<T> master = state.back()[lane];
      weight[lane] = select(cast<T>(cast<S>(master)) == weight[lane], master, weight[lane]);
    }
    std::vector<Var<T>*> moments(moment_count);
    for (usize i = 0; i < moment_count; ++i) moments[i] = &state[i][lane];
    update_element<T>(method, numbers, weight[lane], cast<T>(gradient[lane]), moments);
    stored[lane] = cast<S>(weight[lane]);
  }

  for (usize i = 0; i < kept.size(); ++i) store_whole(kept[i], place, i < moment_count ? state[i] : weight);
  in_own_slot(starts, 0, slots, [&](usize slot) { store_present<S>(weights[slot].as<S>(), place_in(slot), stored); });
}

template <class T>
void trace_squares(Parameters& parameters, DType dtype, usize slots) {
  std::vector<AnyArray> gradients;
  for (usize slot = 0; slot < slots; ++slot)
    gradients.push_back(AnyArray::input(parameters, dtype, "gradient" + std::to_string(slot)));
  const AnyArray sums = AnyArray::output(parameters, DType::f64, "sums");

  common::follow_previous_launch();
  const usize width = codegen::vector_alignment / size_of(dtype);
  Var<T> sum = T{0};
  const auto add = [&](const AnyItem& item) { sum += item.to<T>() * item.to<T>(); };
  for (const AnyArray& gradient : gradients) {
    const Val<usize> vectors = gradient.len() / width;
    for_(ABSOLUTE_POS, vectors, max(sums.len(), 1), [&](Val<usize> i) {
      for (const AnyItem& item : gradient.load(i * width, width)) add(item);
    });
    const Val<usize> rest = vectors * width + ABSOLUTE_POS;
    if_(rest < gradient.len(), [&] { add(gradient.load(rest)); });
  }
  sums.store(ABSOLUTE_POS, Val<T>(sum));
}

}  // namespace

std::vector<std::string> Method::moments() const {
  std::vector<std::string> names;
  if (formula == Formula::ada_grad) names = {"sum"};
  if (formula == Formula::adam) names = {"exp_avg", "exp_avg_sq"};
  if (formula == Formula::rms_prop) names = {"square_avg"};
  if (is_variant && formula != Formula::sgd)
    names.emplace_back(formula == Formula::adam ? "max_exp_avg_sq" : "grad_avg");
  if (has_momentum) names.emplace_back("momentum_buffer");
  return names;
}

const Program& coefficients_program(const Method& method) {
  static library::Kernels<std::pair<Formula, bool>> kernels;
  return kernels.get({method.formula, method.decouples_decay}, [&] {
    return trace_program("optimiser_coefficients", {},
                         [&](Parameters& parameters) { trace_coefficients(parameters, method); });
  });
}

const Program& update_program(const Method& method, DType dtype, usize slots) {
  static library::Kernels<std::tuple<Method, DType, usize>> kernels;
  return kernels.get({method, dtype, slots}, [&] {
    return trace_program("optimiser_update", {.max_units = chunk_units}, [&](Parameters& parameters) {
      if (dtype == DType::f16) trace_update<f16, f32>(parameters, method, slots);
      if (dtype == DType::bf16) trace_update<bf16, f32>(parameters, method, slots);
      if (dtype == DType::f32) trace_update<f32, f32>(parameters, method, slots);
      if (dtype == DType::f64) trace_update<f64, f64>(parameters, method, slots);
    });
  });
}

const Program& squares_program(DType dtype, usize slots) {
  static library::Kernels<std::pair<DType, usize>> kernels;
  return kernels.get({dtype, slots}, [&] {
    return trace_program("gradient_squares", {.max_units = chunk_units}, [&](Parameters& parameters) {
      (dtype == DType::f64 ? trace_squares<f64> : trace_squares<f32>)(parameters, dtype, slots);
    });
  });
}

}  // namespace ruda::optim
