#pragma once

#include <ruda/dsl/item_tensor.hpp>
#include <ruda/ruprim/copy.hpp>

#include "common/checks.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

/// A new row-major tensor with the same items.
inline ItemTensor copy_of(const ComputeClient& client, const ItemTensor& x) {
  return {x.type(), convert(client, x.words(), x.words().dtype())};
}

/// The items in row-major order, as a contiguous vector.
inline ItemTensor flat(const ComputeClient& client, const ItemTensor& x) {
  return (x.is_contiguous() ? x : copy_of(client, x)).reshape({x.element_count()});
}

inline void require_reals(const ComputeClient& client, std::string_view op, std::string_view name,
                          const DeviceTensor& tensor) {
  require_on(client, op, name, tensor);
  if (is_complex(tensor.dtype())) refuse(op, format("{} is {}, but must hold real numbers", name, to_string(tensor)));
}

/// Throws unless `out` is of integers that can hold `most`.
inline void require_integers(std::string_view op, std::string_view name, const DeviceTensor& out, usize most) {
  if (is_integer(out.dtype()) && ruda::detail::WideInteger(most).fits(out.dtype())) return;
  refuse(op, format("{} is {}, but must be integers that can hold {}", name, to_string(out), most));
}

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
