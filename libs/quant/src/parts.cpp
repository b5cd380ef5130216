#include "parts.hpp"

#include <algorithm>

#include <ruda/runtime/quantisation.hpp>

namespace ruda::quant {
namespace {

class HeldParts final : public Quantisation {
 public:
  HeldParts(const Shape& shape, Parts parts) : shape_(shape), parts_(std::move(parts)) {}

  const Parts& parts() const { return parts_; }

  std::string name() const override { return format("quantised {}", name_of(parts_.scheme.code)); }

  DeviceTensor slice(usize axis, usize begin, usize end, usize step) const override {
    return sliced(nullptr, shape_, parts_, axis, begin, end, step);
  }

  DeviceTensor select(usize axis, usize index) const override {
    if (static_cast<int>(axis) == parts_.scheme.packed_axis && pack_of(parts_.scheme.code) != 1) {
      refuse("select",
             format("{}{} is packed along axis {}; quant::index_select makes a copy", name(), to_string(shape_), axis));
    }
    return slice(axis, index, index + 1, 1).reshape(with_extents(shape_, axis, {}));
  }

  DeviceTensor permute(std::span<const int> axes) const override {
    Parts parts = parts_;
    Shape shape;
    parts.scheme.block = {};
    for (const int axis : axes) {
      if (axis == parts_.scheme.packed_axis || axis + std::ssize(axes) == parts_.scheme.packed_axis)
        parts.scheme.packed_axis = static_cast<int>(shape.rank());
      shape.push_back(shape_[axis]);
      parts.scheme.block.push_back(parts_.scheme.block[axis]);
    }
    parts.codes = parts.codes.permute(axes);
    change_parameters(parts, [&](const DeviceTensor& each) { return each.permute(axes); });
    return hold(shape, std::move(parts));
  }

  DeviceTensor reshape(const Shape& shape) const override { return reshaped(nullptr, shape_, parts_, shape); }

  static DeviceTensor hold(const Shape& shape, Parts parts) {
    const RawBuffer storage = parts.codes.storage();
    return {storage, shape, std::make_shared<const HeldParts>(shape, std::move(parts))};
  }

 private:
  Shape shape_;
  Parts parts_;
};

const Parts& parts_for(std::string_view op, std::string_view name, const DeviceTensor& x) {
  const auto* held = dynamic_cast<const HeldParts*>(x.quantisation());
  if (held == nullptr) refuse(op, format("{} is {}, which has no quantisation parameters", name, to_string(x)));
  return held->parts();
}

}  // namespace

std::string_view name_of(Code code) {
  constexpr std::array names{"i8", "i4", "i2", "e4m3", "e5m2", "e2m1"};
  return static_cast<usize>(code) < names.size() ? names.at(static_cast<usize>(code)) : "unknown";
}

DType stored_type(Code code) {
  if (bits_of(code) < 8) return DType::u8;
  return code == Code::i8 ? DType::i8 : (code == Code::e4m3 ? DType::e4m3 : DType::e5m2);
}

Scheme checked_scheme(std::string_view op, const Shape& shape, const Scheme& scheme) {
  const auto rank = static_cast<int>(shape.rank());
  if (scheme.code > Code::e2m1) refuse(op, format("there is no code number {}", static_cast<int>(scheme.code)));
  if (rank == 0) refuse(op, "a quantised tensor has at least one axis");
  if (scheme.packed_axis < -rank || scheme.packed_axis >= rank)
    refuse(op, format("{} has no axis {} to pack along", to_string(shape), scheme.packed_axis));
  if (scheme.block.rank() > shape.rank() || std::ranges::count(scheme.block, 0) != 0) {
    refuse(op, format("{} cannot have blocks of {}: give at most {} extents, each positive or quant::whole",
                      to_string(shape), to_string(scheme.block), rank));
  }
  if (scheme.scale != DType::ue8m0 && (!is_float(scheme.scale) || scheme.scale == DType::f64))
    refuse(op, format("scales are f32, f16, bf16 or ue8m0, not {}", name_of(scheme.scale)));
  if (scheme.has_zero_points && !is_whole_number(scheme.code))
    refuse(op, format("only integers have zero points, and {} is a float", name_of(scheme.code)));

  Scheme full = scheme;
  full.packed_axis += scheme.packed_axis < 0 ? rank : 0;
  full.block = {};
  while (full.block.rank() + scheme.block.rank() < shape.rank()) full.block.push_back(scheme.block.empty() ? whole : 1);
  for (const usize extent : scheme.block) full.block.push_back(extent);
  return full;
}

Shape with_extents(const Shape& shape, usize axis, const Shape& extents) {
  Shape changed(std::span(shape.begin(), axis));
  for (const usize extent : extents) changed.push_back(extent);
  for (usize later = axis + 1; later < shape.rank(); ++later) changed.push_back(shape[later]);
  return changed;
}

Shape codes_shape(const Shape& shape, const Scheme& scheme) {
  return with_extents(shape, scheme.packed_axis, {divide_up(shape[scheme.packed_axis], pack_of(scheme.code))});
}

Shape scales_shape(const Shape& shape, const Scheme& scheme) {
  Shape blocks;
  for (usize axis = 0; axis < shape.rank(); ++axis) {
    const usize block = scheme.block[axis];
    blocks.push_back(block == whole ? 1 : shape[axis] / block + (shape[axis] % block != 0 ? 1 : 0));
  }
  return blocks;
}

DeviceTensor assemble(std::string_view op, const Shape& shape, Parts parts) {
  static_cast<void>(shape.element_count());  // It throws if that overflows.
  const Scheme& scheme = parts.scheme = checked_scheme(op, shape, parts.scheme);
  if (scheme.has_zero_points != parts.zero_points.has_value()) {
    refuse(op, scheme.has_zero_points ? "the scheme has zero points, but they are missing"
                                      : "zero points are given, but the scheme has none");
  }
  const auto require = [&](std::string_view name, DeviceTensor& part, DType dtype, const Shape& wanted) {
    if (part.element_count() == 1 && wanted.element_count() == 1) part = part.reshape(wanted);
    if (part.dtype() != dtype || part.shape() != wanted) {
      refuse(op, format("the {} are {}, but those of {}{} in this scheme are {}{}", name, to_string(part),
                        name_of(scheme.code), to_string(shape), name_of(dtype), to_string(wanted)));
    }
    if (shape.element_count() != 0 && part.device().id != parts.codes.device().id)
      refuse(op, format("the {} are on {}, but the codes are on {}", name, part.device().id, parts.codes.device().id));
  };
  require("codes", parts.codes, stored_type(scheme.code), codes_shape(shape, scheme));
  require("scales", parts.scales, scheme.scale, scales_shape(shape, scheme));
  if (parts.zero_points) require("zero points", *parts.zero_points, DType::i8, parts.scales.shape());
  return HeldParts::hold(shape, std::move(parts));
}

DeviceTensor from_parts(const Shape& shape, Parts parts) { return assemble("from_parts", shape, std::move(parts)); }

const Parts& parts_of(const DeviceTensor& x) { return parts_for("parts_of", "the tensor", x); }

const Parts& require_quantised(const ComputeClient& client, std::string_view op, std::string_view name,
                               const DeviceTensor& x) {
  const Parts& parts = parts_for(op, name, x);
  if (x.element_count() != 0 && x.device().id != client.device().id) {
    refuse(op,
           format("{}, {}, is on {}, but the client is on {}", name, to_string(x), x.device().id, client.device().id));
  }
  return parts;
}

void require_apart_from(std::string_view op, const DeviceTensor& out, const Parts& parts) {
  require_apart(op, "the output", out, "the codes", parts.codes);
  require_apart(op, "the output", out, "the scales", parts.scales);
  if (parts.zero_points) require_apart(op, "the output", out, "the zero points", *parts.zero_points);
}

}  // namespace ruda::quant
