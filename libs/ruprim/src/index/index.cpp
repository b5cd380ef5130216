#include <ruda/ruprim/index.hpp>

#include <algorithm>

#include "index/lookup.hpp"
#include "map/codes.hpp"

namespace ruda::prim {

using namespace walk;

namespace {

/// How an index addresses a tensor: the three ways of `gather`, `index_select` and `gather_nd`.
class Addressing {
 public:
  enum class Way : u8 { elements, slices, points };

  Addressing(const ComputeClient& client, std::string_view name, Way way, const DeviceTensor& x, int axis,
             const DeviceTensor& index)
      : op(name), way_(way), axis_(way == Way::points ? 0 : require_axis(op, x, axis)) {
    require_on(client, op, "the tensor", x);
    require_on(client, op, "the index", index);
    if (!is_integer(index.dtype())) refuse(op, format("the index is {}, but must hold integers", to_string(index)));
    way == Way::elements ? address_elements(x, index) : address_slices(x, index);
  }

  Lookup lookup(const DeviceTensor& moved, const DeviceTensor& x, const DeviceTensor& index, Role role) const {
    Lookup lookup(op, shape, moved, x, role);
    Walk& walk = lookup.walk;
    // The axes of the tensor after those that are indexed are the last of the walk.
    const usize after = x.rank() - axis_ - indexed_axes_;
    for (usize axis = 0; axis < axis_; ++axis) lookup.follow(axis, axis);
    for (usize axis = 1; axis <= after; ++axis) lookup.follow(walk.rank - axis, x.rank() - axis);
    for (usize i = 0; i < indexed_axes_; ++i) {
      Operand& operand = walk.add(Role::input, way_ == Way::points ? index.select(-1, i) : index, index.dtype());
      if (way_ != Way::elements)
        std::rotate(operand.strides.begin(), operand.strides.begin() + after, operand.strides.begin() + walk.rank);
      lookup.index_along(axis_ + i);
    }
    return lookup;
  }

  std::string_view op;
  Shape shape;

 private:
  void address_elements(const DeviceTensor& x, const DeviceTensor& index) {
    bool fits = index.rank() == x.rank();
    for (usize axis = 0; fits && axis < x.rank(); ++axis)
      fits = axis == axis_ || index.shape()[axis] <= x.shape()[axis];
    if (!fits) {
      refuse(op, format("the index {} must have the rank of {}, and be no longer along any axis but {}",
                        to_string(index), to_string(x), axis_));
    }
    shape = index.shape();
  }

  void address_slices(const DeviceTensor& x, const DeviceTensor& index) {
    std::span<const usize> entries = index.shape();
    if (way_ == Way::points) {
      if (entries.empty() || entries.back() > x.rank()) {
        refuse(op, format("the last axis of the index {} must have at most one element for each axis of {}",
                          to_string(index), to_string(x)));
      }
      indexed_axes_ = entries.back();
      entries = entries.first(entries.size() - 1);
    }
    if (x.rank() - indexed_axes_ + entries.size() > ir::max_rank)
      refuse(op, format("indexing {} by {} gives more than {} axes", to_string(x), to_string(index), ir::max_rank));
    const std::span<const usize> all = x.shape();
    for (const std::span<const usize> part : {all.first(axis_), entries, all.subspan(axis_ + indexed_axes_)}) {
      for (const usize extent : part) shape.push_back(extent);
    }
  }

  Way way_;
  usize axis_;
  usize indexed_axes_ = 1;
};

using Way = Addressing::Way;

DeviceTensor read(const ComputeClient& client, std::string_view op, Way way, const DeviceTensor& x, int axis,
                  const DeviceTensor& index) {
  const Addressing addressing(client, op, way, x, axis, index);
  DeviceTensor result = client.empty_tensor(addressing.shape, x.dtype());
  Lookup lookup = addressing.lookup(result, x, index, Role::table);
  lookup.widen();
  lookup.add_axes();
  run(client, lookup.walk, read_code(lookup), Share::points);
  return result;
}

void write(const ComputeClient& client, std::string_view op, Way way, bool adds, const DeviceTensor& to, int axis,
           const DeviceTensor& index, const DeviceTensor& values, const ScatterOptions& options) {
  const Addressing addressing(client, op, way, to, axis, index);
  const DType dtype = to.dtype();
  require_output(client, op, "the destination", to);
  require_on(client, op, "the values", values);
  if (values.dtype() != dtype || !broadcasts_to(values.shape(), addressing.shape)) {
    refuse(op, format("the values are {}, but must hold {} and broadcast to {}", to_string(values), name_of(dtype),
                      to_string(addressing.shape)));
  }
  if (adds && is_storage_format(dtype))
    refuse(op, format("the destination is {}, which has no arithmetic", to_string(to)));

  const auto apart = [&](const DeviceTensor& x) { return library::may_overlap(x, to) ? set_aside(client, x) : x; };
  Lookup lookup = addressing.lookup(apart(values), to, apart(index), Role::written_table);
  if (lookup.walk.count() == 0) return;
  const bool has_atomics = is_float(real_dtype(dtype)) || size_of(dtype) >= 4;
  // Sums of integers are the same in any order.
  const bool sorts = adds && !is_float(real_dtype(dtype)) ? !has_atomics : options.deterministic;
  if (!adds && !sorts) {
    lookup.widen();
  } else if (!sorts && (dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16)) {
    // An older GPU would split a vector, and each piece would then touch more lines.
    const DeviceInfo& device = library::device_of(client);
    lookup.vectorise(device.is_gpu() && device.compute_capability < 90 ? sizeof(f32) : codegen::vector_alignment);
  } else if (!adds || is_integer(dtype)) {
    // Not widened, because that reorders the points, and the last must stay the last.
    lookup.walk.operands[Lookup::values].type = lookup.walk.operands[Lookup::table].type = carrier_of(size_of(dtype));
  }
  lookup.add_axes();
  sorts ? write_sorted(client, lookup, adds) : run(client, lookup.walk, write_code(lookup, adds), Share::points);
}

}  // namespace

DeviceTensor gather(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index) {
  return read(client, "gather", Way::elements, x, axis, index);
}

DeviceTensor index_select(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index) {
  return read(client, "index_select", Way::slices, x, axis, index);
}

DeviceTensor gather_nd(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& index) {
  return read(client, "gather_nd", Way::points, x, 0, index);
}

void scatter(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
             const DeviceTensor& values, const ScatterOptions& options) {
  write(client, "scatter", Way::elements, false, to, axis, index, values, options);
}

void scatter_add(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
                 const DeviceTensor& values, const ScatterOptions& options) {
  write(client, "scatter_add", Way::elements, true, to, axis, index, values, options);
}

void index_assign(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
                  const DeviceTensor& values, const ScatterOptions& options) {
  write(client, "index_assign", Way::slices, false, to, axis, index, values, options);
}

void index_add(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
               const DeviceTensor& values, const ScatterOptions& options) {
  write(client, "index_add", Way::slices, true, to, axis, index, values, options);
}

void scatter_nd(const ComputeClient& client, const DeviceTensor& to, const DeviceTensor& index,
                const DeviceTensor& values, const ScatterOptions& options) {
  write(client, "scatter_nd", Way::points, false, to, 0, index, values, options);
}

void scatter_nd_add(const ComputeClient& client, const DeviceTensor& to, const DeviceTensor& index,
                    const DeviceTensor& values, const ScatterOptions& options) {
  write(client, "scatter_nd_add", Way::points, true, to, 0, index, values, options);
}

}  // namespace ruda::prim
