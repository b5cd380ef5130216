#include <algorithm>
#include <limits>

#include <ruda/dsl/dsl.hpp>

#include "conversion.hpp"

namespace ruda::quant {
namespace {

using Place = std::vector<Val<usize>>;

/// The place in row-major order that has this number. Past the end, its first index is too large.
Place unravel(const Val<usize>& number, const Place& extents) {
  Place reversed;
  Var<usize> rest = number;
  for (usize axis = extents.size(); axis-- > 1;) {
    reversed.emplace_back(rest % extents[axis]);
    rest /= extents[axis];
  }
  reversed.emplace_back(rest);
  return {reversed.rbegin(), reversed.rend()};
}

Place with_index(const Place& place, usize axis, const Val<usize>& index) {
  Place changed;
  for (usize i = 0; i < place.size(); ++i) changed.push_back(i == axis ? index : place[i]);
  return changed;
}

Place extents_of(const AnyView& view, usize rank) {
  Place extents;
  for (usize axis = 0; axis < rank; ++axis) extents.push_back(view.shape(axis));
  return extents;
}

ruda::detail::Indices at(const Place& place) { return {place, {}}; }

/// Traces `body(j)` within a test that there is an element `j` of the run, or with none if the run is all there.
using Guard = std::function<void(u32 j, const std::function<void()>& body)>;

void for_run(const Val<usize>& first, u32 length, const Val<usize>& end, const std::function<void(const Guard&)>& use) {
  if_(first + length <= end, [&] { use([](u32, const auto& body) { body(); }); }).else_([&] {
    use([&](u32 j, const auto& body) { if_(first + j < end, body); });
  });
}

/// The largest magnitude that codes of both signs reach.
f32 largest_code(Code code) {
  if (is_whole_number(code)) return static_cast<f32>((1 << (bits_of(code) - 1)) - 1);
  return code == Code::e4m3 ? 448 : (code == Code::e5m2 ? 57344 : 6);
}

/// From the lowest bits of `bits`.
Val<f32> value_of(Code code, const Val<u32>& bits) {
  const u32 unused = 32 - bits_of(code);
  switch (code) {
    case Code::e4m3: return cast<f32>(bit_cast<e4m3>(cast<u8>(bits)));
    case Code::e5m2: return cast<f32>(bit_cast<e5m2>(cast<u8>(bits)));
    case Code::e2m1: return cast<f32>(bit_cast<e2m1>(cast<u8>(bits)));
    default: return cast<f32>(bit_cast<i32>(bits << unused) >> unused);
  }
}

/// The nearest code. Only an integer has a zero point, which is added after rounding.
Val<u32> code_of(Code code, const Val<f32>& value, const Val<f32>& zero_point) {
  switch (code) {
    case Code::e4m3: return cast<u32>(bit_cast<u8>(cast<e4m3>(value)));
    case Code::e5m2: return cast<u32>(bit_cast<u8>(cast<e5m2>(value)));
    case Code::e2m1: return cast<u32>(bit_cast<u8>(cast<e2m1>(value)));
    default:
      const Val<f32> rounded = rint(select(is_nan(value), 0, value)) + zero_point;
      return bit_cast<u32>(cast<i32>(clamp(rounded, -largest_code(code) - 1, largest_code(code)))) &
             ((1U << bits_of(code)) - 1);
  }
}

/// The parameters of `trace_encode` and `trace_decode`, and this unit's run.
class Run {
 public:
  struct Block {
    Val<f32> scale;
    Val<f32> zero_point;
  };

  Run(Parameters& parameters, const Conversion& conversion, bool encodes)
      : conversion_(conversion),
        axis_(conversion.packed_axis),
        plain_(encodes ? parameters.input(conversion.plain, "x") : parameters.output(conversion.plain, "out")),
        codes_(encodes ? parameters.output(DType::u8, "codes") : parameters.input(DType::u8, "codes")),
        scales_(parameters.input(conversion.scale, "scales")) {
    if (conversion.has_zero_points) zero_points_ = parameters.input(DType::i8, "zero_points");
    const Place runs = with_index(extents_of(plain_, conversion.block.size()), axis_,
                                  (plain_.shape(axis_) + (run_length - 1)) / run_length);
    place_ = unravel(ABSOLUTE_POS, runs);
    if_(place_[0] >= runs[0], [] { return_(); });
  }

  void with_guard(const std::function<void(const Guard&)>& use) {
    for_run(place_[axis_] * run_length, run_length, plain_.shape(axis_), [&](const Guard& guard) {
      // Within the branch, these loads are on their way together with the others.
      if (conversion_.block[axis_] % run_length == 0) shared_block_.emplace(read_block(0));
      use(guard);
    });
  }

  Val<f32> element(u32 j) const { return plain_.load(at(element_place(j))).to<f32>(); }
  void set_element(u32 j, const Val<f32>& value) const { plain_.store(at(element_place(j)), value); }

  /// The byte that element `j` starts.
  Val<u32> byte(u32 j) const { return codes_.load(at(byte_place(j))).to<u32>(); }
  void set_byte(u32 j, const Val<u32>& bits) const { codes_.store(at(byte_place(j)), bits); }

  Block block(u32 j) const { return shared_block_ ? *shared_block_ : read_block(j); }

 private:
  Place element_place(u32 j) const { return with_index(place_, axis_, place_[axis_] * run_length + j); }

  Place byte_place(u32 j) const {
    const u32 pack = pack_of(conversion_.code);
    return with_index(place_, axis_, place_[axis_] * (run_length / pack) + j / pack);
  }

  Block read_block(u32 j) const {
    Place place;
    for (const Val<usize>& index : element_place(j)) {
      const usize extent = conversion_.block[place.size()];
      place.push_back(extent == 0 ? Val<usize>(0) : Val<usize>(index / extent));
    }
    return {scales_.load(at(place)).to<f32>(), zero_points_ ? zero_points_->load(at(place)).to<f32>() : Val<f32>(0)};
  }

  const Conversion& conversion_;
  usize axis_;
  AnyView plain_;
  AnyView codes_;
  AnyView scales_;
  std::optional<AnyView> zero_points_;
  Place place_;  ///< Along the packed axis it counts runs.
  std::optional<Block> shared_block_;
};

/// The least number of a type that is not below `x`, which is positive or NaN.
Val<f32> rounded_up(const Val<f32>& x, DType dtype) {
  const auto in = [&]<class T>(T) -> Val<f32> {
    const Val<T> nearest = cast<T>(x);
    return cast<f32>(select(cast<f32>(nearest) < x, bit_cast<T>(bit_cast<u16>(nearest) + 1), nearest));
  };
  if (dtype == DType::f16) return in(f16{});
  return dtype == DType::bf16 ? in(bf16{}) : AnyVal(x).to(dtype).to<f32>();
}

}  // namespace

void trace_encode(Parameters& parameters, const Conversion& conversion) {
  Run run(parameters, conversion, true);
  const u32 pack = pack_of(conversion.code);
  run.with_guard([&](const Guard& guard) {
    std::vector<Var<u32>> bytes(run_length / pack);
    for (u32 j = 0; j < run_length; ++j) {
      guard(j, [&] {
        const auto [scale, zero_point] = run.block(j);
        const Val<u32> code = code_of(conversion.code, select(scale == 0, 0, run.element(j) / scale), zero_point);
        bytes[j / pack] |= code << (j % pack * bits_of(conversion.code));
      });
    }
    for (u32 j = 0; j < run_length; j += pack) guard(j, [&] { run.set_byte(j, bytes[j / pack]); });
  });
}

void trace_decode(Parameters& parameters, const Conversion& conversion) {
  Run run(parameters, conversion, false);
  const u32 pack = pack_of(conversion.code);
  run.with_guard([&](const Guard& guard) {
    std::vector<Var<u32>> bytes(run_length / pack);
    std::vector<Var<f32>> values(run_length);
    for (u32 j = 0; j < run_length; ++j) {
      guard(j, [&] {
        if (j % pack == 0) bytes[j / pack] = run.byte(j);
        const auto [scale, zero_point] = run.block(j);
        const Val<f32> code = value_of(conversion.code, bytes[j / pack] >> (j % pack * bits_of(conversion.code)));
        values[j] = (code - zero_point) * scale;
      });
    }
    for (u32 j = 0; j < run_length; ++j) guard(j, [&] { run.set_element(j, values[j]); });
  });
}

void trace_ranges(Parameters& parameters, const Conversion& conversion, u32 lanes) {
  const AnyView x = parameters.input(conversion.plain, "x");
  const AnyView highs = parameters.output(DType::u32, "high");
  const AnyView lows = parameters.output(DType::u32, "low");
  const Val<usize> shares = parameters.value<usize>("shares");
  const usize last = conversion.block.size() - 1;
  const u32 run = conversion.range_run();

  const Place block = unravel(ABSOLUTE_POS / lanes / shares, extents_of(highs, last + 1));
  if_(block[0] >= highs.shape(0), [] { return_(); });
  Place steps;
  Var<usize> count = 1;
  for (usize axis = 0; axis <= last; ++axis) {
    const Val<usize> extent = conversion.block[axis] == 0 ? x.shape(axis) : Val<usize>(conversion.block[axis]);
    steps.push_back(axis == last ? Val<usize>((extent + (run - 1)) / run) : extent);
    count *= steps.back();
  }

  // Compared as signed bits the largest positive number wins, and as unsigned ones the largest negative. So does a NaN.
  constexpr u32 sign = 1U << 31;
  Var<i32> high = 0;
  Var<u32> low = sign;
  for_(ABSOLUTE_POS % (shares * lanes), count, shares * lanes, [&](const Val<usize>& number) {
    Place place;
    for (const Val<usize>& step : unravel(number, steps)) {
      const usize axis = place.size();
      place.emplace_back(block[axis] * conversion.block[axis] + step * (axis == last ? run : 1));
      if (axis != last) if_(place[axis] >= x.shape(axis), [] { continue_(); });
    }
    for_run(place[last], run, x.shape(last), [&](const Guard& guard) {
      for (u32 j = 0; j < run; ++j) {
        guard(j, [&] {
          const Val<f32> value = x.load(at(with_index(place, last, place[last] + j))).to<f32>();
          high = max(high, bit_cast<i32>(value));
          low = max(low, bit_cast<u32>(value));
        });
      }
    });
  });
  for (u32 mask = 1; mask < lanes; mask *= 2) {
    high = max(high, plane_shuffle_xor(high, mask));
    low = max(low, plane_shuffle_xor(low, mask));
  }
  if_(UNIT_POS % lanes == 0, [&] {
    View<Atomic<u32>> high_bits = highs.as<Atomic<u32>>();
    View<Atomic<u32>> low_bits = lows.as<Atomic<u32>>();
    high_bits(block).fetch_max(bit_cast<u32>(high));
    low_bits(block).fetch_max(low - sign);
  });
}

void trace_scales(Parameters& parameters, Code code, DType scale, bool has_zero_points) {
  const AnyView highs = parameters.input(DType::u32, "high");
  const AnyView lows = parameters.input(DType::u32, "low");
  const AnyView scales = parameters.output(scale, "scales");
  std::optional<AnyView> zero_points;
  if (has_zero_points) zero_points = parameters.output(DType::i8, "zero_points");
  if_(ABSOLUTE_POS >= highs.shape(0), [] { return_(); });

  const Val<f32> high = bit_cast<f32>(highs.load({ABSOLUTE_POS}).to<u32>());
  const Val<f32> low = bit_cast<f32>(lows.load({ABSOLUTE_POS}).to<u32>());
  const f32 largest = largest_code(code);
  const f32 steps = 2 * largest + 1;
  const Val<f32> least = has_zero_points ? Val<f32>(high / steps + low / steps) : Val<f32>(max(high, low) / largest);
  const Val<f32> rounded = rounded_up(select(least == 0, 1, least), scale);
  const Val<bool> is_usable = is_finite(high) & is_finite(low) & is_finite(rounded);
  scales.store({ABSOLUTE_POS}, select(is_usable, rounded, std::numeric_limits<f32>::quiet_NaN()));
  if (zero_points) zero_points->store({ABSOLUTE_POS}, min(rint(low / rounded), steps) - (largest + 1));
}

}  // namespace ruda::quant
