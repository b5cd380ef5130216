#include "walk/operands.hpp"

namespace ruda::prim::walk {

Unravel::Unravel(Parameters& parameters, usize rank) {
  while (divisors_.size() + 1 < rank)
    divisors_.push_back({{parameters, "extent"}, {parameters, "multiplier"}, {parameters, "shift"}});
}

Point Unravel::operator()(const AnyVal& index) const {
  const DType type = index.dtype();
  Point point(divisors_.size() + 1, index);
  for (usize axis = divisors_.size(); axis > 0; --axis) {
    const auto& [extent, multiplier, shift] = divisors_[axis - 1];
    const AnyVal rest = point[axis];
    // The mask changes nothing, but spares the test for a shift that is too long.
    point[axis - 1] = (mul_hi(rest, multiplier.as(type)) + rest) >> (shift.as(type) & (8 * size_of(type) - 1));
    point[axis] = rest - point[axis - 1] * extent.as(type);
  }
  return point;
}

Operands::Operands(Parameters& parameters, const Signature& signature)
    : signature_(signature), operands_(signature.accesses.size()) {
  for (usize i = 0; i < size(); ++i) {
    const Access& it = access(i);
    if (it.source != Source::memory) continue;
    const bool is_written = it.role == Role::output || it.role == Role::written_table;
    operands_[i].memory = is_written ? AnyArray::output(parameters, it.type, format("out{}", i))
                                     : AnyArray::input(parameters, it.type, format("in{}", i));
  }
  for (usize i = 0; i < size(); ++i) {
    const Access& it = access(i);
    if (it.role == Role::table || it.role == Role::written_table) continue;
    const bool is_value = it.source == Source::value;
    const usize count =
        is_value ? divide_up(it.type.size(), sizeof(i64)) : signature.rank + (it.step == Step::strided ? 1 : 0);
    for (usize n = 0; n < count; ++n)
      operands_[i].numbers.emplace_back(parameters,
                                        format("{}{}", is_value ? "value" : (n == 0 ? "origin" : "stride"), i));
  }
}

std::vector<usize> Operands::with(Role role) const {
  std::vector<usize> found;
  for (usize i = 0; i < size(); ++i) {
    if (access(i).role == role) found.push_back(i);
  }
  return found;
}

std::vector<AnyArray> Operands::tables() const {
  std::vector<AnyArray> found;
  for (usize i = 0; i < size(); ++i) {
    if (access(i).role == Role::table || access(i).role == Role::written_table) found.push_back(*operands_[i].memory);
  }
  return found;
}

AnyVal Operands::index_of(usize operand, const Point& point, const AnyVal& lane) const {
  const Access& it = access(operand);
  // A position may be anything, and the compiler narrows it where its user does.
  const DType type = it.source == Source::position ? DType::i64 : index_type();
  auto number = operands_[operand].numbers.begin();
  AnyVal index = number++->as(type);
  for (usize axis = 0; axis < point.size(); ++axis) {
    const AnyVal at = point[axis].to(type);
    if (axis != it.axis) {
      index = index + at * number++->as(type);
    } else if (it.step == Step::strided) {
      index = index + (at * it.lanes + lane.to(type)) * number++->as(type);
    } else if (it.step == Step::run) {
      index = index + at;
    }
  }
  return it.step == Step::run ? index * it.lanes + lane.to(type) : index;
}

Items Operands::read(usize operand, const Point& point, const std::optional<AnyVal>& lane) const {
  const Access& it = access(operand);
  const auto& [memory, numbers] = operands_[operand];
  const usize count = lane ? 1 : it.lanes;
  if (it.source == Source::value) {
    std::vector<AnyVal> words;
    for (const Number& number : numbers) words.push_back(number.as(DType::u64));
    Items same(count, AnyItem::from_words(it.type, words));
    return same;
  }
  const auto index = [&](usize i) { return index_of(operand, point, lane.value_or(constant(DType::u32, i))); };
  if (memory && it.step == Step::run) return memory->load(index(0).to<usize>(), count);
  Items items;
  for (usize i = 0; i < count; ++i) {
    const bool is_known = i != 0 && it.step == Step::repeated;
    items.push_back(is_known ? items[0] : (memory ? memory->load(index(i).to<usize>()) : AnyItem(index(i))));
  }
  return items;
}

void Operands::write(usize operand, const Point& point, const Items& items, const std::optional<AnyVal>& lane) const {
  const AnyArray& memory = *operands_[operand].memory;
  const auto index = [&](usize i) {
    return index_of(operand, point, lane.value_or(constant(DType::u32, i))).to<usize>();
  };
  if (access(operand).step == Step::run) return memory.store(index(0), items);
  for (usize i = 0; i < items.size(); ++i) memory.store(index(i), items[i]);
}

std::vector<Items> Operands::read_all(Role role, const Point& point, u32 lanes,
                                      const std::optional<AnyVal>& lane) const {
  std::vector<Items> elements(lane ? 1 : lanes);
  for (const usize operand : with(role)) {
    const Items run = read(operand, point, lane);
    for (usize i = 0; i < elements.size(); ++i) elements[i].push_back(run[i]);
  }
  return elements;
}

void Operands::write_all(const Point& point, const std::vector<Items>& results,
                         const std::optional<AnyVal>& lane) const {
  const std::vector<usize> outputs = with(Role::output);
  for (usize i = 0; i < outputs.size(); ++i) {
    Items run;
    for (const Items& result : results) run.push_back(result[i]);
    write(outputs[i], point, run, lane);
  }
}

}  // namespace ruda::prim::walk
