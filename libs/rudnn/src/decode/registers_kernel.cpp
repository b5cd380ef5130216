#include "common/checks.hpp"
#include "decode/tile.hpp"

// Each lane holds a run of every query, key and value, and every lane knows every score.
namespace ruda::dnn::decode {
namespace {

using Runs = std::vector<std::vector<AnyVal>>;

class RowState {
 public:
  RowState(const Tile& tile, u32 row, u32 key_run, u32 value_run)
      : query_(tile.load_query(row, UNIT_POS_PLANE, key_run)), sight_(tile.sight(row)), sums_(value_run) {}

  void add(const Tile& tile, const Val<i32>& start, const Runs& keys, const Runs& values) {
    const Val<f32> old_peak = peak_;
    std::vector<Val<f32>> scores;
    for (usize key = 0; key < keys.size(); ++key) {
      Var<f32> product;
      for (usize i = 0; i < query_.size(); ++i) product += query_[i].to<f32>() * keys[key][i].to<f32>();
      peak_ = max(peak_, scores.emplace_back(tile.score(plane_sum(product), sight_, start + key)));
    }
    const Val<f32> decay = fast::exp2(old_peak - offset_for(peak_));
    total_ *= decay;
    for (Var<f32>& sum : sums_) sum *= decay;
    for (usize key = 0; key < keys.size(); ++key) {
      const Val<f32> weight = fast::exp2(scores[key] - offset_for(peak_));
      total_ += weight;
      for (usize i = 0; i < sums_.size(); ++i) sums_[i] += weight * values[key][i].to<f32>();
    }
  }

  void keep(Tile& tile, u32 row) const {
    if_(UNIT_POS_PLANE == 0, [&] { tile.keep_weights(row, peak_, total_); });
    for (usize i = 0; i < sums_.size(); ++i) tile.keep_sum(row, UNIT_POS_PLANE * sums_.size() + i, sums_[i]);
  }

 private:
  std::vector<AnyVal> query_;
  Tile::Sight sight_;
  Var<f32> peak_ = unseen;
  Var<f32> total_;
  std::vector<Var<f32>> sums_;
};

}  // namespace

void attend_in_registers(Tile& tile) {
  const CacheForm& form = tile.plan.cache;
  const auto key_run = static_cast<u32>(std::bit_ceil(divide_up(form.key_size, plane_size)));
  const auto value_run = static_cast<u32>(std::bit_ceil(divide_up(form.value_size, plane_size)));
  std::vector<RowState> rows;
  rows.reserve(tile.plan.rows);
  for (u32 row = 0; row < tile.plan.rows; ++row) rows.emplace_back(tile, row, key_run, value_run);
  tile.for_each_block([&](const Val<i32>& start, const Tile::Locate& locate) {
    std::vector<Row> places;
    for (u32 key = 0; key < tile.plan.block; ++key) places.push_back(locate(start + key));
    Runs keys;
    Runs values;
    for (const Row& at : places) {
      keys.push_back(load_run(tile.cache.keys, at, form.key_size, UNIT_POS_PLANE, key_run));
      values.push_back(load_run(tile.cache.values, at, form.value_size, UNIT_POS_PLANE, value_run));
    }
    sync_plane();  // Keeps all the loads in flight together.
    for (RowState& row : rows) row.add(tile, start, keys, values);
  });
  for (u32 row = 0; row < tile.plan.rows; ++row) rows[row].keep(tile, row);
}

}  // namespace ruda::dnn::decode
