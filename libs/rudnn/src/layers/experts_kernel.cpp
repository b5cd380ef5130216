#include <ruda/dsl/dsl.hpp>
#include <ruda/rudnn/activation_functions.hpp>

#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "layers/experts.hpp"
#include "layers/lookup.hpp"

namespace ruda::dnn::layers {
namespace {

/// This plane's row. A plane that has none ends here.
Val<usize> own_row(const AnyView& matrix) {
  follow_previous_launch();
  const Val<usize> row = GROUP_POS * expert_planes + PLANE_POS;
  if_(row >= matrix.shape(0), [&] { return_(); });
  return row;
}

/// A token's logits and scores. Lane `l` holds the experts `l`, `l + 32` and so on.
template <class T>
struct Scores {
  static constexpr T lowest = -std::numeric_limits<T>::infinity();

  Scores(const Router& router, const AnyView& all, const Val<usize>& token) : count(cast<u32>(all.shape(1))) {
    Var<T> peak = lowest;
    for (u32 i = 0; i < router.held; ++i) {
      logits.push_back(select(exists(i), all.load({token, min(expert(i), count - 1)}).to<T>(), lowest));
      peak = max(peak, logits[i]);
    }
    if (router.scoring == ExpertScoring::sigmoid) {
      for (const Val<T>& logit : logits) scores.push_back(sigmoid(logit));
      return;
    }
    peak = plane_max(peak);
    std::vector<Val<T>> powers;
    Var<T> total;
    for (const Val<T>& logit : logits) total += powers.emplace_back(exp(logit - select(peak == lowest, 0, peak)));
    total = plane_sum(total);
    for (const Val<T>& power : powers) scores.push_back(power * select(total == 0, 0, 1 / total));
  }

  static Val<u32> expert(u32 i) { return UNIT_POS_PLANE + i * plane_size; }
  Val<bool> exists(u32 i) const { return expert(i) < count; }

  Val<u32> count;
  std::vector<Val<T>> logits;
  std::vector<Val<T>> scores;
};

template <class T>
void trace_route(Parameters& parameters, const Router& router) {
  const AnyView logits = parameters.input(router.dtype, "logits");
  const AnyView experts = parameters.output(DType::i32, "experts");
  View<T> weights = parameters.output(dtype_of<T>, "weights").template as<T>();
  std::optional<AnyView> bias;
  if (router.bias_dtype) bias = parameters.input(*router.bias_dtype, "bias");
  const Val<usize> token = own_row(logits);
  const Scores<T> held(router, logits, token);

  // Logits rank as scores do, and do not round to ties. A NaN ranks first, so that it shows in the weights.
  std::vector<Val<T>> ranks;
  Var<u32> open = 0;
  for (u32 i = 0; i < router.held; ++i) {
    const Val<T> rank =
        bias ? Val<T>(held.scores[i] + bias->load({min(held.expert(i), held.count - 1)}).template to<T>())
             : held.logits[i];
    ranks.push_back(select(is_nan(rank), -held.lowest, rank));
    open |= cast<u32>(held.exists(i)) << i;
  }
  const Val<u32> k = cast<u32>(experts.shape(1));
  Var<T> total;
  for_(0, k, [&](const Val<u32>& slot) {
    constexpr u32 none = ~u32{0};
    Var<T> best = held.lowest;
    Var<T> score;
    Var<u32> candidate = none;
    for (u32 i = router.held; i-- > 0;) {
      if_(((open >> i & 1) != 0) & (ranks[i] >= best), [&] {
        best = ranks[i];
        score = held.scores[i];
        candidate = held.expert(i);
      });
    }
    const Val<u32> chosen = plane_min(select(best == plane_max(best), candidate, none));
    const Val<T> weight = plane_shuffle(score, chosen);
    total += weight;
    open &= ~(cast<u32>(candidate == chosen) << chosen / plane_size);
    if_(UNIT_POS_PLANE == slot % plane_size, [&] {
      experts.store({token, slot}, chosen);
      weights(token, slot) = weight;
    });
  });
  if (!router.normalises) return;
  for_(UNIT_POS_PLANE, k, plane_size,
       [&](const Val<u32>& slot) { weights(token, slot) /= select(total == 0, 1, total); });
}

template <class T>
void trace_route_backward(Parameters& parameters, const Router& router) {
  const AnyView logits = parameters.input(router.dtype, "logits");
  const AnyView experts = parameters.input(DType::i32, "experts");
  const AnyView weights = parameters.input(dtype_of<T>, "weights");
  const AnyView given = parameters.input(dtype_of<T>, "weights_gradient");
  const AnyView gradient = parameters.output(router.dtype, "gradient");
  const Val<usize> token = own_row(logits);
  const Scores<T> held(router, logits, token);

  // With `w` a weight and `g` its gradient, the logarithm of its score has the gradient `w * g`, less `w * sum(w * g)`
  // if the weights were divided by their sum.
  const auto weight = [&](const Val<usize>& slot) { return weights.load({token, slot}).to<T>(); };
  Var<T> total;
  for_(0, experts.shape(1), [&](const Val<usize>& slot) { total += weight(slot) * given.load({token, slot}).to<T>(); });
  std::vector<Var<T>> shares(router.held);
  for_(0, experts.shape(1), [&](const Val<usize>& slot) {
    const AnyVal expert = experts.load({token, slot});
    check_index("route_backward", "expert", expert, held.count);
    const Val<T> share = weight(slot) * (given.load({token, slot}).to<T>() - (router.normalises ? Val<T>(total) : 0));
    for (u32 i = 0; i < router.held; ++i) shares[i] += select(expert.to<u32>() == held.expert(i), share, 0);
  });
  for (u32 i = 0; i < router.held; ++i) {
    if (router.scoring == ExpertScoring::sigmoid) {
      shares[i] *= sigmoid<T>(-held.logits[i]);
    } else if (!router.normalises) {
      shares[i] -= held.scores[i] * total;
    }
    if_(held.exists(i), [&] { gradient.store({token, held.expert(i)}, shares[i]); });
  }
}

template <class T>
void trace_combine_backward(Parameters& parameters, DType dtype, DType weight_dtype, u32 run) {
  const AnyView given = parameters.input(dtype, "output_gradient");
  const AnyView x = parameters.input(dtype, "x");
  const AnyView weights = parameters.input(weight_dtype, "weights");
  const AnyView slots = parameters.input(DType::i32, "slots");
  const AnyView x_gradient = parameters.output(dtype, "x_gradient");
  const AnyView weights_gradient = parameters.output(weight_dtype, "weights_gradient");
  const Val<usize> row = own_row(x);
  const AnyVal slot = slots.load({row});
  if_(!check_index("combine_backward", "slot", slot, x.shape(0)), [&] { return_(); });
  const Val<usize> token = slot.to<usize>() / weights.shape(1);
  const Val<usize> place = slot.to<usize>() % weights.shape(1);
  const Val<T> weight = weights.load({token, place}).to<T>();
  Var<T> product;
  for_(cast<usize>(UNIT_POS_PLANE), x.shape(1) / run, plane_size, [&](const Val<usize>& piece) {
    std::vector<Val<T>> gradients;
    for (u32 i = 0; i < run; ++i) gradients.push_back(given.load({token, piece * run + i}).to<T>());
    for (u32 i = 0; i < run; ++i) product += gradients[i] * x.load({row, piece * run + i}).to<T>();
    for (u32 i = 0; i < run; ++i) x_gradient.store({row, piece * run + i}, gradients[i] * weight);
  });
  product = plane_sum(product);
  if_(UNIT_POS_PLANE == 0, [&] { weights_gradient.store({token, place}, product); });
}

template <class... Form>
const Program& kernel_of(std::string_view name, void (*trace)(Parameters&, Form...),
                         const std::decay_t<Form>&... form) {
  static library::Kernels<std::tuple<std::string_view, std::decay_t<Form>...>> kernels;
  return kernels.get({name, form...}, [&] {
    return trace_program(std::string(name), {.max_units = expert_planes * plane_size},
                         [&](Parameters& parameters) { trace(parameters, form...); });
  });
}

}  // namespace

const Program& route_kernel(const Router& router) {
  return kernel_of("dnn.route", router.dtype == DType::f64 ? trace_route<f64> : trace_route<f32>, router);
}

const Program& route_backward_kernel(const Router& router) {
  return kernel_of("dnn.route_backward",
                   router.dtype == DType::f64 ? trace_route_backward<f64> : trace_route_backward<f32>, router);
}

const Program& combine_backward_kernel(DType dtype, DType weight_dtype, u32 run) {
  return kernel_of("dnn.combine_backward",
                   dtype == DType::f64 ? trace_combine_backward<f64> : trace_combine_backward<f32>, dtype, weight_dtype,
                   run);
}

}  // namespace ruda::dnn::layers
