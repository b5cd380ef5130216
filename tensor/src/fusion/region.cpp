#include "fusion/region.hpp"

#include <algorithm>
#include <bitset>

#include <ruda/dsl/library.hpp>

#include "fusion/rows.hpp"

namespace ruda::tensors {
namespace {

/// Views of one node count apart, so these are above the bounds on pending work.
constexpr usize max_terms = 192;
constexpr usize max_tensors = 20;
constexpr usize max_outputs = 6;

bool is_constant(const Node& node) {
  return std::ranges::none_of(node.work.value().sources, [](const Source& source) { return source.node != nullptr; });
}

}  // namespace

Region::Region(Node& root, const Placed* destination) : anchor(Survey(root).anchor), root_(root) {
  terms.reserve(8);
  places.reserve(8);
  choose_domain(root);
  if (obstacle == nullptr) add(root, root_layout_);
  if (obstacle == nullptr && destination != nullptr) {
    const std::optional<Layout> written = compose(root_layout_, destination->layout);
    obstacle = written ? nullptr : anchor;
    root_layout_ = written.value_or(Layout{});
  }
  if (obstacle == nullptr) choose_outputs();
  if (obstacle == nullptr) check_kind(destination);
}

void Region::choose_domain(Node& root) {
  root_layout_ = anchor_layout_ = Layout::row_major((anchor != nullptr ? *anchor : root).shape);
  if (anchor == nullptr) return;
  const Work& work = anchor->work.value();
  const usize count = root.shape.element_count();
  kind = work.kind == Work::Kind::product ? Kind::matmul : Kind::reduce;
  if (kind == Kind::reduce) {
    const Shape& domain = work.sources[0].layout.shape;
    root_layout_ = anchor_layout_ = anchor_layout_.expanded(domain);
    reduced = anchor_layout_.repeated_axes();
    if (domain.element_count() == 0 && anchor != &root) obstacle = anchor;
    if (count == domain.element_count() && count != anchor->shape.element_count()) {
      kind = Kind::rows;
      root_layout_ = Layout::row_major(domain);
      return;
    }
  }
  if (count != anchor->shape.element_count()) obstacle = anchor;
}

bool Region::fits_anchor(const Node& node, const Layout& layout) const {
  const Work& work = node.work.value();
  if (&node == &root_) return true;
  if (layout != anchor_layout_) return false;
  return &node == anchor || (work.kind == Work::Kind::reduction && kind != Kind::matmul &&
                             node.shape == anchor->shape && work.sources[0].layout.shape == layout.shape);
}

u8 Region::push(const Term& term, const Place& place) {
  if (terms.size() == max_terms) {
    obstacle = largest_source(root_);
    return 0;
  }
  terms.push_back(term);
  places.push_back(place);
  return root_term();
}

u8 Region::add(Node& node, const Layout& layout) {
  for (usize i = 0; i < places.size(); ++i) {
    if (places[i].node == &node && places[i].layout == layout) return static_cast<u8>(i);
  }
  Term term{.kind = Term::Kind::tensor, .dtype = node.dtype};
  if (node.is_heavy() && !fits_anchor(node, layout)) {
    obstacle = &node;
    return 0;
  }
  if (node.work) {
    const Work& work = *node.work;
    term.formula = work.formula;
    term.reduction = work.reduction;
    term.kind = work.kind == Work::Kind::product
                    ? Term::Kind::product
                    : (work.kind == Work::Kind::reduction ? Term::Kind::reduction : Term::Kind::formula);
    if (work.kind != Work::Kind::product && !add_operands(term, node, layout)) return 0;
  }
  return push(term, {&node, layout});
}

bool Region::add_operands(Term& term, Node& node, const Layout& layout) {
  // The operand of a reduction spans the domain already.
  const bool is_over_domain = term.kind == Term::Kind::reduction || (&node == &root_ && anchor == nullptr);
  for (const Source& source : node.work.value().sources) {
    u8& operand = term.operands[term.count];
    term.as[term.count++] = source.as;
    if (source.number) {
      operand = push({.kind = Term::Kind::number, .dtype = source.as}, {.number = &*source.number});
    } else if (const auto composed = is_over_domain ? source.layout : compose(layout, source.layout)) {
      operand = add(*source.node, *composed);
    } else {
      obstacle = &node == &root_ ? anchor : &node;
    }
    if (obstacle != nullptr) return false;
  }
  return true;
}

/// A node that is held from outside stays pending if that is cheap, but only once. Of a reduction, the result itself is
/// kept, which is smaller than what follows from it.
void Region::choose_outputs() {
  outputs.push_back(root_term());
  std::bitset<max_terms> is_held;
  std::bitset<max_terms> leads_to_held;
  for (usize i = root_term(); i-- > 0;) {
    const Node* node = places[i].node;
    is_held[i] = node != nullptr && node->is_pending() && node->holders() > node->uses;
    if (!is_held[i] && !leads_to_held[i]) continue;
    for (usize operand = 0; operand < terms[i].count; ++operand) leads_to_held.set(terms[i].operands[operand]);
  }
  std::bitset<max_terms> is_costly;
  for (u8 i = 0; is_held.any() && i < root_term(); ++i) {
    const auto& [node, layout, number] = places[i];
    if (node == nullptr || !node->is_pending()) continue;
    is_costly[i] = node->is_heavy();
    for (usize operand = 0; operand < terms[i].count; ++operand)
      is_costly[i] = is_costly[i] || is_costly[terms[i].operands[operand]];
    const bool is_wanted = terms[i].kind == Term::Kind::reduction
                               ? is_held[i] || leads_to_held[i]
                               : is_held[i] && (is_costly[i] || (node->was_fused && !is_constant(*node)));
    if (!is_wanted) continue;
    is_costly[i] = false;
    if (std::ranges::any_of(outputs, [&](u8 output) { return places[output].node == places[i].node; })) continue;
    const AxisSet repeated = layout.repeated_axes();
    const bool is_whole = (repeated == reduced || (repeated == 0 && kind == Kind::rows)) &&
                          layout.collapsed(repeated).count() == node->shape.element_count();
    if (!is_whole || layout.count() == 0 || outputs.size() == (kind == Kind::matmul ? 2 : max_outputs)) {
      obstacle = outputs.size() > 1 && is_whole ? places[outputs[1]].node : node;
      return;
    }
    outputs.push_back(i);
  }
}

/// Whether it reads any of the destination other than the element that it is about to write.
bool Region::reads_elsewhere(const Placed& destination) const {
  const DeviceTensor written = root_layout_.on(destination.node->buffer, destination.node->dtype);
  const auto conflicts = [&](const Node& node, const Layout& layout, bool allows_same) {
    const DeviceTensor read = layout.on(node.buffer, node.dtype);
    return library::may_overlap(read, written) && !(allows_same && library::is_same_view(read, written));
  };
  for (usize i = 0; i < terms.size(); ++i) {
    if (terms[i].kind == Term::Kind::tensor && conflicts(*places[i].node, places[i].layout, true)) return true;
  }
  return kind == Kind::matmul && std::ranges::any_of(anchor->work.value().sources, [&](const Source& factor) {
    return conflicts(*factor.node, factor.layout, false);
  });
}

void Region::check_kind(const Placed* destination) {
  const auto count = [&](Term::Kind of) { return static_cast<usize>(std::ranges::count(terms, of, &Term::kind)); };
  if (count(Term::Kind::tensor) > max_tensors) obstacle = largest_source(root_);
  if (kind == Kind::map || obstacle != nullptr) return;
  if (count(Term::Kind::reduction) > 1) kind = Kind::rows;

  const auto is_real = [](const Term& term) { return !is_complex(term.dtype) && term.dtype != DType::u64; };
  const bool is_apart = destination == nullptr || kind == Kind::reduce || !reads_elsewhere(*destination);
  if (kind == Kind::matmul) {
    if (!is_apart || !std::ranges::all_of(terms, is_real)) obstacle = anchor;
    return;
  }
  const auto first = static_cast<usize>(std::ranges::find(terms, Term::Kind::reduction, &Term::kind) - terms.begin());
  if (kind == Kind::rows) {
    if (!is_apart || !std::ranges::all_of(terms, is_real) || !suits_rows(*this)) obstacle = places[first].node;
    return;
  }
  // ruPRIM takes the domain from the tensors.
  const u8 operand = terms[first].operands[0];
  const auto is_tensor = [&](u8 input) { return terms[input].kind == Term::Kind::tensor; };
  if (std::ranges::none_of(inputs_of(terms, {operand}), is_tensor)) obstacle = places[operand].node;
}

}  // namespace ruda::tensors
