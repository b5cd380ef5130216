#include "common/checks.hpp"
#include "decode/tile.hpp"

// A sum does not depend on the order of its terms, so the fragments of `mma_sync` may take a row's elements in any
// order that both factors share. Each lane therefore loads whole runs of 16 bytes from memory into its fragments.
//
// The scores are `q * k^T`, in which lane `4 * g + t` has row `g` and the keys `2 * t` and `2 * t + 1` of each 8. That
// is also the right factor of `v^T * weights^T`, whose sums take half the registers that `weights * v` would for 8
// rows.
namespace ruda::dnn::decode {
namespace {

constexpr u32 run = 8;
using Sums = Vector<f32, 4>;
using Runs = std::vector<std::vector<AnyVal>>;

Val<u32> lane_g() { return UNIT_POS_PLANE / 4; }
Val<u32> lane_t() { return UNIT_POS_PLANE % 4; }

/// Number `i` of this lane's keys among the scores of a block.
Val<u32> own_key(u32 i) { return 2 * lane_t() + (i / 2 * 8 + i % 2); }

/// The runs of a row that fall to this lane, as number `place` of `lanes`.
Runs load_runs(const AnyView& view, const Row& row, u32 size, const Val<u32>& place, u32 lanes) {
  Runs runs;
  for (u32 first = 0; first * run < size; first += lanes) runs.push_back(load_run(view, row, size, place + first, run));
  return runs;
}

/// The softmax of 8 rows so far, and their sums.
template <class T>
class EightRows {
 public:
  EightRows(const Tile& tile, u32 first)
      : first_(first),
        sight_(tile.sight(lane_g() + first)),
        sums_(4 * divide_up(tile.plan.cache.value_size, 8 * run)) {}

  /// Both have an entry for each of this lane's keys.
  void add(const Tile& tile, const Val<i32>& start, const std::vector<Val<f32>>& products,
           const std::vector<Runs>& values) {
    const Val<f32> old_peak = peak_;
    std::vector<Val<f32>> scores;
    for (u32 i = 0; i < products.size(); ++i)
      peak_ = max(peak_, scores.emplace_back(tile.score(products[i], sight_, start + cast<i32>(own_key(i)))));
    for (const u32 mask : {1, 2}) peak_ = max(peak_, plane_shuffle_xor(peak_, mask));
    const Val<f32> decay = fast::exp2(old_peak - offset_for(peak_));
    const Val<f32> even = plane_shuffle(decay, 8 * lane_t());
    const Val<f32> odd = plane_shuffle(decay, 8 * lane_t() + 4);
    total_ *= decay;
    for (Var<Sums>& sums : sums_) sums *= Val<Sums>{even, odd, even, odd};

    for (u32 key = 0; key < scores.size(); key += 4) {
      const Val<Sums> weights =
          fast::exp2(Val<Sums>{scores[key], scores[key + 1], scores[key + 2], scores[key + 3]} - offset_for(peak_));
      total_ += weights.sum();
      for (u32 i = 0; i < sums_.size(); ++i) {
        const auto v = [&](u32 k, u32 column) { return values[key + k][i / 4][i % 4 * 2 + column].template to<T>(); };
        const Val<Vector<T, 8>> left{v(0, 0), v(1, 0), v(0, 1), v(1, 1), v(2, 0), v(3, 0), v(2, 1), v(3, 1)};
        sums_[i] = mma_sync(left, cast<T>(weights), sums_[i]);
      }
    }
  }

  void keep(Tile& tile) {
    for (const u32 mask : {1, 2}) total_ += plane_shuffle_xor(total_, mask);
    if_(lane_t() == 0, [&] { tile.keep_weights(lane_g() + first_, peak_, total_); });
    for (u32 i = 0; i < sums_.size(); ++i) {
      const Val<u32> column = (lane_g() + i / 4 * 8) * run + i % 4 * 2;
      for (u32 j = 0; j < 4; ++j) tile.keep_sum(2 * lane_t() + (first_ + j % 2), column + j / 2, sums_[i][j]);
    }
  }

 private:
  u32 first_;
  Tile::Sight sight_;
  Var<f32> peak_ = unseen;
  Var<f32> total_;
  std::vector<Var<Sums>> sums_;
};

/// Left factors, two for each of this lane's runs.
template <class T>
std::vector<Val<Vector<T, 8>>> load_queries(const Tile& tile) {
  std::vector<Val<Vector<T, 8>>> factors;
  for (u32 first = 0; first * run < tile.plan.cache.key_size; first += 4) {
    Runs halves;
    for (u32 row = 0; row < tile.plan.rows; row += 8)
      halves.push_back(tile.load_query(lane_g() + row, lane_t() + first, run));
    for (u32 i = 0; i < run; i += 4) {
      // With up to 8 rows, the other half's products are dropped.
      const auto top = [&](u32 column) { return halves.front()[i + column].template to<T>(); };
      const auto low = [&](u32 column) { return halves.back()[i + column].template to<T>(); };
      factors.push_back({top(0), top(1), low(0), low(1), top(2), top(3), low(2), low(3)});
    }
  }
  return factors;
}

template <class T>
void attend(Tile& tile) {
  const Plan& plan = tile.plan;
  const std::vector<Val<Vector<T, 8>>> queries = load_queries<T>(tile);
  std::vector<EightRows<T>> halves;
  halves.reserve(2);
  for (u32 first = 0; first < plan.rows; first += 8) halves.emplace_back(tile, first);
  tile.for_each_block([&](const Val<i32>& start, const Tile::Locate& locate) {
    // Finding a page may branch, so all of that comes before the loads.
    std::vector<Row> key_rows;
    std::vector<Row> value_rows;
    for (u32 i = 0; i < plan.block; i += 8) key_rows.push_back(locate(start + cast<i32>(lane_g() + i)));
    for (u32 i = 0; i < plan.block / 4; ++i) value_rows.push_back(locate(start + cast<i32>(own_key(i))));
    std::vector<Runs> keys;
    std::vector<Runs> values;
    for (const Row& row : key_rows) keys.push_back(load_runs(tile.cache.keys, row, plan.cache.key_size, lane_t(), 4));
    for (const Row& row : value_rows)
      values.push_back(load_runs(tile.cache.values, row, plan.cache.value_size, lane_g(), 8));
    sync_plane();  // Keeps all the loads in flight together.

    std::array<std::vector<Val<f32>>, 2> products;
    for (const Runs& key : keys) {
      Var<Sums> sums;
      for (u32 i = 0; i < queries.size(); ++i) {
        const auto k = [&](u32 column) { return key[i / 2][i % 2 * 4 + column].template to<T>(); };
        sums = mma_sync(queries[i], Val<Vector<T, 4>>{k(0), k(1), k(2), k(3)}, sums);
      }
      for (u32 i = 0; i < 4; ++i) products.at(i / 2).emplace_back(sums[i]);
    }
    for (usize half = 0; half < halves.size(); ++half) halves[half].add(tile, start, products.at(half), values);
  });
  for (EightRows<T>& half : halves) half.keep(tile);
}

}  // namespace

void attend_on_tensor_cores(Tile& tile) {
  tile.plan.cache.dtype == DType::f16 ? attend<f16>(tile) : attend<bf16>(tile);
}

}  // namespace ruda::dnn::decode
