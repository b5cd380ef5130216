#include <ruda/ruprim/arrange.hpp>
#include <ruda/ruprim/copy.hpp>

#include <algorithm>
#include <bit>
#include <utility>

#include "index/lookup.hpp"

namespace ruda::prim {

using namespace walk;

namespace {

/// `extent * count + more`.
usize grown(std::string_view op, usize extent, usize count, usize more = 0) {
  i64 result = 0;
  if (__builtin_mul_overflow(extent, count, &result) || __builtin_add_overflow(result, more, &result))
    refuse(op, "an axis of the result would have more than 2^63 elements");
  return static_cast<usize>(result);
}

/// A number's bytes, again and again, for whichever carrier moves it.
Value pattern_of(const Value& number) {
  std::array<char, sizeof(complex128)> bytes{};
  for (usize i = 0; i < bytes.size(); ++i) bytes[i] = number.bytes()[i % number.bytes().size()];
  return std::bit_cast<complex128>(bytes);
}

/// Each axis becomes two, the repeats and the elements, of which `repeats_elements` says that the repeats are the
/// inner.
DeviceTensor repeated(const ComputeClient& client, std::string_view op, const DeviceTensor& x,
                      std::span<const usize> counts, bool repeats_elements) {
  require_on(client, op, "x", x);
  const DType carrier = carrier_of(size_of(x.dtype()));
  Walk walk(x.shape());
  walk.add(Role::input, x, carrier);
  while (walk.rank < counts.size()) walk.insert_axis(0, 1);
  const usize rank = walk.rank;
  Shape shape;
  for (usize axis = 0; axis < rank; ++axis) {
    const usize count = axis + counts.size() < rank ? 1 : counts[axis + counts.size() - rank];
    shape.push_back(grown(op, walk.extents[2 * axis], count));
    walk.insert_axis(2 * axis + (repeats_elements ? 1 : 0), count);
  }
  DeviceTensor result = client.empty_tensor(shape, x.dtype());
  walk.count_points(walk.add(Role::output, result, carrier), 0, walk.rank);
  run(client, walk, identity_code("copy"));
  return result;
}

}  // namespace

DeviceTensor concatenate(const ComputeClient& client, const std::vector<DeviceTensor>& parts, int axis) {
  constexpr std::string_view op = "concatenate";
  if (parts.empty()) refuse(op, "it needs at least one tensor");
  const usize along = require_axis(op, parts[0], axis);
  std::vector<usize> extents(parts[0].shape().begin(), parts[0].shape().end());
  usize length = 0;
  for (const DeviceTensor& part : parts) {
    require_on(client, op, "a part", part);
    if (part.rank() == extents.size()) extents[along] = part.shape()[along];
    if (part.dtype() != parts[0].dtype() || !std::ranges::equal(part.shape(), extents))
      refuse(op, format("cannot join {} and {} along axis {}", to_string(parts[0]), to_string(part), axis));
    length = grown(op, length, 1, extents[along]);
  }
  extents[along] = length;
  DeviceTensor result = client.empty_tensor(Shape(extents), parts[0].dtype());
  // Parts with one layout share a launch.
  const DType carrier = carrier_of(size_of(result.dtype()));
  const usize most_operands = 2 * std::min<usize>(8, 32 / size_of(carrier));
  usize begin = 0;
  for (auto part = parts.begin(); part != parts.end();) {
    const DeviceTensor& first = *part;
    Walk walk(first.shape());
    for (; part != parts.end() && walk.operands.size() < most_operands && part->shape() == first.shape() &&
           part->strides() == first.strides();
         ++part) {
      const usize end = begin + first.shape()[along];
      walk.add(Role::input, *part, carrier);
      walk.add(Role::output, result.slice(axis, std::exchange(begin, end), end), carrier);
    }
    run(client, walk, identity_code("copy"));
  }
  return result;
}

DeviceTensor pad(const ComputeClient& client, const DeviceTensor& x, const std::vector<Padding>& padding,
                 const PadOptions& options) {
  constexpr std::string_view op = "pad";
  require_on(client, op, "x", x);
  if (padding.size() != x.rank())
    refuse(op, format("{} needs a padding for each axis, not {}", to_string(x), padding.size()));
  Shape shape;
  for (usize axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = padding[axis];
    if (before < 0 || after < 0)
      refuse(op, format("cannot add {} and {} elements to axis {}; to remove some, slice", before, after, axis));
    shape.push_back(grown(op, x.shape()[axis], 1, static_cast<usize>(before) + static_cast<usize>(after)));
  }
  const bool is_constant = options.mode == PadMode::constant;
  const Value value = value_as(op, "the value", options.value, x.dtype());
  if (is_constant && x.element_count() == 0) return full(client, shape, value, x.dtype());

  DeviceTensor result = client.empty_tensor(shape, x.dtype());
  Lookup lookup(op, shape, result, x, Role::table);
  for (usize axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == x.shape()[axis]) {
      lookup.follow(axis, axis);
    } else {
      Operand& index = lookup.walk.add_position();
      index.origin = -padding[axis].before;
      index.strides[axis] = 1;
      lookup.index_along(axis);
    }
  }
  lookup.widen();
  lookup.add_axes();
  const ItemType carrier = lookup.walk.operands[Lookup::table].type;
  if (is_constant) lookup.walk.add(Role::input, pattern_of(value)).type = carrier;
  run(client, lookup.walk, read_code(lookup, options.mode), Share::points);
  return result;
}

DeviceTensor flip(const ComputeClient& client, const DeviceTensor& x, const Axes& axes) {
  require_on(client, "flip", "x", x);
  const std::bitset is_flipped = axes_of("flip", x.shape(), axes);
  DeviceTensor view = x;
  for (usize axis = 0; axis < x.rank(); ++axis) {
    if (is_flipped[axis]) view = view.flip(static_cast<int>(axis));
  }
  return convert(client, view, x.dtype());
}

DeviceTensor repeat(const ComputeClient& client, const DeviceTensor& x, i64 count, int axis) {
  if (count < 0) refuse("repeat", format("cannot repeat an element {} times", count));
  std::vector<usize> counts(x.rank(), 1);
  counts[require_axis("repeat", x, axis)] = static_cast<usize>(count);
  return repeated(client, "repeat", x, counts, true);
}

DeviceTensor tile(const ComputeClient& client, const DeviceTensor& x, const Shape& counts) {
  return repeated(client, "tile", x, counts, false);
}

}  // namespace ruda::prim
