#include <ruda/dsl/dsl.hpp>

#include "product/few_rows.hpp"

namespace ruda::blas {
namespace {

constexpr u32 lanes = 32;

/// A group's units lie across the tile's columns and along K, first in the direction in which `b` is contiguous. Each
/// takes a block of `b` in each step, straight from memory.
struct Layout {
  explicit Layout(const TiledKernel& kernel)
      : is_k_contiguous(kernel.is_k_contiguous[1]),
        has_runs(kernel.flags != 0),
        columns(columns_per_unit(is_k_contiguous, kernel.b.dtype(), kernel.tiling.rows, kernel.sum)),
        across(kernel.tiling.columns / columns),
        along(few_rows_units / across),
        depth(kernel.tiling.depth / along),
        k_run(is_k_contiguous ? (has_runs ? static_cast<u32>(16 / size_of(kernel.b.dtype())) : 1) : depth),
        column_step(is_k_contiguous || has_runs ? 1 : across),
        column((is_k_contiguous ? UNIT_POS / along : UNIT_POS % across) * (column_step == 1 ? columns : 1)),
        k((is_k_contiguous ? UNIT_POS % along : UNIT_POS / across) * k_run) {}

  u32 k_offset(u32 i) const { return i / k_run * along * k_run + i % k_run; }

  bool is_k_contiguous;
  bool has_runs;
  u32 columns;  ///< Of a block.
  u32 across;   ///< Units.
  u32 along;
  u32 depth;  ///< Of a block.
  u32 k_run;  ///< So many of a block's K are neighbours.
  u32 column_step;
  Val<u32> column;  ///< Where this unit's first block starts in the tile.
  Val<u32> k;
};

/// Reads blocks of a factor. Lines past its end repeat earlier ones, which costs no test, since their sums are dropped.
class Reader {
 public:
  Reader(const TiledKernel& kernel, usize which, const Layout& layout, const Tile& tile)
      : view_(which == 0 ? kernel.a : kernel.b),
        factor_(kernel.factors.at(which)),
        is_k_contiguous_(kernel.is_k_contiguous.at(which)),
        layout_(layout),
        batch_(which == 0 ? tile.a_batch : tile.b_batch),
        k_end_(tile.k_end) {
    const Val<u32> end = cast<u32>(view_.shape(is_k_contiguous_ ? 1 : 2));
    const Val<u32> first = which == 0 ? tile.row : tile.column + layout.column;
    const u32 count = which == 0 ? kernel.tiling.rows : layout.columns;
    const bool is_run = which == 1 && !is_k_contiguous_ && layout.has_runs;
    const Val<usize> run_start = min(first / count, end / count - 1) * count;
    for (u32 i = 0; i < count; ++i) {
      lines_.push_back(is_run ? run_start + i
                              : cast<usize>(min(first + i * (which == 0 ? 1 : layout.column_step), end - 1)));
    }
  }

  /// Each line's first `count` elements of the block at `k`, as they are stored. If it `may_end`, zeros follow the end.
  std::vector<AnyVal> load(const Val<u32>& k, u32 count, bool may_end) const {
    const u32 multiple = std::min(layout_.k_run, count);
    const Val<usize> first = k / multiple * multiple;  // The same, but visibly aligned.
    std::vector<AnyVal> block;
    for (const Val<usize>& line : lines_) {
      for (u32 i = 0; i < count; ++i) {
        const Val<usize> at = first + layout_.k_offset(i);
        const auto element = [&] {
          return is_k_contiguous_ ? view_.load({batch_, line, at}) : view_.load({batch_, at, line});
        };
        if (!may_end) {
          block.push_back(element());
          continue;
        }
        const AnyVar held(view_.dtype());
        if_(k + layout_.k_offset(i) < k_end_, [&] { held.set(element()); });
        block.push_back(held.get());
      }
    }
    return block;
  }

  /// Each line's element `i` of such a block, ready to be multiplied.
  template <class T>
  std::vector<Val<T>> convert(const std::vector<AnyVal>& block, u32 i) const {
    std::vector<Val<T>> values;
    for (usize at = i; at < block.size(); at += block.size() / lines_.size())
      values.push_back(block[at].to(factor_).to<T>());
    return values;
  }

 private:
  AnyView view_;
  DType factor_;
  bool is_k_contiguous_;
  const Layout& layout_;
  Val<u32> batch_;
  Val<u32> k_end_;
  std::vector<Val<usize>> lines_;
};

/// This unit's part of each sum of its columns, row after row.
template <class T>
std::vector<Var<T>> multiply_blocks(const TiledKernel& kernel, const Layout& layout, const Tile& tile) {
  const Reader a(kernel, 0, layout, tile);
  const Reader b(kernel, 1, layout, tile);
  std::vector<Var<T>> sums(kernel.tiling.rows * layout.columns);
  Var<u32> k = tile.k_begin + layout.k;
  const auto add = [&](u32 count, bool may_end) {
    const std::vector<AnyVal> right_block = b.load(k, count, may_end);
    const std::vector<AnyVal> left_block = a.load(k, count, may_end);
    for (u32 i = 0; i < count; ++i) {
      const std::vector<Val<T>> lefts = a.convert<T>(left_block, i);
      const std::vector<Val<T>> rights = b.convert<T>(right_block, i);
      for (usize j = 0; j < sums.size(); ++j) sums[j] += lefts[j / layout.columns] * rights[j % layout.columns];
    }
  };
  const auto add_whole = [&](u32 count) {
    while_([&] { return k + layout.k_offset(count - 1) < tile.k_end; }, [&] {
      add(count, false);
      k += layout.along * count;
    });
  };
  add_whole(layout.depth);
  if (layout.k_run != 1 && layout.k_run < layout.depth) add_whole(layout.k_run);

  // What is left is less than a run, or without runs less than a block. Short pieces of it need few registers.
  const u32 piece = layout.k_run == 2 || sums.size() > 32 ? 2 : 4;
  const Val<u32> end = layout.k_run == 1 ? Val<u32>(tile.k_end) : Val<u32>(min(k + layout.k_run, tile.k_end));
  while_([&] { return k < end; }, [&] {
    add(piece, true);
    k += layout.k_run == 1 ? layout.along * piece : piece;
  });
  return sums;
}

/// Adds the units' parts in a fixed order, first within each plane and then through shared memory, and stores them.
template <class T>
void multiply_tile(const TiledKernel& kernel, const Tile& tile) {
  const Layout layout(kernel);
  std::vector<Var<T>> sums = multiply_blocks<T>(kernel, layout, tile);

  // Two lanes each take half of the sums from the other, so that every round has half the shuffles of the last.
  const u32 first_mask = layout.is_k_contiguous ? 1 : std::min(layout.across, lanes);
  const u32 end_mask = layout.is_k_contiguous ? std::min(layout.along, lanes) : lanes;
  auto count = static_cast<u32>(sums.size());
  Var<u32> first = 0;
  u32 copies = 0;
  for (u32 mask = first_mask; mask < end_mask; mask *= 2) {
    if (count == 1) {
      sums[0] += plane_shuffle_xor(sums[0], mask);
      copies |= mask;
      continue;
    }
    count /= 2;
    const Val<bool> is_upper = (UNIT_POS & mask) != 0;
    for (u32 i = 0; i < count; ++i) {
      const Val<T> other = plane_shuffle_xor(select(is_upper, sums[i], sums[i + count]), mask);
      sums[i] = select(is_upper, sums[i + count], sums[i]) + other;
    }
    if_(is_upper, [&] { first += count; });
  }

  const u32 columns = kernel.tiling.columns;
  const u32 size = kernel.tiling.rows * columns;
  const u32 joined = end_mask / first_mask;
  const u32 parts = layout.along / joined;
  Shared<T> partial(parts * size, "parts");
  if_((UNIT_POS & copies) == 0, [&] {
    const Val<u32> start = layout.k / (layout.k_run * joined) * size + layout.column;
    for (u32 i = 0; i < count; ++i) {
      partial[start + (first + i) / layout.columns * columns + (first + i) % layout.columns * layout.column_step] =
          sums[i];
    }
  });
  sync_group();
  for_(UNIT_POS, size, few_rows_units, [&](const Val<u32>& i) {
    Var<T> total = partial[i];
    for (u32 part = 1; part < parts; ++part) total += partial[i + part * size];
    Fragment fragment = tile.fragment(i / columns, i % columns);
    fragment.offsets.push_back({0, 0});
    fragment.sums.emplace_back(total);
    kernel.output.store(fragment);
  });
}

}  // namespace

void trace_few_rows(const TiledKernel& kernel) {
  kernel.for_each_tile([&](const Tile& tile) {
    (kernel.sum == DType::f32 ? multiply_tile<f32>
                              : (kernel.sum == DType::f64 ? multiply_tile<f64> : multiply_tile<i32>))(kernel, tile);
    return_();  // The group has no other tile.
  });
}

}  // namespace ruda::blas
