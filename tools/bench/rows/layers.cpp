// ruDNN's smaller ops in bf16, against the ops of those names in peers/pytorch/layers.py.

#include <cmath>

#include <ruda/rudnn/rudnn.hpp>
#include <ruda/ruprim/ruprim.hpp>
#include <ruda/rurand/distributions.hpp>

#include "harness/bench.hpp"

namespace bench {
namespace {

/// The same numbers on any device, and for any batch the same first ones.
struct Maker {
  DeviceTensor numbers(const Shape& shape) {
    DeviceTensor tensor = client.empty_tensor(shape, DType::bf16);
    prng::uniform(client, {.seed = ++seed}, tensor, -1, 1);
    return is_reference ? prim::convert(client, tensor, DType::f64) : tensor;
  }

  DeviceTensor indices(const Shape& shape, usize end) {
    DeviceTensor tensor = client.empty_tensor(shape, DType::i64);
    prng::integers(client, {.seed = ++seed}, tensor, 0, end);
    return tensor;
  }

  DeviceTensor images(usize side, bool has_channels_last) {
    return has_channels_last ? numbers({batch, side, side, 64}).permute({0, 3, 1, 2})
                             : numbers({batch, 64, side, side});
  }

  DeviceTensor matrix() { return numbers({batch * 256, 4096}); }

  ComputeClient client;
  usize batch;
  bool is_reference;
  u64 seed = 0;
};

using Run = std::function<DeviceTensor()>;

struct Op {
  std::string name;
  std::function<Run(Maker&)> prepare;
};

std::vector<Op> elementwise_ops() {
  using enum dnn::Activation;
  return {
      {"gelu", [](Maker& m) -> Run { return [=, x = m.matrix()] { return dnn::activate(m.client, x, gelu); }; }},
      {"gelu_backward",
       [](Maker& m) -> Run {
    return [=, x = std::array{m.matrix(), m.matrix()}] { return dnn::activate_backward(m.client, x[0], x[1], gelu); };
  }},
      {"swiglu",
       [](Maker& m) -> Run {
    return [=, x = std::array{m.matrix(), m.matrix()}] { return dnn::gated_unit(m.client, x[0], x[1], silu); };
  }},
      {"dropout",
       [](Maker& m) -> Run { return [=, x = m.matrix()] { return dnn::dropout(m.client, x, {0.1}).output; }; }},
      {"rotary",
       [](Maker& m) -> Run {
    return [=, x = m.numbers({m.batch, 256, 32, 128}).transpose(1, 2)] { return dnn::rotary_embedding(m.client, x); };
  }},
      {"embedding",
       [](Maker& m) -> Run {
    const DeviceTensor table = m.numbers({8192, 768});
    return [=, ids = m.indices({m.batch * 1024}, 8192)] { return dnn::embedding(m.client, ids, table); };
  }},
  };
}

/// Each 128 tokens have 393 rows of the table to themselves, so that the first rows can be checked alone.
Run embedding_backward(Maker& m) {
  const auto spread = [](Val<i64> id, Val<i64> batch) { return id + 393 * batch; };
  const DeviceTensor ids = prim::map(m.client, spread, {m.indices({m.batch, 128}, 393), prim::Position{0}});
  return [=, given = m.numbers({m.batch, 128, 768})] {
    return dnn::embedding_backward(m.client, given, ids, 393 * m.batch);
  };
}

/// All of a mixture but its experts.
Run mixture(Maker& m) {
  const DeviceTensor logits = m.numbers({m.batch * 64, 64});
  return [=, x = m.numbers({m.batch * 64, 4096})] {
    const dnn::Routing routing = dnn::route(m.client, logits, {.k = 4, .normalises = false});
    const dnn::ExpertGroups groups = dnn::group_by_expert(m.client, routing.experts, 64);
    return dnn::combine(m.client, dnn::dispatch(m.client, x, groups), routing.weights, groups);
  };
}

std::vector<Op> image_ops(bool is_last) {
  static const dnn::PoolOptions stem{.window = {3}, .stride = {2}, .padding = {1}};
  static const dnn::InterpolateOptions twice{.scale = {2}, .mode = dnn::Interpolation::linear};
  const std::string suffix = is_last ? "_last" : "";
  return {
      {"max_pool" + suffix,
       [=](Maker& m) -> Run {
    return [=, x = m.images(112, is_last)] { return dnn::max_pool_with_indices(m.client, x, stem).output; };
  }},
      {"max_pool_backward" + suffix,
       [=](Maker& m) -> Run {
    const DeviceTensor x = m.images(112, is_last);
    return [=, result = dnn::max_pool_with_indices(m.client, x, stem)] {
      return dnn::max_pool_backward(m.client, result.output, result.indices, x.shape(), stem);
    };
  }},
      {"average_pool" + suffix,
       [=](Maker& m) -> Run {
    return [=, x = m.images(112, is_last)] { return dnn::average_pool(m.client, x, {.window = {2}}); };
  }},
      {"bilinear" + suffix,
       [=](Maker& m) -> Run {
    return [=, x = m.images(56, is_last)] { return dnn::interpolate(m.client, x, twice); };
  }},
      {"bilinear_backward" + suffix,
       [=](Maker& m) -> Run {
    return [=, given = m.images(112, is_last)] {
      return dnn::interpolate_backward(m.client, given, {m.batch, 64, 56, 56}, twice);
    };
  }},
      {"grid_sample" + suffix,
       [=](Maker& m) -> Run {
    const DeviceTensor x = m.images(56, is_last);
    return [=, grid = m.numbers({m.batch, 112, 112, 2})] { return dnn::grid_sample(m.client, x, grid); };
  }},
  };
}

const std::vector<Op>& ops() {
  static const std::vector<Op> all = [] {
    std::vector<Op> joined{{"embedding_backward", embedding_backward}, {"mixture", mixture}};
    for (const std::vector<Op>& family : {elementwise_ops(), image_ops(false), image_ops(true)})
      joined.insert(joined.end(), family.begin(), family.end());
    return joined;
  }();
  return all;
}

/// Of the first of the batch, against the same op in `f64` on the CPU device, which the tests hold to the formulas.
double error_of(const Op& op, const ComputeClient& client, const DeviceTensor& result) {
  Maker maker{ComputeClient::open("cpu"), 1, true};
  const DeviceTensor reference = op.prepare(maker)();
  const std::vector<f64> wanted = maker.client.read<f64>(reference);
  const std::vector<f64> got =
      client.read<f64>(prim::convert(client, result.slice(0, 0, reference.shape()[0]), DType::f64));
  f64 difference = 0;
  f64 magnitude = 0;
  for (usize i = 0; i < wanted.size(); ++i) {
    difference = std::max(difference, std::isnan(got[i]) ? INFINITY : std::abs(got[i] - wanted[i]));
    magnitude = std::max(magnitude, std::abs(wanted[i]));
  }
  return difference / magnitude;
}

Result sweep(Bench& bench) {
  const ComputeClient& client = bench.client;
  const Op& op = ops().at(bench["case"]);
  bench.label = op.name;
  Maker maker{client, bench["batch"], false};
  const Run call = op.prepare(maker);
  const double error = error_of(op, client, call());
  require_within("our", error, 0.005);
  const Round ours = [&] {
    call();
    return client.time_milliseconds([&] { repeat(calls_per_round, call); }) / calls_per_round;
  };
  Result result = alternate(client, ours, torch_peer("layers." + op.name, {maker.batch}), {.warm_up = 1, .timed = 3});
  result.rel_error = error;
  return result;
}

const Register sweep_row{
    {"sweep.layers", "PyTorch", 0.7, 1, {{"batch", 128}, {"case", 0}}, sweep, false, ops().size()}};

}  // namespace
}  // namespace bench
