#include <algorithm>
#include <numeric>

#include <ruda/dsl/dsl.hpp>
#include <ruda/quant/arrange.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/index.hpp>
#include <ruda/ruprim/map.hpp>

#include "conversion.hpp"

namespace ruda::quant {
namespace {

/// Makes a tensor's parts those of another, and refuses to copy any if it has no client.
class Arranger {
 public:
  Arranger(const ComputeClient* client, std::string_view op, const Shape& shape, Parts given)
      : parts(std::move(given)), client_(client), op_(op), shape_(shape) {}

  /// Along an axis of the parameters, takes those of the elements `begin + i * step`, from blocks of `block`.
  void resample(usize axis, usize block, usize count, usize begin, usize step) {
    static const TracedFunction block_at(
        "block_at", [](const Val<u64>& i, const Val<u64>& first, const Val<u64>& stride, const Val<u64>& size) {
      return (first + i * stride) / size;
    });
    const ComputeClient& on = client("cuts its blocks");
    const DeviceTensor index = on.empty_tensor({count}, DType::i64);
    prim::map_into(on, block_at, {prim::Position{}, begin, step, block}, {index});
    change_parameters(
        parts, [&](const DeviceTensor& each) { return prim::index_select(on, each, static_cast<int>(axis), index); });
  }

  /// Cuts blocks into smaller ones that divide them.
  void refine(usize axis, usize extent, usize from, usize to) {
    if (from != to) resample(axis, from, divide_up(extent, to), 0, to);
  }

  /// Applies `change` to the codes as elements of their own, and packs the result along `packed_axis`.
  template <class Change>
  void repack(usize packed_axis, const Change& change) {
    const ComputeClient& on = client("cuts its bytes");
    const DeviceTensor changed = change(unpack(on, shape_, parts));
    parts.scheme.packed_axis =
        checked_scheme(op_, changed.shape(), {.packed_axis = static_cast<int>(packed_axis)}).packed_axis;
    parts.codes = pack(on, changed, parts.scheme.code, parts.scheme.packed_axis);
  }

  DeviceTensor reshape(const DeviceTensor& part, const Shape& shape) const {
    try {
      return part.reshape(shape);
    } catch (const ArgumentError&) {
      return prim::contiguous(client("does not suit its strides"), part).reshape(shape);
    }
  }

  void reshape_parameters(const Shape& shape) {
    change_parameters(parts, [&](const DeviceTensor& each) { return reshape(each, shape); });
  }

  DeviceTensor result(const Shape& shape) const { return assemble(op_, shape, parts); }

  Parts parts;

 private:
  const ComputeClient& client(std::string_view why) const {
    if (client_ != nullptr) return *client_;
    refuse(op_, format("that view of quantised {}{} {}; quant::{} makes a copy", name_of(parts.scheme.code),
                       to_string(shape_), why, op_));
  }

  const ComputeClient* client_;
  std::string_view op_;
  const Shape& shape_;
};

/// Axes before and after a reshape that have the same elements. Those with one element are left out.
struct Match {
  std::vector<usize> from;
  std::vector<usize> to;
  usize elements = 1;

  bool is_unchanged() const { return from.size() == 1 && to.size() == 1; }
};

std::vector<Match> match_axes(const Shape& from, const Shape& to) {
  std::vector<Match> matches;
  usize next = 0;
  usize covered = 1;
  for (usize axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] == 1) continue;
    if (matches.empty() || covered == matches.back().elements) {
      matches.emplace_back();
      covered = 1;
    }
    Match& match = matches.back();
    match.from.push_back(axis);
    match.elements *= from[axis];
    for (; covered < match.elements; ++next) {
      if (to[next] != 1) match.to.push_back(next);
      covered *= to[next];
    }
  }
  return matches;
}

/// Cuts the blocks until each is a run of the match's elements in row-major order, and gives the length of that.
usize join_blocks(Arranger& arranger, const Shape& shape, const Match& match) {
  usize run = 1;
  bool can_grow = true;
  for (auto axis = match.from.rbegin(); axis != match.from.rend(); ++axis) {
    const usize extent = shape[*axis];
    const usize block = std::min(arranger.parts.scheme.block[*axis], extent);
    const usize kept = !can_grow ? 1 : (*axis == match.from[0] ? block : std::gcd(block, extent));
    arranger.refine(*axis, extent, block, kept);
    run *= kept;
    can_grow = can_grow && kept == extent;
  }
  return run;
}

/// The largest blocks of the new axes that lie within such runs. It gives how many elements they have.
usize split_blocks(std::vector<usize>& block, const Shape& shape, const Match& match, usize run) {
  usize size = 1;
  for (auto axis = match.to.rbegin(); axis != match.to.rend(); ++axis) {
    const usize kept = *axis == match.to[0] ? run / size : std::gcd(run / size, shape[*axis]);
    block[*axis] = kept == shape[*axis] ? whole : kept;
    size *= kept;
    if (kept != shape[*axis]) break;
  }
  return size;
}

void reshape_codes(Arranger& arranger, const Shape& from, const Shape& to, const std::vector<Match>& matches) {
  Scheme& scheme = arranger.parts.scheme;
  const auto axis = static_cast<usize>(scheme.packed_axis);
  const u32 pack = pack_of(scheme.code);
  const auto match =
      std::ranges::find_if(matches, [&](const Match& each) { return std::ranges::count(each.from, axis) != 0; });
  usize new_axis = to.rank() - 1;
  bool keeps_bytes = false;
  if (match != matches.end()) {
    new_axis = match->to.back();
    keeps_bytes =
        match->is_unchanged() || (axis == match->from.back() && from[axis] % pack == 0 && to[new_axis] % pack == 0);
  } else if (const auto* lone = std::ranges::find(to, 1); lone != to.end()) {
    new_axis = static_cast<usize>(lone - to.begin());
    keeps_bytes = true;
  }
  if (!keeps_bytes && pack != 1)
    return arranger.repack(new_axis, [&](const DeviceTensor& codes) { return codes.reshape(to); });
  scheme.packed_axis = static_cast<int>(new_axis);
  arranger.parts.codes = arranger.reshape(arranger.parts.codes, codes_shape(to, scheme));
}

/// The blocks that hold the elements at `index` along an axis. The op on the codes checks the indices.
DeviceTensor blocks_at(const ComputeClient& client, const DeviceTensor& index, usize extent, usize block) {
  static const TracedFunction block_of("block_of", [](const Val<i64>& i, const Val<i64>& end, const Val<i64>& size) {
    return clamp(select(i < 0, i + end, i), 0, end - 1) / size;
  });
  return prim::map(client, block_of, {index, extent, std::clamp<usize>(extent, 1, block)});
}

Shape repeated(usize count, usize extent) { return Shape(std::vector(count, extent)); }

/// With the type and device of `part`, and a shape that has no elements.
DeviceTensor empty_like(const DeviceTensor& part, const Shape& shape) {
  return {part.storage(), part.dtype(), shape, shape.contiguous_strides()};
}

}  // namespace

DeviceTensor sliced(const ComputeClient* client, const Shape& shape, Parts parts, usize axis, usize begin, usize end,
                    usize step) {
  Arranger arranger(client, "slice", shape, std::move(parts));
  Parts& result = arranger.parts;
  const auto at = static_cast<int>(axis);
  const usize count = begin == end ? 0 : (end - begin - 1) / step + 1;
  if (count <= 1) step = 1;
  if (count == 0) begin = 0;
  end = count == 0 ? 0 : begin + (count - 1) * step + 1;

  const u32 pack = at == result.scheme.packed_axis ? pack_of(result.scheme.code) : 1;
  if (pack == 1 || (step == 1 && begin % pack == 0)) {
    result.codes = result.codes.slice(at, begin / pack, divide_up(end, pack), step);
  } else {
    arranger.repack(axis, [&](const DeviceTensor& codes) { return codes.slice(at, begin, end, step); });
  }

  const usize block = result.scheme.block[axis];
  if (block == whole) return arranger.result(with_extents(shape, axis, {count}));
  const usize first = begin / block;
  const usize past = count == 0 ? 0 : (end - 1) / block + 1;
  const bool is_within_one = past - first <= 1;
  usize kept = 1;
  if (is_within_one || block % step == 0) kept = is_within_one ? block : std::gcd(block / step, begin / step);
  if (is_within_one || kept * step % block == 0) {
    const usize stride = std::max<usize>(step / block, 1);
    change_parameters(result, [&](const DeviceTensor& each) { return each.slice(at, first, past, stride); });
  } else {
    arranger.resample(axis, block, divide_up(count, kept), begin, kept * step);
  }
  result.scheme.block = with_extents(result.scheme.block, axis, {kept});
  return arranger.result(with_extents(shape, axis, {count}));
}

DeviceTensor reshaped(const ComputeClient* client, const Shape& from, Parts parts, const Shape& to) {
  checked_scheme("reshape", to, {});
  Arranger arranger(client, "reshape", from, std::move(parts));
  Parts& result = arranger.parts;
  if (to.element_count() == 0) {
    result.scheme.block = repeated(to.rank(), 1);
    result.scheme.packed_axis = static_cast<int>(to.rank()) - 1;
    result.codes = empty_like(result.codes, codes_shape(to, result.scheme));
    change_parameters(result, [&](const DeviceTensor& each) { return empty_like(each, to); });
    return arranger.result(to);
  }

  const std::vector<Match> matches = match_axes(from, to);
  reshape_codes(arranger, from, to, matches);
  std::vector<usize> runs;
  Shape blocks;
  for (const Match& match : matches) {
    runs.push_back(join_blocks(arranger, from, match));
    blocks.push_back(divide_up(match.elements, runs.back()));
  }
  arranger.reshape_parameters(blocks);
  std::vector<usize> block(to.rank(), 1);
  for (usize i = 0; i < matches.size(); ++i) {
    arranger.refine(i, matches[i].elements, runs[i], split_blocks(block, to, matches[i], runs[i]));
    if (matches[i].is_unchanged()) block[matches[i].to[0]] = result.scheme.block[matches[i].from[0]];
  }
  result.scheme.block = Shape(block);
  arranger.reshape_parameters(scales_shape(to, result.scheme));
  return arranger.result(to);
}

DeviceTensor slice(const ComputeClient& client, const DeviceTensor& x, int axis, ruda::detail::WideInteger begin,
                   ruda::detail::WideInteger end, ruda::detail::WideInteger step) {
  const Parts& parts = require_quantised(client, "slice", "x", x);
  const usize at = require_axis("slice", x, axis);
  if (begin.negative || end.negative || step.negative || begin.bits > end.bits || end.bits > x.shape()[at] ||
      step.bits == 0)
    return x.slice(axis, begin, end, step);  // It throws.
  return sliced(&client, x.shape(), parts, at, begin.bits, end.bits, step.bits);
}

DeviceTensor reshape(const ComputeClient& client, const DeviceTensor& x, const Shape& shape) {
  const Parts& parts = require_quantised(client, "reshape", "x", x);
  if (shape.element_count() != x.element_count()) return x.reshape(shape);  // It throws.
  return reshaped(&client, x.shape(), parts, shape);
}

DeviceTensor index_select(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index) {
  constexpr std::string_view op = "index_select";
  Arranger arranger(&client, op, x.shape(), require_quantised(client, op, "x", x));
  Parts& result = arranger.parts;
  const usize at = require_axis(op, x, axis);
  const Shape shape = with_extents(x.shape(), at, index.shape());
  const auto packed = static_cast<usize>(result.scheme.packed_axis);
  const auto select_in = [&](const DeviceTensor& codes) { return prim::index_select(client, codes, axis, index); };
  if (at == packed) {
    arranger.repack(index.rank() == 0 ? shape.rank() - 1 : at + index.rank() - 1, select_in);
  } else {
    result.codes = select_in(result.codes);
    if (at < packed) result.scheme.packed_axis += static_cast<int>(index.rank()) - 1;
  }

  const bool has_one_block = result.scales.shape()[at] == 1;
  if (has_one_block) {
    arranger.reshape_parameters(with_extents(result.scales.shape(), at, repeated(index.rank(), 1)));
  } else {
    const DeviceTensor blocks = blocks_at(client, index, x.shape()[at], result.scheme.block[at]);
    change_parameters(result, [&](const DeviceTensor& each) { return prim::index_select(client, each, axis, blocks); });
  }
  result.scheme.block = with_extents(result.scheme.block, at, repeated(index.rank(), has_one_block ? whole : 1));
  return arranger.result(shape);
}

DeviceTensor gather(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index) {
  constexpr std::string_view op = "gather";
  Arranger arranger(&client, op, x.shape(), require_quantised(client, op, "x", x));
  Parts& result = arranger.parts;
  const usize at = require_axis(op, x, axis);
  arranger.repack(result.scheme.packed_axis,
                  [&](const DeviceTensor& codes) { return prim::gather(client, codes, axis, index); });

  const Shape block = result.scheme.block;
  if (result.scales.shape()[at] == 1) {
    result.scheme.block = with_extents(block, at, {whole});
    const Shape blocks = scales_shape(index.shape(), result.scheme);
    for (int other = 0; other < static_cast<int>(x.rank()); ++other)
      change_parameters(result, [&](const DeviceTensor& each) { return each.slice(other, 0, blocks[other]); });
    return arranger.result(index.shape());
  }
  for (usize other = 0; other < x.rank(); ++other) {
    if (other != at) arranger.refine(other, index.shape()[other], block[other], 1);
  }
  const DeviceTensor blocks = blocks_at(client, index, x.shape()[at], block[at]);
  change_parameters(result, [&](const DeviceTensor& each) { return prim::gather(client, each, axis, blocks); });
  result.scheme.block = repeated(x.rank(), 1);
  return arranger.result(index.shape());
}

}  // namespace ruda::quant
