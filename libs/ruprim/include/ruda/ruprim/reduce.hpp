#pragma once

#include <ruda/ruprim/axes.hpp>
#include <ruda/ruprim/map.hpp>

// Reductions over any axes of a tensor with any strides. Floats narrower than `f32` accumulate in it. The order of the
// operations is a tree that depends only on the types, shapes and strides, so every run gives the same bits. Each call
// is queued on the client's stream, and throws `ArgumentError`, with nothing written, on a bad axis, shape or type.
namespace ruda::prim {

struct ReduceOptions {
  /// Leave the reduced axes in the result, each with one element.
  bool keep_axes = false;

  /// The type of the result. A sum, product, mean or variance also converts its elements to this type, or to `f32` if
  /// this is a narrower float.
  std::optional<DType> dtype{};

  /// A variance divides by the count less this: 0 as in NumPy, or 1 as in PyTorch.
  f64 correction = 0;
};

/// Integers and bools give `i64`, or `u64` if they are unsigned, and wrap. Storage formats give `f32`.
DeviceTensor sum(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                 const ReduceOptions& options = {});
DeviceTensor product(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                     const ReduceOptions& options = {});

/// Integers and bools give `f64`, and no elements give NaN. The variance of complex numbers is real.
DeviceTensor mean(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                  const ReduceOptions& options = {});
DeviceTensor variance(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                      const ReduceOptions& options = {});

/// NaN if any element is. Complex numbers, and axes with no elements, are refused.
DeviceTensor min(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                 const ReduceOptions& options = {});
DeviceTensor max(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                 const ReduceOptions& options = {});

/// Where the first such element is, as an `i64` that counts along the reduced axes in row-major order.
DeviceTensor argmin(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                    const ReduceOptions& options = {});
DeviceTensor argmax(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                    const ReduceOptions& options = {});

/// Whether any or all are not zero, as `bool`s.
DeviceTensor any(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                 const ReduceOptions& options = {});
DeviceTensor all(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {},
                 const ReduceOptions& options = {});

enum class Reduction : u8 { sum, product, mean, variance, min, max, argmin, argmax, any, all };

/// One of those ops, or a user's.
class Reducer {
 public:
  /// `keep_axes` plays no part here.
  Reducer(Reduction reduction, const ReduceOptions& options = {}) : reduction_(reduction), options_(options) {}

  /// `combine(a, b)` takes and gives one type, a number or a struct. It must be associative and commutative, and leave
  /// the other operand as it is when one is `identity`.
  Reducer(TracedFunction combine, Value identity) : combine_(std::move(combine)), identity_(std::move(identity)) {}

  /// It has either a reduction, or `combine` and `identity`.
  const std::optional<Reduction>& reduction() const { return reduction_; }
  const ReduceOptions& options() const { return options_; }
  const std::optional<TracedFunction>& combine() const { return combine_; }
  const std::optional<Value>& identity() const { return identity_; }

 private:
  std::optional<Reduction> reduction_;
  ReduceOptions options_;
  std::optional<TracedFunction> combine_;
  std::optional<Value> identity_;
};

/// Elementwise work that a reduction does in its own kernels.
struct Fusion {
  /// Makes the element from the inputs. Without it there is one input, which is the element.
  std::optional<TracedFunction> before{};

  /// Makes the outputs from the result, not yet rounded, and from `after_inputs`, which broadcast to the outputs.
  std::optional<TracedFunction> after{};
  std::vector<Input> after_inputs{};
};

/// Reduces along `axes` of the shape to which `inputs` broadcast. The outputs have that shape, either without those
/// axes or with one element along each. Results convert as by `cast`, and the outputs may overlap any input.
void reduce_into(const ComputeClient& client, const Reducer& reducer, const std::vector<Input>& inputs,
                 const Axes& axes, const std::vector<ItemTensor>& outputs, const Fusion& fusion = {});

/// By a user's operator on numbers, as `Reducer` describes it. The elements convert to its type.
DeviceTensor reduce(const ComputeClient& client, const DeviceTensor& x, const TracedFunction& combine,
                    const Value& identity, const Axes& axes = {}, const ReduceOptions& options = {});

/// The same on all the items of a buffer, which may be structs. The result has one.
template <class T>
Buffer<T> reduce(const ComputeClient& client, const Buffer<T>& x, const TracedFunction& combine,
                 const std::type_identity_t<T>& identity) {
  Buffer<T> result = client.empty<T>(1);
  reduce_into(client, {combine, identity}, {x}, {}, {result});
  return result;
}

}  // namespace ruda::prim
