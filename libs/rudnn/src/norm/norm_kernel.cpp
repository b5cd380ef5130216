#include "norm/formulas.hpp"

namespace ruda::dnn::formulas {
namespace {

using namespace rows;

AnyVal input(const Scope& at) { return at.has("residual") ? at.rounded_for("sum", at["x"] + at["residual"]) : at["x"]; }
AnyVal normalized(const Scope& at) { return (input(at) - at.value_or("mean", 0)) * at["inverse deviation"]; }

Values apply_norm(const Scope& at) {
  return {{"output", fma(normalized(at), at.value_or("weight", 1), at.value_or("bias", -0.0))}, {"sum", input(at)}};
}

// "squares" are those of the distances from the mean, so that a large mean costs no accuracy.
Values lift_moments(const Scope& at) {
  return {{"count", at.real(1)}, {"mean", input(at)}, {"squares", at.real(-0.0)}};
}

Values merge_moments(const Summaries& parts) {
  // Counting from one of the elements makes the mean of equal ones exact.
  const AnyVal origin = parts.first("mean");
  const AnyVal count = parts.sum("count");
  const AnyVal offsets = parts.sum([&](const Values& part) { return part.at("count") * (part.at("mean") - origin); });
  const AnyVal mean = fma(offsets, fast::recip(max(count, 1)), origin);
  const AnyVal squares = parts.sum([&](const Values& part) {
    const AnyVal distance = part.at("mean") - mean;
    return fma(part.at("count") * distance, distance, part.at("squares"));
  });
  return {{"count", count}, {"mean", mean}, {"squares", squares}};
}

Values combine_moments(const Values& a, const Values& b) {
  const AnyVal count = a.at("count") + b.at("count");
  const AnyVal distance = b.at("mean") - a.at("mean");
  const AnyVal step = select(a.at("count") == 0, distance, distance * (b.at("count") * fast::recip(count)));
  return {{"count", count},
          {"mean", a.at("mean") + step},
          {"squares", fma(a.at("count") * distance, step, a.at("squares") + b.at("squares"))}};
}

Values conclude_moments(const Scope& row) {
  const AnyVal variance = row["squares"] * fast::recip(row["count"]);
  return {{"mean", row["mean"]}, {"inverse deviation", rsqrt(variance + row["epsilon"])}};
}

Values report_moments(const Scope& row) {
  Values reported{{"mean", row["mean"]}, {"inverse deviation", row["inverse deviation"]}};
  if (!row.has("momentum")) return reported;
  const auto update = [&](Name running, const AnyVal& seen) {
    reported.emplace(running, fma(row["momentum"], seen, (row.real(1) - row["momentum"]) * row[running]));
  };
  update("running mean", row["mean"]);
  update("running variance", row["squares"] / (row["count"] - 1));
  return reported;
}

AnyVal weighted_gradient(const Scope& at) { return at["output gradient"] * at.value_or("weight", 1); }

Values lift_gradient(const Scope& at) {
  Values summary{{"products", weighted_gradient(at) * normalized(at)}};
  if (at.has("mean")) summary.emplace("gradients", weighted_gradient(at));
  return summary;
}

Values conclude_gradient(const Scope& row) {
  Values means{{"mean product", row["products"] * row["share"]}};
  if (row.has("gradients")) means.emplace("mean gradient", row["gradients"] * row["share"]);
  return means;
}

Values report_gradient(const Scope& row) {
  Values reported{{"weight gradient", row["products"]}};
  if (row.has("gradients")) reported.emplace("bias gradient", row["gradients"]);
  return reported;
}

Values apply_gradient(const Scope& at) {
  AnyVal centered = weighted_gradient(at) - at.value_or("mean gradient", 0);
  if (at.has("mean product")) centered = fma(normalized(at), at.real(0) - at["mean product"], centered);
  const AnyVal factor = at["inverse deviation"] * at.value_or("row weight", 1);
  const AnyVal gradient = fma(centered, factor, at.value_or("input gradient", -0.0));
  return {{"gradient", gradient},
          {"residual gradient", gradient},
          {"weight gradient", at["output gradient"] * normalized(at)},
          {"bias gradient", at["output gradient"]}};
}

}  // namespace

constinit const Formula standardize{
    .name = "standardize",
    .lift = lift_moments,
    .merge = merge_moments,
    .combine = combine_moments,
    .conclude = conclude_moments,
    .report = report_moments,
    .apply = apply_norm,
};

constinit const Formula rms_norm{
    .name = "rms_norm",
    .lift = [](const Scope& at) { return Values{{"squares", input(at) * input(at)}}; },
    .conclude =
        [](const Scope& row) {
  return Values{{"inverse deviation", rsqrt(fma(row["squares"], row["share"], row["epsilon"]))}};
},
    .report = [](const Scope& row) { return Values{{"inverse deviation", row["inverse deviation"]}}; },
    .apply = apply_norm,
};

constinit const Formula frozen_statistics{
    .name = "frozen_statistics",
    .apply =
        [](const Scope& at) {
  return Values{{"mean", at["running mean"]}, {"inverse deviation", rsqrt(at["running variance"] + at["epsilon"])}};
},
};

constinit const Formula frozen_norm{.name = "frozen_norm", .apply = apply_norm};

constinit const Formula norm_backward{
    .name = "norm_backward",
    .lift = lift_gradient,
    .conclude = conclude_gradient,
    .report = report_gradient,
    .apply = apply_gradient,
};

constinit const Formula norm_input_gradient{.name = "norm_input_gradient", .apply = apply_gradient};

constinit const Formula norm_totals{
    .name = "norm_totals",
    .lift =
        [](const Scope& at) {
  const AnyVal factor = at.value_or("weight", 1) * at.value_or("share", 1);
  return Values{{"bias total", at["bias parts"] * factor}, {"weight total", at["weight parts"] * factor}};
},
    .report =
        [](const Scope& row) {
  return Values{{"bias total", row["bias total"]}, {"weight total", row["weight total"]}};
},
};

}  // namespace ruda::dnn::formulas
