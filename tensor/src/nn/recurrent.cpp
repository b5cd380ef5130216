#include <ruda/nn/recurrent.hpp>

#include "core/state.hpp"

namespace ruda::nn {

using namespace tensors;

namespace {

/// The hidden state, and an LSTM's cell.
using States = std::vector<Tensor>;

/// The next states from the products of the input and of the hidden state, each cut into its gates.
using Cell = States (*)(const std::vector<Tensor>& input, const std::vector<Tensor>& hidden, const States& states);

States lstm_cell(const std::vector<Tensor>& input, const std::vector<Tensor>& hidden, const States& states) {
  const auto gate = [&](usize i) { return input[i] + hidden[i]; };
  const Tensor cell = sigmoid(gate(1)) * states[1] + sigmoid(gate(0)) * tanh(gate(2));
  return {sigmoid(gate(3)) * tanh(cell), cell};
}

States gru_cell(const std::vector<Tensor>& input, const std::vector<Tensor>& hidden, const States& states) {
  const Tensor fresh = tanh(input[2] + sigmoid(input[0] + hidden[0]) * hidden[2]);
  return {fresh + sigmoid(input[1] + hidden[1]) * (states[0] - fresh)};
}

usize directions_of(const RecurrentOptions& options) { return options.bidirectional ? 2 : 1; }

/// For each layer and direction in turn: the weights of the input and of the hidden state, and then any biases.
NamedTensors weights_for(std::string_view op, const Factory& factory, usize gates, usize inputs, usize size,
                         const RecurrentOptions& options) {
  if (size == 0 || options.layers == 0) refuse(op, format("it has {} layers of size {}", options.layers, size));
  const f64 bound = 1 / std::sqrt(static_cast<f64>(size));
  const usize directions = directions_of(options);
  NamedTensors weights;
  for (usize i = 0; i < options.layers * directions; ++i) {
    const auto add = [&](std::string_view name, const Shape& shape) {
      weights.push_back({format("{}_l{}{}", name, i / directions, i % directions == 1 ? "_reverse" : ""),
                         factory.uniform(shape, -bound, bound)});
    };
    add("weight_ih", {gates * size, i < directions ? inputs : directions * size});
    add("weight_hh", {gates * size, size});
    if (!options.has_bias) continue;
    add("bias_ih", {gates * size});
    add("bias_hh", {gates * size});
  }
  return weights;
}

/// One layer in one direction, over `[time, batch, inputs]`. It leaves the last states in `states`.
Tensor sweep(Cell cell, std::span<const NamedTensor> weights, const Tensor& x, bool is_reversed, States& states) {
  const auto product = [&](const Tensor& of, usize which) {
    return linear(of, weights[which].tensor, weights.size() > 2 ? weights[which + 2].tensor : Tensor());
  };
  const usize size = states[0].shape()[1];
  const std::vector<Tensor> inputs = unbind(product(x, 0).evaluate());
  std::vector<Tensor> outputs(inputs.size());
  for (usize i = 0; i < inputs.size(); ++i) {
    const usize time = is_reversed ? inputs.size() - 1 - i : i;
    states = cell(split(inputs[time], size, 1), split(product(states[0], 1), size, 1), states);
    evaluate(states);
    outputs[time] = states[0];
  }
  return stack(outputs);
}

/// The output, and then the last states.
template <class Module>
std::vector<Tensor> run(std::string_view op, const Module& module, Cell cell, const Tensor& given, States first) {
  const RecurrentOptions& options = module.options;
  if (module.weights.empty()) refuse(op, "it has no weights: it was default-constructed");
  const usize inputs = module.weights[0].tensor.shape()[1];
  if (given.rank() != 3 || given.shape()[2] != inputs || given.shape()[options.batch_first ? 1 : 0] == 0) {
    refuse(op, format("the input is {}, but must be [{}, {}] with some time", describe(given),
                      options.batch_first ? "batch, time" : "time, batch", inputs));
  }
  Tensor x = options.batch_first ? given.transpose(0, 1) : given;
  const usize directions = directions_of(options);
  const Shape shape{options.layers * directions, x.shape()[1], module.weights[1].tensor.shape()[1]};
  for (Tensor& state : first) {
    if (!state.is_defined()) state = Tensor::zeros(x.client(), shape, x.dtype());
    if (state.shape() != shape || state.dtype() != x.dtype())
      refuse(op,
             format("a state is {}, but {} needs {} of its type", describe(state), describe(given), to_string(shape)));
  }

  const usize each = options.has_bias ? 4 : 2;
  std::vector<std::vector<Tensor>> last(first.size());
  for (usize layer = 0; layer < options.layers; ++layer) {
    if (layer > 0) x = module.dropout(x);
    std::vector<Tensor> outputs;
    for (usize i = layer * directions; i < (layer + 1) * directions; ++i) {
      States states;
      for (const Tensor& state : first) states.push_back(state[i]);
      outputs.push_back(sweep(cell, std::span(module.weights).subspan(i * each, each), x, i % directions == 1, states));
      for (usize which = 0; which < states.size(); ++which) last[which].push_back(states[which]);
    }
    x = directions == 1 ? outputs[0] : concatenate(outputs, -1);
  }
  std::vector results{options.batch_first ? x.transpose(0, 1) : x};
  for (const std::vector<Tensor>& states : last) results.push_back(stack(states));
  return results;
}

}  // namespace

Lstm::Lstm(const Factory& factory, usize inputs, usize hidden_size, const RecurrentOptions& given)
    : weights(weights_for("Lstm", factory, 4, inputs, hidden_size, given)), dropout(given.dropout), options(given) {}

Lstm::Result Lstm::operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell) const {
  const std::vector results = run("Lstm", *this, lstm_cell, x, {hidden, cell});
  return {results[0], results[1], results[2]};
}

Gru::Gru(const Factory& factory, usize inputs, usize hidden_size, const RecurrentOptions& given)
    : weights(weights_for("Gru", factory, 3, inputs, hidden_size, given)), dropout(given.dropout), options(given) {}

Gru::Result Gru::operator()(const Tensor& x, const Tensor& hidden) const {
  const std::vector results = run("Gru", *this, gru_cell, x, {hidden});
  return {results[0], results[1]};
}

}  // namespace ruda::nn
