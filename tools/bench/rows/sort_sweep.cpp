// Sorts, top-k and random choices on a matrix of floats, against the ops of the same names in peers/pytorch/sorting.py.
#include <cmath>
#include <numeric>

#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/sort.hpp>
#include <ruda/rurand/choices.hpp>
#include <ruda/rurand/distributions.hpp>

#include "harness/bench.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

struct Case {
  std::string op;
  usize length = 0;  ///< Of a row. With 0 there is one.
  usize k = 0;
  DType dtype = DType::f32;
};

const std::vector<Case> cases{{"sort"},
                              {"sort", 0, 0, DType::bf16},
                              {"sort", 0, 0, DType::f64},
                              {"sort", 16},
                              {"sort", 128},
                              {"sort", 1024},
                              {"sort", 4096},
                              {"sort", 32768},
                              {"sort_columns", 256},
                              {"top_k", 0, 100},
                              {"top_k", 64, 4},
                              {"top_k", 1024, 8},
                              {"top_k", 4096, 32},
                              {"top_k", 32768, 50},
                              {"permutation"},
                              {"categorical", 0, 65536},
                              {"categorical", 1024, 16},
                              {"categorical", 32768, 1},
                              {"integers", 0, 1000},
                              {"bernoulli"}};

DeviceTensor call(const ComputeClient& client, const Case& of, const DeviceTensor& x) {
  if (of.op == "sort") return prim::sort_with_indices(client, x).indices;
  if (of.op == "sort_columns") return prim::sort_with_indices(client, x, {.axis = 0}).indices.transpose();
  if (of.op == "top_k") return prim::top_k(client, x, of.k).indices;
  DeviceTensor out = client.empty_tensor(of.op == "categorical" ? Shape{x.shape()[0], of.k} : x.shape(),
                                         of.op == "bernoulli" ? DType::boolean : DType::i64);
  if (of.op == "permutation") prng::permutation(client, {}, out);
  if (of.op == "categorical") prng::categorical(client, {}, out, x);
  if (of.op == "integers") prng::integers(client, {}, out, 0, of.k);
  if (of.op == "bernoulli") prng::bernoulli(client, {}, out, 0.5);
  return out;
}

/// Judges the last list. Draws have no one right answer, so their mean must be within five deviations of the middle.
bool is_right(const ComputeClient& client, const Case& of, const DeviceTensor& x) {
  const auto last_row = [&](const DeviceTensor& matrix) {
    return client.read<f64>(prim::convert(client, matrix.select(0, matrix.shape()[0] - 1), DType::f64));
  };
  const std::vector<f64> got = last_row(call(client, of, x));
  const auto count = static_cast<f64>(got.size());
  if (!of.op.starts_with("sort") && of.op != "top_k") {
    const auto bound = static_cast<f64>(of.op == "bernoulli" ? 2 : (of.op == "integers" ? of.k : x.shape()[1]));
    const f64 mean = std::accumulate(got.begin(), got.end(), 0.0) / count;
    return std::ranges::min(got) >= 0 && std::ranges::max(got) < bound &&
           std::abs(mean - (bound - 1) / 2) < 2.5 * bound / std::sqrt(count);
  }
  const std::vector<f64> keys = last_row(of.op == "sort_columns" ? x.transpose() : x);
  const auto rank = [&](f64 index) {
    const f64 key = keys.at(static_cast<usize>(index));
    return std::pair{of.op == "top_k" ? -key : key, index};
  };
  usize within = 0;
  for (usize i = 0; i < keys.size(); ++i) within += rank(static_cast<f64>(i)) <= rank(got.back()) ? 1 : 0;
  return within == got.size() && std::ranges::adjacent_find(got, std::greater_equal{}, rank) == got.end();
}

Result sweep(Bench& bench) {
  const ComputeClient& client = bench.client;
  const Case& of = cases.at(bench["case"]);
  const usize length = of.length == 0 ? bench["n"] : of.length;
  const usize rows = bench["n"] / std::max<usize>(length, 1);
  if (rows == 0) throw std::invalid_argument("n is too small for one row");
  bench.label = detail::format("{} {}[{}, {}] k={}", of.op, name_of(of.dtype), rows, length, of.k);
  const usize copies = std::clamp<usize>(beyond_cache_bytes / (rows * length * sizeof(f32)), 1, 16);
  const DeviceTensor operands = client.empty_tensor({copies, rows, length}, of.dtype);
  prng::uniform(client, {.seed = 1}, operands);
  if (!is_right(client, of, operands.select(0, 0))) throw std::runtime_error("our result is wrong");

  const Graph graph = client.capture([&] {
    for (usize copy = 0; copy < copies; ++copy) call(client, of, operands.select(0, copy));
  });
  const Round ours = [&] {
    graph.replay();
    return client.time_milliseconds([&] { repeat(calls_per_round, [&] { graph.replay(); }); }) / calls_per_round;
  };
  const Round peer = torch_peer("sorting." + of.op, {rows, length, of.k, size_of(of.dtype), copies});
  const Result all = alternate(client, ours, peer, {.warm_up = 0, .timed = 3});
  return {all.ms / static_cast<double>(copies), all.peer_ms / static_cast<double>(copies)};
}

const Register row{{"sweep.sort", "PyTorch", 0.7, 1, {{"n", 1 << 22}, {"case", 0}}, sweep, false, cases.size()}};

}  // namespace
}  // namespace bench
