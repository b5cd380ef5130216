#pragma once

#include <ruda/dsl/function.hpp>

// Every sort is stable, and moves each element's bits unchanged. Without `less`, the keys are bools or real numbers of
// any type, -0 equals +0, and all NaNs are equal and above infinity. Keys, values and outputs are each a `DeviceTensor`
// with any strides, a `Buffer` or an `ItemTensor`. An output may overlap the inputs, and is best the input itself.
namespace ruda::prim {

/// How a radix sort divides its work, for tuning. Zero leaves a choice to the library.
struct SortTiling {
  u32 units = 0;       ///< In a group: a multiple of 32, from 256 to 1024.
  u32 items = 0;       ///< For each unit, up to 64.
  u32 min_groups = 0;  ///< How many groups a multiprocessor's registers must hold.
  u32 window = 0;      ///< How many earlier tiles a group asks for their counts at once, up to 32.

  friend auto operator<=>(const SortTiling&, const SortTiling&) = default;
};

struct SortOptions {
  int axis = -1;

  /// Equal keys still keep their order.
  bool descending = false;

  /// Integer keys can be sorted by only these bits, which saves a pass for every 8. A sign bit counts as negative.
  u32 begin_bit = 0;
  std::optional<u32> end_bit{};

  /// Sorts each segment of a vector by itself. These are 32 or 64-bit offsets that start at 0, never fall, and end at
  /// its length. Any others leave the outputs unspecified, and make the next wait throw `AssertionError`.
  std::optional<DeviceTensor> segments{};

  /// Takes two keys of any type, and says whether the first belongs before the second. If that is not a strict weak
  /// order, the results may repeat some elements and lack others.
  std::optional<TracedFunction> less{};

  SortTiling tiling{};
};

template <class Keys, class Values>
struct SortedPairs {
  Keys keys;
  Values values;
};

/// Keys, and as `i64` where each was along the axis.
template <class Keys>
struct Ranked {
  Keys keys;
  DeviceTensor indices;
};

void sort_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& sorted,
               const SortOptions& options = {});

/// Moves each value with its key. The values have the keys' shape, and any type.
void sort_pairs_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& values,
                     const ItemTensor& sorted_keys, const ItemTensor& sorted_values, const SortOptions& options = {});

/// Where along the axis each sorted key was, as integers of 32 or 64 bits. They count from the vector's start, and not
/// from a segment's.
void argsort_into(const ComputeClient& client, const ItemTensor& keys, const DeviceTensor& indices,
                  const SortOptions& options = {});

/// `sort_into` and `argsort_into` at once.
void sort_with_indices_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& sorted,
                            const DeviceTensor& indices, const SortOptions& options = {});

struct TopKOptions {
  int axis = -1;
  bool largest = true;
};

/// The first `k` keys along an axis of a descending sort, or without `largest` of an ascending one. So NaN is the
/// largest, and the lowest index wins a tie.
Ranked<DeviceTensor> top_k(const ComputeClient& client, const DeviceTensor& keys, usize k,
                           const TopKOptions& options = {});

// The same with new row-major results.

namespace detail {

template <ItemHolder Holder>
Holder empty_like(const ComputeClient& client, const Holder& holder) {
  const ItemTensor& items = holder;
  return ItemTensor::empty(client, items.shape(), items.type()).as<Holder>();
}

}  // namespace detail

template <ItemHolder Keys>
Keys sort(const ComputeClient& client, const Keys& keys, const SortOptions& options = {}) {
  Keys sorted = detail::empty_like(client, keys);
  sort_into(client, keys, sorted, options);
  return sorted;
}

template <ItemHolder Keys, ItemHolder Values>
SortedPairs<Keys, Values> sort_pairs(const ComputeClient& client, const Keys& keys, const Values& values,
                                     const SortOptions& options = {}) {
  SortedPairs<Keys, Values> sorted{detail::empty_like(client, keys), detail::empty_like(client, values)};
  sort_pairs_into(client, keys, values, sorted.keys, sorted.values, options);
  return sorted;
}

/// As `i64`.
DeviceTensor argsort(const ComputeClient& client, const ItemTensor& keys, const SortOptions& options = {});

template <ItemHolder Keys>
Ranked<Keys> sort_with_indices(const ComputeClient& client, const Keys& keys, const SortOptions& options = {}) {
  Ranked<Keys> sorted{detail::empty_like(client, keys), client.empty_tensor(ItemTensor(keys).shape(), DType::i64)};
  sort_with_indices_into(client, keys, sorted.keys, sorted.indices, options);
  return sorted;
}

}  // namespace ruda::prim
