#pragma once

#include <ruda/tensor/fusion.hpp>

#include "fusion/node.hpp"
#include "fusion/terms.hpp"

namespace ruda::tensors {

/// The pending work below a root, as one kernel would do it at each point of a domain. Views become the layouts of the
/// tensors that it reads. The domain is the root's shape, or a product's, or that of a reduction's operand.
class Region {
 public:
  using Kind = fusion::Group::Kind;

  /// What a term stands for.
  struct Place {
    Node* node = nullptr;
    Layout layout{};  ///< Over the domain.
    const prim::Value* number = nullptr;
  };

  Region(Node& root, const Placed* destination);

  /// Where an output is written in its node's storage, or in the destination.
  const Layout& output_layout(u8 term) const { return term == root_term() ? root_layout_ : places[term].layout; }
  u8 root_term() const { return static_cast<u8>(terms.size() - 1); }

  /// If set, there is no such kernel until this node has been evaluated, and the rest means nothing.
  Node* obstacle = nullptr;

  Kind kind = Kind::map;
  Node* anchor = nullptr;  ///< The reduction or product that decides the domain.
  AxisSet reduced = 0;     ///< Its axes, but for those with one element.
  Terms terms;
  std::vector<Place> places;
  Selection outputs;  ///< The root, and others that would else be computed again.

 private:
  void choose_domain(Node& root);
  u8 add(Node& node, const Layout& layout);
  bool add_operands(Term& term, Node& node, const Layout& layout);
  u8 push(const Term& term, const Place& place);
  bool fits_anchor(const Node& node, const Layout& layout) const;
  void choose_outputs();
  void check_kind(const Placed* destination);
  bool reads_elsewhere(const Placed& destination) const;

  Node& root_;
  Layout root_layout_;
  Layout anchor_layout_;
};

}  // namespace ruda::tensors
