#pragma once

#include <string>

#include <ruda/dsl/val.hpp>

namespace ruda {

namespace detail {

Handle call_ptx(std::string_view ptx, std::string_view name, ir::Type result, std::span<const ir::Type> types,
                std::span<const Handle> arguments, Where where);

}  // namespace detail

template <class Signature>
class PtxFunction;

/// A `__device__` function that another compiler has turned into PTX, for kernels to call. It takes and gives scalars
/// and vectors, and a pointer is a `u64` from `address_of`. What it does is not checked. The CPU device cannot run it:
/// give that another way with `if_target(Feature::inline_ptx, ...)`.
template <class Result, class... Parameters>
class PtxFunction<Result(Parameters...)> {
  static_assert((detail::Primitive<Parameters> && ...) && (std::is_void_v<Result> || detail::Primitive<Result>),
                "ruda: a PtxFunction takes and gives scalars and Vectors; pass a pointer or a struct as a u64 from "
                "address_of");

 public:
  /// `ptx` is the text of a whole module. A call is a `TraceError` if that has no function of this name and these
  /// sizes.
  PtxFunction(std::string ptx, std::string name) : ptx_(std::move(ptx)), name_(std::move(name)) {}

  auto operator()(const Val<Parameters>&... arguments, detail::Where where = detail::Where::current()) const {
    const std::array<ir::Type, sizeof...(Parameters)> types{detail::type_of<Parameters>...};
    const std::array<detail::Handle, sizeof...(Parameters)> handles{arguments.handles()[0]...};
    if constexpr (std::is_void_v<Result>) {
      detail::call_ptx(ptx_, name_, {}, types, handles, where);
    } else {
      return Val<Result>(detail::Adopt{},
                         {detail::call_ptx(ptx_, name_, detail::type_of<Result>, types, handles, where)});
    }
  }

 private:
  std::string ptx_;
  std::string name_;
};

}  // namespace ruda
