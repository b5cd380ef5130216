#include <ruda/dsl/dsl.hpp>

#include "product/registers.hpp"

namespace ruda::blas {
namespace {

/// Elements that move together. A unit's rows and columns come in such runs, between those of its plane's other lanes.
constexpr u32 run = 4;
constexpr u32 lanes_down = 4;
constexpr u32 lanes_across = 8;

template <class T>
using Run = Vector<T, run>;

/// A unit's share of one step of a factor, on its way from global to shared memory. Lines are the rows of `a` and the
/// columns of `b`. Everything here is indexed by the view's own two axes.
class Share {
 public:
  Share(const TiledKernel& kernel, usize which, u32 lines, u32 units)
      : view_(which == 0 ? kernel.a : kernel.b),
        factor_(kernel.factors.at(which)),
        is_k_contiguous_(kernel.is_k_contiguous.at(which)),
        // Two runs along K fill a sector of memory. With more in one plane, their stores would collide.
        width_(is_k_contiguous_ ? 2 * run : lines),
        own_{UNIT_POS / (width_ / run), UNIT_POS % (width_ / run) * run} {
    const std::array size = oriented(lines, kernel.tiling.depth);
    for (u32 outer = 0; outer < size[0]; outer += units * run / width_) {
      for (u32 inner = 0; inner < size[1]; inner += width_) {
        for (u32 i = 0; i < run; ++i) {
          offsets_.push_back({outer, inner + i});
          held_.emplace_back(view_.dtype());
        }
      }
    }
  }

  /// Starts to load it. What lies outside the factor is zero.
  void fetch(const Val<u32>& batch, const Val<u32>& line, const Val<u32>& k, const Val<u32>& k_end) const {
    const std::array corner = oriented(line, k);
    const std::array end = oriented(cast<u32>(view_.shape(is_k_contiguous_ ? 1 : 2)), k_end);
    const Val<u32> outer = corner[0] + own_[0];
    const Val<u32> inner = corner[1] + own_[1];
    const auto is_inside = [&](usize i) {
      return (outer + offsets_[i][0] < end[0]) & (inner + offsets_[i][1] < end[1]);
    };
    const auto load = [&](usize i) {
      held_[i].set(view_.load({batch, cast<usize>(outer) + offsets_[i][0], cast<usize>(inner) + offsets_[i][1]}));
    };
    if_(is_inside(held_.size() - 1), [&] {
      for (usize i = 0; i < held_.size(); ++i) load(i);
    }).else_([&] {
      for (usize i = 0; i < held_.size(); ++i) {
        held_[i].set(AnyVar(view_.dtype()).get());
        if_(is_inside(i), [&] { load(i); });
      }
    });
  }

  /// Converts it, and stores it from `start` on with the lines contiguous and `pitch` elements for each K.
  template <class T>
  void stash(Shared<T>& shared, const Val<u32>& start, u32 pitch) const {
    const std::array steps = oriented(1U, pitch);
    const Val<usize> first = start + own_[0] * steps[0] + own_[1] * steps[1];
    const auto place = [&](usize i) { return first + (offsets_[i][0] * steps[0] + offsets_[i][1] * steps[1]); };
    const auto value = [&](usize i) { return held_[i].get().to(factor_).template to<T>(); };
    for (usize i = 0; i < held_.size(); i += is_k_contiguous_ ? 1 : run) {
      if (is_k_contiguous_) {
        shared[place(i)] = value(i);
      } else {
        shared.store(place(i), Val<Run<T>>{value(i), value(i + 1), value(i + 2), value(i + 3)});
      }
    }
  }

 private:
  template <class V>
  std::array<V, 2> oriented(const V& of_lines, const V& of_k) const {
    return {is_k_contiguous_ ? of_lines : of_k, is_k_contiguous_ ? of_k : of_lines};
  }

  AnyView view_;
  DType factor_;
  bool is_k_contiguous_;
  u32 width_;  // of what the group's units load at once
  std::array<Val<u32>, 2> own_;
  std::vector<std::array<u32, 2>> offsets_;
  std::vector<AnyVar> held_;
};

/// One factor of a tile: two steps of it in shared memory.
template <class T>
class Factor {
 public:
  Factor(const TiledKernel& kernel, usize which, const RegistersLayout& layout, const Val<u32>& first_line)
      : share(kernel, which, which == 0 ? kernel.tiling.rows : kernel.tiling.columns, layout.units),
        runs_((which == 0 ? layout.rows : layout.columns) / run),
        // The padding moves the second run along K to the other half of the banks.
        pitch_((which == 0 ? kernel.tiling.rows : kernel.tiling.columns) +
               (kernel.is_k_contiguous.at(which) ? run : 0)),
        stage_size_(kernel.tiling.depth * pitch_),
        run_step_(run * (which == 0 ? lanes_down : lanes_across)),
        first_line_(first_line),
        shared_(2 * stage_size_, which == 0 ? "a_stages" : "b_stages") {}

  void stash(const Val<u32>& stage) { share.stash(shared_, stage * stage_size_, pitch_); }

  /// This unit's lines at one K.
  std::vector<Val<T>> read(const Val<u32>& stage, u32 k) const {
    const Val<usize> first = stage * stage_size_ + first_line_;
    std::vector<Val<T>> values;
    for (u32 i = 0; i < runs_; ++i) {
      const Val<Run<T>> lanes = shared_.template load<run>(first + (k * pitch_ + i * run_step_));
      for (u32 lane = 0; lane < run; ++lane) values.push_back(lanes[lane]);
    }
    return values;
  }

  /// How far this unit's line `i` is from its first.
  u32 line_offset(u32 i) const { return i / run * run_step_ + i % run; }

  Share share;

 private:
  u32 runs_;
  u32 pitch_;
  u32 stage_size_;
  u32 run_step_;
  Val<u32> first_line_;
  Shared<T> shared_;
};

template <class T>
void multiply_tile(const TiledKernel& kernel, const Tile& tile) {
  const RegistersLayout layout(kernel.tiling);
  const u32 depth = kernel.tiling.depth;
  // A 16-byte read of shared memory takes half the time if each lane reads what the lane 1, or each the lane 2, away
  // does.
  const Val<u32> lane = UNIT_POS_PLANE;
  const u32 planes_across = kernel.tiling.columns / (layout.columns * lanes_across);
  const Val<u32> row = PLANE_POS / planes_across * (layout.rows * lanes_down) + (lane / 16 * 2 + lane / 2 % 2) * run;
  const Val<u32> column =
      PLANE_POS % planes_across * (layout.columns * lanes_across) + (lane / 4 % 4 * 2 + lane % 2) * run;
  Factor<T> a(kernel, 0, layout, row);
  Factor<T> b(kernel, 1, layout, column);
  std::vector<Var<T>> sums(layout.rows * layout.columns);

  Var<u32> stage = 0;
  const auto fetch = [&](const Val<u32>& step) {
    a.share.fetch(tile.a_batch, tile.row, step * depth, tile.k_end);
    b.share.fetch(tile.b_batch, tile.column, step * depth, tile.k_end);
  };
  const auto publish = [&] {
    a.stash(stage);
    b.stash(stage);
    sync_group();
  };
  fetch(tile.k_begin / depth);
  publish();
  for_(tile.k_begin / depth, (tile.k_end + (depth - 1)) / depth, [&](const Val<u32>& step) {
    // Each load has products to hide behind: those of a whole step for global memory, and of one K for shared memory.
    std::array next{a.read(stage, 0), b.read(stage, 0)};
    fetch(step + 1);
    for (u32 k = 0; k < depth; ++k) {
      const auto [lefts, rights] = next;
      if (k + 1 < depth) next = {a.read(stage, k + 1), b.read(stage, k + 1)};
      // Going to and fro, each product shares a factor with the last, which spares the banks of the registers.
      for (u32 i = 0; i < layout.rows; ++i) {
        for (u32 turn = 0; turn < layout.columns; ++turn) {
          const u32 j = i % 2 == 0 ? turn : layout.columns - 1 - turn;
          sums[i * layout.columns + j] += lefts[i] * rights[j];
        }
      }
    }
    stage ^= 1;
    publish();
  });

  // A few rows at a time, so that what the epilogue reads has room beside the sums.
  constexpr u32 rows_at_once = 2;
  for (u32 top = 0; top < layout.rows; top += rows_at_once) {
    Fragment fragment = tile.fragment(row + a.line_offset(top), column);
    for (u32 i = 0; i < rows_at_once; ++i) {
      for (u32 j = 0; j < layout.columns; ++j) {
        fragment.offsets.push_back({i, b.line_offset(j)});
        fragment.sums.emplace_back(sums[(top + i) * layout.columns + j]);
      }
    }
    kernel.output.store(fragment);
  }
}

}  // namespace

void trace_registers(const TiledKernel& kernel) {
  kernel.for_each_tile([&](const Tile& tile) {
    (kernel.sum == DType::f32 ? multiply_tile<f32>
                              : (kernel.sum == DType::f64 ? multiply_tile<f64> : multiply_tile<i32>))(kernel, tile);
    // The group has no other tile. Saying so keeps the epilogue's addresses from being computed before the loop.
    return_();
  });
}

}  // namespace ruda::blas
