#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/operators.hpp>

#include "rows/traced_operand.hpp"

namespace ruda::dnn::rows {
namespace {

Val<usize> times(const Val<u32>& index, const Val<i64>& stride) { return cast<usize>(index) * cast<usize>(stride); }

}  // namespace

Val<u32> Run::position(const Plan& plan, const Row& row) const {
  return is_edge ? first : Val<u32>(row.head + (first + further) * plan.lanes);
}

Words load_words(const AnyArray& from, const Val<usize>& first, usize count) {
  Words words;
  for (const AnyItem& item : from.load(first, count)) words.push_back(item.fields()[0]);
  return words;
}

TracedOperand::TracedOperand(Parameters& parameters, const Plan& plan, usize slot)
    : plan_(plan), access_(plan.accesses[slot]) {
  const auto& [name, role, dtype] = plan.signature.slots[slot];
  dtype_ = role == Role::column_sum ? plan.signature.arithmetic : dtype;
  if (plan.takes_words(slot)) words_ = AnyArray::input(parameters, DType::u32, name);
  if (plan.takes_elements(slot))
    elements_ =
        is_written(role) ? AnyArray::output(parameters, dtype_, name) : AnyArray::input(parameters, dtype_, name);
  for (const char* axis : {"block stride", "row stride", "segment stride"})
    strides_.push_back(parameters.value<i64>(axis));
}

Val<usize> TracedOperand::start(const Row& row) const {
  return times(row.block, strides_[0]) + times(row.index, strides_[1]);
}

Val<usize> TracedOperand::first_element(const Row& row, const Run& run) const {
  const Val<u32> position = run.position(plan_, row);
  if (access_.is_segmented) {
    const Val<usize> segment = start(row) + times(position / row.segment_length, strides_[2]);
    return access_.is_repeated ? segment : Val<usize>(segment + position % row.segment_length);
  }
  if (access_.is_repeated) return start(row);
  return start(row) + Run{run.first, 0, {}, run.is_edge}.position(plan_, row) + run.further * plan_.lanes;
}

Val<usize> TracedOperand::run_index(const Row& row, const Run& run) const {
  if (access_.is_segmented) return first_element(row, run) / plan_.lanes;
  return (start(row) + row.head) / plan_.lanes + run.first + run.further;
}

Val<usize> TracedOperand::first_word(const Row& row, const Run& run) const {
  return run_index(row, run) * word_count(run);
}

usize TracedOperand::word_count(const Run& run) const {
  if (moves(run)) return plan_.lanes * size_of(dtype_) / sizeof(u32);
  return access_.is_repeated ? 1 : run.lanes(plan_);
}

Words TracedOperand::load(const Row& row, const Run& run) const {
  if (moves(run)) return load_words(words(), first_word(row, run), word_count(run));
  return load_words(elements(), first_element(row, run), word_count(run));
}

AnyVal TracedOperand::lane(const Run& run, const Words& words, u32 lane) const {
  if (!moves(run)) return words[access_.is_repeated ? 0 : lane];
  const usize size = size_of(dtype_);
  const auto own = std::span(words).subspan(lane * size / 4, std::max<usize>(size / 4, 1));
  if (size > 2) return AnyItem::from_words(dtype_, own).fields()[0];
  if (dtype_ == DType::f16) return bit_cast<Vector<f16, 2>>(own[0].to<u32>())[lane % 2];
  return bit_cast<f32>((lane % 2 == 0 ? own[0] << 16 : own[0] & 0xffff0000U).to<u32>());
}

void TracedOperand::store(const Row& row, const Run& run, const std::vector<AnyItem>& lanes) const {
  elements().store(moves(run) ? Val<usize>(run_index(row, run) * plan_.lanes) : first_element(row, run), lanes);
}

}  // namespace ruda::dnn::rows
