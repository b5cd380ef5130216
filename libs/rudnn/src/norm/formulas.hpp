#pragma once

#include "rows/formula.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::formulas {

using rows::Formula;

/// From "x" to "output".
extern const Formula softmax;
extern const Formula log_softmax;

/// From "output" and "output gradient" to "gradient".
extern const Formula softmax_backward;
extern const Formula log_softmax_backward;

/// From "logit" at its "class" to a row's "loss" and to "gradient". It takes what `trace_labels` gives, and "scale". It
/// may take "loss gradient", the "total weight" of a mean, and "smoothing" with its "class share" and "class weight".
extern const Formula cross_entropy;

/// Each unit looks at one label. It takes the logits, the labels with one element along `axis`, any weights of the
/// classes, and the ignored label. It gives vectors of each "label" or else -1, its "label weight" and its "label
/// logit".
Program trace_labels(DType logits, DType labels, std::optional<DType> weights, usize rank, usize axis);

/// From "x" to "output", "mean" and "inverse deviation", with "epsilon". They may take "weight", "bias", and a
/// "residual" with its "sum". The first may update "running mean" and "running variance" with "momentum". The second
/// takes "share", which is one over a row's length, and has no mean.
extern const Formula standardize;
extern const Formula rms_norm;

/// The first of those in two steps, where the running statistics are frozen.
extern const Formula frozen_statistics;
extern const Formula frozen_norm;

/// From "output gradient", "x" and the statistics, with "share", to "gradient" and the same as "residual gradient". It
/// may take "input gradient", and a "weight" or a "row weight". "weight gradient" and "bias gradient" may be column
/// sums with the first, and row outputs with the second.
extern const Formula norm_backward;

/// Its last step alone. Unless the statistics were frozen, it takes each row's "mean gradient" and "mean product".
extern const Formula norm_input_gradient;

/// Sums "bias parts" to "bias total" and "weight parts" to "weight total", times any "weight" and "share".
extern const Formula norm_totals;

}  // namespace ruda::dnn::formulas
#pragma GCC visibility pop
