#include "rows/sparse_match.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include <ruda/runtime/interop.hpp>

#include "support/format.hpp"

namespace bench {
namespace {

using sparse::CsrMatrix;

constexpr double tolerance = 1e-5;

/// Below this, the host may not keep up with the device.
constexpr double graph_below_ms = 0.1;
constexpr usize most_copies = 32;

/// Skewed lengths are in proportion to `rank^-0.8`, up to half of a row, and come in random order.
std::vector<i32> row_offsets(usize rows, usize entries, bool is_skewed) {
  std::vector<double> weights(rows, 1);
  for (usize i = 0; is_skewed && i < rows; ++i) weights[i] = std::pow(static_cast<double>(i + 1), -0.8);
  double weight_left = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<i32> offsets{0};
  for (const double weight : weights) {
    const auto share = static_cast<usize>(std::llround(static_cast<double>(entries) * weight / weight_left));
    offsets.push_back(static_cast<i32>(std::min({share, entries, rows / 2})));
    entries -= offsets.back();
    weight_left -= weight;
  }
  std::shuffle(offsets.begin() + 1, offsets.end(), std::mt19937_64(1));
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

/// Each row's entries are neighbours around the diagonal.
std::vector<i32> banded_columns(const std::vector<i32>& offsets) {
  const auto rows = static_cast<i32>(offsets.size() - 1);
  std::vector<i32> columns(offsets.back());
  for (i32 row = 0; row < rows; ++row) {
    const i32 length = offsets[row + 1] - offsets[row];
    std::iota(columns.begin() + offsets[row], columns.begin() + offsets[row + 1],
              std::clamp(row - length / 2, 0, rows - length));
  }
  return columns;
}

}  // namespace

peers::Csr for_peer(const CsrMatrix& a) {
  return {static_cast<int>(a.shape()[0]), static_cast<int>(a.shape()[1]),   static_cast<int>(a.entry_count()),
          address<int>(a.row_offsets()),  address<int>(a.column_indices()), address<float>(a.values())};
}

SparseMatch::SparseMatch(const Bench& bench)
    : client(bench.client),
      entries(usize{1} << std::clamp<usize>(bench["log_entries"], 8, 30)),
      rows(bench["row_length"] == 0 ? static_cast<usize>(4 * std::sqrt(entries)) : entries / bench["row_length"]),
      width(bench["width"]),
      copies(std::clamp<usize>(beyond_cache_bytes / (8 * entries), 1, most_copies)),
      is_banded_(bench["banded"] != 0) {
  if (2 * bench["row_length"] > rows) throw std::invalid_argument("row_length must be at most half of the rows");
  offsets_ = row_offsets(rows, entries, bench["skewed"] != 0);
}

std::vector<DeviceTensor> SparseMatch::copies_of(const DeviceTensor& first) const {
  std::vector all{first};
  while (all.size() < copies) {
    all.push_back(client.empty_tensor(first.shape(), first.dtype()));
    client.copy_bytes(first.storage(), all.back().storage());
  }
  return all;
}

std::vector<DeviceTensor> SparseMatch::dense(const Shape& shape) {
  const DeviceTensor first = client.empty_tensor(shape, DType::f32);
  client.sync();
  fill_random(Element::f32, address<void>(first), first.element_count(), ++seed_ << 40);
  return copies_of(first);
}

std::vector<CsrMatrix> SparseMatch::matrix() {
  const Shape shape{offsets_.back()};
  const std::vector values = dense(shape);
  const CsrMatrix first(
      {rows, rows}, client.upload(offsets_, {rows + 1}),
      is_banded_ ? client.upload(banded_columns(offsets_), shape) : client.empty_tensor(shape, DType::i32), values[0]);
  if (!is_banded_) peers::choose_columns(for_peer(first), ++seed_);
  const std::vector offsets = copies_of(first.row_offsets());
  const std::vector indices = copies_of(first.column_indices());
  std::vector<CsrMatrix> all;
  for (usize i = 0; i < copies; ++i) all.emplace_back(first.shape(), offsets[i], indices[i], values[i]);
  return all;
}

double* SparseMatch::expect(const DeviceTensor& output) {
  const Buffer<f64> reference = client.empty<f64>(output.element_count());
  check = [this, output, reference](const auto& call) {
    client.fill_bytes(output.storage(), 0xff);  // NaNs
    client.sync();
    call();
    client.sync();
    return relative_error(Element::f32, address<void>(dense_result.value_or(output)), pointer(reference),
                          reference.size());
  };
  return pointer(reference);
}

double* SparseMatch::expect_product_with(const DeviceTensor& x) {
  const Buffer<f64> reference = client.empty<f64>(rows);
  check = [x, reference, found = client.empty<f64>(rows)](const auto& call) {
    peers::reference_spmm(*call(), false, address<float>(x), 1, pointer(found));
    return relative_error(Element::f64, pointer(found), pointer(reference), reference.size());
  };
  return pointer(reference);
}

void SparseMatch::offer(const std::function<peers::SparseCall(usize copy)>& make) {
  sync_device();
  std::vector<peers::SparseCall> calls;
  for (usize i = 0; i < copies; ++i) calls.push_back(make(i));
  const Side side = [calls](usize copy) { calls[copy].call(); };
  const double error = check([&] {
    side(0);
    return calls[0].result.get();
  });
  require_within("the peer's", error, tolerance);
  if (!peer_) replays_ = !waits && round(side, peer_stream(), nullptr)() < graph_below_ms;
  const Round timed = round(side, peer_stream(), replays_ ? capture_peer : nullptr);
  if (const double time = median_of(3, timed); !peer_ || time < peer_ms_)
    std::tie(peer_, peer_ms_, peer_scratch_) = std::tuple(timed, time, calls[0].scratch_bytes);
}

Result SparseMatch::compare(Bench& bench) {
  peers::Csr made{};
  const double error = check([&] {
    ours(0);
    if (result) made = for_peer(*result);
    return &made;
  });
  require_within("our", error, tolerance);
  bench.label = detail::format("scratch {} KiB, the peer's {}", our_scratch() >> 10, peer_scratch_ >> 10);
  drop_results();
  const auto capture = [this](const Call& submit) -> Call {
    return [graph = client.capture(submit)] { graph.replay(); };
  };
  const Side side = [this](usize copy) {
    ours(copy);
    drop_results();
  };
  const Round our_round = round(side, cuda_stream(client), replays_ ? Capture(capture) : nullptr);
  Result timed = alternate(client, our_round, peer_, {.warm_up = 1, .timed = peer_ms_ > 1 ? 5 : 21});
  timed.rel_error = error;
  return timed;
}

Round SparseMatch::round(const Side& side, cudaStream_t stream, const Capture& capture) const {
  const usize calls = std::max<usize>(copies, capture ? 24 : calls_per_round);
  const Call all = [side, calls, count = copies] {
    for (usize i = 0; i < calls; ++i) side(i % count);
  };
  // Inputs that are too small to push each other out of L2 are pushed out, and then each is read once.
  const bool evicts = 8 * entries * copies < beyond_cache_bytes;
  return [=, last = copies - 1, submit = capture ? capture(all) : all] {
    evicts ? evict_cache(stream) : side(last);
    return stream_milliseconds(stream, submit) / static_cast<double>(calls);
  };
}

void SparseMatch::drop_results() {
  result.reset();
  dense_result.reset();
}

/// The most that a call holds beyond its result. The pool's peak never falls, so its use is raised to that first.
usize SparseMatch::our_scratch() {
  drop_results();
  const MemoryUsage before = client.memory_usage();
  const Buffer<u8> ballast = client.empty_bytes(before.peak_used_bytes - before.used_bytes);
  ours(0);
  const MemoryUsage after = client.memory_usage();
  return after.peak_used_bytes - after.used_bytes;
}

}  // namespace bench
