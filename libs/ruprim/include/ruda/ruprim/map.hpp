#pragma once

#include <variant>

#include <ruda/dsl/function.hpp>
#include <ruda/ruprim/value.hpp>

// Elementwise ops. Inputs have any strides and broadcast as in NumPy. Each call is one launch on the client's stream,
// and throws `ArgumentError`, with nothing written, if shapes, types or devices do not match.
namespace ruda::prim {

/// An input that reads no memory: where the element is, as an `i64`.
struct Position {
  /// Its index along this axis of the broadcast shape. With none, its index in row-major order.
  std::optional<int> axis{};
};

/// What a function gets for one of its parameters: each element of a tensor, one value for all, or a position.
class Input {
 public:
  template <class T>
    requires ItemHolder<T>
  Input(const T& tensor) : source_(std::in_place_type<ItemTensor>, tensor) {}

  template <class T>
    requires std::is_convertible_v<const T&, Value>
  Input(const T& value) : source_(std::in_place_type<Value>, value) {}

  Input(Position position) : source_(position) {}

  /// Each is null unless it is that.
  const ItemTensor* tensor() const { return std::get_if<ItemTensor>(&source_); }
  const Value* value() const { return std::get_if<Value>(&source_); }
  const Position* position() const { return std::get_if<Position>(&source_); }

 private:
  std::variant<ItemTensor, Value, Position> source_;
};

/// A new row-major tensor of `function(inputs...)`, which gives one number. Elements convert to its parameters' types
/// as by `cast`. It may be called more than once for an element. A lambda is traced at each call, so where that time
/// matters, keep a `TracedFunction`.
DeviceTensor map(const ComputeClient& client, const TracedFunction& function, const std::vector<Input>& inputs);

/// The same into one tensor for each of its results, which convert as by `cast`. The outputs have one shape, to which
/// the inputs broadcast. They may overlap the inputs, but not each other.
void map_into(const ComputeClient& client, const TracedFunction& function, const std::vector<Input>& inputs,
              const std::vector<ItemTensor>& outputs);

/// `a` where `condition` is not zero, else `b`. Two tensors must have one type. A number takes a tensor's type, and of
/// two numbers `b` takes that of `a`.
DeviceTensor where(const ComputeClient& client, const DeviceTensor& condition, const Input& a, const Input& b);

/// `min(max(x, low), high)`, with the type of `x`, and NaN if any of the three is. A bound may be left out.
DeviceTensor clamp(const ComputeClient& client, const DeviceTensor& x, const std::optional<Input>& low,
                   const std::optional<Input>& high);

}  // namespace ruda::prim
