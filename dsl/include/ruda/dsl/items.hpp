#pragma once

#include <ruda/dsl/dynamic.hpp>
#include <ruda/dsl/item_tensor.hpp>

// Traced items whose type is a run-time value: what `AnyVal` is to scalars.
namespace ruda {

/// A traced item, as one scalar for each field of its type. Assigning gives the name another value, and stores nothing.
class AnyItem {
 public:
  AnyItem(const AnyVal& scalar) : type_(scalar.dtype()), fields_{scalar} {}

  template <detail::Traced A>
  AnyItem(const A& value, detail::Where where = detail::Where::current())
      : AnyItem(ItemType::of<detail::ValueOf<A>>(), detail::leaves_of<detail::ValueOf<A>>(), value.handles(), where) {}

  /// The fields convert as by `cast`.
  AnyItem(const ItemType& type, std::span<const AnyVal> fields, detail::Where where = detail::Where::current());

  /// An item of `ItemType::pair`.
  static AnyItem pair(const AnyItem& first, const AnyItem& second);

  const ItemType& type() const { return type_; }
  const std::vector<AnyVal>& fields() const { return fields_; }

  /// A number converts as by `cast`. Anything else must have that type already.
  AnyItem to(const ItemType& type, detail::Where where = detail::Where::current()) const;

  template <class T>
  Val<T> to(detail::Where where = detail::Where::current()) const {
    detail::Handles<T> handles{};
    to(ItemType::of<T>(), where).assemble(detail::leaves_of<T>(), handles, where);
    return {detail::Adopt{}, handles};
  }

  /// Its bytes as `count` words of an unsigned integer type, with zeros for padding and after its end, and the inverse.
  std::vector<AnyVal> to_words(DType word, usize count, detail::Where where = detail::Where::current()) const;
  static AnyItem from_words(const ItemType& type, std::span<const AnyVal> words,
                            detail::Where where = detail::Where::current());

 private:
  AnyItem(const ItemType& type, std::span<const detail::Leaf> leaves, std::span<const detail::Handle> handles,
          detail::Where where);

  void assemble(std::span<const detail::Leaf> leaves, std::span<detail::Handle> handles, detail::Where where) const;

  ItemType type_;
  std::vector<AnyVal> fields_;
};

/// As on `Val`s.
AnyItem select(const Val<bool>& condition, const AnyItem& a, const AnyItem& b,
               detail::Where where = detail::Where::current());
AnyItem plane_shuffle(const AnyItem& value, const detail::Index& lane);
AnyItem plane_shuffle_xor(const AnyItem& value, const detail::Index& mask);
AnyItem plane_shuffle_up(const AnyItem& value, const detail::Index& distance);
AnyItem plane_shuffle_down(const AnyItem& value, const detail::Index& distance);

/// A variable that holds an item. Copying gives another name for it.
class AnyItemVar {
 public:
  /// Starts with all bits clear.
  explicit AnyItemVar(const ItemType& type, detail::Where where = detail::Where::current());
  explicit AnyItemVar(const AnyItem& initial, detail::Where where = detail::Where::current());

  AnyItem get(detail::Where where = detail::Where::current()) const;

  /// Converts as `AnyItem::to` does.
  void set(const AnyItem& value, detail::Where where = detail::Where::current()) const;

 private:
  ItemType type_;
  std::vector<AnyVar> fields_;
};

/// An `Array` of items. Copying gives another name for it.
class AnyArray {
 public:
  /// Parameters. Each takes the `words` of a contiguous `ItemTensor`, or a `Buffer`.
  static AnyArray input(Parameters& parameters, const ItemType& type, std::string_view name,
                        detail::Where where = detail::Where::current());
  static AnyArray output(Parameters& parameters, const ItemType& type, std::string_view name,
                         detail::Where where = detail::Where::current());

  /// As `Shared<T>(size, name)`.
  static AnyArray shared(const ItemType& type, usize size, std::string_view name = {},
                         detail::Where where = detail::Where::current());

  const ItemType& type() const { return type_; }
  Val<usize> len(detail::Where where = detail::Where::current()) const { return bytes().len(where); }

  AnyItem load(const detail::Index& index) const { return load(index, 1)[0]; }

  /// Converts as `AnyItem::to` does.
  void store(const detail::Index& index, const AnyItem& item) const { store(index, {&item, 1}); }

  /// Neighbours from `index` on. They move 16 bytes at a time where `index` is visibly a multiple of that.
  std::vector<AnyItem> load(const detail::Index& index, usize count) const;
  void store(const detail::Index& index, std::span<const AnyItem> items) const;

  /// As an `Array`'s.
  AnyArray slice(const detail::Index& begin, const detail::Index& end) const {
    return {bytes().slice(begin, end).handle(), type_};
  }
  AnyArray with_cache(Cache cache, detail::Where where = detail::Where::current()) const {
    return {bytes().with_cache(cache, where).handle(), type_};
  }

  /// The element at `index` as the place of an asynchronous copy. It is not read.
  Val<u8> place(const detail::Index& index) const { return bytes()[index]; }

  /// The array itself, which must hold `T`, or its atomic form for `Atomic<T>`.
  template <class T>
  Array<T> as(detail::Where where = detail::Where::current()) const {
    require(ItemType::of<detail::Stored<T>>(), where);
    return {detail::Adopt{}, handle_};
  }

 private:
  AnyArray(detail::Handle handle, const ItemType& type) : handle_(handle), type_(type) {}

  /// For what does not depend on the type of the elements.
  Array<u8> bytes() const { return {detail::Adopt{}, handle_}; }

  void require(const ItemType& type, detail::Where where) const;

  detail::Handle handle_;
  ItemType type_;
};

}  // namespace ruda
