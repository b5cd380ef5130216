#include <ruda/dsl/dsl.hpp>

#include "vector/share.hpp"

namespace ruda::blas {
namespace {

constexpr u32 planes = vector_units / plane_size;

// The squares of narrower floats all fit `f64`. Those of `f64` are summed as they are, scaled down and scaled up, and
// one of the three sums is sure to have lost nothing that matters.
constexpr f64 scale_down = 0x1p-600;
constexpr f64 scale_up = 0x1p600;
constexpr f64 least_safe_sum = 0x1p-800;

struct Views {
  Views(Parameters& parameters, const Pass& pass) {
    for (usize i = 0; i < pass.input_count(); ++i)
      inputs.push_back(parameters.input(pass.input_dtype(), format("in{}", i)));
    for (usize i = 0; i < pass.output_count(); ++i)
      outputs.push_back(parameters.output(pass.output_dtype(), format("out{}", i)));
  }

  std::vector<AnyView> inputs;
  std::vector<AnyView> outputs;
};

void for_each_share(const Val<usize>& length, u32 lanes, const Val<u32>& steps,
                    const std::function<void(const Share&, const Val<u32>&)>& body) {
  for_(0, steps, [&](const Val<u32>& step) {
    Share::trace(GROUP_POS * steps + step, length, lanes, [&](const Share& share) { body(share, step); });
  });
}

Val<f64> norm_from(const std::vector<Var<f64>>& sums) {
  if (sums.size() == 1) return sqrt(sums[0]);
  const Val<bool> is_huge = is_inf(sums[0]);
  const Val<bool> is_tiny = sums[0] < least_safe_sum;
  return sqrt(select(is_huge, sums[1], select(is_tiny, sums[2], sums[0]))) *
         select(is_huge, scale_up, select(is_tiny, scale_down, 1.0));
}

/// `total` with what element `i` of the inputs adds to one of a pass's sums.
template <class T>
Val<T> add_term(const Pass& pass, usize sum, const std::vector<std::vector<AnyVal>>& inputs, usize i,
                const Val<T>& total) {
  if (!pass.is_first) return total + inputs[sum][i].to<T>();
  const Val<T> x = inputs[0][i].to<T>();
  if (pass.reduction == Reduction::dot) return x * inputs[1][i].to<T>() + total;
  if (pass.reduction == Reduction::asum) return total + (is_unsigned_integer(pass.dtype) ? x : Val<T>(abs(x)));
  const Val<T> scaled = sum == 0 ? x : Val<T>(x * cast<T>(sum == 1 ? scale_down : scale_up));
  return scaled * scaled + total;
}

template <class T>
void trace_sums(const Pass& pass, const Views& views, const Val<u32>& steps) {
  const u32 lanes = lanes_of(pass.input_dtype());
  std::vector<Var<T>> sums(pass.partial_count());
  for_each_share(views.inputs[0].shape(0), lanes, steps, [&](const Share& share, const Val<u32>&) {
    std::vector<std::vector<AnyVal>> inputs;
    inputs.reserve(views.inputs.size());
    for (const AnyView& input : views.inputs) inputs.push_back(share.load(input));
    for (usize sum = 0; sum < sums.size(); ++sum) {
      Var<T> runs;
      for (usize first = 0; first < inputs[0].size(); first += lanes) {
        Var<T> run;
        for (usize i = first; i < first + lanes; ++i) run = add_term<T>(pass, sum, inputs, i, run);
        runs += run;
      }
      sums[sum] += runs;
    }
  });

  Shared<T> of_planes(sums.size() * planes, "of_planes");
  for (usize sum = 0; sum < sums.size(); ++sum) {
    const Val<T> total = plane_sum(sums[sum]);
    if_(UNIT_POS_PLANE == 0, [&] { of_planes[PLANE_POS + sum * planes] = total; });
  }
  sync_group();
  if_(UNIT_POS != 0, [&] { return_(); });
  for (usize sum = 0; sum < sums.size(); ++sum) sums[sum] = of_planes.template load<planes>(sum * planes).sum();
  if constexpr (std::is_same_v<T, f64>) {
    if (pass.is_last && pass.reduction == Reduction::nrm2) sums[0] = norm_from(sums);
  }
  for (usize i = 0; i < views.outputs.size(); ++i) views.outputs[i].store({GROUP_POS}, sums[i]);
}

/// An integer that is in the order of the magnitudes, with every NaN just above infinity.
Val<u64> magnitude_of(const AnyVal& x) {
  if (is_unsigned_integer(x.dtype())) return x.to<u64>();
  if (x.dtype() == DType::i64) return cast<u64>(abs(x.to<i64>()));
  if (is_integer(x.dtype())) return cast<u64>(cast<u32>(abs(x.to<i32>())));
  if (x.dtype() == DType::f64) return min(bit_cast<u64>(x.to<f64>()) & 0x7fff'ffff'ffff'ffff, 0x7ff0'0000'0000'0001);
  return cast<u64>(min(bit_cast<u32>(x.to<f32>()) & 0x7fff'ffff, 0x7f80'0001));
}

/// The zeros past the end come last, so they lose every tie.
void trace_largest(const Pass& pass, const Views& views, const Val<u32>& steps) {
  const u32 lanes = lanes_of(pass.input_dtype());
  const Val<usize> length = views.inputs[0].shape(0);
  Var<u64> largest;
  Var<u32> place;
  for_each_share(length, lanes, steps, [&](const Share& share, const Val<u32>& step) {
    const std::vector<AnyVal> values = share.load(views.inputs[0]);
    for (usize i = 0; i < values.size(); ++i) {
      const Val<u64> magnitude = magnitude_of(values[i]);
      place = select(magnitude > largest, step * share_size(lanes) + share.offset(i), place);
      largest = max(magnitude, largest);
    }
  });
  place += UNIT_POS * lanes;

  const auto agree_in_plane = [&] {
    const Val<u64> best = plane_max(largest);
    place = plane_min(select(largest == best, place, ~u32{0}));
    largest = best;
  };
  Shared<u64> magnitudes(planes, "magnitudes");
  Shared<u32> places(planes, "places");
  agree_in_plane();
  if_(UNIT_POS_PLANE == 0, [&] {
    magnitudes[PLANE_POS] = largest;
    places[PLANE_POS] = place;
  });
  sync_group();
  if_(PLANE_POS != 0, [&] { return_(); });
  largest = magnitudes[UNIT_POS % planes];
  place = places[UNIT_POS % planes];
  agree_in_plane();
  if_(UNIT_POS == 0, [&] {
    const Val<usize> index = GROUP_POS * steps * share_size(lanes) + place;
    if (!pass.is_last) views.outputs[0].store({GROUP_POS}, largest);
    views.outputs.back().store(
        {GROUP_POS}, pass.is_first ? AnyVal(select(length == 0, -1, cast<i64>(index))) : views.inputs[1].load({index}));
  });
}

}  // namespace

const Program& reduce_kernel(const Pass& pass) {
  static library::Kernels<Pass> kernels;
  return kernels.get(pass, [&] {
    constexpr std::array names{"dot", "nrm2", "asum", "iamax"};
    const std::string name =
        format("blas.{}{}", names.at(static_cast<usize>(pass.reduction)), pass.is_first ? "" : "_partials");
    // Else the guarded loads of a vector's end take so many registers that too few loads are in flight.
    const u32 min_groups = pass.input_count() == 1 ? 4 : 3;
    return trace_program(name, {.max_units = vector_units, .min_groups = min_groups}, [&](Parameters& parameters) {
      const Views views(parameters, pass);
      const Val<u32> steps = parameters.value<u32>("steps");
      if (pass.reduction == Reduction::iamax) return trace_largest(pass, views, steps);
      in_arithmetic_of(pass.partial_dtype(), [&]<class T>(T) { trace_sums<T>(pass, views, steps); });
    });
  });
}

}  // namespace ruda::blas
