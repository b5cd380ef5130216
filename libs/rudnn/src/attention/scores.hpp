#pragma once

#include <numbers>

#include "attention/schedule.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::attend {

inline constexpr f32 infinity = std::numeric_limits<f32>::infinity();

/// Which of a unit's two rows element `i` of a tile is in.
constexpr u32 row_slot(u32 i) { return i / 2 % 2; }

/// A team's own rows against one block of the other side.
struct Block {
  const Work& work;
  Val<u32> head;  ///< Of the queries.
  Val<u32> first;
};

/// All that happens to a score between the product and the softmax, and to a weight after it. Constructing it declares
/// its parameters.
class Scores {
 public:
  Scores(Parameters& parameters, const Problem& problem, const Plan& plan, const BiasSums& bias_sums);

  const Val<f32>& scale() const { return scale_; }

  /// Whether `finish` scales the products, and what its results are to be multiplied with for `exp2`.
  bool are_changed() const { return are_changed_; }
  Val<f32> to_base_two() const { return (are_changed_ ? Val<f32>(1) : scale_) * std::numbers::log2e_v<f32>; }

  /// Turns products into scores, with minus infinity for keys that are not seen. In a pass that needs it,
  /// and with a function that changes scores, it gives that function's derivative at each element.
  std::vector<Val<f32>> finish(RegisterTile<f32>& tile, const Block& block) const;

  /// For each element, 0 if its weight is dropped, or else what makes up for those that are. Without dropout, none.
  std::vector<Val<f32>> dropout_factors(const RegisterTile<f32>& tile, const Block& block) const;

  void add_bias_gradient(const RegisterTile<f32>& gradient, const Block& block) const;

 private:
  struct Input {
    std::optional<AnyVal> number;
    std::optional<AnyView> tensor;
    std::array<bool, 2> varies{};  ///< Along the queries, and along the keys.
  };

  struct Dropout {
    Val<f32> probability;
    Val<u64> seed;
    Val<u64> offset;
    std::optional<AnyView> base;
  };

  /// The query and the key of element `i`, within their sequences.
  std::array<Val<u32>, 2> place_of(const RegisterTile<f32>& tile, const Block& block, u32 i) const;
  ruda::detail::Indices index_of(const Input& input, const Block& block, const std::array<Val<u32>, 2>& place) const;
  AnyVal read(const Input& input, const Block& block, const std::array<Val<u32>, 2>& place) const;
  std::vector<AnyVal> call_function(const Val<f32>& score, const Block& block,
                                    const std::array<Val<u32>, 2>& place) const;
  void mask_edges(RegisterTile<f32>& tile, const Block& block) const;

  bool owns_keys_;
  bool are_changed_;
  Val<f32> scale_;
  std::optional<TracedFunction> function_;  // It also gives its derivative, if the pass needs that.
  std::vector<Input> arguments_;
  std::optional<Input> bias_;
  std::optional<Input> mask_;
  std::optional<Input> bias_sums_;
  std::optional<Dropout> dropout_;
};

}  // namespace ruda::dnn::attend
#pragma GCC visibility pop
