#include <ruda/dsl/derivative.hpp>
#include <ruda/rurand/philox.hpp>

#include "attention/scores.hpp"

namespace ruda::dnn::attend {

Scores::Scores(Parameters& parameters, const Problem& problem, const Plan& plan, const BiasSums& bias_sums)
    : owns_keys_(owns_keys(plan.pass)), are_changed_(problem.changes_scores()), scale_(parameters.value<f32>("scale")) {
  const AttentionOptions& options = problem.options;
  const auto declare = [&](const DeviceTensor& tensor, std::string_view name, bool is_written = false) -> Input {
    const Strides strides = tensor.expand(problem.score_shape()).strides();
    return {{},
            is_written ? parameters.output(tensor.dtype(), name) : parameters.input(tensor.dtype(), name),
            {strides[2] != 0, strides[3] != 0}};
  };
  if (options.score) {
    const TracedFunction& function = options.score->function;
    const bool needs_slope =
        plan.pass >= Pass::query_gradient && plan.pass != Pass::value_gradient && function.results()[0] == DType::f32;
    function_.emplace(needs_slope ? with_derivatives(function, 0) : function);
    for (const blas::EpilogueArgument& argument : options.score->arguments) {
      const std::string name = format("argument{}", arguments_.size());
      const auto* tensor = std::get_if<DeviceTensor>(&argument.value());
      const DType number = std::holds_alternative<i64>(argument.value()) ? DType::i64 : DType::f64;
      arguments_.push_back(tensor != nullptr ? declare(*tensor, name) : Input{parameters.value(number, name), {}});
    }
  }
  if (options.bias) bias_.emplace(declare(*options.bias, "bias"));
  if (options.mask) mask_.emplace(declare(*options.mask, "mask"));
  if (bias_sums) bias_sums_.emplace(declare(*bias_sums, "bias_sums", true));
  if (options.dropout > 0) {
    dropout_.emplace(Dropout{parameters.value<f32>("dropout"), parameters.value<u64>("seed"),
                             parameters.value<u64>("offset"),
                             options.random.base ? std::optional(parameters.input(DType::u64, "base")) : std::nullopt});
  }
}

std::array<Val<u32>, 2> Scores::place_of(const RegisterTile<f32>& tile, const Block& block, u32 i) const {
  const auto [row, column] = tile.held_origin();
  const Val<u32> own = block.work.first + TEAM_POS * team_rows + row + tile.held_offset(i)[0];
  const Val<u32> other = block.first + column + tile.held_offset(i)[1];
  return owns_keys_ ? std::array{other, own} : std::array{own, other};
}

/// Past the end of a sequence, where nothing depends on it, the index stays at the last element.
ruda::detail::Indices Scores::index_of(const Input& input, const Block& block,
                                       const std::array<Val<u32>, 2>& place) const {
  const Work& work = block.work;
  const auto along = [&](u32 axis) -> Val<u32> {
    const Span& span = (axis == 1) == owns_keys_ ? work.own : work.other;
    return input.varies.at(axis) ? min(span.start + place.at(axis), max(span.end(), 1) - 1) : Val<u32>(0);
  };
  return {work.batch, block.head, along(0), along(1)};
}

AnyVal Scores::read(const Input& input, const Block& block, const std::array<Val<u32>, 2>& place) const {
  return input.tensor ? input.tensor->load(index_of(input, block, place)) : input.number.value();
}

std::vector<AnyVal> Scores::call_function(const Val<f32>& score, const Block& block,
                                          const std::array<Val<u32>, 2>& place) const {
  std::vector<AnyVal> given{score, block.work.sequence, block.head, cast<i32>(place[0]) + block.work.shift,
                            cast<i32>(place[1])};
  for (const Input& argument : arguments_) given.push_back(read(argument, block, place));
  std::vector<AnyVal> results = function_.value()(given);
  if (results[0].dtype() == DType::boolean) results[0] = select(results[0].to<bool>(), score, -infinity);
  return results;
}

/// Only the blocks at the ends of a window, or of the sequence, pay for this.
void Scores::mask_edges(RegisterTile<f32>& tile, const Block& block) const {
  const Work& work = block.work;
  const Val<i32> top = cast<i32>(work.first + TEAM_POS * team_rows);
  const Val<i32> left = cast<i32>(block.first);
  const Val<i32> right = left + static_cast<i32>(tile.columns() - 1);
  const Val<i32> last = cast<i32>(work.other.length) - 1;
  if_((right > min(last, top + work.high)) | (left < top + i32{team_rows - 1} + work.low), [&] {
    const std::array origin = tile.held_origin();
    for (u32 i = 0; i < tile.held_count(); ++i) {
      const Val<i32> row = top + cast<i32>(origin[0] + tile.held_offset(i)[0]);
      const Val<i32> first = left + cast<i32>(origin[1]);
      const Val<i32> lowest = row + work.low - first;
      const Val<i32> highest = min(last, row + work.high) - first;
      const auto column = static_cast<i32>(tile.held_offset(i)[1]);
      tile.set_held(i, select((lowest <= column) & (highest >= column), tile.held(i), -infinity));
    }
  });
}

std::vector<Val<f32>> Scores::finish(RegisterTile<f32>& tile, const Block& block) const {
  std::vector<Val<f32>> slopes;
  for (u32 i = 0; (are_changed_ || mask_) && i < tile.held_count(); ++i) {
    const std::array place = place_of(tile, block, i);
    Var<f32> score = tile.held(i);
    if (are_changed_) score *= scale_;
    if (function_) {
      const std::vector<AnyVal> results = call_function(score, block, place);
      score = results[0].to<f32>();
      if (results.size() == 2) slopes.push_back(results[1].to<f32>());
    }
    if (bias_) score += read(*bias_, block, place).to<f32>();
    if (mask_) score = select(read(*mask_, block, place).to<bool>(), score, -infinity);
    tile.set_held(i, score);
  }
  mask_edges(tile, block);
  return slopes;
}

/// One block of random bits serves the four elements whose query and key differ only in bit 3. One unit holds those,
/// whichever way round the tile is.
std::vector<Val<f32>> Scores::dropout_factors(const RegisterTile<f32>& tile, const Block& block) const {
  std::vector<Val<f32>> factors;
  if (!dropout_) return factors;
  const Dropout& dropout = *dropout_;
  const Val<f32> kept = select(dropout.probability < 1, 1 / (1 - dropout.probability), 0);
  const Val<u32> threshold = cast<u32>(dropout.probability * 0x1p32F);
  const auto moved = [&](const Val<u64>& number, u32 i) {
    return dropout.base ? Val<u64>(number + dropout.base->load({i}).to<u64>()) : number;
  };
  // Each head of each sequence has a key of its own. An odd factor keeps them apart, and far from neighbouring seeds.
  const Val<u64> matrix = cast<u64>(block.work.sequence) << 32 | cast<u64>(block.head);
  const Val<u64> seed = moved(dropout.seed, 0) ^ (matrix * 0x9e37'79b9'7f4a'7c15);
  const Val<u64> offset = moved(dropout.offset, 1);
  std::vector<Val<prng::Block>> bits;
  for (u32 i = 0; i < tile.held_count(); ++i) {
    if (i % 8 < 2) {
      const auto [query, key] = place_of(tile, block, i);
      // Setting bit 3 keeps these out of subsequence 0, where other ops draw.
      bits.push_back(prng::random_block(seed, offset, cast<u64>(query) << 32 | cast<u64>(key | 8)));
    }
    const u32 along_other = i / 4 % 2;
    const u32 lane = owns_keys_ ? 2 * along_other + row_slot(i) : 2 * row_slot(i) + along_other;
    factors.push_back(select(bits[i / 8 * 2 + i % 2][lane] >= threshold, kept, 0));
  }
  return factors;
}

void Scores::add_bias_gradient(const RegisterTile<f32>& gradient, const Block& block) const {
  if (!bias_sums_) return;
  View<Atomic<f32>> sums = bias_sums_->tensor.value().as<Atomic<f32>>();
  for (u32 i = 0; i < gradient.held_count(); ++i) {
    const std::array place = place_of(gradient, block, i);
    const Work& work = block.work;
    if_((place[0] < work.own.length) & (place[1] < work.other.length), [&] {
      sums(work.batch, block.head, work.own.start + place[0], work.other.start + place[1]).fetch_add(gradient.held(i));
    });
  }
}

}  // namespace ruda::dnn::attend
