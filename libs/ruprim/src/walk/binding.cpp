#include "walk/binding.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ruda::prim::walk {
namespace {

/// Leaves room for the sum in `Unravel`, and for a grid that passes the end.
constexpr usize narrow_limit = (usize{1} << 31) - (usize{1} << 16);

}  // namespace

Binding::Binding(const Walk& walk) : walk_(walk) {
  signature.rank = walk.rank;
  signature.is_wide = walk.count() > narrow_limit;
  for (const Operand& operand : walk.operands)
    signature.is_wide = signature.is_wide || operand.memory.size() > narrow_limit * operand.type.size();
  signature.accesses.reserve(walk.operands.size());
  numbers_.reserve(32);
}

void Binding::add(const Operand& operand, usize axis, u32 lanes) {
  Step step = Step::strided;
  if (lanes > 1 && operand.strides[axis] == 0) step = Step::repeated;
  if (lanes > 1 && has_runs(walk_, operand, axis, lanes)) step = Step::run;
  signature.accesses.push_back(
      {operand.type, operand.role, operand.source, step, static_cast<u8>(axis), static_cast<u8>(lanes)});

  if (operand.value) {
    value_starts_.push_back(numbers_.size());
    numbers_.resize(numbers_.size() + divide_up(operand.type.size(), sizeof(i64)));
    put_value(*operand.value, &numbers_[value_starts_.back()]);
  } else if (operand.role != Role::table && operand.role != Role::written_table) {
    // Counting in runs shows the compiler that each is aligned.
    const int shift = step == Step::run ? std::countr_zero(lanes) : 0;
    numbers_.push_back(operand.origin >> shift);
    for (usize other = 0; other < walk_.rank; ++other) {
      if (other != axis || step == Step::strided) numbers_.push_back(operand.strides[other] >> shift);
    }
  }
}

void Binding::add_extents(std::span<const usize> extents) {
  __extension__ using Wide = unsigned __int128;
  for (const usize extent : extents.subspan(1)) {
    const u64 divisor = std::max<u64>(extent, 1);
    const u64 excess = std::bit_ceil(divisor) - divisor;
    add(divisor);
    add(1 + (signature.is_wide ? static_cast<u64>((Wide{excess} << 64) / divisor) : (excess << 32) / divisor));
    add(std::bit_width(divisor - 1));
  }
}

void put_value(const Value& value, i64* words) { std::memcpy(words, value.bytes().data(), value.type().size()); }

void Launch::operator()(const ComputeClient& client, const Walk& walk) const {
  if (program == nullptr) return;
  std::vector<Argument> arguments;
  arguments.reserve(walk.operands.size() + numbers.size());
  for (const Operand& operand : walk.operands) {
    if (operand.source == Source::memory) arguments.emplace_back(operand.memory);
  }
  arguments.insert(arguments.end(), numbers.begin(), numbers.end());
  library::launch(client, *program, {.groups = groups, .units = units}, arguments);
}

}  // namespace ruda::prim::walk
