#include <ruda/rudnn/interpolation.hpp>
#include <ruda/rudnn/pooling.hpp>

#include "rudnn/layers_reference.hpp"

namespace ruda::test::layers {
namespace {

using dnn::GridPadding;
using dnn::Interpolation;

struct Term {
  i64 index;
  f64 weight;
};
using Terms = std::vector<Term>;

/// The inputs of an output along one spatial axis.
using Along = std::function<Terms(usize axis, const std::vector<i64>& output)>;

/// Calls `use` with each output's number and its inputs, which count over the whole of `x`. The output's indices that
/// `along` gets start with the batch and the channel.
void for_each_output(const Shape& x, const Shape& out, const Along& along,
                     const std::function<void(usize, const Terms&)>& use) {
  for (usize number = 0; number < out.element_count(); ++number) {
    std::vector<i64> at(out.rank());
    for (usize axis = out.rank(), rest = number; axis-- > 0; rest /= out[axis])
      at[axis] = static_cast<i64>(rest % out[axis]);
    Terms terms{{at[0] * static_cast<i64>(x[1]) + at[1], 1}};
    for (usize axis = 2; axis < x.rank(); ++axis) {
      const auto extent = static_cast<i64>(x[axis]);
      Terms longer;
      for (const Term& outer : terms) {
        for (const Term& term : along(axis, at)) {
          if (term.index >= 0 && term.index < extent)
            longer.push_back({outer.index * extent + term.index, outer.weight * term.weight});
        }
      }
      terms = longer;
    }
    use(number, terms);
  }
}

/// Checks a linear op and its transpose.
void check_linear(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out, const Along& along,
                  const std::function<DeviceTensor(const DeviceTensor&)>& backward) {
  const Values xs = values_of(client, x);
  const Values given = values_of(client, out);
  Values wanted(given.size());
  Values gradient(xs.size());
  for_each_output(x.shape(), out.shape(), along, [&](usize number, const Terms& terms) {
    for (const auto& [index, weight] : terms) {
      wanted[number] += weight * xs[index];
      gradient[index] += weight * given[number];
    }
  });
  check_close(client, out, wanted);
  check_close(client, backward(out), gradient, 3);
}

DeviceTensor image(const ComputeClient& client, DType dtype, const Shape& shape, bool has_channels_last = false) {
  std::vector<int> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  if (has_channels_last) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return uniform_tensor(client, dtype, shape, 1, 1, order);
}

void check_pooling(const ComputeClient& client, const DeviceTensor& x, const dnn::PoolOptions& options,
                   const Shape& shape) {
  CAPTURE(to_string(x), to_string(options.window), to_string(options.output_size));
  const Along along = [&](usize axis, const std::vector<i64>& at) {
    const auto number = [&](const Shape& given, i64 usual) {
      return given.empty() ? usual : static_cast<i64>(given[given.size() == 1 ? 0 : axis - 2]);
    };
    const auto inputs = static_cast<i64>(x.shape()[axis]);
    const i64 padding = number(options.padding, 0);
    i64 size = number(options.window, 0);
    i64 start = at[axis] * number(options.stride, size) - padding;
    if (size == 0) {
      const auto outputs = static_cast<i64>(shape[axis]);
      start = at[axis] * inputs / outputs;
      size = ((at[axis] + 1) * inputs + outputs - 1) / outputs - start;
    }
    const i64 margin = options.counts_padding ? padding : 0;
    Terms terms;
    for (i64 i = 0; i < size; ++i) {
      const i64 index = start + i * number(options.dilation, 1);
      if (index >= -margin && index < inputs + margin) terms.push_back({index, 0});
    }
    for (Term& term : terms) term.weight = 1.0 / static_cast<f64>(terms.size());
    return terms;
  };
  run_checked(client, [&] {
    const dnn::MaxPoolResult result = dnn::max_pool_with_indices(client, x, options);
    REQUIRE(result.output.shape() == shape);
    const Values xs = values_of(client, x);
    const auto places = static_cast<i64>(xs.size() / x.shape()[0] / x.shape()[1]);
    Values maxima;
    Values indices;
    Values gradient(xs.size());
    for_each_output(x.shape(), shape, along, [&](usize, const Terms& terms) {
      const i64 best = std::ranges::max_element(terms, {}, [&](const Term& term) { return xs[term.index]; })->index;
      maxima.push_back(xs[best]);
      indices.push_back(static_cast<f64>(best % places));
      gradient[best] += xs[best];
    });
    CHECK(values_of(client, result.output) == maxima);
    CHECK(values_of(client, result.indices) == indices);
    check_close(client, dnn::max_pool_backward(client, result.output, result.indices, x.shape(), options), gradient);
    if (!options.dilation.empty()) return;
    check_linear(client, x, dnn::average_pool(client, x, options), along, [&](const DeviceTensor& given) {
      return dnn::average_pool_backward(client, given, x.shape(), options);
    });
  });
}

TEST_CASE("pooling follows its windows in one to three axes, in either layout", "[dnn][pool]") {
  const ComputeClient client = each_device();
  using enum DType;
  check_pooling(client, image(client, bf16, {2, 8, 9, 12}, true), {{3}, {2}, {1}}, {2, 8, 5, 6});
  check_pooling(client, image(client, f32, {2, 11, 11}).flip(2), {{4}, {3}, {2}, {}, true, false}, {2, 11, 5});
  check_pooling(client, image(client, f32, {1, 1, 5}), {{2}, {2}, {1}, {}, true}, {1, 1, 3});
  check_pooling(client, image(client, f16, {1, 2, 5, 8, 7}), {{2, 3, 1}, {1, 2, 3}, {0, 1, 0}, {2, 2, 1}},
                {1, 2, 3, 3, 3});
  check_pooling(client, image(client, f64, {1, 3, 9, 14}, true), {{7}, {1}, {3, 0}}, {1, 3, 9, 8});
  check_pooling(client, image(client, f32, {2, 3, 10, 3}), {.output_size = {4, 5}}, {2, 3, 4, 5});
  check_pooling(client, image(client, f32, {2, 2, 7, 7}), {.output_size = {1}}, {2, 2, 1, 1});
}

TEST_CASE("max pooling keeps NaN and infinity, and pooling refuses windows that do not fit", "[dnn][pool]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = tensor_of(client, {-INFINITY, NAN, 1, 2, NAN, INFINITY}, {1, 1, 6}, DType::f32);
  const dnn::PoolOptions pairs{{2}, {2}, {1}};
  check_close(client, dnn::max_pool(client, x, pairs), {-INFINITY, NAN, NAN, INFINITY});
  CHECK(values_of(client, dnn::max_pool_with_indices(client, x, pairs).indices) == Values{0, 1, 4, 5});
  check_close(client, dnn::average_pool(client, x, pairs), {-INFINITY, NAN, NAN, INFINITY});
  CHECK(dnn::max_pool(client, x.slice(0, 0, 0), pairs).shape() == Shape{0, 1, 4});
  CHECK_FAILS(dnn::max_pool(client, x, {{9}, {1}, {1}}), ArgumentError, "max_pool", "spans 9", "only 8");
  CHECK_FAILS(dnn::average_pool(client, x, {{3}, {1}, {2}}), ArgumentError, "average_pool", "padding 2", "half");
  CHECK_FAILS(dnn::average_pool(client, x, {.window = {2}, .dilation = {2}}), ArgumentError, "dilation is [2]");
  CHECK_FAILS(dnn::max_pool(client, x, {{2}, {0}}), ArgumentError, "stride 0");
  CHECK_FAILS(dnn::max_pool(client, x, {{2, 2}}), ArgumentError, "2 numbers", "1 spatial");
  CHECK_FAILS(dnn::max_pool(client, x, {}), ArgumentError, "a window or an output_size");
  CHECK_FAILS(dnn::max_pool(client, x.select(0, 0), pairs), ArgumentError, "[1, 6]");
  CHECK_FAILS(dnn::max_pool_into(client, x, x, {}, {{1}}), ArgumentError, "overlaps");
  CHECK_FAILS(dnn::average_pool_backward(client, x, x.shape(), pairs), ArgumentError, "f32[1, 1, 6]", "f32[1, 1, 4]");
}

/// The neighbours of a position, before any padding.
Terms neighbours(Interpolation mode, f64 position) {
  const i64 reach = mode == Interpolation::cubic ? 2 : 1;
  const auto below = static_cast<i64>(std::floor(position));
  Terms terms;
  for (i64 index = below + 1 - reach; index <= below + reach; ++index) {
    const f64 d = std::abs(position - static_cast<f64>(index));
    const f64 cubic = d <= 1 ? 1.25 * d * d * d - 2.25 * d * d + 1 : -0.75 * d * d * d + 3.75 * d * d - 6 * d + 3;
    terms.push_back({index, reach == 1 ? 1 - d : cubic});
  }
  return terms;
}

void check_resizing(const ComputeClient& client, const DeviceTensor& x, const dnn::InterpolateOptions& options,
                    const Shape& shape) {
  CAPTURE(to_string(x), to_string(shape), options.mode, options.aligns_corners);
  const Along along = [&](usize axis, const std::vector<i64>& at) -> Terms {
    const auto inputs = static_cast<f64>(x.shape()[axis]);
    const auto outputs = static_cast<f64>(shape[axis]);
    const auto output = static_cast<f64>(at[axis]);
    const f64 step = options.scale.empty() ? inputs / outputs : 1 / options.scale[0];
    if (options.mode == Interpolation::nearest) return {{static_cast<i64>(output * step), 1}};
    if (options.mode == Interpolation::nearest_exact) return {{static_cast<i64>((output + 0.5) * step), 1}};
    Terms terms = neighbours(options.mode, options.aligns_corners ? output * (inputs - 1) / std::max(outputs - 1, 1.0)
                                                                  : (output + 0.5) * step - 0.5);
    for (Term& term : terms) term.index = std::clamp<i64>(term.index, 0, static_cast<i64>(inputs) - 1);
    return terms;
  };
  run_checked(client, [&] {
    const DeviceTensor out = dnn::interpolate(client, x, options);
    REQUIRE(out.shape() == shape);
    check_linear(client, x, out, along, [&](const DeviceTensor& given) {
      return dnn::interpolate_backward(client, given, x.shape(), options);
    });
  });
}

TEST_CASE("interpolation and its gradient take any sizes, up and down", "[dnn][interpolate]") {
  const ComputeClient client = each_device();
  using enum Interpolation;
  check_resizing(client, image(client, DType::bf16, {2, 8, 5, 6}, true), {.scale = {2}}, {2, 8, 10, 12});
  check_resizing(client, image(client, DType::f16, {1, 3, 9}), {.size = {4}, .mode = nearest_exact}, {1, 3, 4});
  check_resizing(client, image(client, DType::f32, {1, 2, 3, 4, 5}), {.scale = {1.7}, .mode = linear}, {1, 2, 5, 6, 8});
  std::mt19937 engine(1);
  const auto size = [&] { return usize{1} + engine() % 3 * (engine() % 12); };
  for (int i = 0; i < 40; ++i) {
    const Shape shape{1, 1, size(), size()};
    check_resizing(client, image(client, DType::f64, {1, 1, size(), size()}),
                   {.size = {shape[2], shape[3]}, .mode = i % 2 == 0 ? linear : cubic, .aligns_corners = i % 4 < 2},
                   shape);
  }
  const DeviceTensor x = image(client, DType::f32, {0, 2, 3, 4, 5});
  CHECK(dnn::interpolate(client, x, {.size = {2}}).shape() == Shape{0, 2, 2, 2, 2});
  CHECK_FAILS(dnn::interpolate(client, x, {.scale = {0.3}}), ArgumentError, "interpolate", "0.3", "axis 2");
  CHECK_FAILS(dnn::interpolate(client, x, {.size = {0}}), ArgumentError, "[0, 2, 0, 0, 0]");
  CHECK_FAILS(dnn::interpolate(client, x, {.size = {2}, .mode = cubic}), ArgumentError, "cubic");
  CHECK_FAILS(dnn::interpolate(client, x, {.size = {2}, .aligns_corners = true}), ArgumentError, "aligns_corners");
}

void check_sampling(const ComputeClient& client, const DeviceTensor& x, const Shape& points,
                    const dnn::GridSampleOptions& options) {
  CAPTURE(to_string(x), options.mode, options.padding, options.aligns_corners);
  const DeviceTensor grid = uniform_tensor(client, x.dtype() == DType::f64 ? DType::f64 : DType::f32, points, 2,
                                           options.padding == GridPadding::reflection ? 4 : 1.4);
  const Values coordinates = values_of(client, grid);
  const Along along = [&](usize axis, const std::vector<i64>& at) {
    usize point = at[0];
    for (usize i = 2; i < at.size(); ++i) point = point * points[i - 1] + at[i];
    const f64 last = static_cast<f64>(x.shape()[axis]) - 1;
    const f64 low = options.aligns_corners ? 0 : -0.5;
    const f64 high = last - low;
    const auto pad = [&](f64 y) {
      while (options.padding == GridPadding::reflection && high > low && (y < low || y > high))
        y = 2 * (y < low ? low : high) - y;
      return options.padding == GridPadding::zeros ? y : std::clamp(y, 0.0, last);
    };
    const f64 position = std::lerp(low, high, (coordinates[point * points[-1] + x.rank() - 1 - axis] + 1) / 2);
    if (options.mode == Interpolation::nearest) return Terms{{std::lrint(pad(position)), 1}};
    if (options.mode == Interpolation::linear) return neighbours(options.mode, pad(position));
    Terms terms = neighbours(options.mode, position);
    for (Term& term : terms) term.index = std::lrint(pad(static_cast<f64>(term.index)));
    return terms;
  };
  run_checked(client, [&] {
    const DeviceTensor out = dnn::grid_sample(client, x, grid, options);
    const dnn::GridSampleGradients gradients = dnn::grid_sample_backward(client, out, x, grid, options);
    check_linear(client, x, out, along, [&](const DeviceTensor&) { return *gradients.x; });
    if (x.dtype() != DType::f64) return;
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::grid_sample(client, x, at, options); }, grid, out,
                   *gradients.grid);
  });
}

TEST_CASE("grid sampling takes each mode and padding, with both gradients", "[dnn][grid_sample]") {
  const ComputeClient client = each_device();
  using enum Interpolation;
  check_sampling(client, image(client, DType::bf16, {2, 8, 5, 6}, true), {2, 4, 7, 2}, {});
  check_sampling(client, image(client, DType::f64, {1, 1, 3, 1, 4}), {1, 2, 3, 5, 3},
                 {linear, GridPadding::reflection, true});
  check_sampling(client, image(client, DType::f64, {2, 1, 5, 4}), {2, 3, 9, 2}, {cubic});
  for (const bool aligns_corners : {false, true}) {
    const DeviceTensor x = image(client, DType::f64, {2, 11, 6});
    check_sampling(client, x, {2, 30, 1}, {nearest, GridPadding::zeros, aligns_corners});
    check_sampling(client, x, {2, 30, 1}, {linear, GridPadding::border, aligns_corners});
    check_sampling(client, x, {2, 30, 1}, {cubic, GridPadding::reflection, aligns_corners});
  }
  const DeviceTensor x = tensor_of(client, {1, 2, 3}, {1, 1, 3}, DType::f32);
  const DeviceTensor wild = tensor_of(client, {NAN, -INFINITY, 1e30}, {1, 3, 1}, DType::f32);
  run_checked(client, [&] {
    check_close(client, dnn::grid_sample(client, x, wild), {0, 0, 0});
    check_close(client, dnn::grid_sample(client, x, wild, {.padding = GridPadding::border}), {1, 1, 3});
  });
  CHECK(dnn::grid_sample(client, x, wild.slice(1, 0, 0)).shape() == Shape{1, 1, 0});
  CHECK_FAILS(dnn::grid_sample(client, x, x), ArgumentError, "grid_sample", "the grid is f32[1, 1, 3]");
}

}  // namespace
}  // namespace ruda::test::layers
