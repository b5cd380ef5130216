#include <ruda/quant/convert.hpp>
#include <ruda/rublas/matmul.hpp>
#include <ruda/ruprim/copy.hpp>

#include "product.hpp"

namespace ruda::quant {
namespace {

constexpr std::string_view op = "matmul";

/// Beyond this, the faster product of ruBLAS makes up for writing the weights out.
usize most_packed_rows(const DeviceInfo& device) { return device.target.has(ir::Feature::wgmma) ? 512 : 192; }

[[noreturn]] void refuse_factors(const DeviceTensor& a, const DeviceTensor& b, const std::string& why) {
  refuse(op, format("cannot multiply {} by {}: {}", to_string(a), to_string(b), why));
}

Shape checked_shape(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b) {
  if (a.is_quantised()) refuse_factors(a, b, "only the second factor may be quantised");
  require_float_tensor(client, op, "a", a);
  require_quantised(client, op, "b", b);
  if (a.rank() == 0) refuse_factors(a, b, "a factor has at least one axis");
  const usize inner = b.shape()[b.rank() == 1 ? -1 : -2];
  if (a.shape()[-1] != inner) refuse_factors(a, b, format("the inner sizes {} and {} differ", a.shape()[-1], inner));
  Shape shape;
  for (usize from_end = std::max(a.rank(), b.rank()); from_end > 2; --from_end) {
    const usize ours = a.rank() < from_end ? 1 : a.shape()[a.rank() - from_end];
    const usize theirs = b.rank() < from_end ? 1 : b.shape()[b.rank() - from_end];
    if (ours != theirs && ours != 1 && theirs != 1)
      refuse_factors(a, b, format("the batch sizes {} and {} differ", ours, theirs));
    shape.push_back(ours == 1 ? theirs : ours);
  }
  if (a.rank() > 1) shape.push_back(a.shape()[-2]);
  if (b.rank() > 1) shape.push_back(b.shape()[-1]);
  return shape;
}

/// With all axes but the last joined, if strides can express that.
std::optional<DeviceTensor> rows_of(const DeviceTensor& tensor) {
  try {
    return tensor.reshape({tensor.element_count() / tensor.shape()[-1], tensor.shape()[-1]});
  } catch (const ArgumentError&) {
    return std::nullopt;
  }
}

DeviceTensor as_rows(const ComputeClient& client, const DeviceTensor& tensor) {
  const std::optional<DeviceTensor> view = rows_of(tensor);
  return view ? *view : rows_of(prim::contiguous(client, tensor)).value();
}

}  // namespace

DeviceTensor matmul(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b,
                    const MatmulOptions& options) {
  const Shape shape = checked_shape(client, a, b);
  DeviceTensor out = client.empty_tensor(shape, options.output.value_or(a.dtype()));
  matmul_into(client, a, b, out, options);
  return out;
}

void matmul_into(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const DeviceTensor& out,
                 const MatmulOptions& options) {
  const Shape shape = checked_shape(client, a, b);
  require_tensor(client, op, "the output", out, shape, options.output.value_or(out.dtype()));
  if (is_complex(out.dtype())) refuse_factors(a, b, format("the output is {}, but the result is real", to_string(out)));
  require_output(client, op, "the output", out);
  require_apart(op, "the output", out, "a", a);
  require_apart_from(op, out, parts_of(b));
  Finish finish{{out}};
  add_epilogue(client, op, finish, options.epilogue);
  if (options.path > Path::dequantised)
    refuse(op, format("there is no path number {}", static_cast<int>(options.path)));
  const DeviceInfo& device = library::device_of(client);
  const std::string obstacle = why_not_packed(a, b, device);
  if (options.path == Path::packed && !obstacle.empty())
    refuse_factors(a, b, "the packed path cannot, because " + obstacle);
  if (out.element_count() == 0) return;

  // In `f32`, ruBLAS has no tensor cores to be faster with.
  const bool is_faster = a.dtype() == DType::f32 || out.element_count() <= most_packed_rows(device) * b.shape()[-1];
  const bool is_packed = options.path == Path::automatic ? obstacle.empty() && is_faster : options.path == Path::packed;
  if (!is_packed || a.element_count() == 0)
    return blas::matmul_into(client, a, dequantise(client, b, a.dtype()), out, {.epilogue = options.epilogue});

  const bool is_direct = rows_of(out).has_value();
  if (!is_direct) finish.outputs[0] = client.empty_tensor(shape, out.dtype());
  finish.for_each_tensor([&](DeviceTensor& tensor) {
    const DeviceTensor rows = as_rows(client, tensor);
    tensor = rows.expand({1, rows.shape()[0], rows.shape()[1]});
  });
  multiply_packed(client, op, as_rows(client, a), b, finish, options.tiling);
  if (!is_direct) prim::copy(client, finish.outputs[0].reshape(shape), out);
}

}  // namespace ruda::quant
