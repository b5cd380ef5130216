#include <ruda/dsl/items.hpp>

#include <algorithm>

#include <ruda/dsl/position.hpp>

#include "support/format.hpp"

namespace ruda {

using namespace detail;
using ir::Op;

namespace {

DType bits_of(DType dtype) { return integer_dtype(size_of(dtype), false); }

AnyVal operate(Op op, DType result, std::initializer_list<Handle> operands, Where where, ir::Attrs attrs = {}) {
  return {Adopt{}, trace::emit(op, ir::Type::of(result), operands, where, attrs), result};
}

/// Between a scalar and the unsigned integer of its size, either way.
AnyVal reinterpret(const AnyVal& value, DType dtype, Where where) {
  if (value.dtype() == dtype || value.dtype() == DType::boolean || dtype == DType::boolean)
    return value.to(dtype, where);
  return operate(Op::bit_cast, dtype, {value.handle()}, where);
}

/// `value` as a `result`, moved up by `bytes`, or down if they are negative.
AnyVal shifted(const AnyVal& value, DType result, i64 bytes, Where where) {
  if (bytes == 0) return value.to(result, where);
  const AnyVal moved = bytes > 0 ? value.to(result, where) : value;
  const Handle bits = trace::integer(moved.dtype(), 8 * std::abs(bytes), where);
  return operate(bytes > 0 ? Op::shl : Op::shr, moved.dtype(), {moved.handle(), bits}, where).to(result, where);
}

/// Unsigned integers at byte offsets.
using Pieces = std::vector<std::pair<AnyVal, usize>>;

/// The unsigned integer at `offset` among the pieces.
AnyVal cut(const Pieces& pieces, DType dtype, usize offset, Where where) {
  std::optional<AnyVal> bits;
  for (const auto& [piece, start] : pieces) {
    if (start >= offset + size_of(dtype) || start + size_of(piece.dtype()) <= offset) continue;
    const AnyVal part = shifted(piece, dtype, static_cast<i64>(start - offset), where);
    bits = bits ? operate(Op::bit_or, dtype, {bits->handle(), part.handle()}, where) : part;
  }
  return bits ? *bits : AnyVal(Adopt{}, trace::integer(dtype, 0, where), dtype);
}

AnyItem shuffle_item(ir::Shuffle mode, const AnyItem& value, const Index& lane) {
  // A distance too large for 32 bits must stay out of range.
  const Handle limit = trace::integer(DType::u64, plane_size, lane.where);
  const Handle source =
      operate(mode == ir::Shuffle::index ? Op::rem : Op::min, DType::u64, {lane.handle, limit}, lane.where)
          .to(DType::u32, lane.where)
          .handle();
  std::vector<AnyVal> fields;
  for (const AnyVal& field : value.fields()) {
    fields.push_back(
        operate(Op::plane_shuffle, field.dtype(), {field.handle(), source}, lane.where, {static_cast<u64>(mode)}));
  }
  return {value.type(), fields, lane.where};
}

ir::Type memory_type(const ItemType& type, ir::Kind kind, bool writable) {
  return {kind, type.word(), static_cast<u16>(type.word_count()), 1, writable};
}

bool has_padding(const ItemType& type) {
  usize used = 0;
  for (const ItemType::Field& field : type.fields()) used += size_of(field.dtype);
  return used != type.size();
}

/// `count` words from an element on, in pieces that are each one IR vector.
std::vector<Leaf> word_runs(DType word, usize count) {
  std::vector<Leaf> runs;
  for (usize first = 0; first < count; first += ir::max_vector_lanes)
    runs.push_back({ir::Type::of(word, std::min<usize>(count - first, ir::max_vector_lanes)), first * size_of(word)});
  return runs;
}

std::vector<Handle> load_leaves(Handle memory, const Index& index, std::span<const Leaf> leaves) {
  std::vector<Handle> values(leaves.size());
  trace::load(memory, {&index.handle, 1}, leaves, values, ir::Check::launch, index.where);
  return values;
}

std::vector<AnyVal> lanes_of(std::span<const Leaf> leaves, std::span<const Handle> handles, Where where) {
  std::vector<AnyVal> lanes;
  for (usize i = 0; i < leaves.size(); ++i) {
    for (usize lane = 0; lane < leaves[i].type.lanes; ++lane)
      lanes.emplace_back(Adopt{}, trace::extract(handles[i], lane, where), leaves[i].type.dtype);
  }
  return lanes;
}

/// The inverse of `lanes_of`.
void join_lanes(std::span<const AnyVal> lanes, std::span<const Leaf> leaves, std::span<Handle> handles, Where where) {
  for (usize i = 0; i < leaves.size(); ++i) {
    std::vector<Handle> parts;
    for (const AnyVal& lane : lanes.first(leaves[i].type.lanes)) parts.push_back(lane.handle());
    handles[i] = trace::vector(leaves[i].type, parts, where);
    lanes = lanes.subspan(parts.size());
  }
}

}  // namespace

AnyItem::AnyItem(const ItemType& type, std::span<const AnyVal> fields, Where where) : type_(type) {
  if (fields.size() != type.fields().size())
    trace::refuse(format("{} has {} fields, not {}", to_string(type), type.fields().size(), fields.size()), where);
  for (usize i = 0; i < fields.size(); ++i) fields_.push_back(fields[i].to(type.fields()[i].dtype, where));
}

AnyItem::AnyItem(const ItemType& type, std::span<const Leaf> leaves, std::span<const Handle> handles, Where where)
    : type_(type), fields_(lanes_of(leaves, handles, where)) {}

AnyItem AnyItem::pair(const AnyItem& first, const AnyItem& second) {
  AnyItem both = first;
  both.type_ = ItemType::pair(first.type_, second.type_);
  both.fields_.insert(both.fields_.end(), second.fields_.begin(), second.fields_.end());
  return both;
}

AnyItem AnyItem::to(const ItemType& type, Where where) const {
  if (type == type_) return *this;
  if (!type.dtype() || !type_.dtype() || type.fields().size() < fields_.size())
    trace::refuse(format("{} does not convert to {}", to_string(type_), to_string(type)), where);
  std::vector<AnyVal> parts = fields_;
  if (parts.size() < type.fields().size()) parts.emplace_back(Val<f32>(0, where));
  return {type, parts, where};
}

void AnyItem::assemble(std::span<const Leaf> leaves, std::span<Handle> handles, Where where) const {
  join_lanes(fields_, leaves, handles, where);
}

std::vector<AnyVal> AnyItem::to_words(DType word, usize count, Where where) const {
  Pieces pieces;
  for (usize i = 0; i < fields_.size(); ++i)
    pieces.emplace_back(reinterpret(fields_[i], bits_of(fields_[i].dtype()), where), type_.fields()[i].offset);
  std::vector<AnyVal> words;
  while (words.size() < count) words.push_back(cut(pieces, word, words.size() * size_of(word), where));
  return words;
}

AnyItem AnyItem::from_words(const ItemType& type, std::span<const AnyVal> words, Where where) {
  Pieces pieces;
  for (const AnyVal& word : words) pieces.emplace_back(word, pieces.size() * size_of(word.dtype()));
  std::vector<AnyVal> fields;
  for (const auto& [dtype, offset] : type.fields())
    fields.push_back(reinterpret(cut(pieces, bits_of(dtype), offset, where), dtype, where));
  return {type, fields, where};
}

AnyItem select(const Val<bool>& condition, const AnyItem& a, const AnyItem& b, Where where) {
  if (a.type() != b.type())
    trace::refuse(format("select cannot choose between {} and {}", to_string(a.type()), to_string(b.type())), where);
  std::vector<AnyVal> fields;
  for (usize i = 0; i < a.fields().size(); ++i) {
    fields.push_back(operate(Op::select, a.fields()[i].dtype(),
                             {condition.handles()[0], a.fields()[i].handle(), b.fields()[i].handle()}, where));
  }
  return {a.type(), fields, where};
}

AnyItem plane_shuffle(const AnyItem& value, const Index& lane) { return shuffle_item(ir::Shuffle::index, value, lane); }

AnyItem plane_shuffle_xor(const AnyItem& value, const Index& mask) {
  return shuffle_item(ir::Shuffle::butterfly, value, mask);
}

AnyItem plane_shuffle_up(const AnyItem& value, const Index& distance) {
  return shuffle_item(ir::Shuffle::up, value, distance);
}

AnyItem plane_shuffle_down(const AnyItem& value, const Index& distance) {
  return shuffle_item(ir::Shuffle::down, value, distance);
}

AnyItemVar::AnyItemVar(const ItemType& type, Where where) : type_(type) {
  for (const ItemType::Field& field : type.fields()) fields_.emplace_back(field.dtype, where);
}

AnyItemVar::AnyItemVar(const AnyItem& initial, Where where) : AnyItemVar(initial.type(), where) { set(initial, where); }

AnyItem AnyItemVar::get(Where where) const {
  std::vector<AnyVal> values;
  values.reserve(fields_.size());
  for (const AnyVar& field : fields_) values.push_back(field.get(where));
  return {type_, values, where};
}

void AnyItemVar::set(const AnyItem& value, Where where) const {
  const AnyItem converted = value.to(type_, where);
  for (usize i = 0; i < fields_.size(); ++i) fields_[i].set(converted.fields()[i], where);
}

AnyArray AnyArray::input(Parameters&, const ItemType& type, std::string_view name, Where where) {
  return {trace::emit(Op::param, memory_type(type, ir::Kind::array, false), std::span<const Handle>{}, where, {}, name),
          type};
}

AnyArray AnyArray::output(Parameters&, const ItemType& type, std::string_view name, Where where) {
  return {trace::emit(Op::param, memory_type(type, ir::Kind::array, true), std::span<const Handle>{}, where, {}, name),
          type};
}

AnyArray AnyArray::shared(const ItemType& type, usize size, std::string_view name, Where where) {
  return {trace::allocate(memory_type(type, ir::Kind::shared, true), size, name, where), type};
}

std::vector<AnyItem> AnyArray::load(const Index& index, usize count) const {
  // Padding may never have been written, so it is not read.
  const bool by_fields = type_.dtype() || has_padding(type_);
  std::vector<Leaf> leaves;
  for (usize i = 0; has_padding(type_) && i < count; ++i) {
    for (const auto& [dtype, offset] : type_.fields())
      leaves.push_back({ir::Type::of(dtype), i * type_.size() + offset});
  }
  if (leaves.empty()) leaves = word_runs(type_.word(), count * type_.word_count());
  const std::vector<AnyVal> lanes = lanes_of(leaves, load_leaves(handle_, index, leaves), index.where);
  std::vector<AnyItem> items;
  for (usize i = 0; i < count; ++i) {
    const auto own = std::span(lanes).subspan(i * lanes.size() / count, lanes.size() / count);
    items.push_back(by_fields ? AnyItem(type_, own, index.where) : AnyItem::from_words(type_, own, index.where));
  }
  return items;
}

void AnyArray::store(const Index& index, std::span<const AnyItem> items) const {
  std::vector<AnyVal> words;
  for (const AnyItem& given : items) {
    const AnyItem item = given.to(type_, index.where);
    const auto own = type_.dtype() ? item.fields() : item.to_words(type_.word(), type_.word_count(), index.where);
    words.insert(words.end(), own.begin(), own.end());
  }
  const std::vector<Leaf> runs = word_runs(type_.word(), words.size());
  std::vector<Handle> values(runs.size());
  join_lanes(words, runs, values, index.where);
  const std::vector<Handle> places = load_leaves(handle_, index, runs);
  for (usize i = 0; i < runs.size(); ++i) trace::assign(places[i], values[i], index.where);
}

void AnyArray::require(const ItemType& type, Where where) const {
  if (type != type_) trace::refuse(format("the array holds {}, not {}", to_string(type_), to_string(type)), where);
}

}  // namespace ruda
