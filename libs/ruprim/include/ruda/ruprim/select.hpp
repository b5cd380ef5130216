#pragma once

#include <variant>

#include <ruda/ruprim/scan.hpp>

// Ops that keep some items, in their order. They read a `DeviceTensor` of any shape and strides in row-major order, or
// a `Buffer` of any items. Each throws `ArgumentError`, with nothing written, if shapes, types or devices do not match,
// or an output overlaps an input.
//
// An op whose name ends in `_into` makes one pass and never waits. Its outputs are vectors of any length, and get as
// many results as fit. It returns how many there are, fitting or not, as an `i64` tensor of no axes. The others count
// first and wait for that, so that their results have the right size.
namespace ruda::prim {

/// Which items to keep.
class Selector {
 public:
  /// Those for which a lambda gives true. Numbers convert to its parameter's type as by `cast`.
  template <class F>
    requires std::is_convertible_v<F, TracedFunction>
  Selector(F predicate) : test_(TracedFunction(std::move(predicate))) {}

  /// Those where a tensor of numbers, broadcast to the items' shape, is not zero.
  template <ItemHolder Mask>
  Selector(const Mask& mask) : test_(ItemTensor(mask)) {}

  const std::variant<TracedFunction, ItemTensor>& test() const { return test_; }

 private:
  std::variant<TracedFunction, ItemTensor> test_;
};

/// A lambda that says whether two neighbours belong to one run. Without one, they do if all their fields are `==`.
using Equality = std::optional<TracedFunction>;

template <class Items>
struct Partitioned {
  Items items;         ///< Those that were selected, and then the others.
  DeviceTensor count;  ///< Of the selected, as an `i64` tensor of no axes.
};

/// The first key of each run of equal keys, and a value for that run.
template <class Keys, class Values = DeviceTensor>
struct Runs {
  Keys keys;
  Values values;
};

DeviceTensor select_into(const ComputeClient& client, const ItemTensor& x, const Selector& selector,
                         const ItemTensor& out, const ScanTiling& tiling = {});

/// As `select_into`, and the other items go to `rejected`.
DeviceTensor partition_into(const ComputeClient& client, const ItemTensor& x, const Selector& selector,
                            const ItemTensor& selected, const ItemTensor& rejected);

/// The indices of the elements that are not zero, one in each row of `out`, an `i64` matrix with `x.rank()` columns.
DeviceTensor nonzero_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out);
DeviceTensor nonzero(const ComputeClient& client, const DeviceTensor& x);

/// The first item of each run.
DeviceTensor unique_consecutive_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out,
                                     const Equality& equal = {});

/// The first item of each run, and the run's length in any integer type.
DeviceTensor run_length_encode_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& keys,
                                    const DeviceTensor& lengths, const Equality& equal = {});

/// The first key of each run, and the run's `values` combined as by `inclusive_scan_into`.
DeviceTensor reduce_by_key_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& values,
                                const ItemTensor& out_keys, const ItemTensor& out_values,
                                const Operator& op = Operator::sum, const Equality& equal = {});

/// The different real numbers in `x`, in rising order. As in NumPy, all NaNs count as one, which comes last.
DeviceTensor unique(const ComputeClient& client, const DeviceTensor& x);

/// The same, and how often each occurs, in `i64`.
Runs<DeviceTensor> unique_counts(const ComputeClient& client, const DeviceTensor& x);

namespace detail {

ItemTensor select(const ComputeClient& client, const ItemTensor& x, const Selector& selector);
Partitioned<ItemTensor> partition(const ComputeClient& client, const ItemTensor& x, const Selector& selector);
ItemTensor unique_consecutive(const ComputeClient& client, const ItemTensor& x, const Equality& equal);
Runs<ItemTensor> run_length_encode(const ComputeClient& client, const ItemTensor& x, const Equality& equal);
Runs<ItemTensor, ItemTensor> reduce_by_key(const ComputeClient& client, const ItemTensor& keys,
                                           const ItemTensor& values, const ItemType& result, const Operator& op,
                                           const Equality& equal);

}  // namespace detail

// These give a `DeviceTensor` of one axis for a `DeviceTensor`, and a `Buffer<T>` for a `Buffer<T>`.

template <ItemHolder X>
X select(const ComputeClient& client, const X& x, const Selector& selector) {
  return detail::select(client, x, selector).template as<X>();
}

/// It does not wait.
template <ItemHolder X>
Partitioned<X> partition(const ComputeClient& client, const X& x, const Selector& selector) {
  const Partitioned<ItemTensor> result = detail::partition(client, x, selector);
  return {result.items.as<X>(), result.count};
}

template <ItemHolder X>
X unique_consecutive(const ComputeClient& client, const X& x, const Equality& equal = {}) {
  return detail::unique_consecutive(client, x, equal).template as<X>();
}

/// The lengths are `i64`.
template <ItemHolder X>
Runs<X> run_length_encode(const ComputeClient& client, const X& x, const Equality& equal = {}) {
  const Runs<ItemTensor> runs = detail::run_length_encode(client, x, equal);
  return {runs.keys.as<X>(), runs.values};
}

/// The values have the type that `inclusive_scan` would give.
template <ItemHolder Keys, ItemHolder Values>
Runs<Keys, Values> reduce_by_key(const ComputeClient& client, const Keys& keys, const Values& values,
                                 const Operator& op = Operator::sum, const Equality& equal = {}) {
  const Runs<ItemTensor, ItemTensor> runs =
      detail::reduce_by_key(client, keys, values, detail::result_type(values, op), op, equal);
  return {runs.keys.as<Keys>(), runs.values.as<Values>()};
}

}  // namespace ruda::prim
