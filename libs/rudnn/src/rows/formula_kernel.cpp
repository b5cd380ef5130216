#include <algorithm>
#include <limits>

#include <ruda/dsl/control.hpp>
#include <ruda/dsl/items.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/position.hpp>

#include "rows/formula.hpp"

namespace ruda::dnn::rows {

std::vector<usize> Signature::with(std::initializer_list<Role> roles) const {
  std::vector<usize> found;
  for (usize i = 0; i < slots.size(); ++i) {
    if (std::ranges::count(roles, slots[i].role) != 0) found.push_back(i);
  }
  return found;
}

AnyVal Scope::rounded_for(Name output, const AnyVal& value) const {
  return value.to(std::ranges::find(signature_->slots, output, &Slot::name)->dtype).to(value.dtype());
}

void Scope::set(Name name, const AnyVal& value) {
  values_.insert_or_assign(name, value.to(is_integer(value.dtype()) ? DType::i32 : signature_->arithmetic));
}

Scope Scope::with(const Values& more) const {
  Scope wider = *this;
  for (const auto& [name, value] : more) wider.set(name, value);
  return wider;
}

f64 lowest_of(DType arithmetic) {
  return arithmetic == DType::f64 ? std::numeric_limits<f64>::lowest() : std::numeric_limits<f32>::lowest();
}

Summaries::Summaries(std::function<void(const Visitor&)> visit, Values first, u32 lanes)
    : visit_(std::move(visit)), first_(std::move(first)), lanes_(lanes) {}

Summaries::Summaries(const std::vector<Values>& summaries)
    : Summaries([summaries](const Visitor& visitor) { visitor({summaries}); }, summaries[0], 1) {}

AnyVal Summaries::first(Name field) const {
  const AnyVal own = first_.at(field);
  return lanes_ == 1 ? own : plane_shuffle(AnyItem(own), UNIT_POS_PLANE / lanes_ * lanes_).fields()[0];
}

AnyVal Summaries::sum(const Term& term) const {
  // Adding minus zero changes nothing, and so costs nothing.
  return fold(term, -0.0, [](const AnyVal& a, const AnyVal& b) { return a + b; });
}

AnyVal Summaries::sum(Name field) const {
  return sum([&](const Values& summary) { return summary.at(field); });
}

AnyVal Summaries::max(Name field) const {
  return fold([&](const Values& summary) { return summary.at(field); }, lowest_of(dtype()),
              [](const AnyVal& a, const AnyVal& b) { return ruda::max(a, b); });
}

Values Summaries::sums() const {
  Values totals;
  for (const auto& [field, value] : first_) totals.emplace(field, sum(field));
  return totals;
}

AnyVal Summaries::fold(const Term& term, f64 identity, AnyVal (*combine)(const AnyVal&, const AnyVal&)) const {
  const AnyVar own(dtype());
  own.set(constant(dtype(), identity));
  visit_([&](const Batch& batch) {
    std::vector<AnyVal> terms;
    for (const Values& summary : batch.summaries) terms.push_back(term(summary));
    for (usize step = 1; step < terms.size(); step *= 2) {
      for (usize i = 0; i + step < terms.size(); i += 2 * step) terms[i] = combine(terms[i], terms[i + step]);
    }
    const AnyVal next = combine(own.get(), terms[0]);
    own.set(batch.present ? select(*batch.present, next, own.get()) : next);
  });
  AnyVal total = own.get();
  for (u32 distance = 1; distance < lanes_; distance *= 2)
    total = combine(total, plane_shuffle_xor(AnyItem(total), distance).fields()[0]);
  return total;
}

}  // namespace ruda::dnn::rows
