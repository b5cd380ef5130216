#include "common/launch_order.hpp"
#include "spatial/grid_sample.hpp"
#include "spatial/traced.hpp"

namespace ruda::dnn::spatial {
namespace {

/// A position along an axis, in elements.
template <class T>
struct Position {
  Val<T> at;
  Val<T> slope;  ///< With respect to the grid's coordinate.
};

/// Brings a position outside the input to the one whose value it has. With zeros, it stays outside.
template <class T>
Position<T> padded(GridPadding padding, const Position<T>& given, const Val<T>& last, const Val<T>& margin) {
  if (padding == GridPadding::zeros) return given;
  Var<T> at = given.at;
  Var<T> slope = given.slope;
  if (padding == GridPadding::reflection) {
    const Val<T> span = last + 2 * margin;
    const Val<T> distance = abs(at + margin);
    const Val<T> flips = floor(distance / span);
    const Val<T> rest = distance - flips * span;
    const Val<bool> is_odd = floor(flips * 0.5) != flips * 0.5;
    slope = select(is_odd != (at < -margin), -slope, slope);
    at = select(is_odd, span - rest, rest) - margin;
  }
  return {min(max(at, 0), last), select((at > 0) & (at < last), slope, 0)};
}

/// A corner of the box around a point. Its place is safe to read even if it is outside.
template <class T>
struct Corner {
  Place place;
  Val<bool> is_inside;
  Val<T> weight;
  std::vector<Val<T>> slopes;  ///< Of the weight, with respect to the coordinate of each axis.
};

template <class T>
std::vector<Corner<T>> add_axis(const GridSampling& form, const std::vector<Corner<T>>& outer, const Val<T>& coordinate,
                                const Val<i32>& extent, const Val<bool>& aligns_corners) {
  const Val<T> last = cast<T>(extent - 1);
  const Val<T> margin = select(aligns_corners, 0, Val<T>(0.5));
  const Val<T> half_span = 0.5 * last + margin;
  const Position<T> given{(coordinate + 1) * half_span - margin, half_span};
  // A cubic pads each tap, and the others the position.
  const bool is_cubic = form.mode == Interpolation::cubic;
  const Position<T> position = is_cubic ? given : padded(form.padding, given, last, margin);
  const Val<T> base = taps_of(form.mode) == 1 ? rint(position.at) : floor(position.at);
  std::vector<Corner<T>> corners;
  for (i32 tap = 0; tap < taps_of(form.mode); ++tap) {
    const Val<T> wanted = base + (tap - taps_before(form.mode));
    const Val<T> at = is_cubic ? padded<T>(form.padding, {wanted, 0}, last, margin).at : wanted;
    const Weight<T> weight = weight_of<T>(form.mode, position.at - base, tap);
    for (const Corner<T>& from : outer) {
      Corner<T>& corner = corners.emplace_back(
          Corner<T>{from.place, from.is_inside & (at >= 0) & (at <= last), from.weight * weight.value, {}});
      corner.place.push_back(clamp(cast<i32>(at), 0, extent - 1));
      for (const Val<T>& slope : from.slopes) corner.slopes.push_back(slope * weight.value);
      corner.slopes.push_back(from.weight * (weight.slope * position.slope));
    }
  }
  return corners;
}

/// Where a point's coordinate for an axis is in the grid.
ruda::detail::Indices coordinate_at(const Val<usize>& batch, const Place& place, usize axis) {
  std::vector<Val<usize>> indices{batch};
  for (const Val<i32>& index : place) indices.emplace_back(cast<u32>(index));
  indices.emplace_back(place.size() - 1 - axis);
  return {indices, {}};
}

template <class T>
void trace_sampling(Parameters& parameters, const GridSampling& form) {
  const Layout& layout = form.layout;
  const AnyView grid = parameters.input(form.grid_dtype, "grid");
  const Val<bool> aligns_corners = parameters.value<bool>("aligns_corners");
  const Image x(
      form.pass == GridPass::x_gradient ? parameters.output(dtype_of<T>, "sums") : parameters.input(layout.dtype, "x"),
      layout);
  const Image out(form.pass == GridPass::forward ? parameters.output(layout.dtype, "out")
                                                 : parameters.input(layout.dtype, "output_gradient"),
                  layout);
  std::optional<AnyView> grid_gradient;
  if (form.pass == GridPass::grid_gradient) grid_gradient = parameters.output(form.grid_dtype, "grid_gradient");
  follow_previous_launch();

  const std::pair<Channels, Place> own = grid_gradient ? out.own_part(usize{1}) : out.own_part();
  const Channels& channels = own.first;
  const Place& place = own.second;
  std::vector<Corner<T>> corners{{{}, true, 1, {}}};
  for (usize axis = 0; axis < layout.axes; ++axis) {
    corners = add_axis(form, corners, grid.load(coordinate_at(channels.batch, place, axis)).to<T>(), x.extent(axis),
                       aligns_corners);
  }

  if (form.pass == GridPass::forward) {
    std::vector<Var<T>> sums(layout.lanes);
    for (const Corner<T>& corner : corners) {
      const std::vector<Val<T>> run = x.load<T>(channels, corner.place);
      for (u32 lane = 0; lane < layout.lanes; ++lane)
        sums[lane] = select(corner.is_inside, corner.weight * run[lane] + sums[lane], sums[lane]);
    }
    out.store(channels, place, sums);
  } else if (form.pass == GridPass::x_gradient) {
    const std::vector<Val<T>> given = out.load<T>(channels, place);
    for (const Corner<T>& corner : corners) {
      if_(corner.is_inside, [&] {
        for (u32 lane = 0; lane < layout.lanes; ++lane)
          x.add_atomically<T>(channels, lane, corner.place, corner.weight * given[lane]);
      });
    }
  } else {
    std::vector<Var<T>> products(corners.size());
    for_(0, x.channels() / layout.lanes, [&](const Val<usize>& index) {
      const Channels some{channels.batch, index * layout.lanes};
      const std::vector<Val<T>> given = out.load<T>(some, place);
      for (usize i = 0; i < corners.size(); ++i) {
        const std::vector<Val<T>> run = x.load<T>(some, corners[i].place);
        for (u32 lane = 0; lane < layout.lanes; ++lane) products[i] += given[lane] * run[lane];
      }
    });
    for (usize axis = 0; axis < layout.axes; ++axis) {
      Var<T> sum;
      for (usize i = 0; i < corners.size(); ++i)
        sum += select(corners[i].is_inside, products[i] * corners[i].slopes[axis], 0);
      grid_gradient->store(coordinate_at(channels.batch, place, axis), sum);
    }
  }
}

}  // namespace

const Program& grid_sample_kernel(const GridSampling& form) {
  static library::Kernels<GridSampling> kernels;
  return kernels.get(form, [&] {
    constexpr std::array names{"dnn.grid_sample", "dnn.grid_sample_x_gradient", "dnn.grid_sample_grid_gradient"};
    return trace_program(names.at(static_cast<usize>(form.pass)), {.max_units = units}, [&](Parameters& parameters) {
      (form.layout.dtype == DType::f64 ? trace_sampling<f64> : trace_sampling<f32>)(parameters, form);
    });
  });
}

}  // namespace ruda::dnn::spatial
