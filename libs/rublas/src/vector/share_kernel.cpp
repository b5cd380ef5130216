#include <ruda/dsl/dsl.hpp>

#include "vector/share.hpp"

namespace ruda::blas {

void Share::trace(const Val<usize>& which, const Val<usize>& length, u32 lanes,
                  const std::function<void(const Share&)>& body) {
  if_(which < length / share_size(lanes), [&] { body({which, length, lanes, true}); }).else_([&] {
    body({which, length, lanes, false});
  });
}

void Share::for_each(const std::function<void(usize, const Val<usize>&)>& use) const {
  const Val<usize> first = which_ * share_size(lanes_) + UNIT_POS * lanes_;
  for (usize element = 0; element < runs_per_unit(lanes_) * lanes_; ++element) {
    const Val<usize> index = first + offset(element);
    is_whole_ ? use(element, index) : void(if_(index < length_, [&] { use(element, index); }));
  }
}

std::vector<AnyVal> Share::load(const AnyView& vector) const {
  std::vector<AnyVar> slots;
  while (slots.size() < runs_per_unit(lanes_) * lanes_) slots.emplace_back(vector.dtype());
  for_each([&](usize element, const Val<usize>& index) { slots[element].set(vector.load({index})); });
  std::vector<AnyVal> values;
  values.reserve(slots.size());
  for (const AnyVar& slot : slots) values.push_back(slot.get());
  return values;
}

void Share::store(const AnyView& vector, const std::vector<AnyVal>& values) const {
  for_each([&](usize element, const Val<usize>& index) { vector.store({index}, values[element]); });
}

}  // namespace ruda::blas
