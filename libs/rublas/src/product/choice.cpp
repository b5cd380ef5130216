#include "product/choice.hpp"

#include <algorithm>
#include <limits>

namespace ruda::blas {

Choice::Choice(const Product& product, const DeviceInfo& device, std::string_view path)
    : product_(product), device_(device), path_(path) {
  among("cluster", product.wanted.cluster, std::array{1U}, 1);
  among("turns", product.wanted.turns, std::array{1U}, 1);
}

void Choice::refuse(std::string_view problem) const {
  blas::refuse(product_.op, format("Path::{} {}", path_, problem));
}

u32 Choice::among(std::string_view field, u32 wanted, std::span<const u32> choices, u32 usual) const {
  if (wanted == 0) return usual;
  if (std::ranges::count(choices, wanted) != 0) return wanted;
  std::string list;
  for (const u32 choice : choices) list += format("{}{}", list.empty() ? "" : ", ", choice);
  refuse(format("cannot have Tiling::{} = {} for this product; it can have {}", field, wanted, list));
}

TileShape Choice::shape(std::span<const TileShape> shapes, u32 least_depth) const {
  // Starting a tile and storing its sums take about as long as this much of the inner axis.
  constexpr usize overhead = 64;
  const Tiling& wanted = product_.wanted;
  const TileShape* best = nullptr;
  f64 least_time = std::numeric_limits<f64>::infinity();
  for (const TileShape& shape : shapes) {
    if ((wanted.rows != 0 && wanted.rows != shape.rows) || (wanted.columns != 0 && wanted.columns != shape.columns))
      continue;
    if (best == nullptr) best = &shape;
    if (shape.speed == 0) continue;
    const u32 parts = splits(shape, least_depth);
    const usize turns = divide_up(count_tiles(product_, shape.rows, shape.columns) * parts, device_.multiprocessors);
    const usize depth = divide_up(product_.k(), parts) + overhead;
    const f64 time = static_cast<f64>(turns) * static_cast<f64>(depth * shape.rows * shape.columns) / shape.speed;
    if (time < least_time) {
      least_time = time;
      best = &shape;
    }
  }
  if (best != nullptr) return *best;
  std::string list;
  for (const TileShape& shape : shapes) list += format("{}{}x{}", list.empty() ? "" : ", ", shape.rows, shape.columns);
  refuse(format("cannot have Tiling::rows = {} with columns = {} for this product; its tiles are {}", wanted.rows,
                wanted.columns, list));
}

u32 Choice::splits(const TileShape& shape, u32 least_depth) const {
  const u32 most = max_splits(product_);
  const u32 wanted = product_.wanted.splits;
  if (wanted > most)
    refuse(format("cannot have Tiling::splits = {} for this product; at most {} fit its workspace", wanted, most));
  if (wanted != 0) return wanted;
  const usize places = usize{device_.multiprocessors} * (device_.is_gpu() ? shape.resident : 1);
  const usize useful = std::min(places / count_tiles(product_, shape.rows, shape.columns), product_.k() / least_depth);
  return static_cast<u32>(std::clamp<usize>(useful, 1, most));
}

u32 Choice::band() const { return product_.wanted.band != 0 ? product_.wanted.band : 8; }

}  // namespace ruda::blas
