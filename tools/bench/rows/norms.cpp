#include <cmath>
#include <numeric>
#include <random>

#include <ruda/rudnn/cross_entropy.hpp>
#include <ruda/rudnn/norm.hpp>
#include <ruda/rudnn/softmax.hpp>
#include <ruda/ruprim/copy.hpp>

#include "harness/bench.hpp"

namespace bench {
namespace {

using Numbers = std::vector<f64>;

/// Picks elements that share their statistics.
using Sample = std::function<DeviceTensor(const DeviceTensor&)>;

constexpr usize channels = 256;
constexpr usize groups = 32;
constexpr f64 epsilon = 1e-5;

f64 sum_of(const Numbers& numbers) { return std::accumulate(numbers.begin(), numbers.end(), 0.0); }

template <class Term>
Numbers each(usize count, const Term& term) {
  Numbers numbers(count);
  for (usize i = 0; i < count; ++i) numbers[i] = term(i);
  return numbers;
}

Numbers probabilities(const Numbers& x) {
  const f64 sum = sum_of(each(x.size(), [&](usize i) { return std::exp(x[i]); }));
  return each(x.size(), [&](usize i) { return std::exp(x[i]) / sum; });
}

struct Moments {
  Moments(const Numbers& x, bool is_centered) : mean(is_centered ? sum_of(x) / static_cast<f64>(x.size()) : 0) {
    const f64 squares = sum_of(each(x.size(), [&](usize i) { return (x[i] - mean) * (x[i] - mean); }));
    inverse_deviation = 1 / std::sqrt(squares / static_cast<f64>(x.size()) + epsilon);
  }

  f64 operator()(f64 x) const { return (x - mean) * inverse_deviation; }

  f64 mean;
  f64 inverse_deviation;
};

/// Makes one copy of an op's tensors, and keeps the largest error of its results.
class Trial {
 public:
  Trial(const Bench& bench, bool has_images)
      : client(bench.client),
        m(bench["m"]),
        n(bench["n"]),
        tiling{static_cast<dnn::RowPlace>(bench["place"]), static_cast<u32>(bench["units"]),
               static_cast<u32>(bench["rows"]), static_cast<u32>(bench["cluster"])},
        has_images_(has_images),
        is_last_(has_images && bench["last"] != 0) {}

  DeviceTensor random(const Shape& shape, DType dtype) const {
    DeviceTensor tensor = client.empty_tensor(shape, dtype);
    client.sync();
    fill_random(dtype == DType::f32 ? Element::f32 : Element::bf16, pointer(Buffer<u8>(tensor.storage())),
                shape.element_count(), u64{std::random_device{}()} << 32);
    return tensor;
  }

  DeviceTensor input() {
    bytes += m * n * (has_images_ ? channels : 1) * sizeof(bf16);
    if (!has_images_) return random({m, n}, DType::bf16);
    return is_last_ ? random({m, n, channels}, DType::bf16).transpose() : random({m, channels, n}, DType::bf16);
  }

  DeviceTensor output() {
    DeviceTensor tensor = input();
    client.fill_bytes(tensor.storage(), 0xff);
    return tensor;
  }

  std::array<Sample, 2> rows() const {
    return {[](const DeviceTensor& x) { return x.select(0, 0); },
            [last = m - 1](const DeviceTensor& x) { return x.select(0, last); }};
  }

  Numbers read(const DeviceTensor& tensor) const { return client.read<f64>(prim::convert(client, tensor, DType::f64)); }

  void compare(const DeviceTensor& result, const Numbers& wanted) {
    const Numbers got = read(result);
    const f64 largest = std::ranges::max(each(got.size(), [&](usize i) { return std::abs(wanted.at(i)); }));
    for (usize i = 0; i < got.size(); ++i) {
      const f64 distance = std::abs(got[i] - wanted[i]) / largest;
      error = std::isnan(distance) ? INFINITY : std::max(error, distance);
    }
  }

  void compare_norm(const Sample& sample, const DeviceTensor& x, const DeviceTensor& output,
                    const dnn::NormOptions& options) {
    const auto spread = [&](const DeviceTensor& parameter) {
      return read(sample((has_images_ ? parameter.reshape({channels, 1}) : parameter).expand(x.shape())));
    };
    const Numbers values = read(sample(x));
    const Numbers weight = spread(options.weight.value());
    const Numbers bias = options.bias ? spread(*options.bias) : Numbers(values.size());
    const Moments normalized(values, options.bias.has_value());
    compare(sample(output), each(values.size(), [&](usize i) { return normalized(values[i]) * weight[i] + bias[i]; }));
  }

  dnn::NormOptions affine(DType dtype) const {
    const Shape shape{has_images_ ? channels : n};
    return {.weight = random(shape, dtype), .bias = random(shape, dtype), .epsilon = epsilon, .tiling = tiling};
  }

  ComputeClient client;
  usize m;
  usize n;
  dnn::RowTiling tiling;
  usize bytes = 0;
  f64 error = 0;

 private:
  bool has_images_;
  bool is_last_;
};

// Each of these makes its call once, checks it, and returns it.

Call once(const Call& call) {
  call();
  return call;
}

Call softmax(Trial& t) {
  const DeviceTensor x = t.input();
  const DeviceTensor output = t.output();
  Call call = once([=] { dnn::softmax_into(t.client, x, output, -1, t.tiling); });
  for (const Sample& row : t.rows()) t.compare(row(output), probabilities(t.read(row(x))));
  return call;
}

Call row_norm(Trial& t, const dnn::NormOptions& options) {
  const DeviceTensor x = t.input();
  const DeviceTensor output = t.output();
  Call call = once([=] { (options.bias ? dnn::layer_norm_into : dnn::rms_norm_into)(t.client, x, output, options); });
  for (const Sample& row : t.rows()) {
    t.compare_norm(row, options.sum.value_or(x), output, options);
    if (!options.sum || !options.residual) continue;
    const std::array terms{t.read(row(x)), t.read(row(*options.residual))};
    t.compare(row(*options.sum), each(t.n, [&](usize i) { return terms[0][i] + terms[1][i]; }));
  }
  return call;
}

Call layer_norm(Trial& t) { return row_norm(t, t.affine(DType::bf16)); }

Call rms_norm(Trial& t) {
  dnn::NormOptions options = t.affine(DType::bf16);
  options.bias.reset();
  return row_norm(t, options);
}

Call layer_norm_residual(Trial& t) {
  dnn::NormOptions options = t.affine(DType::f32);
  options.residual = t.input();
  options.sum = t.output();
  return row_norm(t, options);
}

Call layer_norm_backward(Trial& t) {
  const dnn::NormState state = dnn::layer_norm(t.client, t.input(), t.affine(DType::f32)).state;
  const DeviceTensor given = t.input();
  const DeviceTensor later = t.input();
  const dnn::NormGradients gradients{t.output(), t.random({t.n}, DType::f32), t.random({t.n}, DType::f32)};
  Call call = once([=] { dnn::norm_backward_into(t.client, given, state, gradients, {later, t.tiling}); });

  const Numbers weight = t.read(state.weight.value());
  for (const Sample& row : t.rows()) {
    const std::array values{t.read(row(state.input)), t.read(row(given)), t.read(row(later))};
    const Moments normalized(values[0], true);
    const Numbers g = each(t.n, [&](usize i) { return values[1][i] * weight[i]; });
    const f64 mean = sum_of(g) / static_cast<f64>(t.n);
    const f64 product =
        sum_of(each(t.n, [&](usize i) { return g[i] * normalized(values[0][i]); })) / static_cast<f64>(t.n);
    t.compare(row(gradients.x), each(t.n, [&](usize i) {
      return (g[i] - mean - normalized(values[0][i]) * product) * normalized.inverse_deviation + values[2][i];
    }));
  }
  const Numbers x = t.read(state.input.select(1, t.n - 1));
  const Numbers g = t.read(given.select(1, t.n - 1));
  const Numbers mean = t.read(state.mean.value());
  const Numbers inverse = t.read(state.inverse_deviation);
  t.compare(gradients.weight.value().select(0, t.n - 1),
            {sum_of(each(t.m, [&](usize i) { return g[i] * (x[i] - mean[i]) * inverse[i]; }))});
  t.compare(gradients.bias.value().select(0, t.n - 1), {sum_of(g)});
  return call;
}

Call batch_norm(Trial& t) {
  const DeviceTensor x = t.input();
  const DeviceTensor output = t.output();
  const dnn::NormOptions options = t.affine(DType::f32);
  Call call = once([=] { dnn::batch_norm_into(t.client, x, output, options); });
  t.compare_norm([](const DeviceTensor& all) { return all.select(1, channels - 1); }, x, output, options);
  return call;
}

Call group_norm(Trial& t) {
  const DeviceTensor x = t.input();
  const DeviceTensor output = t.output();
  const dnn::NormOptions options = t.affine(DType::bf16);
  Call call = once([=] { dnn::group_norm_into(t.client, x, groups, output, options); });
  const Sample last = [&](const DeviceTensor& all) {
    return all.select(0, t.m - 1).slice(0, channels - channels / groups, channels);
  };
  t.compare_norm(last, x, output, options);
  return call;
}

Call cross_entropy(Trial& t) {
  const DeviceTensor logits = t.input();
  const dnn::CrossEntropyResult result{t.random({}, DType::f32), t.output()};
  std::mt19937_64 engine(std::random_device{}());
  std::vector<i64> classes(t.m);
  for (i64& label : classes) label = static_cast<i64>(engine() % t.n);
  const DeviceTensor labels = t.client.upload(classes, {t.m});
  Call call =
      once([=] { dnn::cross_entropy_with_gradient_into(t.client, logits, labels, result, {.tiling = t.tiling}); });
  for (const Sample& row : t.rows()) {
    Numbers gradient = probabilities(t.read(row(logits)));
    const auto label = static_cast<usize>(t.read(row(labels))[0]);
    // The label's element would hide any error in the others.
    t.compare(row(result.gradient).select(0, label), {(gradient[label] - 1) / static_cast<f64>(t.m)});
    const usize first = label < t.n / 2 ? label + 1 : 0;
    const usize count = label < t.n / 2 ? t.n - first : label;
    t.compare(row(result.gradient).slice(0, first, first + count),
              each(count, [&](usize i) { return gradient[first + i] / static_cast<f64>(t.m); }));
  }
  return call;
}

struct Op {
  const char* name;
  Call (*prepare)(Trial&);
  bool has_images = false;
};

Result measure(Bench& bench, const Op& op) {
  const ComputeClient& client = bench.client;
  const usize input_bytes = bench["m"] * bench["n"] * (op.has_images ? channels : 1) * sizeof(bf16);
  const usize copies = std::min<usize>((beyond_cache_bytes + input_bytes - 1) / std::max<usize>(input_bytes, 1), 64);
  const usize count = copies * (input_bytes > 2 * beyond_cache_bytes ? 1 : (copies + 3) / copies);
  std::vector<Call> calls;
  Result checked;
  while (calls.size() < copies) {
    Trial trial(bench, op.has_images);
    calls.push_back(op.prepare(trial));
    require_within("our", trial.error, 0x1.1p-8);
    checked = {.rel_error = std::max(checked.rel_error, trial.error), .bytes = trial.bytes};
  }
  const Graph graph = client.capture([&] {
    for (usize i = 0; i < count; ++i) calls[i % copies]();
  });
  const Round ours = [&] {
    graph.replay();
    return client.time_milliseconds([&] { repeat(calls_per_round, [&] { graph.replay(); }); }) / calls_per_round;
  };
  const Round peer =
      torch_peer(std::string("norms.") + op.name,
                 {bench["m"], bench["n"], op.has_images ? bench["last"] : 0, copies, count, bench["compiled"]});
  const Result times = alternate(client, ours, peer, {.warm_up = 1, .timed = 9});
  checked.ms = times.ms / static_cast<double>(count);
  checked.peer_ms = times.peer_ms / static_cast<double>(count);
  return checked;
}

Row row(const Op& op, usize m, usize n, double must, double goal, bool is_compiled = true) {
  Settings defaults{{"m", m},    {"n", n},      {"compiled", is_compiled ? 1 : 0}, {"place", 0}, {"units", 0},
                    {"rows", 0}, {"cluster", 0}};
  if (op.has_images) defaults["last"] = 0;
  const std::string id = std::string("dnn.") + op.name + (op.has_images ? "" : "_" + std::to_string(n));
  return {id,       is_compiled ? "torch.compile" : "PyTorch",        must, goal,
          defaults, [=](Bench& bench) { return measure(bench, op); }, true};
}

const std::array registered{
    Register(row({"softmax", softmax}, 65536, 1024, 0.95, 1.02)),
    Register(row({"softmax", softmax}, 16384, 8192, 1.5, 2.35)),
    Register(row({"softmax", softmax}, 2048, 65536, 1.2, 1.9, false)),
    Register(row({"layer_norm", layer_norm}, 16384, 8192, 0.95, 1.05)),
    Register(row({"rms_norm", rms_norm}, 2048, 65536, 1, 1.45)),
    Register(row({"layer_norm_residual", layer_norm_residual}, 16384, 768, 0.95, 1.05)),
    Register(row({"layer_norm_backward", layer_norm_backward}, 16384, 768, 0.95, 1.05)),
    Register(row({"cross_entropy", cross_entropy}, 16384, 50304, 0.95, 1.05)),
    Register(row({"batch_norm", batch_norm, true}, 64, 3136, 0.95, 1.05, false)),
    Register(row({"group_norm", group_norm, true}, 64, 3136, 0.95, 1.05, false)),
};

}  // namespace
}  // namespace bench
