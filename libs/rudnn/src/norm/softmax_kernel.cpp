#include <ruda/dsl/dsl.hpp>

#include "common/arithmetic.hpp"
#include "common/launch_order.hpp"
#include "norm/formulas.hpp"

namespace ruda::dnn::formulas {
namespace {

using namespace rows;

/// The sum of `exp(x - maximum)`. Because the maximum is finite, minus infinity always adds zero.
Values lift_exponential(const AnyVal& x) { return {{maximum, x}, {"sum", constant(x.dtype(), 1)}}; }

Values merge_exponentials(const Summaries& parts) {
  const AnyVal largest = parts.max(maximum);
  const AnyVal sum =
      parts.sum([&](const Values& part) { return part.at("sum") * fast::exp(part.at(maximum) - largest); });
  return {{maximum, largest}, {"sum", sum}};
}

// The sum is at least 1, unless every element is masked.
AnyVal inverse_sum(const Scope& row) { return select(row["sum"] == 0, row.real(0), fast::recip(row["sum"])); }
AnyVal log_sum(const Scope& row) { return select(row["sum"] == 0, row.real(0), log(row["sum"])); }

Values lift_logit(const Scope& at) {
  Values summary = lift_exponential(at["logit"]);
  if (!at.has("smoothing")) return summary;
  // Distances from the label's logit stay accurate when all logits are large.
  const AnyVal weight = at.value_or("class weight", 1);
  summary.insert({{"weights", weight}, {"distances", weight * (at["label logit"] - at["logit"])}});
  return summary;
}

Values merge_logits(const Summaries& parts) {
  Values summary = merge_exponentials(parts);
  if (parts.has("weights")) summary.insert({{"weights", parts.sum("weights")}, {"distances", parts.sum("distances")}});
  return summary;
}

/// What the target gives the label's class by itself, and all classes together.
AnyVal label_target(const Scope& row) { return (row.real(1) - row.value_or("smoothing", 0)) * row["label weight"]; }
AnyVal whole_target(const Scope& row) {
  return row.has("smoothing") ? fma(row["class share"], row["weights"], label_target(row)) : row["label weight"];
}

Values conclude_logits(const Scope& row) {
  const AnyVal given = row["scale"] * row.value_or("loss gradient", 1) / row.value_or("total weight", 1);
  const AnyVal scale = select(row["label"] < 0, row.real(0), given);
  Values factors{{maximum, row[maximum]},
                 {"factor", scale * whole_target(row) * inverse_sum(row)},
                 {"label term", row.real(0) - scale * label_target(row)}};
  if (row.has("smoothing")) factors.emplace("class term", row.real(0) - scale * row["class share"]);
  return factors;
}

Values report_loss(const Scope& row) {
  const AnyVal surprise = row[maximum] - row["label logit"] + log_sum(row);
  AnyVal loss = surprise * whole_target(row);
  if (row.has("smoothing")) {
    const Val<bool> is_masked = surprise == std::numeric_limits<f64>::infinity();
    loss = select(is_masked, loss, fma(row["class share"], row["distances"], loss));
  }
  return {{"loss", select(row["label"] < 0, row.real(0), loss)}};
}

Values apply_logit(const Scope& at) {
  AnyVal target = select(at["class"] == at["label"], at["label term"], at.real(0));
  if (at.has("smoothing")) target = fma(at["class term"], at.value_or("class weight", 1), target);
  return {{"gradient", fma(fast::exp(at["logit"] - at[maximum]), at["factor"], target)}};
}

Values keep_sum(const Scope& row) { return {{"sum", row["sum"]}}; }

}  // namespace

constinit const Formula softmax{
    .name = "softmax",
    .lift = [](const Scope& at) { return lift_exponential(at["x"]); },
    .merge = merge_exponentials,
    .conclude = [](const Scope& row) { return Values{{maximum, row[maximum]}, {"factor", inverse_sum(row)}}; },
    .apply = [](const Scope& at) { return Values{{"output", fast::exp(at["x"] - at[maximum]) * at["factor"]}}; },
};

constinit const Formula log_softmax{
    .name = "log_softmax",
    .lift = [](const Scope& at) { return lift_exponential(at["x"]); },
    .merge = merge_exponentials,
    .conclude = [](const Scope& row) { return Values{{maximum, row[maximum]}, {"log sum", log_sum(row)}}; },
    .apply = [](const Scope& at) { return Values{{"output", at["x"] - at[maximum] - at["log sum"]}}; },
};

constinit const Formula softmax_backward{
    .name = "softmax_backward",
    .lift = [](const Scope& at) { return Values{{"sum", at["output"] * at["output gradient"]}}; },
    .conclude = keep_sum,
    .apply = [](const Scope& at) { return Values{{"gradient", at["output"] * (at["output gradient"] - at["sum"])}}; },
};

constinit const Formula log_softmax_backward{
    .name = "log_softmax_backward",
    .lift = [](const Scope& at) { return Values{{"sum", at["output gradient"]}}; },
    .conclude = keep_sum,
    .apply =
        [](const Scope& at) {
  return Values{{"gradient", at["output gradient"] - fast::exp(at["output"]) * at["sum"]}};
},
};

constinit const Formula cross_entropy{
    .name = "cross_entropy",
    .lift = lift_logit,
    .merge = merge_logits,
    .conclude = conclude_logits,
    .report = report_loss,
    .apply = apply_logit,
};

Program trace_labels(DType logits, DType labels, std::optional<DType> weights, usize rank, usize axis) {
  return trace_program("cross_entropy_labels", {}, [&](Parameters& parameters) {
    const DType arithmetic = arithmetic_of(logits);
    const AnyView all_logits = parameters.input(logits, "logits");
    const AnyView given = parameters.input(labels, "labels");
    const auto class_weights = weights ? std::optional(parameters.input(*weights, "weights")) : std::nullopt;
    const Val<i64> ignored = parameters.value<i64>("ignored label");
    const AnyView checked = parameters.output(DType::i32, "label");
    const AnyView label_weights = parameters.output(arithmetic, "label weight");
    const AnyView label_logits = parameters.output(arithmetic, "label logit");
    follow_previous_launch();
    if_(ABSOLUTE_POS >= checked.shape(0), [] { return_(); });

    // The point of this unit's row, at a class.
    const auto point_at = [&](const Val<usize>& index) {
      std::vector<Val<usize>> backwards;
      Var<usize> rest = ABSOLUTE_POS;
      for (usize i = rank; i-- > 0;) {
        backwards.push_back(i == axis ? index : rest % given.shape(i));
        rest /= given.shape(i);
      }
      return ruda::detail::Indices(std::vector(backwards.rbegin(), backwards.rend()), ruda::detail::Where::current());
    };
    const AnyVal stored = given.load(point_at(0));
    const Val<usize> label = stored.to<usize>();
    const Val<usize> classes = all_logits.shape(axis);
    const Val<bool> is_ignored = stored.to<i64>() == ignored;
    const auto give = [&](const Val<i32>& index, const AnyVal& weight, const AnyVal& logit) {
      checked.store({ABSOLUTE_POS}, index);
      label_weights.store({ABSOLUTE_POS}, weight);
      label_logits.store({ABSOLUTE_POS}, logit);
    };
    assert_(is_ignored || label < classes, "cross_entropy: label number {} is {}, but there are {} classes",
            ABSOLUTE_POS, stored.to<i64>(), classes);
    if_(!is_ignored && label < classes, [&] {
      give(cast<i32>(label), class_weights ? class_weights->load({label}) : constant(arithmetic, 1),
           all_logits.load(point_at(label)));
    }).else_([&] {
      const Val<f32> zero = 0;
      give(select(is_ignored, Val<i32>(-1), 0), select(is_ignored, zero, std::numeric_limits<f32>::quiet_NaN()), zero);
    });
  });
}

}  // namespace ruda::dnn::formulas
