#include <cmath>
#include <numeric>

#include <ruda/tensor/ops.hpp>

#include "harness/bench.hpp"

namespace bench {
namespace {

using Floats = std::vector<f32>;

Tensor random_tensor(const Bench& bench, const Shape& shape) {
  return {bench.client, {bench.random(shape.element_count()), shape}};
}

/// The last few thousand elements, or the last row.
Floats sample_of(const Tensor& tensor) {
  return (tensor.rank() == 1 ? tensor.slice(0, -4096, tensor.element_count()) : tensor[-1]).to_vector<f32>();
}

/// Checks a sample of `make()` against `wanted`, and times a round of `calls` on each side.
Result compare(const Bench& bench, const std::function<Tensor()>& make, const std::function<f64(usize)>& wanted,
               const Round& peer, int calls, usize bytes) {
  const Floats got = sample_of(make().evaluate());
  double error = 0;
  for (usize i = 0; i < got.size(); ++i)
    error = std::isfinite(got[i]) ? std::max(error, std::abs(got[i] - wanted(i))) : INFINITY;
  require_within("our", error, 1e-5);
  const auto call = [&] { make().evaluate(); };
  const Round ours = [&] {
    call();
    return bench.client.time_milliseconds([&] { repeat(calls, call); }) / calls;
  };
  Result result = alternate(bench.client, ours, peer);
  result.rel_error = error;
  result.bytes = bytes;
  return result;
}

Result chain(Bench& bench) {
  const usize count = bench["count"];
  const Tensor x = random_tensor(bench, {count});
  const Tensor y = random_tensor(bench, {count});
  const auto wanted = [a = sample_of(x), b = sample_of(y)](usize i) {
    return std::tanh(f64{a[i]} * b[i] + 1) / (1 + std::exp(-f64{a[i]})) - b[i];
  };
  return compare(bench, [&] { return tanh(x * y + 1) * sigmoid(x) - y; }, wanted, torch_peer("tensor.chain", {count}),
                 calls_per_round, 3 * count * sizeof(f32));
}

Result layer_norm(Bench& bench) {
  const Tensor x = random_tensor(bench, {bench["rows"], bench["columns"]});
  const Tensor weight = random_tensor(bench, {1, bench["columns"]});
  const auto plain = [&] {
    const Tensor centred = x - mean(x, -1, true);
    return centred * rsqrt(mean(centred * centred, -1, true) + 1e-5) * weight;
  };
  const Floats row = sample_of(x);
  const auto size = static_cast<f64>(row.size());
  const f64 centre = std::accumulate(row.begin(), row.end(), 0.0) / size;
  const f64 spread = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / size - centre * centre;
  const auto wanted = [&, scales = sample_of(weight)](usize i) {
    return (row[i] - centre) / std::sqrt(spread + 1e-5) * scales[i];
  };
  return compare(bench, plain, wanted, torch_peer("tensor.layer_norm", {bench["rows"], bench["columns"]}),
                 calls_per_round, 2 * x.element_count() * sizeof(f32));
}

/// The device waits for the host throughout, so its events measure the host.
Result dispatch(Bench& bench) {
  constexpr usize count = 1024;
  constexpr int calls = 1000;
  const Tensor x = random_tensor(bench, {count});
  const Tensor y = random_tensor(bench, {count});
  const Round loop = torch_peer("tensor.adds", {count, calls});
  return compare(bench, [&] { return x + y; }, [a = sample_of(x), b = sample_of(y)](usize i) {
    return f64{a[i]} + b[i];
  }, [&] { return loop() / calls; }, calls * calls_per_round, 0);
}

const Register chain_row{{"tensor.fused_chain", "torch.compile", 0.95, 1.02, {{"count", usize{1} << 28}}, chain}};
const Register norm_row{
    {"tensor.layer_norm", "torch.compile", 0.7, 1, {{"rows", 65536}, {"columns", 1024}}, layer_norm}};
const Register dispatch_row{{"tensor.dispatch", "PyTorch", 1.1, 1.6, {}, dispatch}};

}  // namespace
}  // namespace bench
