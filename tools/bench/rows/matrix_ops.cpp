// ruPRIM's reductions, maps and indexing on a square matrix, against the ops of those names in peers/pytorch/prim.py.

#include <numeric>
#include <random>

#include <ruda/ruprim/ruprim.hpp>

#include "rows/contest.hpp"

namespace bench {
namespace {

/// The index that belongs to an element. It serves the host and the device.
template <class T>
T scrambled(const T& position, const T& side) {
  const T mixed = (position + 1) * u64{0x9e3779b97f4a7c15};
  return ((mixed ^ (mixed >> 31)) * u64{0xbf58476d1ce4e5b9} >> 32) % side;
}

struct Operands {
  Operands(const Bench& bench, usize side) : client(bench.client), x(bench.random(side * side), {side, side}) {
    const auto scramble = [](Val<f32>, Val<u64> position, Val<u64> n) { return cast<i64>(scrambled(position, n)); };
    index = prim::map(client, scramble, {x, prim::Position{}, side});
  }

  DeviceTensor zeros() const { return prim::full(client, x.shape(), 0, DType::f32); }
  DeviceTensor narrow() const { return x.reshape({x.element_count() / 4, 4}); }

  ComputeClient client;
  DeviceTensor x;
  DeviceTensor halves = prim::convert(client, x, DType::bf16);
  DeviceTensor index = x;
};

/// The host's copy of the first operands.
struct Matrix {
  using Line = std::vector<f64>;

  Line line(usize first, usize step, usize count) const {
    Line values(count);
    for (usize i = 0; i < count; ++i) values[i] = x[first + i * step];
    return values;
  }
  Line row(usize i) const { return line(i * side, 1, side); }
  Line column(usize i) const { return line(i, side, side); }
  f64 at(usize row, usize column) const { return x[row * side + column]; }
  usize index(usize i) const { return scrambled<u64>(i, side); }

  usize side;
  std::vector<f32> x;
};

f64 sum(const Matrix::Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }
f64 half(f64 value) { return static_cast<f32>(bf16(static_cast<f32>(value))); }
f64 argmax(const Matrix::Line& line) { return static_cast<f64>(std::ranges::max_element(line) - line.begin()); }

f64 sum_of_halves(Matrix::Line line) {
  std::ranges::transform(line, line.begin(), half);
  return sum(line);
}

f64 variance(Matrix::Line line) {
  const auto count = static_cast<f64>(line.size());
  const f64 mean = sum(line) / count;
  for (f64& value : line) value = (value - mean) * (value - mean);
  return sum(line) / count;
}

struct Op {
  std::string name;
  std::function<DeviceTensor(const Operands&)> call;

  /// One element of the result, by its place in row-major order.
  std::function<f64(const Matrix&, usize)> expected;
};

using Of = const Operands&;
using On = const Matrix&;

std::vector<Op> reductions() {
  static const prim::ReduceOptions wide{.dtype = DType::f32};
  const auto channel_mean = [](On m, usize i) {
    f64 total = 0;
    for (usize row = 0; row < m.side; ++row) total += sum(m.line(row * m.side + i * m.side / 2, 1, m.side / 2));
    return 2 * total / static_cast<f64>(m.x.size());
  };
  return {
      {"sum", [](Of of) { return prim::sum(of.client, of.x); },
       [](On m, usize) { return std::accumulate(m.x.begin(), m.x.end(), 0.0); }},
      {"sum_axis0", [](Of of) { return prim::sum(of.client, of.x, 0); },
       [](On m, usize i) { return sum(m.column(i)); }},
      {"sum_axis1", [](Of of) { return prim::sum(of.client, of.x, 1); }, [](On m, usize i) { return sum(m.row(i)); }},
      {"sum_narrow_axis0", [](Of of) { return prim::sum(of.client, of.narrow(), 0); },
       [](On m, usize i) { return sum(m.line(i, 4, m.x.size() / 4)); }},
      {"sum_narrow_axis1", [](Of of) { return prim::sum(of.client, of.narrow(), 1); },
       [](On m, usize i) { return sum(m.line(4 * i, 1, 4)); }},
      {"sum_halves_axis0", [](Of of) { return prim::sum(of.client, of.halves, 0, wide); },
       [](On m, usize i) { return sum_of_halves(m.column(i)); }},
      {"sum_halves_axis1", [](Of of) { return prim::sum(of.client, of.halves, 1, wide); },
       [](On m, usize i) { return sum_of_halves(m.row(i)); }},
      {"mean_channels",
       [](Of of) { return prim::mean(of.client, of.x.reshape({of.x.shape()[0], 2, of.x.shape()[1] / 2}), {0, 2}); },
       channel_mean},
      {"variance_axis0", [](Of of) { return prim::variance(of.client, of.x, 0); },
       [](On m, usize i) { return variance(m.column(i)); }},
      {"variance_axis1", [](Of of) { return prim::variance(of.client, of.x, 1); },
       [](On m, usize i) { return variance(m.row(i)); }},
      {"max", [](Of of) { return prim::max(of.client, of.x); }, [](On m, usize) { return std::ranges::max(m.x); }},
      {"argmax_axis0", [](Of of) { return prim::argmax(of.client, of.x, 0); },
       [](On m, usize i) { return argmax(m.column(i)); }},
      {"argmax_axis1", [](Of of) { return prim::argmax(of.client, of.x, 1); },
       [](On m, usize i) { return argmax(m.row(i)); }},
  };
}

std::vector<Op> maps() {
  static const TracedFunction add([](Val<f32> a, Val<f32> b) { return a + b; });
  const auto transposed = [](On m, usize i) { return m.at(i % m.side, i / m.side); };
  return {
      {"fill", [](Of of) { return prim::full(of.client, of.x.shape(), 3, DType::f32); }, [](On, usize) { return 3; }},
      {"convert", [](Of of) { return prim::convert(of.client, of.halves, DType::f32); },
       [](On m, usize i) { return half(m.x[i]); }},
      {"add_row", [](Of of) { return prim::map(of.client, add, {of.x, of.x.select(0, 0)}); },
       [](On m, usize i) { return m.x[i] + m.x[i % m.side]; }},
      {"clamp", [](Of of) { return prim::clamp(of.client, of.x, 0, 0.5); },
       [](On m, usize i) { return std::clamp(m.x[i], 0.0F, 0.5F); }},
      {"transpose", [](Of of) { return prim::contiguous(of.client, of.x.transpose()); }, transposed},
      {"transpose_halves", [](Of of) { return prim::contiguous(of.client, of.halves.transpose()); },
       [=](On m, usize i) { return half(transposed(m, i)); }},
  };
}

Op scatter_add(const std::string& name, prim::ScatterOptions options) {
  const auto call = [=](Of of) {
    DeviceTensor to = of.zeros();
    prim::scatter_add(of.client, to, 1, of.index, of.x, options);
    return to;
  };
  return {name, call, [](On m, usize i) {
    f64 total = 0;
    for (usize from = i - i % m.side; from / m.side == i / m.side; ++from)
      total += m.index(from) == i % m.side ? m.x[from] : 0;
    return total;
  }};
}

Op index_add(const std::string& name, prim::ScatterOptions options) {
  const auto call = [=](Of of) {
    DeviceTensor to = of.zeros();
    prim::index_add(of.client, to, 0, of.index.select(0, 0), of.x, options);
    return to;
  };
  return {name, call, [](On m, usize i) {
    f64 total = 0;
    for (usize row = 0; row < m.side; ++row) total += m.index(row) == i / m.side ? m.at(row, i % m.side) : 0;
    return total;
  }};
}

std::vector<Op> indexing() {
  const auto join_quarters = [](Of of) {
    const usize rows = of.x.shape()[0] / 4;
    std::vector<DeviceTensor> parts;
    for (usize part = 4; part > 0; --part) parts.push_back(of.x.slice(0, (part - 1) * rows, part * rows));
    return prim::concatenate(of.client, parts, 1);
  };
  const auto padded = [](On m, usize i) {
    const usize row = i / (m.side + 2) - 1;
    const usize column = i % (m.side + 2) - 1;
    return row < m.side && column < m.side ? m.at(row, column) : 0;
  };
  return {
      {"gather", [](Of of) { return prim::gather(of.client, of.x, 1, of.index); },
       [](On m, usize i) { return m.at(i / m.side, m.index(i)); }},
      {"index_select", [](Of of) { return prim::index_select(of.client, of.x, 0, of.index.select(0, 0)); },
       [](On m, usize i) { return m.at(m.index(i / m.side), i % m.side); }},
      scatter_add("scatter_add", {}),
      index_add("index_add", {}),
      scatter_add("scatter_add_deterministic", {.deterministic = true}),
      index_add("index_add_deterministic", {.deterministic = true}),
      {"concatenate", join_quarters,
       [](On m, usize i) { return m.at((3 - i / m.side % 4) * m.side / 4 + i / m.side / 4, i % m.side); }},
      {"pad", [](Of of) { return prim::pad(of.client, of.x, {{1, 1}, {1, 1}}); }, padded},
      {"flip", [](Of of) { return prim::flip(of.client, of.x, 1); },
       [](On m, usize i) { return m.at(i / m.side, m.side - 1 - i % m.side); }},
      {"repeat", [](Of of) { return prim::repeat(of.client, of.x, 2, 1); }, [](On m, usize i) { return m.x[i / 2]; }},
  };
}

const std::vector<Op>& ops() {
  static const std::vector<Op> all = [] {
    std::vector<Op> joined;
    for (const std::vector<Op>& family : {reductions(), maps(), indexing()})
      joined.insert(joined.end(), family.begin(), family.end());
    return joined;
  }();
  return all;
}

/// Operands that take turns.
struct Data {
  Data(const Bench& bench, usize side) {
    const usize count = std::clamp<usize>(beyond_cache_bytes / (side * side * sizeof(f32)), 1, 64);
    while (copies.size() < count) copies.emplace_back(bench, side);
    matrix = {side, bench.client.read<f32>(copies[0].x)};
  }

  /// That of an earlier job, if one had this side.
  static const Data& of(Bench& bench, usize side) {
    using BySide = std::map<usize, Data>;
    if (bench.kept.type() != typeid(BySide)) bench.kept = BySide{};
    return std::any_cast<BySide&>(bench.kept).try_emplace(side, bench, side).first->second;
  }

  std::vector<Operands> copies;
  Matrix matrix{};
};

/// On a sample of the elements. Sums may cancel, so errors count against at least 1.
double error_of(const Op& op, const Data& data) {
  const ComputeClient& client = data.copies[0].client;
  const DeviceTensor result = op.call(data.copies[0]);
  const usize count = result.element_count();
  std::mt19937_64 random(count);
  double difference = 0;
  double magnitude = 1;
  for (usize sample = 0; sample < std::min<usize>(count, 128); ++sample) {
    const usize i = count <= 128 ? sample : random() % count;
    const f64 expected = op.expected(data.matrix, i);
    const f64 got = client.read<f64>(prim::convert(client, result.reshape({count}).select(0, i), DType::f64))[0];
    difference = std::max(difference, std::isnan(got) ? INFINITY : std::abs(got - expected));
    magnitude = std::max(magnitude, std::abs(expected));
  }
  return difference / magnitude;
}

Result compare(Bench& bench, const Op& op, bool is_compiled, Rounds rounds) {
  const ComputeClient& client = bench.client;
  const usize side = size_setting(bench, "side");
  if (side % 4 != 0) throw std::invalid_argument("the side must be a multiple of 4");
  const Data& data = Data::of(bench, side);
  const double error = error_of(op, data);
  require_within("our", error, 2e-5);

  const usize copies = data.copies.size();
  Call call = [&] { op.call(data.copies[0]); };
  if (copies > 1) {
    call = [graph = client.capture([&] { std::ranges::for_each(data.copies, op.call); })] { graph.replay(); };
  }
  const Round ours = [&] {
    call();
    return client.time_milliseconds([&] { repeat(calls_per_round, call); }) / calls_per_round;
  };
  const Result all = alternate(client, ours, torch_peer("prim." + op.name, {side, copies, is_compiled}), rounds);
  return {all.ms / static_cast<double>(copies), all.peer_ms / static_cast<double>(copies), error};
}

Row against_compiled(const std::string& name, double must, double goal) {
  const auto measure = [=](Bench& bench) {
    Result result = compare(bench, *std::ranges::find(ops(), name, &Op::name), true, {});
    result.bytes = bench["side"] * bench["side"] * sizeof(f32);
    return result;
  };
  return {"prim." + name, "torch.compile", must, goal, {{"side", 16384}}, measure};
}

Result sweep(Bench& bench) {
  const Op& op = ops().at(bench["case"]);
  bench.label = op.name;
  return compare(bench, op, false, {.warm_up = 1, .timed = 3});
}

const Register sum_row{against_compiled("sum_axis0", 0.95, 1.01)};
const Register argmax_row{against_compiled("argmax_axis1", 0.95, 1.18)};
const Register sweep_row{{"sweep.prim", "PyTorch", 0.7, 1, {{"side", 2048}, {"case", 0}}, sweep, false, ops().size()}};

}  // namespace
}  // namespace bench
