#include <numeric>

#include <ruda/dsl/dsl.hpp>

#include "common/launch_order.hpp"
#include "product.hpp"

namespace ruda::quant {

// Each pitch is padded so that the lanes that read together meet different banks.
SharedLayout::SharedLayout(const PackedProduct& product)
    : span(std::gcd(product.block_depth, product.tiling.depth / product.tiling.along)),
      spans(product.tiling.depth / span),
      column_pitch(product.tiling.depth / pack_of(product.code) + 16),
      row_pitch(product.tiling.depth * 2 + (bits_of(product.code) == 2 ? 16 : 32 * pack_of(product.code))),
      rows_start(product.tiling.columns * column_pitch),
      stage(rows_start + product.tiling.rows * row_pitch),
      scales_start(product.tiling.stages * stage),
      scale_pitch((spans | 1) * 4),
      sums_pitch((product.tiling.columns + 4) * 4),
      size(std::max(scales_start + (product.has_zero_points ? 4 : 2) * product.tiling.columns * scale_pitch,
                    product.tiling.along * product.tiling.rows * sums_pitch)) {}

namespace {

constexpr u32 chunk_bytes = 16;
constexpr u32 line_bytes = 128;

using Sums = Vector<f32, 4>;

/// Turns a word of codes into pairs of `T`, exactly.
template <class T>
class Unpacker {
 public:
  using Pair = Vector<T, 2>;

  Unpacker(Code code, const Val<u32>& zero) : code_(code), bits_(bits_of(code)), zero_(zero) {}

  u32 pairs() const { return 16 / bits_; }

  /// Which of the word's codes a pair holds. One from each half of the word takes the fewest instructions.
  std::array<u32, 2> places(u32 pair) const {
    if (code_ == Code::e4m3 || code_ == Code::e5m2) return {2 * pair, 2 * pair + 1};
    return {pair, pair + pairs()};
  }

  Val<Pair> unpack(const Val<u32>& word, u32 pair) const {
    switch (code_) {
      case Code::e4m3: return cast<T>(bit_cast<Vector<e4m3, 2>>(cast<u16>(word >> (16 * pair))));
      case Code::e5m2: return cast<T>(bit_cast<Vector<e5m2, 2>>(cast<u16>(word >> (16 * pair))));
      case Code::e2m1: return small_floats(word, pair);
      default: return integers(word >> (bits_ * pair));
    }
  }

 private:
  static constexpr u32 fraction_bits = std::is_same_v<T, f16> ? 10 : 7;
  static constexpr u32 exponent_bias = std::is_same_v<T, f16> ? 15 : 127;

  static constexpr u32 twice(u32 half) { return half * 0x10001; }
  static Val<Pair> as_pair(const Val<u32>& bits) { return bit_cast<Pair>(bits); }

  /// Puts each in the fraction of a power of two whose last bit is worth 1, and subtracts that again.
  Val<Pair> integers(const Val<u32>& codes) const {
    constexpr u32 power = (exponent_bias + fraction_bits) << fraction_bits;
    const u32 sign = 1U << (bits_ - 1);
    const auto masked = [&](u32 mask, u32 flipped) {
      return as_pair((codes & twice(mask)) ^ (zero_ + twice(flipped)));
    };
    if (bits_ <= fraction_bits) return masked(2 * sign - 1, power | sign) - as_pair(twice(power | sign));
    // The sign does not fit, and doubles what is subtracted instead.
    return masked(sign - 1, power) - masked(sign, power);
  }

  /// Moves the fields to their places in `T`, which leaves only the exponent's bias to correct.
  static Val<Pair> small_floats(const Val<u32>& word, u32 pair) {
    const auto moved = [&](u32 to) -> Val<u32> {
      return to >= 4 * pair ? word << (to - 4 * pair) : word >> (4 * pair - to);
    };
    const Val<u32> fields = (moved(12) & twice(0x8000)) | (moved(fraction_bits - 1) & twice(7 << (fraction_bits - 1)));
    return as_pair(fields) * as_pair(twice((2 * exponent_bias - 1) << fraction_bits));
  }

  Code code_;
  u32 bits_;

  /// One instruction can mask and flip bits, but it has room for only one constant. Adding a zero that the compiler
  /// cannot see keeps the other in a register.
  Val<u32> zero_;
};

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
        bytes(Shared<u8>::dynamic(line_bytes)),
        words(Shared<u32>::dynamic(line_bytes)),
        tiles_down((cast<u32>(a.shape(0)) + (tiling.rows - 1)) / tiling.rows),
        row(cast<u32>(GROUP_POS_X) % tiles_down * tiling.rows),
        column(cast<u32>(GROUP_POS_X) / tiles_down * tiling.columns),
        first_step(cast<u32>(GROUP_POS_Y) * split_steps),
        end_step(min(first_step + split_steps, (cast<u32>(a.shape(1)) / 2 + (tiling.depth - 1)) / tiling.depth)) {}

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
      copy_lines(codes, column, tiling.columns, column_bytes(), step, stage * layout.stage, layout.column_pitch,
                 may_end);
      copy_lines(a, row, tiling.rows, 2 * tiling.depth, step, stage * layout.stage + layout.rows_start,
                 layout.row_pitch, may_end);
    };
    if_(step < end_step, [&] {
      if_((step + 1) * (2 * tiling.depth) <= a.shape(1), [&] { copy_both(false); }).else_([&] { copy_both(true); });
    });
    commit_copies();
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

  std::vector<AnyVar> fetched_;
};

/// One plane's part of the tile: all its rows, some strips of 16 columns, and a slice of each stage's depth.
template <class T>
class Plane {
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
        sums_(usize{strips_} * bands_) {}

  void multiply(const Val<u32>& step, const Val<u32>& stage) {
    const u32 piece_size = piece_depth(in_.product.code);
    const u32 pieces_in_span = in_.layout.span / piece_size;
    std::vector<Var<Sums>> unscaled(sums_.size());
    std::vector<Val<Vector<u32, 4>>> codes;
    for (u32 piece = 0; piece < depth_ / piece_size; ++piece) {
      const auto parameter = [&](u32 strip, u32 half, bool is_zero) -> Val<u32> {
        return in_.words[in_.parameter_word(step, column_ + quad_, slice_ * (depth_ / in_.layout.span), is_zero) +
                         ((16 * strip + 8 * half) * (in_.layout.scale_pitch / 4) + piece / pieces_in_span)];
      };
      if (piece % 2 == 0) codes = load_codes(stage, piece);
      std::vector<std::vector<Val<Vector<T, 8>>>> weights(strips_);
      for (u32 strip = 0; strip < strips_; ++strip) {
        const auto pair = [&](u32 half, u32 number) -> Val<u32> {
          const Val<Vector<T, 2>> exact = unpacker_.unpack(codes[strip][piece % 2 * 2 + half], number);
          return bit_cast<u32>(in_.zero_points ? exact - bit_cast<Vector<T, 2>>(parameter(strip, half, true)) : exact);
        };
        for (u32 i = 0; i < unpacker_.pairs(); i += 2) {
          weights[strip].push_back(
              bit_cast<Vector<T, 8>>(Val<Vector<u32, 4>>{pair(0, i), pair(1, i), pair(0, i + 1), pair(1, i + 1)}));
        }
      }
      for (u32 band = 0; band < bands_; ++band) {
        const std::vector<Val<Vector<T, 4>>> rows = load_rows(stage, piece, band);
        for (usize i = 0; i < rows.size() * strips_; ++i) {
          Var<Sums>& sum = unscaled[i % strips_ * bands_ + band];
          sum = mma_sync(weights[i % strips_][i / strips_], rows[i / strips_], sum);
        }
      }
      if ((piece + 1) % pieces_in_span != 0) continue;
      for (u32 strip = 0; strip < strips_; ++strip) {
        const Val<f32> upper = bit_cast<f32>(parameter(strip, 0, false));
        const Val<f32> lower = bit_cast<f32>(parameter(strip, 1, false));
        for (u32 i = strip * bands_; i < (strip + 1) * bands_; ++i) {
          sums_[i] += unscaled[i] * Val<Sums>{upper, upper, lower, lower};
          unscaled[i] = 0;
        }
      }
    }
  }

  /// Adds the planes' sums in a fixed order, through the memory of the stages, and finishes them.
  void store() const {
    const Tiling& tiling = in_.tiling;
    const u32 pitch = in_.layout.sums_pitch / 4;
    Array<f32> table = Shared<f32>::dynamic(line_bytes);
    for (u32 i = 0; i < sums_.size() * 4; ++i) {
      const Val<u32> row = 2 * lane_in_quad_ + (i / 4 % bands_ * 8 + i % 2);
      const Val<u32> column = column_ + quad_ + (i / 4 / bands_ * 16 + i / 2 % 2 * 8);
      if_(row < tiling.rows, [&] { table[(slice_ * tiling.rows + row) * pitch + column] = sums_[i / 4][i % 4]; });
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
  /// For each strip, a word of this piece from each half of its columns, and the same of the next piece.
  std::vector<Val<Vector<u32, 4>>> load_codes(const Val<u32>& stage, u32 piece) const {
    const u32 pitch = in_.layout.column_pitch / 4;
    const Val<u32> start = stage * (in_.layout.stage / 4) + (column_ + UNIT_POS % 16) * pitch +
                           slice_ * (depth_ / pack_of(in_.product.code) / 4) + UNIT_POS % plane_size / 16 * 4;
    std::vector<Val<Vector<u32, 4>>> codes;
    for (u32 strip = 0; strip < strips_; ++strip)
      codes.push_back(ldmatrix<4>(in_.words[start + (16 * strip * pitch + 4 * piece)]));
    return codes;
  }

  /// The activations that meet this lane's word of codes, in the order in which those are unpacked.
  std::vector<Val<Vector<T, 4>>> load_rows(const Val<u32>& stage, u32 piece, u32 band) const {
    const u32 count = unpacker_.pairs();
    const u32 pitch = in_.layout.row_pitch / 4;
    const Val<u32> start = stage * (in_.layout.stage / 4) + quad_ % in_.tiling.rows * pitch + slice_ * (depth_ / 2) +
                           lane_in_quad_ * count + (in_.layout.rows_start / 4 + 8 * band * pitch + 4 * count * piece);
    std::vector<Val<T>> elements;
    const auto add = [&]<usize N>(const Val<Vector<T, N>>& run) {
      for (usize i = 0; i < N; ++i) elements.push_back(run[i]);
    };
    if (count == 2) add(bit_cast<Vector<T, 4>>(in_.words.template load<2>(start)));
    for (u32 i = 0; i + 4 <= count; i += 4) add(bit_cast<Vector<T, 8>>(in_.words.template load<4>(start + i)));
    std::vector<Val<Vector<T, 4>>> rows;
    for (u32 i = 0; i < count; i += 2) {
      const std::array first = unpacker_.places(i);
      const std::array second = unpacker_.places(i + 1);
      rows.push_back(
          Val<Vector<T, 4>>{elements[first[0]], elements[first[1]], elements[second[0]], elements[second[1]]});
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
  std::vector<Var<Sums>> sums_;  ///< Strip after strip.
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
    wait_copies(ahead - 1);
    sync_group();
    stages.copy(step + ahead, free_stage);
    plane.multiply(step, stage);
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

const TracedFunction& split_in_three() {
  static const TracedFunction once("split_in_three", [](const Val<f32>& x) {
    const auto head = [](const Val<f32>& y) { return bit_cast<f32>(bit_cast<u32>(y) & 0xffff0000U); };
    const Val<f32> rest = select(is_finite(x), x - head(x), 0);
    return std::tuple{cast<bf16>(select(is_nan(x), x, head(x))), cast<bf16>(head(rest)), cast<bf16>(rest - head(rest))};
  });
  return once;
}

}  // namespace ruda::quant
