#include <ruda/dsl/dsl.hpp>

#include "product/mma_sync.hpp"
#include "product/staged_factor.hpp"

namespace ruda::blas {
namespace {

using Words = std::span<const AnyVal>;
using Sums = std::span<const AnyVar>;

/// Adds the product of a fragment of each factor to the sums of 16 rows and 8 columns.
using Instruction = void (*)(Words a, Words b, Sums sums);

template <class T>
Val<Vector<T, 4>> gather(Sums sums) {
  return {sums[0].get().to<T>(), sums[1].get().to<T>(), sums[2].get().to<T>(), sums[3].get().to<T>()};
}

template <class T, usize N>
void scatter(const Val<Vector<T, N>>& lanes, Sums sums) {
  for (usize i = 0; i < N; ++i) sums[i].set(lanes[i]);
}

template <class A, class B>
void multiply_packed(Words a, Words b, Sums sums) {
  const Val<Vector<u32, 4>> left{a[0].to<u32>(), a[1].to<u32>(), a[2].to<u32>(), a[3].to<u32>()};
  const Val<Vector<u32, 2>> right{b[0].to<u32>(), b[1].to<u32>()};
  const auto before = gather<std::conditional_t<std::is_integral_v<A>, i32, f32>>(sums);
  scatter(mma_sync(bit_cast<Vector<A, 16 / sizeof(A)>>(left), bit_cast<Vector<B, 8 / sizeof(B)>>(right), before), sums);
}

void multiply_wide(Words a, Words b, Sums sums) {
  const Val<Vector<f64, 4>> left{a[0].to<f64>(), a[1].to<f64>(), a[2].to<f64>(), a[3].to<f64>()};
  scatter(mma_sync(left, Val<Vector<f64, 2>>{b[0].to<f64>(), b[1].to<f64>()}, gather<f64>(sums)), sums);
}

/// The same fragments are those of four products of 8x8x4.
void multiply_quarters(Words a, Words b, Sums sums) {
  for (usize i = 0; i < 4; ++i) {
    const Sums pair = sums.subspan(i % 2 * 2, 2);
    const Val<Vector<f64, 2>> before{pair[0].get().to<f64>(), pair[1].get().to<f64>()};
    scatter(mma_sync(Val<Vector<f64, 1>>(a[i].to<f64>()), Val<Vector<f64, 1>>(b[i / 2].to<f64>()), before), pair);
  }
}

Instruction packed_instruction(DType a, DType b) {
  switch (a) {
    case DType::f16: return multiply_packed<f16, f16>;
    case DType::bf16: return multiply_packed<bf16, bf16>;
    case DType::e4m3: return a == b ? multiply_packed<e4m3, e4m3> : multiply_packed<e4m3, e5m2>;
    case DType::e5m2: return a == b ? multiply_packed<e5m2, e5m2> : multiply_packed<e5m2, e4m3>;
    case DType::i8: return a == b ? multiply_packed<i8, i8> : multiply_packed<i8, u8>;
    case DType::u8: return a == b ? multiply_packed<u8, u8> : multiply_packed<u8, i8>;
    default: return multiply_packed<tf32, tf32>;
  }
}

/// A plane's part of a tile. Each lane has four sums for each block of 16 rows and 8 columns.
class PlaneTile {
 public:
  explicit PlaneTile(const TiledKernel& kernel)
      : kernel_(kernel),
        layout_(kernel.tiling, kernel.sum),
        row_(PLANE_POS / (kernel.tiling.columns / layout_.columns) * layout_.rows),
        column_(PLANE_POS % (kernel.tiling.columns / layout_.columns) * layout_.columns) {
    for (u32 i = 0; i < layout_.rows * layout_.columns / 32; ++i) sums_.emplace_back(kernel.sum);
  }

  /// One slice of both factors, those of `a` first.
  std::vector<AnyVal> read(const StagedFactor& a, const StagedFactor& b, const Val<u32>& stage, u32 k) const {
    std::vector<AnyVal> words;
    for (u32 line = 0; line < layout_.rows + layout_.columns; line += 16) {
      const std::vector<AnyVal> more =
          line < layout_.rows ? a.fragments(stage, row_, line, k) : b.fragments(stage, column_, line - layout_.rows, k);
      words.insert(words.end(), more.begin(), more.end());
    }
    return words;
  }

  void add_product(Words words) const {
    if (kernel_.sum != DType::f64)
      return add_product(words, packed_instruction(kernel_.factors[0], kernel_.factors[1]));
    if_target(Feature::mma_wide_f64, [&] { add_product(words, multiply_wide); }).else_([&] {
      add_product(words, multiply_quarters);
    });
  }

  /// Eight rows at a time, so that what the epilogue reads has room beside the sums.
  void store(const Tile& tile) const {
    for (u32 row = 0; row < layout_.rows; row += 8) {
      Fragment fragment = tile.fragment(row_ + UNIT_POS_PLANE / 4 + row, column_ + UNIT_POS_PLANE % 4 * 2);
      for (u32 column = 0; column < layout_.columns; column += 8) {
        for (u32 i = 0; i < 2; ++i) {
          fragment.offsets.push_back({0, column + i});
          fragment.sums.push_back(block(row, column)[row % 16 / 4 + i].get());
        }
      }
      kernel_.output.store(fragment);
    }
  }

 private:
  Sums block(usize row, usize column) const {
    return Sums(sums_).subspan((row / 16 * (layout_.columns / 8) + column / 8) * 4, 4);
  }

  void add_product(Words words, Instruction instruction) const {
    for (usize row = 0; row < layout_.rows; row += 16) {
      for (usize column = 0; column < layout_.columns; column += 8) {
        instruction(words.subspan(row / 4, 4), words.subspan((layout_.rows + column) / 4, 2), block(row, column));
      }
    }
  }

  const TiledKernel& kernel_;
  MmaLayout layout_;
  Val<u32> row_;
  Val<u32> column_;
  std::vector<AnyVar> sums_;
};

void multiply_tile(const TiledKernel& kernel, const Tile& tile) {
  const u32 depth = kernel.tiling.depth;
  const u32 stages = kernel.tiling.stages;
  const MmaLayout layout(kernel.tiling, kernel.sum);
  const StagedFactor a(kernel, 0, layout.units);
  const StagedFactor b(kernel, 1, layout.units);
  const PlaneTile sums(kernel);
  const auto copy = [&](const Val<u32>& stage, const Val<u32>& k) {
    a.copy(stage, tile.a_batch, tile.row, k, tile.k_end);
    b.copy(stage, tile.b_batch, tile.column, k, tile.k_end);
    commit_copies();
  };
  for_<u32>(0, stages - 1, [&](const Val<u32>& stage) { copy(stage, tile.k_begin + stage * depth); });

  // Each slice is read while the one before it is multiplied. So a step's last slice waits for the next step, and keeps
  // the tensor cores busy just after the barrier. Before the first step it is zero.
  std::vector<AnyVar> waiting;
  for (u32 i = 0; i < (layout.rows + layout.columns) / 4; ++i)
    waiting.emplace_back(kernel.sum == DType::f64 ? DType::f64 : DType::u32);
  const auto add_waiting = [&] {
    std::vector<AnyVal> slice;
    slice.reserve(waiting.size());
    for (const AnyVar& word : waiting) slice.push_back(word.get());
    sums.add_product(slice);
  };
  Var<u32> stage = 0;
  Var<u32> spare = stages - 1;
  for_(tile.k_begin, tile.k_end, depth, [&](const Val<u32>& step) {
    wait_copies(stages - 2);
    sync_group();
    std::vector<AnyVal> slice = sums.read(a, b, stage, 0);
    add_waiting();
    copy(spare, step + (stages - 1) * depth);
    for (u32 k = a.slice_depth(); k < depth; k += a.slice_depth()) {
      sums.add_product(std::exchange(slice, sums.read(a, b, stage, k)));
    }
    for (usize i = 0; i < slice.size(); ++i) waiting[i].set(slice[i]);
    spare = stage;
    stage = select(stage == stages - 1, 0, stage + 1);
  });
  add_waiting();
  wait_copies();  // Those past the end, which only write zeros.
  sums.store(tile);
}

}  // namespace

void trace_mma_sync(const TiledKernel& kernel) {
  kernel.for_each_tile([&](const Tile& tile) {
    multiply_tile(kernel, tile);
    // The group has no other tile. Saying so keeps the epilogue's addresses from being computed before the loop.
    return_();
  });
}

}  // namespace ruda::blas
