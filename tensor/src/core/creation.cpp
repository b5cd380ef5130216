#include <ruda/ruprim/copy.hpp>

#include "core/state.hpp"
#include "ops/types.hpp"

namespace ruda {

using namespace tensors;

Tensor Tensor::empty(const ComputeClient& client, const Shape& shape, DType dtype) {
  require_size("empty", shape, dtype);
  return empty_with(client, Layout::row_major(shape), dtype);
}

Tensor Tensor::zeros(const ComputeClient& client, const Shape& shape, DType dtype) {
  return full(client, shape, 0, dtype);
}

Tensor Tensor::ones(const ComputeClient& client, const Shape& shape, DType dtype) {
  return full(client, shape, 1, dtype);
}

Tensor Tensor::full(const ComputeClient& client, const Shape& shape, const Number& value, std::optional<DType> dtype) {
  const DType type = dtype.value_or(default_type(value));
  require_size("full", shape, type);
  return defer(client, type, shape, {Work::Kind::formula, {{value_as("full", value, type), type}}, &fill_formula()},
               Layout::row_major(shape));
}

Tensor Tensor::arange(const ComputeClient& client, const Number& end, std::optional<DType> dtype) {
  return arange(client, 0, end, 1, dtype);
}

Tensor Tensor::arange(const ComputeClient& client, const Number& begin, const Number& end, const Number& step,
                      std::optional<DType> dtype) {
  const auto is_whole = [](const Number& number) { return kind_of(default_type(number)) <= Kind::integer; };
  const auto value = [&](const Number& number) {
    return value_as("arange", number, is_whole(number) ? DType::i64 : DType::f64);
  };
  const DType usual = is_whole(begin) && is_whole(end) && is_whole(step) ? DType::i64 : DType::f32;
  return {client, prim::arange(submitter(client), value(begin), value(end), value(step), dtype.value_or(usual))};
}

}  // namespace ruda
