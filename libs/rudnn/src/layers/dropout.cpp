#include <ruda/rudnn/dropout.hpp>

#include <cmath>

#include <ruda/ruprim/map.hpp>
#include <ruda/rurand/distributions.hpp>

#include "common/argument_list.hpp"
#include "common/tensors.hpp"
#include "layers/dropout.hpp"

namespace ruda::dnn {
namespace {

using namespace layers;

prng::State drop(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& x,
                 const DeviceTensor& out, const DropoutOptions& options) {
  const prng::State& random = options.random;
  require_float_tensor(client, op, name, x);
  require_tensor(client, op, "out", out, x.shape(), x.dtype());
  require_output(client, op, "out", out);
  if (random.base) {
    require_tensor(client, op, "the base of the random state", *random.base, {2}, DType::u64);
    require_apart(op, "out", out, "the base of the random state", *random.base);
  }
  if (!(options.probability >= 0 && options.probability <= 1))
    refuse(op, format("the probability is {}, but must be from 0 to 1", options.probability));
  std::vector<usize> draws(x.shape().begin(), x.shape().end());
  for (const int axis : options.shared_axes) draws[require_axis(op, x, axis)] = 1;

  const f64 chance = 1 - options.probability;
  const f64 scale = chance == 0 ? 0 : 1 / chance;
  if (Shape(draws) != x.shape() || !x.is_contiguous() || !out.is_contiguous() ||
      (library::may_overlap(x, out) && !library::is_same_view(x, out))) {
    const DeviceTensor mask = client.empty_tensor(Shape(draws), DType::boolean);
    prng::State next = prng::bernoulli(client, random, mask, chance);
    prim::map_into(client, masking(x.dtype()), {x, mask, scale}, {out});
    return next;
  }
  const usize count = x.element_count();
  ArgumentList arguments;
  arguments.add(x.reshape({count}), out.reshape({count}), static_cast<f32>(std::ceil(chance * 0x1p24) * 0x1p-24), scale,
                random.seed, random.offset);
  if (random.base) arguments.add(*random.base);
  library::launch(client, dropout_kernel(x.dtype(), random.base.has_value()),
                  {.groups = divide_up(count, dropout_units * dropout_run), .units = dropout_units}, arguments);
  return {random.seed, random.offset + divide_up(count, 4), random.base};
}

}  // namespace

DropoutResult dropout(const ComputeClient& client, const DeviceTensor& x, const DropoutOptions& options) {
  const DeviceTensor out = empty_in_order_of(client, x);
  return {out, dropout_into(client, x, out, options)};
}

prng::State dropout_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                         const DropoutOptions& options) {
  return drop(client, "dropout", "x", x, out, options);
}

DeviceTensor dropout_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                              const DropoutOptions& options) {
  DeviceTensor gradient = empty_in_order_of(client, output_gradient);
  drop(client, "dropout_backward", "the output's gradient", output_gradient, gradient, options);
  return gradient;
}

}  // namespace ruda::dnn
