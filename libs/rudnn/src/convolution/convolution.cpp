#include <algorithm>

#include "convolution/layout.hpp"
#include "convolution/shapes.hpp"

namespace ruda::dnn {
namespace {

using namespace conv;

struct Named {
  std::string_view name;
  const DeviceTensor& tensor;
};

/// Nothing if its shape leaves that open.
std::optional<bool> has_channels_last(const DeviceTensor& tensor) {
  const Shape& shape = tensor.shape();
  const bool has_pixels = std::any_of(shape.begin() + 2, shape.end(), [](usize extent) { return extent > 1; });
  return shape[1] > 1 && has_pixels ? std::optional(is_innermost(tensor, 1)) : std::nullopt;
}

/// A user's call, with its two factors checked.
class Call {
 public:
  Call(const ComputeClient& client, std::string_view op, const Named& first, const Named& second, const Shape& x,
       const Shape& weight, const ConvolutionOptions& options)
      : client_(client), op_(op), first_(first), second_(second), options_(options), shapes_(op, x, weight, options) {
    for (const Named& factor : {first, second}) require_on(client, op, factor.name, factor.tensor);
    const DType dtype = first.tensor.dtype();
    if (second.tensor.dtype() != dtype ||
        (dtype != DType::f16 && dtype != DType::bf16 && dtype != DType::f32 && dtype != DType::f64)) {
      refuse(op, format("{} is {} and {} is {}, but both must be f16, bf16, f32 or f64 alike", first.name,
                        to_string(first.tensor), second.name, to_string(second.tensor)));
    }
  }

  const Shape& output_shape() const { return shapes_.output(); }

  DeviceTensor make_output(const Shape& shape) const {
    const DType dtype = first_.tensor.dtype();
    if (!has_channels_last(first_.tensor).value_or(has_channels_last(second_.tensor).value_or(false)))
      return client_.empty_tensor(shape, dtype);
    Shape stored{shape[0]};
    for (usize axis = 2; axis < shape.rank(); ++axis) stored.push_back(shape[axis]);
    stored.push_back(shape[1]);
    return move_axis(client_.empty_tensor(stored, dtype), -1, 1);
  }

  void check_gradient(const DeviceTensor& output_gradient) const {
    if (output_gradient.shape() != output_shape()) {
      refuse(op_, format("the output's gradient is {}, but the output was {}", to_string(output_gradient),
                         to_string(output_shape())));
    }
    if (options_.epilogue || options_.second_output)
      refuse(op_, "it starts from the gradient of the sums, so apply the epilogue's derivative first and leave it out");
  }

  void run_forward(const DeviceTensor& out) const {
    Finish finish;
    add_output(finish, "the output", out, output_shape());
    if (options_.second_output) add_output(finish, "the second output", *options_.second_output, output_shape());
    if (const auto& bias = options_.bias) {
      if (bias->shape() != Shape{output_shape()[1]})
        refuse(op_, format("the bias is {}, but there are {} filters", to_string(*bias), output_shape()[1]));
      Shape along_filters = bias->shape();
      while (along_filters.rank() + 1 < out.rank()) along_filters.push_back(1);
      add_tensor(client_, op_, finish, "the bias", bias->reshape(along_filters));
      finish.addends = 1;
    }
    add_epilogue(client_, op_, finish, options_.epilogue);
    run(std::move(finish), options_.transposed);
  }

  void run_data_gradient(const DeviceTensor& out) const {
    Finish finish;
    add_output(finish, "the gradient of x", out, out.shape());
    run(std::move(finish), !options_.transposed);
  }

  /// The first factor is `x`.
  void run_weight_gradient(const DeviceTensor& out) const {
    Finish checked;
    add_output(checked, "the weight's gradient", out, out.shape());
    if (out.element_count() == 0) return;
    const DeviceTensor& source = (options_.transposed ? second_ : first_).tensor;
    const DeviceTensor& sums = (options_.transposed ? first_ : second_).tensor;
    find_weight_gradient(problem(source, out, false), shapes_.sliding(), by_groups(move_axis(sums, 1, -1), -1));
  }

 private:
  void add_output(Finish& finish, std::string_view name, const DeviceTensor& out, const Shape& shape) const {
    if (out.shape() != shape || is_complex(out.dtype()))
      refuse(op_, format("{} is {}, but the result is real and {}", name, to_string(out), to_string(shape)));
    require_output(client_, op_, name, out);
    for (const Named& factor : {first_, second_}) require_apart(op_, name, out, factor.name, factor.tensor);
    if (!finish.outputs.empty()) require_apart(op_, name, out, "the output", finish.outputs[0]);
    finish.outputs.push_back(out);
  }

  DeviceTensor by_groups(const DeviceTensor& tensor, int axis) const {
    return split_axis(tensor, axis, {options_.groups, tensor.shape()[axis] / options_.groups});
  }

  /// Spreading sums over the weight's first axis, and sliding over its second.
  Problem problem(const DeviceTensor& x, const DeviceTensor& weight, bool spreads) const {
    return {client_,
            op_,
            options_.path,
            options_.tiling,
            by_groups(move_axis(x, 1, -1), -1),
            move_axis(by_groups(weight, 0), spreads ? 1 : 2, -1)};
  }

  void run(Finish finish, bool spreads) const {
    if (finish.outputs[0].element_count() == 0) return;
    finish.for_each_tensor([](DeviceTensor& tensor) { tensor = move_axis(tensor, 1, -1); });
    convolve(problem(first_.tensor, second_.tensor, spreads),
             spreads ? shapes_.spreading() : std::vector<Phase>{shapes_.sliding()}, std::move(finish));
  }

  const ComputeClient& client_;
  std::string_view op_;
  Named first_;
  Named second_;
  const ConvolutionOptions& options_;
  Shapes shapes_;
};

Call forward_call(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                  const ConvolutionOptions& options) {
  return {client, "convolution", {"x", x}, {"the weight", weight}, x.shape(), weight.shape(), options};
}

Call data_call(const ComputeClient& client, const DeviceTensor& given, const DeviceTensor& weight, const Shape& x,
               const ConvolutionOptions& options) {
  Call call(client, "convolution_backward_data", {"the output's gradient", given}, {"the weight", weight}, x,
            weight.shape(), options);
  call.check_gradient(given);
  return call;
}

Call weight_call(const ComputeClient& client, const DeviceTensor& given, const DeviceTensor& x, const Shape& weight,
                 const ConvolutionOptions& options) {
  Call call(client, "convolution_backward_weight", {"x", x}, {"the output's gradient", given}, x.shape(), weight,
            options);
  call.check_gradient(given);
  return call;
}

}  // namespace

Shape convolution_shape(const Shape& x, const Shape& weight, const ConvolutionOptions& options) {
  return Shapes("convolution", x, weight, options).output();
}

DeviceTensor convolution(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                         const ConvolutionOptions& options) {
  const Call call = forward_call(client, x, weight, options);
  DeviceTensor out = call.make_output(call.output_shape());
  call.run_forward(out);
  return out;
}

void convolution_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                      const DeviceTensor& out, const ConvolutionOptions& options) {
  forward_call(client, x, weight, options).run_forward(out);
}

DeviceTensor convolution_backward_data(const ComputeClient& client, const DeviceTensor& output_gradient,
                                       const DeviceTensor& weight, const Shape& x_shape,
                                       const ConvolutionOptions& options) {
  const Call call = data_call(client, output_gradient, weight, x_shape, options);
  DeviceTensor out = call.make_output(x_shape);
  call.run_data_gradient(out);
  return out;
}

void convolution_backward_data_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                    const DeviceTensor& weight, const DeviceTensor& out,
                                    const ConvolutionOptions& options) {
  data_call(client, output_gradient, weight, out.shape(), options).run_data_gradient(out);
}

DeviceTensor convolution_backward_weight(const ComputeClient& client, const DeviceTensor& output_gradient,
                                         const DeviceTensor& x, const Shape& weight_shape,
                                         const ConvolutionOptions& options) {
  const Call call = weight_call(client, output_gradient, x, weight_shape, options);
  DeviceTensor out = call.make_output(weight_shape);
  call.run_weight_gradient(out);
  return out;
}

void convolution_backward_weight_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                      const DeviceTensor& x, const DeviceTensor& out,
                                      const ConvolutionOptions& options) {
  weight_call(client, output_gradient, x, out.shape(), options).run_weight_gradient(out);
}

}  // namespace ruda::dnn
