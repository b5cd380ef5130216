#pragma once

#include <string>

#include <ruda/dsl/item_tensor.hpp>

namespace ruda::prim {

/// A number, a `Vector` or a struct on the host. A kernel takes it as an argument, so a new value compiles nothing.
/// A number takes the type that the op needs. It is rounded for a float, and refused if an integer cannot hold it.
class Value {
 public:
  template <class T>
    requires HasDType<T> || ruda::detail::IsVector<T> || ruda::detail::Described<T>
  Value(const T& item) : type_(ItemType::of<T>()), bytes_(reinterpret_cast<const char*>(&item), sizeof(T)) {}

  const ItemType& type() const { return type_; }
  std::string_view bytes() const { return bytes_; }

 private:
  ItemType type_;
  std::string bytes_;
};

}  // namespace ruda::prim
