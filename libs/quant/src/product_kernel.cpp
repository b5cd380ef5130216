#include <ruda/dsl/dsl.hpp>

#include "common/launch_order.hpp"
#include "product.hpp"
#include "unpacker.hpp"

namespace ruda::quant {
namespace {

constexpr u32 chunk_bytes = 16;
constexpr u32 line_bytes = 128;

/// One group's tile, and the stages that its factors pass through.
class Stages {
 public:
  Stages(Parameters& parameters, const PackedProduct& packed, const Finish& finish)
      : product(packed),
        tiling(packed.tiling),
        layout(packed),
        a(parameters.input(DType::u8, "a")),
        codes(parameters.input(DType::u8, "codes")),
        scales(parameters.input(packed.scale, "scales")),
        zero_points(packed.has_zero_points ? std::optional(parameters.input(DType::i8, "zero_points")) : std::nullopt),
        output(parameters, finish),
        split_steps(parameters.value<u32>("split_steps")),
        zero(parameters.value<u32>("zero")),
        bytes(Shared<u8>::dynamic(swizzle_bytes)),
        words(Shared<u32>::dynamic(swizzle_bytes)),
        tiles_down((cast<u32>(a.shape(0)) + (tiling.rows - 1)) / tiling.rows),
        row(cast<u32>(GROUP_POS_X) % tiles_down * tiling.rows),
        column(cast<u32>(GROUP_POS_X) / tiles_down * tiling.columns),
        first_step(cast<u32>(GROUP_POS_Y) * split_steps),
        end_step(min(first_step + split_steps, (cast<u32>(a.shape(1)) / 2 + (tiling.depth - 1)) / tiling.depth)) {
    if (product.uses_teams) panels_landed_.emplace(tiling.stages, 1);
  }

  /// The L2 cache sees every write, so this need not wait for the previous launch.
  void prefetch_codes() const {
    const u32 lines = tiling.prefetch / line_bytes;
    for_each_cell(tiling.columns, lines, [&](const Val<u32>& down, const Val<u32>& line) {
      const Val<u32> byte = first_step * column_bytes() + line * line_bytes;
      if_(byte < codes.shape(1),
          [&] { prefetch(codes.as<u8>().with_cache(Cache::l2_only)(line_of(codes, column + down), byte)); });
    });
  }

  /// Starts a batch of copies, which is empty after the last step.
  void copy(const Val<u32>& step, const Val<u32>& stage) {
    const auto copy_both = [&](bool may_end) {
      copy_lines(codes, column, tiling.columns, column_bytes(), step, stage * layout.stage + layout.columns_start,
                 layout.column_pitch, may_end);
      if (!product.uses_teams)
        copy_lines(a, row, tiling.rows, 2 * tiling.depth, step, stage * layout.stage, layout.row_pitch, may_end);
    };
    if_(step < end_step, [&] {
      if (product.uses_teams) if_(UNIT_POS == 0, [&] { load_panels(step, stage); });
      const Val<bool> is_full =
          ((step + 1) * (2 * tiling.depth) <= a.shape(1)) & ((step + 1) * column_bytes() <= codes.shape(1));
      if_(is_full, [&] { copy_both(false); }).else_([&] { copy_both(true); });
    });
    commit_copies();
  }

  /// Waits until a step has landed, and every unit has done with the step before.
  void wait(const Val<u32>& step, const Val<u32>& stage) const {
    wait_copies(tiling.stages - 2);
    if (panels_landed_) (*panels_landed_)[stage].wait((step - first_step) / tiling.stages);
    sync_group();
  }

  /// Starts to load this unit's share of a step's scales and zero points. Blocks past the end repeat the last.
  void fetch_parameters(const Val<u32>& step) {
    usize next = 0;
    for (u32 first = 0; first < tiling.columns * layout.spans; first += product.units()) {
      const Val<u32> cell = UNIT_POS + first;
      const auto block = [&](const Val<u32>& index, u32 extent, int axis) -> Val<u32> {
        return extent == 0 ? Val<u32>(0) : Val<u32>(min(index / extent, cast<u32>(scales.shape(axis)) - 1));
      };
      const Val<u32> across = block(column + cell / layout.spans, product.block_columns, 0);
      const Val<u32> k = step * tiling.depth + cell % layout.spans * layout.span;
      const auto fetch = [&](const AnyView& view) {
        if (next == fetched_.size()) fetched_.emplace_back(view.dtype());
        fetched_[next++].set(view.load({across, block(k, product.block_depth, 1)}));
        if (product.block_depth == 0) return;
        prefetch({view.load({across, block(k + tiling.stages * tiling.depth, product.block_depth, 1)}).handle(), {}});
      };
      fetch(scales);
      if (zero_points) fetch(*zero_points);
    }
  }

  /// A scale becomes an `f32`, and a zero point a pair of factors.
  template <class T>
  void store_parameters(const Val<u32>& step) {
    auto next = fetched_.begin();
    for_each_cell(tiling.columns, layout.spans, [&](const Val<u32>& own, const Val<u32>& span) {
      words[parameter_word(step, own, span, false)] = bit_cast<u32>(next++->get().to<f32>());
      if (zero_points)
        words[parameter_word(step, own, span, true)] = bit_cast<u32>(Val<Vector<T, 2>>(next++->get().to<T>()));
    });
  }

  Val<u32> parameter_word(const Val<u32>& step, const Val<u32>& own_column, const Val<u32>& span, bool is_zero) const {
    const Val<u32> line = (step % 2 + (is_zero ? 2 : 0)) * tiling.columns + own_column;
    return line * (layout.scale_pitch / 4) + span + layout.scales_start / 4;
  }

  /// Deals the cells of a table to the units, row by row.
  void for_each_cell(u32 height, u32 width, const std::function<void(const Val<u32>&, const Val<u32>&)>& use) const {
    for (u32 first = 0; first < height * width; first += product.units()) {
      const auto use_own = [&] {
        if (first % width == 0) return use(UNIT_POS / width + first / width, UNIT_POS % width);
        use((UNIT_POS + first) / width, (UNIT_POS + first) % width);
      };
      first + product.units() <= height* width ? use_own() : void(if_(UNIT_POS < height * width - first, use_own));
    }
  }

  const PackedProduct& product;
  const Tiling& tiling;
  SharedLayout layout;
  AnyView a;
  AnyView codes;
  AnyView scales;
  std::optional<AnyView> zero_points;
  Finisher output;
  Val<u32> split_steps;
  Val<u32> zero;
  Array<u8> bytes;
  Array<u32> words;
  Val<u32> tiles_down;
  Val<u32> row;
  Val<u32> column;
  Val<u32> first_step;
  Val<u32> end_step;

 private:
  u32 column_bytes() const { return tiling.depth / pack_of(product.code); }

  /// Lines past the end repeat the last, which costs no test, since their sums are dropped.
  static Val<u32> line_of(const AnyView& view, const Val<u32>& line) { return min(line, cast<u32>(view.shape(0)) - 1); }

  void copy_lines(const AnyView& view, const Val<u32>& first, u32 count, u32 width, const Val<u32>& step,
                  const Val<u32>& start, u32 pitch, bool may_end) {
    for_each_cell(count, width / chunk_bytes, [&](const Val<u32>& line, const Val<u32>& chunk) {
      const Val<u32> byte = step * width + chunk * chunk_bytes;
      const Val<u32> end = cast<u32>(view.shape(1));
      const Val<u32> to = start + line * pitch + chunk * chunk_bytes;
      if (!may_end) return copy_async(bytes[to], view.as<u8>()(line_of(view, first + line), byte), chunk_bytes);
      copy_async(bytes[to], view.as<u8>()(line_of(view, first + line), byte), chunk_bytes,
                 min(end - min(byte, end), chunk_bytes));
    });
  }

  /// For `wgmma`, the rows lie in swizzled panels that are one line wide.
  void load_panels(const Val<u32>& step, const Val<u32>& stage) {
    const TensorMap map(a.as<u8>(), {tiling.rows, line_bytes}, Swizzle::bytes128);
    const Barrier landed = panels_landed_.value()[stage];
    landed.arrive_expecting(layout.columns_start);
    for (u32 byte = 0; byte < layout.row_pitch; byte += line_bytes)
      bulk_load(bytes[stage * layout.stage + byte * tiling.rows], map.at({row, step * layout.row_pitch + byte}),
                landed);
  }

  std::vector<AnyVar> fetched_;
  std::optional<Barriers> panels_landed_;
};

/// One plane's part of the tile: all its rows, some strips of 16 columns, and a slice of each stage's depth.
template <class T>
class Plane {
  // Each has the fragments of one strip after another.
  using Sums = std::vector<std::vector<Var<f32>>>;
  using Weights = std::vector<std::vector<Var<Vector<T, 8>>>>;

 public:
  explicit Plane(Stages& stages)
      : in_(stages),
        unpacker_(stages.product.code, stages.zero),
        strips_(stages.tiling.columns / stages.tiling.across / 16),
        bands_(static_cast<u32>(divide_up(stages.tiling.rows, 8))),
        depth_(stages.tiling.depth / stages.tiling.along),
        column_(UNIT_POS / plane_size % stages.tiling.across * (16 * strips_)),
        slice_(UNIT_POS / plane_size / stages.tiling.across),
        quad_(UNIT_POS % plane_size / 4),
        lane_in_quad_(UNIT_POS % 4),
        sums_(new_sums()) {}

  /// Calls `meanwhile` once, at the time when that delays the tensor cores least.
  void multiply(const Val<u32>& step, const Val<u32>& stage, const std::function<void()>& meanwhile) {
    const bool uses_teams = in_.product.uses_teams;
    const u32 pieces = in_.layout.span / piece_depth(in_.product.code);
    if (!uses_teams) meanwhile();
    std::vector<Val<Vector<u32, 4>>> codes;
    for (u32 span = 0; span < depth_ / in_.layout.span; ++span) {
      Sums unscaled = new_sums();
      for (u32 piece = span * pieces; piece < (span + 1) * pieces; ++piece) {
        if (piece % 2 == 0) codes = load_codes(stage, piece);
        Weights weights;
        for (u32 strip = 0; strip < strips_; ++strip) weights.push_back(unpack(codes[strip], piece, step, strip, span));
        if (uses_teams) {
          start_in_team(unscaled, weights, stage, piece, piece % pieces != 0);
        } else {
          add_in_plane(unscaled, weights, stage, piece);
        }
      }
      if (uses_teams && span == 0) meanwhile();
      if (uses_teams) wgmma_wait();
      for (u32 strip = 0; strip < strips_; ++strip) {
        const std::array scales{bit_cast<f32>(parameter(step, strip, 0, span, false)),
                                bit_cast<f32>(parameter(step, strip, 1, span, false))};
        for (u32 i = 0; i < 4 * bands_; ++i) sums_[strip][i] += unscaled[strip][i] * scales.at(i / 2 % 2);
      }
    }
  }

  /// Adds the planes' sums in a fixed order, through the memory of the stages, and finishes them.
  void store() const {
    const Tiling& tiling = in_.tiling;
    const u32 pitch = in_.layout.sums_pitch / 4;
    Array<f32> table = Shared<f32>::dynamic(swizzle_bytes);
    for (u32 i = 0; i < strips_ * bands_ * 4; ++i) {
      const Val<u32> row = 2 * lane_in_quad_ + (i / 4 % bands_ * 8 + i % 2);
      const Val<u32> column = column_ + quad_ + (i / 4 / bands_ * 16 + i / 2 % 2 * 8);
      if_(row < tiling.rows,
          [&] { table[(slice_ * tiling.rows + row) * pitch + column] = sums_[i / 4 / bands_][i % (4 * bands_)]; });
    }
    sync_group();
    const u32 run = tiling.rows * tiling.columns >= 4 * in_.product.units() ? 4 : 1;
    const u32 runs = tiling.columns / run;
    for_(UNIT_POS, tiling.rows * runs, in_.product.units(), [&](const Val<u32>& cell) {
      const Val<u32> row = cell / runs;
      const Val<u32> column = cell % runs * run;
      Fragment fragment{GROUP_POS_Y, cast<usize>(in_.row + row), cast<usize>(in_.column + column), in_.a.shape(0)};
      for (u32 i = 0; i < run; ++i) {
        Var<f32> total = table[row * pitch + column + i];
        for (u32 slice = 1; slice < tiling.along; ++slice)
          total += table[(row + slice * tiling.rows) * pitch + column + i];
        fragment.offsets.push_back({0, i});
        fragment.sums.emplace_back(total);
      }
      in_.output.store(fragment);
    });
  }

 private:
  Sums new_sums() const { return {strips_, std::vector<Var<f32>>(4 * usize{bands_})}; }

  /// For this lane's column in one half of a strip.
  Val<u32> parameter(const Val<u32>& step, u32 strip, u32 half, u32 span, bool is_zero) const {
    return in_.words[in_.parameter_word(step, column_ + quad_, slice_ * (depth_ / in_.layout.span), is_zero) +
                     ((16 * strip + 8 * half) * (in_.layout.scale_pitch / 4) + span)];
  }

  /// A piece of a strip, as the fragments of one product after another.
  std::vector<Var<Vector<T, 8>>> unpack(const Val<Vector<u32, 4>>& codes, u32 piece, const Val<u32>& step, u32 strip,
                                        u32 span) const {
    const auto pair = [&](u32 half, u32 number) {
      const Val<Vector<T, 2>> exact = unpacker_.unpack(codes[piece % 2 * 2 + half], number);
      if (!in_.zero_points) return bit_cast<u32>(exact);
      return bit_cast<u32>(exact - bit_cast<Vector<T, 2>>(parameter(step, strip, half, span, true)));
    };
    std::vector<Var<Vector<T, 8>>> fragments;
    for (u32 i = 0; i < pairs_in_word(in_.product.code); i += 2) {
      fragments.emplace_back(
          bit_cast<Vector<T, 8>>(Val<Vector<u32, 4>>{pair(0, i), pair(1, i), pair(0, i + 1), pair(1, i + 1)}));
    }
    return fragments;
  }

  void add_in_plane(Sums& sums, const Weights& weights, const Val<u32>& stage, u32 piece) const {
    for (u32 band = 0; band < bands_; ++band) {
      const std::vector<Val<Vector<T, 4>>> rows = load_rows(stage, piece, band);
      for (usize i = 0; i < rows.size() * strips_; ++i) {
        const std::span own = std::span(sums[i % strips_]).subspan(4 * usize{band});
        const Val<Vector<f32, 4>> added = mma_sync(weights[i % strips_][i / strips_], rows[i / strips_],
                                                   Val<Vector<f32, 4>>{own[0], own[1], own[2], own[3]});
        for (u32 j = 0; j < 4; ++j) own[j] = added[j];
      }
    }
  }

  void start_in_team(Sums& sums, const Weights& weights, const Val<u32>& stage, u32 piece, bool adds) const {
    const u32 panel = in_.tiling.rows * line_bytes;
    const Array<T> elements = Shared<T>::dynamic(swizzle_bytes);
    const MatrixDescriptor rows(elements[(stage * in_.layout.stage + slice_ * (depth_ / 64 * panel)) / 2],
                                {depth_ * in_.tiling.rows, chunk_bytes, swizzle_bytes, Swizzle::bytes128});
    wgmma_fence();
    for (u32 i = 0; i < weights[0].size(); ++i) {
      const u32 k = piece * piece_depth(in_.product.code) + 16 * i;
      for (u32 strip = 0; strip < strips_; ++strip)
        wgmma(sums[strip], weights[strip][i], rows.advanced(k / 64 * panel + k % 64 * 2), adds || i != 0);
    }
    wgmma_commit();
  }

  /// For each strip, a word of this piece from each half of its columns, and the same of the next piece.
  std::vector<Val<Vector<u32, 4>>> load_codes(const Val<u32>& stage, u32 piece) const {
    const u32 pitch = in_.layout.column_pitch / 4;
    const Val<u32> start = stage * (in_.layout.stage / 4) + in_.layout.columns_start / 4 +
                           (column_ + UNIT_POS % 16) * pitch + slice_ * (depth_ / pack_of(in_.product.code) / 4) +
                           UNIT_POS % plane_size / 16 * 4;
    std::vector<Val<Vector<u32, 4>>> codes;
    for (u32 strip = 0; strip < strips_; ++strip)
      codes.push_back(ldmatrix<4>(in_.words[start + (16 * strip * pitch + 4 * piece)]));
    return codes;
  }

  /// The activations that meet this lane's word of codes, in the order in which those are unpacked.
  std::vector<Val<Vector<T, 4>>> load_rows(const Val<u32>& stage, u32 piece, u32 band) const {
    const u32 count = pairs_in_word(in_.product.code);
    const u32 pitch = in_.layout.row_pitch / 4;
    const Val<u32> start = stage * (in_.layout.stage / 4) + quad_ % in_.tiling.rows * pitch + slice_ * (depth_ / 2) +
                           lane_in_quad_ * count + (8 * band * pitch + 4 * count * piece);
    std::vector<Val<T>> elements;
    const auto add = [&]<usize N>(const Val<Vector<T, N>>& run) {
      for (usize i = 0; i < N; ++i) elements.push_back(run[i]);
    };
    if (count == 2) add(bit_cast<Vector<T, 4>>(in_.words.template load<2>(start)));
    for (u32 i = 0; i + 4 <= count; i += 4) add(bit_cast<Vector<T, 8>>(in_.words.template load<4>(start + i)));
    std::vector<Val<Vector<T, 4>>> rows;
    for (u32 i = 0; i < count; i += 2) {
      const auto at = [&](u32 pair, u32 half) { return elements[place_in_word(in_.product.code, pair, half)]; };
      rows.push_back(Val<Vector<T, 4>>{at(i, 0), at(i, 1), at(i + 1, 0), at(i + 1, 1)});
    }
    return rows;
  }

  Stages& in_;
  Unpacker<T> unpacker_;
  u32 strips_;
  u32 bands_;  ///< Of 8 rows.
  u32 depth_;
  Val<u32> column_;
  Val<u32> slice_;
  Val<u32> quad_;
  Val<u32> lane_in_quad_;
  Sums sums_;
};

template <class T>
void multiply_tile(Stages& stages) {
  const u32 ahead = stages.tiling.stages - 1;
  stages.prefetch_codes();
  follow_previous_launch();
  stages.fetch_parameters(stages.first_step);
  for_<u32>(0, ahead, [&](const Val<u32>& stage) { stages.copy(stages.first_step + stage, stage); });

  Plane<T> plane(stages);
  Var<u32> stage = 0;
  Var<u32> free_stage = ahead;
  for_(stages.first_step, stages.end_step, [&](const Val<u32>& step) {
    stages.store_parameters<T>(step);
    stages.fetch_parameters(step + 1);
    stages.wait(step, stage);
    plane.multiply(step, stage, [&] { stages.copy(step + ahead, free_stage); });
    free_stage = stage;
    stage = select(stage == ahead, 0, stage + 1);
  });
  sync_group();
  plane.store();
}

}  // namespace

void trace_packed_product(Parameters& parameters, const PackedProduct& product, const Finish& finish) {
  Stages stages(parameters, product, finish);
  (product.factor == DType::f16 ? multiply_tile<f16> : multiply_tile<bf16>)(stages);
}

void trace_reorder(Parameters& parameters, Code code, DType dtype) {
  const AnyView from = parameters.input(dtype, "a");
  const AnyView to = parameters.output(dtype, "reordered");
  follow_previous_launch();
  const u32 pairs = pairs_in_word(code);
  const Val<usize> runs = to.shape(1) / 8;
  const Val<usize> row = ABSOLUTE_POS / runs;
  const Val<usize> run = ABSOLUTE_POS % runs;
  if_(row >= to.shape(0), [] { return_(); });
  // A run is one pair from the word of each of four lanes.
  std::vector<AnyVar> elements;
  for (u32 i = 0; i < 8; ++i) {
    const Val<usize> k = run / pairs * piece_depth(code) + i / 2 * 2 * pairs + place_in_word(code, run % pairs, i % 2);
    const AnyVar& element = elements.emplace_back(dtype);
    if_(k < from.shape(1), [&] { element.set(from.load({row, k})); });
  }
  for (u32 i = 0; i < 8; ++i) to.store({row, run * 8 + i}, elements[i].get());
}

const TracedFunction& split_in_three() {
  static const TracedFunction once("split_in_three", [](const Val<f32>& x) {
    const auto head = [](const Val<f32>& y) { return bit_cast<f32>(bit_cast<u32>(y) & 0xffff0000U); };
    const Val<f32> rest = select(is_finite(x), x - head(x), 0);
    return std::tuple{cast<bf16>(select(is_nan(x), x, head(x))), cast<bf16>(head(rest)), cast<bf16>(rest - head(rest))};
  });
  return once;
}

}  // namespace ruda::quant
