#include "convolution/direct.hpp"

#include <map>

#include "common/launch_order.hpp"
#include "convolution/geometry.hpp"

namespace ruda::dnn::conv::direct {
namespace {

/// One value for each of a unit's filters.
template <class Sum>
using Lanes = std::vector<Val<Sum>>;

std::vector<Val<u32>> with_first(const Val<u32>& first, std::span<const Val<u32>> indices) {
  std::vector<Val<u32>> changed{first};
  for (const Val<u32>& index : indices.subspan(1)) changed.push_back(index);
  return changed;
}

/// The neighbours from `channel` on, or zeros unless they `exist`. Halves are cleared and widened a pair at a time.
template <class Sum>
Lanes<Sum> load_lanes(const Plan& plan, const AnyView& view, detail::Indices at, const Val<u32>& channel,
                      const Val<bool>& exist) {
  at.handles.emplace_back();
  const auto load = [&](u32 lane) {
    at.handles.back() = detail::Index(cast<usize>(channel) + lane).handle;
    return view.load(at);
  };
  Lanes<Sum> values;
  const auto add_pair = [&]<class Half>(Half, u32 lane) {
    const Val<Vector<Half, 2>> pair{load(lane).template to<Half>(), load(lane + 1).template to<Half>()};
    const Val<u32> bits = select(exist, bit_cast<u32>(pair), 0);
    for (const u32 half : {0U, 1U}) {
      values.push_back(std::is_same_v<Half, bf16>
                           ? cast<Sum>(bit_cast<f32>(half == 0 ? bits << 16 : bits & 0xffff0000U))
                           : cast<Sum>(bit_cast<Vector<Half, 2>>(bits)[half]));
    }
  };
  while (values.size() < plan.lanes) {
    const auto lane = static_cast<u32>(values.size());
    if (size_of(plan.dtype) == 2 && plan.lanes > 1) {
      plan.dtype == DType::bf16 ? add_pair(bf16{}, lane) : add_pair(f16{}, lane);
    } else {
      values.push_back(select(exist, load(lane).template to<Sum>(), 0));
    }
  }
  return values;
}

/// Zeros outside the first spatial axis. Loading from within it all the same keeps the loads free of branches.
template <class Sum>
Lanes<Sum> load_pixel(const Plan& plan, const AnyView& view, const Val<u32>& image, std::span<const Val<u32>> at,
                      const Val<u32>& channel) {
  const Val<u32> last = cast<u32>(view.shape(1)) - 1;
  return load_lanes<Sum>(plan, view, join_indices({image}, with_first(min(at[0], last), at), {}), channel,
                         at[0] <= last);
}

/// What a run of positions meets in `x`, under the unrolled taps from `tap` on.
template <class Sum>
struct Strip {
  /// If the strip is not wholly outside `x`, calls `prepare`, and then `use(position, tap, pixel)` for each meeting.
  void visit(const std::function<void()>& prepare, const std::function<void(u32, u32, const Lanes<Sum>&)>& use) const {
    std::vector<Val<u32>> at;
    Var<bool> exists = true;
    for (usize axis = 0; axis < plan.rank; ++axis) {
      at.push_back(geometry.source(axis, position.at[axis], tap[axis]));
      if (axis != 0) exists = exists & (at.back() < cast<u32>(x.shape(axis + 1)));
    }
    std::map<i64, std::vector<std::array<u32, 2>>> meetings;
    for (u32 step = 0; step < plan.run; ++step) {
      for (u32 further = 0; further < plan.taps; ++further)
        meetings[plan.taps > 1 ? i64{step} * plan.stride + i64{further} * plan.dilation : step].push_back(
            {step, further});
    }
    if_(exists, [&] {
      prepare();
      for (const auto& [distance, pairs] : meetings) {
        const Val<u32> first = plan.taps > 1 ? Val<u32>(at[0] + static_cast<u32>(distance))
                                             : geometry.source(0, position.at[0] + pairs[0][0], tap[0]);
        const Lanes<Sum> pixel = load_pixel<Sum>(plan, x, position.outer, with_first(first, at), channel);
        for (const auto& [step, further] : pairs) use(step, further, pixel);
      }
    });
  }

  const Plan& plan;
  const Geometry& geometry;
  const AnyView& x;
  const Point& position;
  std::span<const Val<u32>> tap;
  Val<u32> channel;
};

Point first_of_run(const Plan& plan, const Geometry& geometry, const Val<u32>& run) {
  const Point box = geometry.position(run);
  return {box.outer, with_first(box.at[0] * plan.run, box.at)};
}

/// A filter's group, and its number within that.
std::array<Val<u32>, 2> place_filter(const Plan& plan, const Divisor& filters, const Val<u32>& filter) {
  return plan.lanes > 1 ? std::array<Val<u32>, 2>{filter, 0} : filters.divide(filter);
}

void for_each_tap(const Plan& plan, const Geometry& geometry, std::vector<Val<u32>>& tap,
                  const std::function<void()>& body) {
  if (tap.size() == plan.rank) return body();
  for_<u32>(0, geometry.taps(tap.size()), tap.empty() ? plan.taps : 1, [&](const Val<u32>& index) {
    tap.push_back(index);
    for_each_tap(plan, geometry, tap, body);
    tap.pop_back();
  });
}

template <class Sum>
void convolution_in(Parameters& parameters, const Plan& plan, const Finish& finish) {
  const AnyView x = parameters.input(plan.dtype, "x");
  const AnyView weight = parameters.input(plan.dtype, "weight");  // [taps..., channels, filters, groups]
  const Finisher output(parameters, finish);
  const Geometry geometry(parameters, plan.rank);
  const Divisor filters(parameters, "filters");
  const Val<u32> channels = parameters.value<u32>("channels");
  const Divisor across(parameters, "across");
  const Divisor filter_units(parameters, "filter_units");
  const Val<u32> group_runs = parameters.value<u32>("group_runs");
  const AnyView& out = output.views()[0];

  const std::array block = across.divide(cast<u32>(GROUP_POS));
  const std::array unit = filter_units.divide(UNIT_POS);
  const Val<u32> filter = (block[1] * filter_units.value + unit[1]) * plan.lanes;
  const Point position = first_of_run(plan, geometry, block[0] * group_runs + unit[0]);
  const std::array place = place_filter(plan, filters, filter);
  follow_previous_launch();
  if_((unit[0] >= group_runs) | (position.outer >= out.shape(0)) | (filter >= out.shape(2)), [] { return_(); });

  std::vector<Var<Sum>> sums(usize{plan.run} * plan.lanes);
  std::vector<Val<u32>> tap;
  for_<u32>(0, channels, [&](const Val<u32>& channel) {
    for_each_tap(plan, geometry, tap, [&] {
      std::vector<Lanes<Sum>> weights;
      const auto load_weights = [&] {
        for (u32 further = 0; further < plan.taps; ++further) {
          const detail::Indices at = join_indices({}, with_first(tap[0] + further, tap), {channel, place[1]});
          weights.push_back(load_lanes<Sum>(plan, weight, at, place[0], true));
        }
      };
      const Strip<Sum> strip{plan, geometry, x, position, tap, plan.lanes > 1 ? filter : place[0] * channels + channel};
      strip.visit(load_weights, [&](u32 step, u32 further, const Lanes<Sum>& pixel) {
        for (u32 lane = 0; lane < plan.lanes; ++lane)
          sums[step * plan.lanes + lane] += pixel[lane] * weights[further][lane];
      });
    });
  });

  for (u32 step = 0; step < plan.run; ++step) {
    const std::vector<Val<u32>> at = with_first(position.at[0] + step, position.at);
    Fragment fragment{position.outer, geometry.target(at), filter, out.shape(1)};
    for (u32 lane = 0; lane < plan.lanes; ++lane) {
      fragment.offsets.push_back({0, lane});
      fragment.sums.emplace_back(sums[step * plan.lanes + lane]);
    }
    if_(at[0] < geometry.targets(0), [&] { output.store(fragment); });
  }
}

template <class Sum>
void weight_parts_in(Parameters& parameters, const Plan& plan) {
  const AnyView x = parameters.input(plan.dtype, "x");
  const AnyView given = parameters.input(plan.dtype, "output_gradient");
  const AnyView parts = parameters.output(dtype_of<Sum>, "parts");  // [parts, taps..., channels, groups * filters]
  const Geometry geometry(parameters, plan.rank);
  const Divisor filters(parameters, "filters");
  const Divisor channels(parameters, "channels");
  const Divisor across(parameters, "across");
  const Val<u32> runs = parameters.value<u32>("runs");
  const Val<u32> part_runs = parameters.value<u32>("part_runs");

  // Planes that differ only in their taps are neighbours, and so find each other's loads in the cache.
  const Point tap_block = geometry.tap(cast<u32>(GROUP_POS) * (units / plane_size) + PLANE_POS);
  const std::vector<Val<u32>> tap = with_first(tap_block.at[0] * plan.taps, tap_block.at);
  const auto [beyond_channels, channel] = channels.divide(tap_block.outer);
  const auto [part, filter_block] = across.divide(beyond_channels);
  const Val<u32> filter = (filter_block * plan.filter_units + UNIT_POS % plan.filter_units) * plan.lanes;
  const Val<u32> x_channel = plan.lanes > 1 ? filter : filters.divide(filter)[0] * channels.value + channel;
  const Val<bool> exists = (part < parts.shape(0)) & (filter < given.shape(plan.rank + 1));
  const Val<u32> first_run = part * part_runs + UNIT_POS_PLANE / plan.filter_units;
  const Val<u32> end_run = select(exists, min((part + 1) * part_runs, runs), 0);
  follow_previous_launch();

  std::vector<Var<Sum>> sums(usize{plan.taps} * plan.lanes);
  for_(first_run, end_run, plane_size / plan.filter_units, [&](const Val<u32>& run) {
    const Point position = first_of_run(plan, geometry, run);
    std::vector<Lanes<Sum>> gradients;
    const auto load_gradients = [&] {
      for (u32 step = 0; step < plan.run; ++step)
        gradients.push_back(
            load_pixel<Sum>(plan, given, position.outer, with_first(position.at[0] + step, position.at), filter));
    };
    const Strip<Sum> strip{plan, geometry, x, position, tap, x_channel};
    strip.visit(load_gradients, [&](u32 step, u32 further, const Lanes<Sum>& pixel) {
      for (u32 lane = 0; lane < plan.lanes; ++lane)
        sums[further * plan.lanes + lane] += pixel[lane] * gradients[step][lane];
    });
  });

  for (u32 distance = plan.filter_units; distance < plane_size; distance *= 2) {
    for (Var<Sum>& sum : sums) sum += plane_shuffle_xor(sum, distance);
  }
  const std::array<Val<u32>, 2> place{part, channel};
  if_(exists & (UNIT_POS_PLANE < plan.filter_units), [&] {
    for (u32 i = 0; i < sums.size(); ++i) {
      parts.store(join_indices({place[0]}, with_first(tap[0] + i / plan.lanes, tap),
                               {place[1], cast<usize>(filter) + i % plan.lanes}),
                  sums[i]);
    }
  });
}

}  // namespace

void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish) {
  (plan.dtype == DType::f64 ? convolution_in<f64> : convolution_in<f32>)(parameters, plan, finish);
}

void trace_weight_parts(Parameters& parameters, const Plan& plan) {
  (plan.dtype == DType::f64 ? weight_parts_in<f64> : weight_parts_in<f32>)(parameters, plan);
}

}  // namespace ruda::dnn::conv::direct
