#pragma once

#include <compare>
#include <optional>

#include <ruda/dsl/detail/layout.hpp>
#include <ruda/runtime/client.hpp>

// An item is whatever a `Val` can hold: a scalar, a `Complex`, a `Vector` or a struct. These let one compiled op take
// them all.
namespace ruda {

/// The layout of an item, as a run-time value. Two structs with the same layout have the same one.
class ItemType {
 public:
  /// One of the scalars that an item consists of.
  struct Field {
    DType dtype;
    usize offset;

    friend auto operator<=>(const Field&, const Field&) = default;
  };

  ItemType(DType dtype);

  template <class T>
  static ItemType of() {
    if constexpr (HasDType<T>) {
      return dtype_of<T>;
    } else {
      static const ItemType type(detail::leaves_of<T>(), sizeof(T), alignof(T));
      return type;
    }
  }

  /// A struct with these two members.
  static ItemType pair(const ItemType& first, const ItemType& second);

  /// A vector or a struct has none.
  std::optional<DType> dtype() const;

  /// Whether it is one field: neither complex, nor a vector, nor a struct.
  bool is_scalar() const;

  std::span<const Field> fields() const;
  usize size() const;

  /// Memory holds an item as whole words: a number's real type, or else the unsigned integer that has its alignment.
  DType word() const;
  usize word_count() const { return size() / size_of(word()); }

  /// The order means nothing, but lets a type be part of a key.
  friend auto operator<=>(const ItemType&, const ItemType&) = default;

 private:
  struct Description;

  ItemType(std::span<const detail::Leaf> leaves, usize size, usize alignment);

  const Description* description_;
};

/// "f32", or "{f32, u8}" for a vector or a struct.
std::string to_string(const ItemType& type);

/// Items on a device, with a shape: a `DeviceTensor`, or a `Buffer` of any items.
class ItemTensor {
 public:
  ItemTensor(const DeviceTensor& tensor) : type_(tensor.dtype()), words_(tensor) {}

  /// With one axis.
  template <class T>
  ItemTensor(const Buffer<T>& buffer) : ItemTensor(buffer, {buffer.size()}) {}

  /// Row-major, filling the buffer exactly.
  template <class T>
  ItemTensor(const Buffer<T>& buffer, const Shape& shape) : ItemTensor(buffer.raw(), ItemType::of<T>(), shape) {}

  ItemTensor(const RawBuffer& storage, const ItemType& type, const Shape& shape);

  /// The items in a tensor such as `words` gives. Throws `ArgumentError` if it does not hold whole items.
  ItemTensor(const ItemType& type, DeviceTensor words);

  /// Uninitialised and row-major.
  static ItemTensor empty(const ComputeClient& client, const Shape& shape, const ItemType& type);

  const ItemType& type() const { return type_; }
  Shape shape() const;
  usize rank() const { return words_.rank() - (type_.dtype() ? 0 : 1); }
  usize element_count() const { return shape().element_count(); }
  bool is_contiguous() const { return words_.is_contiguous(); }

  /// In items.
  Strides strides() const;

  /// The tensor itself if its items have a `DType`, and else their words, along one more axis at the end. It is what
  /// to copy, to test for overlap, and to pass for an `AnyArray`.
  const DeviceTensor& words() const { return words_; }

  /// As a `DeviceTensor`'s.
  ItemTensor slice(int axis, usize begin, usize end) const;
  ItemTensor reshape(const Shape& shape) const;

  /// The same items as a `DeviceTensor`, a `Buffer` or an `ItemTensor`. Throws `ArgumentError` if that cannot hold
  /// them.
  template <class Holder>
  Holder as() const {
    if constexpr (std::is_same_v<Holder, ItemTensor>) {
      return *this;
    } else if constexpr (std::is_same_v<Holder, DeviceTensor>) {
      return numbers();
    } else {
      return Holder(bytes(ItemType::of<typename Holder::value_type>()));
    }
  }

 private:
  const DeviceTensor& numbers() const;
  RawBuffer bytes(const ItemType& wanted) const;

  ItemType type_;
  DeviceTensor words_;
};

/// "f32[2, 3]", or "{f32, u8}[2, 3]".
std::string to_string(const ItemTensor& tensor);

/// What an op takes for an `ItemTensor`, and can give its result as.
template <class Holder>
concept ItemHolder = std::is_convertible_v<const Holder&, ItemTensor>;

}  // namespace ruda
