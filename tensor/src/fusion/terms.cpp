#include "fusion/terms.hpp"

#include <bitset>
#include <unordered_map>

namespace ruda::tensors {

Selection inputs_of(const Terms& terms, const Selection& results) {
  std::bitset<256> is_used;
  for (const u8 result : results) is_used.set(result);
  for (usize i = terms.size(); i-- > 0;) {
    if (!is_used[i] || terms[i].kind != Term::Kind::formula) continue;
    for (usize operand = 0; operand < terms[i].count; ++operand) is_used.set(terms[i].operands[operand]);
  }
  Selection inputs;
  for (usize i = 0; i < terms.size(); ++i) {
    if (is_used[i] && terms[i].kind != Term::Kind::formula) inputs.push_back(static_cast<u8>(i));
  }
  return inputs;
}

AnyItem TermValues::operator()(u8 term) {
  std::optional<AnyItem>& value = values_[term];
  if (value) return *value;
  const Term& it = terms_[term];
  std::vector<AnyItem> operands;
  for (usize i = 0; it.kind == Term::Kind::formula && i < it.count; ++i)
    operands.push_back((*this)(it.operands[i]).to(it.as[i]));
  return value.emplace((it.kind == Term::Kind::formula ? it.formula->body(operands) : input_(term)).to(it.dtype));
}

std::string_view bytes_of(const Terms& terms) {
  static_assert(std::has_unique_object_representations_v<Term>);
  return {reinterpret_cast<const char*>(terms.data()), terms.size() * sizeof(Term)};
}

const TracedFunction& function_of(const Terms& terms, const Selection& inputs, const Selection& results) {
  static auto& functions = *new std::unordered_map<std::string, TracedFunction>;
  static auto& key = *new std::string;
  key.assign({static_cast<char>(inputs.size()), static_cast<char>(results.size())});
  key.append(inputs.begin(), inputs.end()).append(results.begin(), results.end()).append(bytes_of(terms));
  if (const auto found = functions.find(key); found != functions.end()) return found->second;

  std::vector<ItemType> parameters;
  for (const u8 input : inputs) parameters.emplace_back(terms[input].dtype);
  const TracedFunction function("fused", parameters, [&](const std::vector<AnyItem>& arguments) {
    TermValues value_of(terms, [&](u8 input) { return arguments[inputs.find(input)]; });
    std::vector<AnyItem> values;
    for (const u8 result : results) values.push_back(value_of(result));
    return values;
  });
  return functions.emplace(key, function).first->second;
}

}  // namespace ruda::tensors
