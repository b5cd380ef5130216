#pragma once

#include <ruda/ruprim/operator.hpp>

// Scans and segmented reductions, each in one pass over memory. They take a `DeviceTensor` with any strides, or a
// `Buffer` of any items. Each call is queued on the client's stream, and gives the same bits every time for the same
// layout on one device. Each throws `ArgumentError`, with nothing written, if shapes, types or devices do not match.
namespace ruda::prim {

/// How a kernel divides its work, for tuning. Zero leaves the choice to the library.
struct ScanTiling {
  u32 units = 0;       ///< In a group: a multiple of 32.
  u32 items = 0;       ///< For each unit, up to 64. A group has at most 16,384.
  u32 min_groups = 0;  ///< Leave registers for this many on a multiprocessor.
};

struct ScanOptions {
  int axis = -1;

  /// From the last item to the first.
  bool reverse = false;

  /// Starts anew at each of these offsets along the axis: a vector of integers that rise or stay, from 0 to the axis's
  /// length. Other offsets make the client's next wait throw `AssertionError`.
  std::optional<DeviceTensor> segments{};

  ScanTiling tiling{};
};

/// `out[i]` becomes the items up to `x[i]`, combined. Numbers convert as by `cast`: to the type of a lambda's
/// parameters, or for any other `Operator` to that of `out`, which then computes halves in `f32`. `out` may overlap `x`
/// in any way.
void inclusive_scan_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out,
                         const Operator& op = Operator::sum, const ScanOptions& options = {});

/// The same for the items before `x[i]`. The first result is the operator's identity.
void exclusive_scan_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out,
                         const Operator& op = Operator::sum, const ScanOptions& options = {});

/// Along `axis`, `out[s]` becomes the items from `offsets[s]` up to `offsets[s + 1]`, combined, or the operator's
/// identity if there are none. The offsets are as for `ScanOptions::segments`. The time does not depend on how evenly
/// they are spread.
void segmented_reduce_into(const ComputeClient& client, const ItemTensor& x, const DeviceTensor& offsets,
                           const ItemTensor& out, const Operator& op = Operator::sum, int axis = -1);

namespace detail {

/// The type that a lambda gives. As in NumPy, a sum or product of bools or integers has 64 bits.
ItemType combined_type(const ItemType& type, const Operator& op);

/// The same, but a `Buffer` keeps its type.
template <ItemHolder X>
ItemType result_type(const X& x, const Operator& op) {
  const ItemType type = ItemTensor(x).type();
  return ruda::detail::is_buffer<X> ? type : combined_type(type, op);
}

Shape shape_of_segments(const ItemTensor& x, const DeviceTensor& offsets, int axis);

}  // namespace detail

// These give a new `DeviceTensor` for a `DeviceTensor`, in which a sum or product of bools or integers has 64 bits, and
// a new `Buffer<T>` for a `Buffer<T>`.

template <ItemHolder X>
X inclusive_scan(const ComputeClient& client, const X& x, const Operator& op = Operator::sum,
                 const ScanOptions& options = {}) {
  const ItemTensor out = ItemTensor::empty(client, ItemTensor(x).shape(), detail::result_type(x, op));
  inclusive_scan_into(client, x, out, op, options);
  return out.as<X>();
}

template <ItemHolder X>
X exclusive_scan(const ComputeClient& client, const X& x, const Operator& op = Operator::sum,
                 const ScanOptions& options = {}) {
  const ItemTensor out = ItemTensor::empty(client, ItemTensor(x).shape(), detail::result_type(x, op));
  exclusive_scan_into(client, x, out, op, options);
  return out.as<X>();
}

template <ItemHolder X>
X segmented_reduce(const ComputeClient& client, const X& x, const DeviceTensor& offsets,
                   const Operator& op = Operator::sum, int axis = -1) {
  const ItemTensor out =
      ItemTensor::empty(client, detail::shape_of_segments(x, offsets, axis), detail::result_type(x, op));
  segmented_reduce_into(client, x, offsets, out, op, axis);
  return out.as<X>();
}

}  // namespace ruda::prim
