#pragma once

#include <ruda/nn/layers.hpp>

// Recurrent layers, with PyTorch's gates and its names, such as `weight_ih_l0` and `bias_hh_l1_reverse`.
namespace ruda::nn {

struct RecurrentOptions {
  usize layers = 1;
  bool has_bias = true;

  /// Sequences are `[batch, time, size]`, and else `[time, batch, size]`.
  bool batch_first = false;

  /// Of the output of each layer but the last.
  f64 dropout = 0;

  /// The output then has the forward direction's values before the backward one's.
  bool bidirectional = false;
};

/// Each state is `[layers * directions, batch, hidden size]`. One that is not given starts as zeros.
struct Lstm {
  struct Result {
    Tensor output;
    Tensor hidden;
    Tensor cell;
  };

  Lstm() = default;
  Lstm(const Factory& factory, usize inputs, usize hidden_size, const RecurrentOptions& given = {});

  Result operator()(const Tensor& x, const Tensor& hidden = {}, const Tensor& cell = {}) const;

  BOOST_HANA_DEFINE_STRUCT(Lstm, (NamedTensors, weights), (Dropout, dropout));
  RecurrentOptions options;
};

struct Gru {
  struct Result {
    Tensor output;
    Tensor hidden;
  };

  Gru() = default;
  Gru(const Factory& factory, usize inputs, usize hidden_size, const RecurrentOptions& given = {});

  Result operator()(const Tensor& x, const Tensor& hidden = {}) const;

  BOOST_HANA_DEFINE_STRUCT(Gru, (NamedTensors, weights), (Dropout, dropout));
  RecurrentOptions options;
};

}  // namespace ruda::nn
