#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/items.hpp>
#include <ruda/rurand/philox.hpp>

#include "fill.hpp"
#include "traced_state.hpp"

namespace ruda::prng {
namespace {

/// Where an element that is counted in row-major order lies.
ruda::detail::Indices indices_of(const Val<usize>& element, const AnyView& view, usize rank) {
  if (rank == 1) return {element};
  std::vector<Val<usize>> reversed;
  Var<usize> rest = element;
  for (usize axis = rank - 1; axis > 0; --axis) {
    reversed.emplace_back(rest % view.shape(axis));
    rest /= view.shape(axis);
  }
  reversed.emplace_back(rest);
  return {std::vector(reversed.rbegin(), reversed.rend()), {}};
}

template <class T, usize N>
std::vector<AnyVal> lanes_of(const Val<Vector<T, N>>& draws) {
  std::vector<AnyVal> lanes;
  lanes.reserve(N);
  for (usize lane = 0; lane < N; ++lane) lanes.emplace_back(draws[lane]);
  return lanes;
}

template <class T>
std::vector<AnyVal> draw_uniform(const Val<Block>& block, DType dtype, const AnyVal& low, const AnyVal& high) {
  const auto rounded = [&](const AnyVal& x) { return x.to(dtype).to<T>(); };
  std::vector<AnyVal> draws = lanes_of(fma(to_uniform<T>(block), rounded(high) - rounded(low), rounded(low)));
  // What rounds up to `high` is the half step that `low` lacks below itself.
  for (AnyVal& draw : draws) draw = select(rounded(draw) < rounded(high), draw.to<T>(), rounded(low));
  return draws;
}

class Filler {
 public:
  Filler(Parameters& parameters, const Fill& fill) : fill_(fill), out_(parameters.output(fill.dtype, "out")) {
    const TracedState state(parameters, fill.has_base);
    const auto declare = [&](DType dtype, std::initializer_list<std::string_view> names) {
      for (const std::string_view name : names) given_.push_back(parameters.value(dtype, name));
    };
    switch (fill.distribution) {
      case Distribution::bits: break;
      case Distribution::uniform: declare(DType::f64, {"low", "high"}); break;
      case Distribution::normal: declare(DType::f64, {"mean", "deviation"}); break;
      case Distribution::bernoulli: declare(DType::f32, {"probability"}); break;
      case Distribution::bernoulli_each: chances_ = parameters.input(fill.probability_dtype, "probabilities"); break;
      case Distribution::integers: declare(DType::u64, {"low", "count"}); break;
    }
    seed_.emplace(state.seed());
    offset_.emplace(state.offset());
  }

  void trace() const {
    Var<usize> count = 1;
    for (usize axis = 0; axis < fill_.rank; ++axis) count *= out_.shape(axis);
    const u32 share = fill_units * fill_.blocks_per_unit();
    const Val<usize> first = GROUP_POS * share + UNIT_POS;
    if_(GROUP_POS < count / (share * fill_.lanes()), [&] {
      for (u32 step = 0; step < share; step += fill_units) {
        const std::vector<AnyVal> draws = fill_.is_wide ? draw<f64, u64>(first + step) : draw<f32, u32>(first + step);
        if (fill_.has_long_blocks()) {
          store_with_neighbour(first + step, draws);
          continue;
        }
        for (u32 lane = 0; lane < fill_.lanes(); ++lane)
          store(first * fill_.lanes() + (step * fill_.lanes() + lane), draws[lane]);
      }
    }).else_([&] {
      for_(first, min(first + share, (count + (fill_.lanes() - 1)) / fill_.lanes()), fill_units,
           [&](const Val<usize>& block) {
        const std::vector<AnyVal> draws = fill_.is_wide ? draw<f64, u64>(block) : draw<f32, u32>(block);
        for (u32 lane = 0; lane < fill_.lanes(); ++lane) {
          const Val<usize> element = block * fill_.lanes() + lane;
          if_(element < count, [&] { store(element, draws[lane]); });
        }
      });
    });
  }

 private:
  template <class Real, class Word>
  std::vector<AnyVal> draw(const Val<usize>& index) const {
    const Val<u64> seed = *seed_;
    const Val<u64> offset = *offset_ + index;
    if (fill_.distribution == Distribution::integers)
      return lanes_of(cast<u64>(random_below<Word>(seed, offset, given_[1].to<Word>())) + given_[0].to<u64>());
    const Val<Block> block = random_block(seed, offset);
    switch (fill_.distribution) {
      case Distribution::uniform: return draw_uniform<Real>(block, fill_.dtype, given_[0], given_[1]);
      case Distribution::normal:
        return lanes_of(fma(to_normal<Real>(block), given_[1].to<Real>(), given_[0].to<Real>()));
      case Distribution::bernoulli: return lanes_of(to_bernoulli(block, given_[0].to<f32>()));
      case Distribution::bernoulli_each: return lanes_of(to_uniform<f32>(block));
      default: return lanes_of(bit_cast<Draws<Word>>(block));
    }
  }

  /// Memory takes twice as long for stores that fill half of a sector, so two lanes store each of their blocks
  /// together.
  void store_with_neighbour(const Val<usize>& block, const std::vector<AnyVal>& draws) const {
    const Val<bool> is_odd = UNIT_POS % 2 == 1;
    std::vector<AnyItem> given;
    for (u32 i = 0; i < 2; ++i)
      given.push_back(plane_shuffle_xor(select(is_odd, AnyItem(draws[i]), AnyItem(draws[i + 2])), 1));
    const Val<usize> first = (block / 2 * 4 + UNIT_POS % 2) * 2;
    for (u32 i = 0; i < 2; ++i) store(first + i, select(is_odd, given[i], AnyItem(draws[i])).fields()[0]);
    for (u32 i = 0; i < 2; ++i) store(first + (4 + i), select(is_odd, AnyItem(draws[i + 2]), given[i]).fields()[0]);
  }

  void store(const Val<usize>& element, const AnyVal& draw) const {
    const ruda::detail::Indices indices = indices_of(element, out_, fill_.rank);
    if (!chances_) return out_.store(indices, draw);
    const auto decide = [&]<class T>(const Val<T>& chance) {
      assert_((chance >= 0) & (chance <= 1), "bernoulli: probability {} is {}, but must be from 0 to 1", element,
              chance);
      out_.store(indices, draw.to<T>() < chance);
    };
    const AnyVal chance = chances_->load(indices);
    chance.dtype() == DType::f64 ? decide(chance.to<f64>()) : decide(chance.to<f32>());
  }

  Fill fill_;
  AnyView out_;
  std::optional<Val<u64>> seed_;
  std::optional<Val<u64>> offset_;
  std::vector<AnyVal> given_;
  std::optional<AnyView> chances_;
};

}  // namespace

const Program& fill_kernel(const Fill& fill) {
  static library::Kernels<Fill> kernels;
  return kernels.get(fill, [&] {
    constexpr std::array names{"bits", "uniform", "normal", "bernoulli", "bernoulli", "integers"};
    return trace_program(format("prng.{}", names.at(static_cast<usize>(fill.distribution))), {.max_units = fill_units},
                         [&](Parameters& parameters) { Filler(parameters, fill).trace(); });
  });
}

const Program& advance_kernel() {
  static const Program kernel = trace_program("prng.advance", {}, [](Parameters& parameters) {
    View<u64> base = parameters.output(DType::u64, "base").as<u64>();
    const Val<u64> offset = parameters.value<u64>("offset");
    base(1) += offset;
  });
  return kernel;
}

}  // namespace ruda::prng
