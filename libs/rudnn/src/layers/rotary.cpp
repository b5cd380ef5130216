#include <ruda/rudnn/rotary.hpp>

#include <cmath>

#include <ruda/ruprim/copy.hpp>

#include "common/argument_list.hpp"
#include "common/tensors.hpp"
#include "layers/lookup.hpp"
#include "layers/rotary.hpp"

namespace ruda::dnn {
namespace {

using namespace layers;

/// What the kernel adds to its positions, as `[batch, length]`.
std::optional<DeviceTensor> added_positions(const ComputeClient& client, std::string_view op, const DeviceTensor& x,
                                            const RotaryOptions& options) {
  const Shape shape{x.shape()[0], x.shape()[2]};
  if (options.positions && options.lengths) refuse(op, "it takes positions or lengths, but not both");
  if (const std::optional<DeviceTensor>& lengths = options.lengths) {
    require_indices(client, op, "lengths", *lengths);
    require_tensor(client, op, "lengths", *lengths, {shape[0]}, lengths->dtype());
    return lengths->reshape({shape[0], 1}).expand(shape);
  }
  if (!options.positions) return {};
  require_indices(client, op, "positions", *options.positions);
  try {
    return options.positions->expand(shape);
  } catch (const ArgumentError&) {
    refuse(op, format("positions is {}, but must broadcast to {}", to_string(*options.positions), to_string(shape)));
  }
}

void rotate(const ComputeClient& client, std::string_view op, f64 direction, DeviceTensor x, const DeviceTensor& out,
            const RotaryOptions& options) {
  require_float_tensor(client, op, "the input", x);
  if (x.rank() != 4) refuse(op, format("the input is {}, but must be [batch, heads, length, head size]", to_string(x)));
  const Shape shape = x.shape();
  require_tensor(client, op, "the output", out, shape, x.dtype());
  require_output(client, op, "the output", out);
  const usize size = options.size.value_or(shape[3]);
  if (size % 2 != 0 || size > shape[3] || size > INT32_MAX)
    refuse(op, format("it cannot turn {} elements of each row of {}: they are pairs within it", size, to_string(x)));
  if (!(options.base > 0)) refuse(op, format("the base is {}, but must be positive", options.base));
  const std::optional<DeviceTensor> positions = added_positions(client, op, x, options);
  if (positions) require_apart(op, "the output", out, "the positions", *positions);
  if (const std::optional<DeviceTensor>& frequencies = options.frequencies) {
    require_float_tensor(client, op, "frequencies", *frequencies);
    require_tensor(client, op, "frequencies", *frequencies, {size / 2}, frequencies->dtype());
    require_apart(op, "the output", out, "frequencies", *frequencies);
  }

  if (!library::is_same_view(x, out)) {
    if (library::may_overlap(x, out)) x = prim::convert(client, x, x.dtype());
    prim::copy(client, x.slice(3, size, shape[3]), out.slice(3, size, shape[3]));
  }
  const usize pairs = shape[0] * shape[1] * shape[2] * (size / 2);
  if (pairs == 0) return;
  Rotation form{x.dtype(), static_cast<u32>(size / 2), run_for(size / 2, x.dtype()), 4, options.interleaved};
  // Interleaved, half as many pairs fill an access. A few rows are done soonest by many units.
  if (options.interleaved) form.run = run_for(size, x.dtype()) / 2;
  if (pairs < 65536) form.run = form.heads = 1;
  while (shape[1] % form.heads != 0) --form.heads;

  ArgumentList arguments;
  const u64 back = options.lengths ? shape[2] : 0;
  arguments.add(x, out, std::pow(options.base, -2 / static_cast<f64>(size)), direction,
                static_cast<i64>(static_cast<u64>(options.offset) - back), i64{options.positions ? 0 : 1});
  if (options.frequencies) {
    form.frequency_dtype = options.frequencies->dtype();
    arguments.add(*options.frequencies);
  }
  if (positions) {
    form.position_dtype = positions->dtype();
    arguments.add(*positions);
  }
  library::launch(client, rotary_kernel(form),
                  {.groups = divide_up(pairs / form.run / form.heads, rotary_units), .units = rotary_units}, arguments);
}

}  // namespace

DeviceTensor rotary_embedding(const ComputeClient& client, const DeviceTensor& x, const RotaryOptions& options) {
  DeviceTensor out = empty_in_order_of(client, x);
  rotary_embedding_into(client, x, out, options);
  return out;
}

void rotary_embedding_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                           const RotaryOptions& options) {
  rotate(client, "rotary_embedding", 1, x, out, options);
}

DeviceTensor rotary_embedding_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                       const RotaryOptions& options) {
  DeviceTensor gradient = empty_in_order_of(client, output_gradient);
  rotary_embedding_backward_into(client, output_gradient, gradient, options);
  return gradient;
}

void rotary_embedding_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                    const DeviceTensor& gradient, const RotaryOptions& options) {
  rotate(client, "rotary_embedding_backward", -1, output_gradient, gradient, options);
}

}  // namespace ruda::dnn
