#include <ruda/dsl/item_tensor.hpp>

#include <algorithm>
#include <mutex>
#include <set>

#include <ruda/ir/error.hpp>

#include "support/format.hpp"

namespace ruda {

using detail::fail;

struct ItemType::Description {
  std::vector<Field> fields;
  usize size;
  DType word;
  std::optional<DType> dtype;

  friend auto operator<=>(const Description&, const Description&) = default;

  /// The one copy of an equal description. It is never freed, so that global objects can hold types.
  static const Description* shared(Description description) {
    static std::mutex mutex;
    static auto* const known = new std::set<Description>;
    const std::scoped_lock lock(mutex);
    return &*known->insert(std::move(description)).first;
  }
};

namespace {

constexpr usize round_up(usize value, usize multiple) { return (value + multiple - 1) / multiple * multiple; }

Shape with_words(Shape shape, const ItemType& type) {
  if (!type.dtype()) shape.push_back(type.word_count());
  return shape;
}

}  // namespace

ItemType::ItemType(DType dtype) {
  static const auto numbers = [] {
    std::array<const Description*, static_cast<usize>(DType::complex128) + 1> all{};
    for (usize i = 0; i < all.size(); ++i) {
      const auto number = static_cast<DType>(i);
      const DType part = real_dtype(number);
      std::vector<Field> fields{{part, 0}};
      if (is_complex(number)) fields.push_back({part, size_of(part)});
      all[i] = Description::shared({fields, size_of(number), part, number});
    }
    return all;
  }();
  description_ = numbers.at(static_cast<usize>(dtype));
}

ItemType::ItemType(std::span<const detail::Leaf> leaves, usize size, usize alignment) {
  std::vector<Field> fields;
  for (const auto& [type, offset] : leaves) {
    for (usize lane = 0; lane < type.lanes; ++lane) fields.push_back({type.dtype, offset + lane * size_of(type.dtype)});
  }
  description_ = Description::shared({fields, size, detail::integer_dtype(std::min<usize>(alignment, 8), false), {}});
}

ItemType ItemType::pair(const ItemType& first, const ItemType& second) {
  const usize start = round_up(first.size(), size_of(second.word()));
  const usize alignment = std::max(size_of(first.word()), size_of(second.word()));
  std::vector<detail::Leaf> leaves;
  for (const Field& field : first.fields()) leaves.push_back({ir::Type::of(field.dtype), field.offset});
  for (const Field& field : second.fields()) leaves.push_back({ir::Type::of(field.dtype), start + field.offset});
  return {leaves, round_up(start + second.size(), alignment), alignment};
}

std::optional<DType> ItemType::dtype() const { return description_->dtype; }
bool ItemType::is_scalar() const { return description_->dtype == description_->word; }
std::span<const ItemType::Field> ItemType::fields() const { return description_->fields; }
usize ItemType::size() const { return description_->size; }
DType ItemType::word() const { return description_->word; }

std::string to_string(const ItemType& type) {
  if (const std::optional<DType> dtype = type.dtype()) return std::string(name_of(*dtype));
  std::vector<std::string> names;
  for (const ItemType::Field& field : type.fields()) names.emplace_back(name_of(field.dtype));
  return detail::format("{{{}}}", detail::join(names));
}

ItemTensor::ItemTensor(const RawBuffer& storage, const ItemType& type, const Shape& shape)
    : type_(type), words_(storage, type.dtype().value_or(type.word()), with_words(shape, type)) {}

ItemTensor::ItemTensor(const ItemType& type, DeviceTensor words) : type_(type), words_(std::move(words)) {
  bool is_whole = words_.dtype() == type.dtype().value_or(type.word());
  if (!type.dtype()) {
    const usize count = type.word_count();
    is_whole = is_whole && words_.rank() != 0 && words_.shape()[-1] == count;
    for (usize axis = 0; is_whole && words_.element_count() != 0 && axis < words_.rank(); ++axis) {
      const i64 stride = words_.strides()[axis];
      is_whole = words_.shape()[axis] == 1 || (axis == rank() ? stride == 1 : stride % static_cast<i64>(count) == 0);
    }
  }
  if (is_whole) return;
  fail<ArgumentError>("ItemTensor: {} with strides {} does not hold whole items of {}", to_string(words_),
                      to_string(words_.strides()), to_string(type));
}

ItemTensor ItemTensor::empty(const ComputeClient& client, const Shape& shape, const ItemType& type) {
  return {type, client.empty_tensor(with_words(shape, type), type.dtype().value_or(type.word()))};
}

Shape ItemTensor::shape() const { return Shape(std::span(words_.shape().begin(), rank())); }

Strides ItemTensor::strides() const {
  const i64 count = type_.dtype() ? 1 : static_cast<i64>(type_.word_count());
  Strides strides;
  for (usize axis = 0; axis < rank(); ++axis) strides.push_back(words_.strides()[axis] / count);
  return strides;
}

ItemTensor ItemTensor::slice(int axis, usize begin, usize end) const {
  const int axes = static_cast<int>(rank());
  if (axis < -axes || axis >= axes) fail<ArgumentError>("slice: {} has no axis {}", to_string(*this), axis);
  return {type_, words_.slice(axis < 0 ? axis + axes : axis, begin, end)};
}

ItemTensor ItemTensor::reshape(const Shape& shape) const { return {type_, words_.reshape(with_words(shape, type_))}; }

const DeviceTensor& ItemTensor::numbers() const {
  if (!type_.dtype()) fail<ArgumentError>("ItemTensor: a DeviceTensor cannot hold {}; use a Buffer", to_string(*this));
  return words_;
}

RawBuffer ItemTensor::bytes(const ItemType& wanted) const {
  if (wanted != type_ || !is_contiguous()) {
    fail<ArgumentError>("ItemTensor: a Buffer of {} cannot hold {} with strides {}", to_string(wanted),
                        to_string(*this), to_string(strides()));
  }
  return words_.storage().slice(words_.offset(), words_.offset() + words_.element_count(), size_of(words_.dtype()));
}

std::string to_string(const ItemTensor& tensor) { return to_string(tensor.type()) + to_string(tensor.shape()); }

}  // namespace ruda
