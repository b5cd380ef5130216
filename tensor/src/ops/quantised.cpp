#include <ruda/quant/quant.hpp>
#include <ruda/runtime/detail/deferral.hpp>
#include <ruda/tensor/quantised.hpp>

#include "autodiff/step.hpp"
#include "ops/types.hpp"

namespace ruda {

using namespace tensors;

namespace {

std::string describe(const QuantisedTensor& x) { return to_string(x.device_tensor()); }

void require_beside(std::string_view op, const Tensor& plain, const QuantisedTensor& x) {
  if (detail::stream_of(plain.client()) == detail::stream_of(x.client())) return;
  refuse(op, format("{} on {} and {} on {} do not share a stream; move one with to(client)", tensors::describe(plain),
                    plain.device().id, describe(x), x.device().id));
}

/// A part that is given with another tensor. Only the zero points may be missing.
std::optional<DeviceTensor> given_part(std::string_view op, std::string_view name, const Tensor& part,
                                       const Tensor& with, bool may_be_missing = false) {
  if (!part.is_defined()) {
    if (!may_be_missing) refuse(op, format("the {} are missing", name));
    return std::nullopt;
  }
  require_together(op, with, part);
  if (part.requires_grad()) refuse(op, format("the {} require a gradient, but would get none; detach them", name));
  return part.device_tensor();
}

/// A stand-in with that shape and one element of memory, on which a plain view works out its own shape.
Tensor shaped_like(const QuantisedTensor& x) { return Tensor::empty(x.client(), {}, DType::u8).expand(x.shape()); }

Tensor product(const char* op, const Tensor& a, const QuantisedTensor& b, const Tensor& bias,
               std::optional<DType> output) {
  require_beside(op, a, b);
  if (bias.is_defined() && a.dtype() == DType::f64)
    return (product(op, a, b, {}, {}) + bias).to(output.value_or(a.dtype()));
  quant::MatmulOptions options{.output = output};
  if (bias.is_defined()) options.epilogue = blas::epilogues::bias()(bias.device_tensor());
  const Tensor result(a.client(), quant::matmul(a.client(), a.device_tensor(), b.device_tensor(), options));
  if (!needs_gradient({a, bias})) return result;

  // The parts are saved, and not captured, so that changing one is an error.
  std::vector<Tensor> saved;
  if (a.requires_grad()) saved = {b.codes(), b.scales(), b.zero_points()};
  const bool is_vector = a.rank() == 1;
  return with_gradient(
      op, result, {a, bias}, saved,
      [shape = b.shape(), scheme = b.scheme(), dtype = a.dtype(), is_vector](const Backward& backward) {
    std::vector<Tensor> gradients{Tensor(), backward.gradient()};
    if (!backward.needs[0]) return gradients;
    const std::vector<Tensor>& parts = backward.saved;
    const auto weights = QuantisedTensor::from_parts(shape, scheme, parts[0], parts[1], parts[2]);
    const Tensor g = backward.gradient().to(dtype);
    if (shape.rank() == 1) {
      gradients[0] = g.unsqueeze(-1) * quant::dequantise(weights, dtype);
    } else {
      gradients[0] = matmul(is_vector ? g.unsqueeze(-2) : g, weights.transpose());
    }
    return gradients;
  });
}

}  // namespace

QuantisedTensor::QuantisedTensor(const ComputeClient& client, const DeviceTensor& tensor)
    : tensor_(tensor), codes_(client, quant::parts_of(tensor).codes) {}

QuantisedTensor QuantisedTensor::from_parts(const Shape& shape, const quant::Scheme& scheme, const Tensor& codes,
                                            const Tensor& scales, const Tensor& zero_points) {
  constexpr std::string_view op = "from_parts";
  const quant::Parts parts{scheme, given_part(op, "codes", codes, codes).value(),
                           given_part(op, "scales", scales, codes).value(),
                           given_part(op, "zero points", zero_points, codes, true)};
  return {codes.client(), quant::from_parts(shape, parts)};
}

const DeviceTensor& QuantisedTensor::device_tensor() const {
  if (!tensor_) throw ArgumentError("the QuantisedTensor is undefined: it was default-constructed");
  return *tensor_;
}

const Tensor& QuantisedTensor::codes() const {
  device_tensor();
  return codes_;
}

Tensor QuantisedTensor::scales() const { return {client(), quant::parts_of(device_tensor()).scales}; }

Tensor QuantisedTensor::zero_points() const {
  const std::optional<DeviceTensor>& part = quant::parts_of(device_tensor()).zero_points;
  return part ? Tensor(client(), *part) : Tensor();
}

QuantisedTensor QuantisedTensor::permute(const std::vector<int>& axes) const {
  return {client(), device_tensor().permute(axes)};
}

QuantisedTensor QuantisedTensor::transpose(int first, int second) const {
  return {client(), device_tensor().transpose(first, second)};
}

QuantisedTensor QuantisedTensor::slice(int axis, Integer begin, Integer end, Integer step) const {
  const usize extent = shape()[require_axis("slice", device_tensor(), axis)];
  const auto bound = [&](Integer index) {
    return index.negative ? extent - std::min<usize>(-index.bits, extent) : std::min<usize>(index.bits, extent);
  };
  return {client(),
          quant::slice(client(), device_tensor(), axis, bound(begin), std::max(bound(begin), bound(end)), step)};
}

QuantisedTensor QuantisedTensor::reshape(const Shape& shape) const {
  return {client(), quant::reshape(client(), device_tensor(), shape)};
}

QuantisedTensor QuantisedTensor::reshape(std::initializer_list<Integer> extents) const {
  return reshape(shaped_like(*this).reshape(extents).shape());
}

QuantisedTensor QuantisedTensor::to(const ComputeClient& client) const {
  // With the packed axis last, a row-major copy has the layout that products need.
  const int axis = scheme().packed_axis;
  const auto moved = [&](const Tensor& part) {
    return part.is_defined() ? part.transpose(axis, -1).to(client).transpose(axis, -1) : part;
  };
  return from_parts(shape(), scheme(), moved(codes()), moved(scales()), moved(zero_points()));
}

DeviceTensor QuantisedTensor::readable(DType dtype) const {
  DeviceTensor plain = client().empty_tensor(shape(), dtype);
  quant::dequantise_into(client(), device_tensor(), plain);
  return plain;
}

QuantisedTensor quant::quantise(const Tensor& x, const Scheme& scheme) {
  return {x.client(), quantise(x.client(), x.device_tensor(), scheme)};
}

QuantisedTensor quant::quantise(const Tensor& x, const Scheme& scheme, const Tensor& scales,
                                const Tensor& zero_points) {
  return {x.client(),
          quantise(x.client(), x.device_tensor(), scheme, given_part("quantise", "scales", scales, x).value(),
                   given_part("quantise", "zero points", zero_points, x, true))};
}

Tensor quant::dequantise(const QuantisedTensor& x, DType dtype) {
  return {x.client(), dequantise(x.client(), x.device_tensor(), dtype)};
}

QuantisedTensor quant::index_select(const QuantisedTensor& x, int axis, const Tensor& index) {
  require_beside("index_select", index, x);
  return {x.client(), index_select(x.client(), x.device_tensor(), axis, index.device_tensor())};
}

QuantisedTensor quant::gather(const QuantisedTensor& x, int axis, const Tensor& index) {
  require_beside("gather", index, x);
  return {x.client(), gather(x.client(), x.device_tensor(), axis, index.device_tensor())};
}

Tensor matmul(const Tensor& a, const QuantisedTensor& b, std::optional<DType> output) {
  return product("matmul", a, b, {}, output);
}

Tensor linear(const Tensor& x, const QuantisedTensor& weight, const Tensor& bias, std::optional<DType> output) {
  if (weight.rank() != 2 || x.rank() == 0 || x.shape()[-1] != weight.shape()[1])
    refuse("linear", format("the weight {} is not a matrix that suits {}", describe(weight), tensors::describe(x)));
  if (bias.is_defined()) {
    require_together("linear", x, bias);
    require_arithmetic("linear", bias);
    if (bias.shape() != Shape{weight.shape()[0]} || is_complex(bias.dtype()))
      refuse("linear", format("the bias {} does not suit the weight {}", tensors::describe(bias), describe(weight)));
  }
  return product("linear", x, weight.transpose(), bias, output);
}

}  // namespace ruda
