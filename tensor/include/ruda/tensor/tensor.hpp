#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <ruda/ir/error.hpp>
#include <ruda/runtime/client.hpp>

namespace ruda {

namespace detail {
struct TensorState;
struct TensorAccess;
}  // namespace detail

/// An array on a device, with PyTorch's meanings. It is a handle: copies are the same tensor, and `const` does not
/// protect the elements. Ops check their operands at once and throw `ArgumentError`, with nothing changed, but may put
/// their work off to fuse it. Negative axes and indices count from the end.
class Tensor {
  using Integer = detail::WideInteger;

 public:
  /// A `bool`, an integer, a float or a complex number on the host.
  class Number {
   public:
    template <class T>
      requires std::is_integral_v<T>
    Number(T value) : dtype_(std::is_same_v<T, bool> ? DType::boolean : DType::i64), whole_(value) {}

    template <class T>
      requires std::is_floating_point_v<T>
    Number(T value) : dtype_(DType::f64), real_(static_cast<f64>(value)) {}

    template <detail::HostComplex T>
    Number(const T& value) : dtype_(DType::complex128), real_(value.real()), imag_(value.imag()) {}

   private:
    friend struct detail::TensorAccess;

    DType dtype_;
    Integer whole_ = 0;
    f64 real_ = 0;
    f64 imag_ = 0;
  };

  /// What an elementwise op takes: a tensor or a number.
  class Operand;

  /// No tensor. Any use but `is_defined` throws.
  Tensor() = default;

  /// Shares the memory.
  Tensor(const ComputeClient& client, const DeviceTensor& tensor);

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// Makes the handle another tensor's. To write elements, call `copy_from`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  /// A copy of any contiguous range, in row-major order.
  template <class Range>
  static Tensor from(const ComputeClient& client, const Range& values, const Shape& shape) {
    return {client, DeviceTensor(client.upload(values), shape)};
  }

  template <class Range>
  static Tensor from(const ComputeClient& client, const Range& values) {
    return from(client, values, {std::size(values)});
  }

  static Tensor empty(const ComputeClient& client, const Shape& shape, DType dtype = DType::f32);
  static Tensor zeros(const ComputeClient& client, const Shape& shape, DType dtype = DType::f32);
  static Tensor ones(const ComputeClient& client, const Shape& shape, DType dtype = DType::f32);

  /// By default of `bool`, `i64`, `f32` or `complex64`, as the number is.
  static Tensor full(const ComputeClient& client, const Shape& shape, const Number& value,
                     std::optional<DType> dtype = {});

  /// From `begin` in steps, for as long as that is short of `end`. The default type is that of the numbers, as above.
  static Tensor arange(const ComputeClient& client, const Number& end, std::optional<DType> dtype = {});
  static Tensor arange(const ComputeClient& client, const Number& begin, const Number& end, const Number& step = 1,
                       std::optional<DType> dtype = {});

  bool is_defined() const { return state_ != nullptr; }
  const Shape& shape() const;
  usize rank() const { return shape().rank(); }
  usize element_count() const { return shape().element_count(); }
  DType dtype() const;
  Strides strides() const;
  bool is_contiguous() const;
  const ComputeClient& client() const;
  const DeviceInfo& device() const { return client().device(); }

  // Views, which share the elements.

  /// One extent may be -1, for what is left. It is a copy if strides cannot express the shape.
  Tensor reshape(const Shape& shape) const;
  Tensor reshape(std::initializer_list<Integer> extents) const;

  /// Joins the axes from `first` to `last`, as `reshape` does.
  Tensor flatten(int first = 0, int last = -1) const;

  /// Drops an axis if it has one element, or adds such an axis.
  Tensor squeeze(int axis) const;
  Tensor unsqueeze(int axis) const;

  /// Axis `i` of the result is axis `axes[i]` of this.
  Tensor permute(const std::vector<int>& axes) const;
  Tensor transpose(int first = -2, int second = -1) const;

  /// Python's `begin:end:step` along one axis, with a positive step. Bounds past either end stop there.
  Tensor slice(int axis, Integer begin, Integer end, Integer step = 1) const;

  /// Fixes one axis at `index`, and drops it.
  Tensor select(int axis, Integer index) const;
  Tensor operator[](Integer index) const { return select(0, index); }

  Tensor flip(int axis) const;
  Tensor expand(const Shape& shape) const;

  // Copies. All but `clone` give the tensor itself if it is already as asked.

  /// Converts as `cast` does. Complex numbers do not become real.
  Tensor to(DType dtype) const;

  /// To another device or stream. Between devices it waits.
  Tensor to(const ComputeClient& client) const;

  Tensor contiguous() const;
  Tensor clone() const;

  // Updates in place. The operand broadcasts to this tensor, and may overlap it. Only `copy_from` takes one of a
  // higher kind, such as floats for integers.

  const Tensor& copy_from(Operand source) const;
  const Tensor& fill(const Number& value) const;
  const Tensor& operator+=(Operand other) const;
  const Tensor& operator-=(Operand other) const;
  const Tensor& operator*=(Operand other) const;
  const Tensor& operator/=(Operand other) const;

  /// Submits any work that the elements still need. It does not wait.
  const Tensor& evaluate() const;

  /// The elements, evaluated, for libraries and kernels. A `Kernel` also takes the tensor itself.
  DeviceTensor device_tensor() const;

  /// Waits, and gives the elements in row-major order, converted as by `to`.
  template <HasDType T>
  std::vector<T> to_vector() const {
    return client().read<T>(readable(dtype_of<T>));
  }

  /// The same for a tensor with one element.
  template <HasDType T>
  T item() const {
    require_one_element();
    return to_vector<T>()[0];
  }

  // Gradients. See <ruda/tensor/autodiff.hpp>.

  bool requires_grad() const;

  /// Makes a float or complex tensor with no history a leaf, for which `backward` collects a gradient, or undoes that.
  const Tensor& set_requires_grad(bool wanted = true) const;

  /// A leaf's gradient so far, or no tensor.
  Tensor grad() const;
  void set_grad(const Tensor& gradient) const;
  void clear_grad() const { set_grad({}); }

  /// Adds to each leaf's gradient. Only a tensor with one element may leave out its own. Saved values are freed on the
  /// way, unless it `keeps_history`.
  void backward(const Tensor& gradient = {}, bool keeps_history = false) const;

  /// The same elements with no history.
  Tensor detach() const;

  // Elementwise, with broadcasting and PyTorch's promotion. `/` is true division, `%` has the divisor's sign, and `!`
  // is true for zeros.
  friend Tensor operator+(Operand a, Operand b);
  friend Tensor operator-(Operand a, Operand b);
  friend Tensor operator*(Operand a, Operand b);
  friend Tensor operator/(Operand a, Operand b);
  friend Tensor operator%(Operand a, Operand b);
  friend Tensor operator&(Operand a, Operand b);
  friend Tensor operator|(Operand a, Operand b);
  friend Tensor operator^(Operand a, Operand b);
  friend Tensor operator==(Operand a, Operand b);
  friend Tensor operator!=(Operand a, Operand b);
  friend Tensor operator<(Operand a, Operand b);
  friend Tensor operator<=(Operand a, Operand b);
  friend Tensor operator>(Operand a, Operand b);
  friend Tensor operator>=(Operand a, Operand b);
  friend Tensor operator-(Tensor x);
  friend Tensor operator~(Tensor x);
  friend Tensor operator!(Tensor x);

 private:
  friend struct detail::TensorAccess;

  DeviceTensor readable(DType dtype) const;
  void require_one_element() const;

  std::shared_ptr<detail::TensorState> state_;
};

class Tensor::Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}

  template <class T>
    requires std::is_convertible_v<const T&, Number>
  Operand(const T& number) : number_(number) {}

 private:
  friend struct detail::TensorAccess;

  Tensor tensor_;
  std::optional<Number> number_;
};

/// Evaluates several tensors, in one kernel where some are steps towards others.
void evaluate(const std::vector<Tensor>& tensors);

namespace detail {
std::vector<PinnedBuffer<u8>> read_tensors(const std::vector<Tensor>& tensors, DType dtype);
}

/// As `to_vector` on each, but it waits only once for each stream.
template <HasDType T>
std::vector<std::vector<T>> to_vectors(const std::vector<Tensor>& tensors) {
  std::vector<std::vector<T>> all;
  for (const PinnedBuffer<u8>& bytes : detail::read_tensors(tensors, dtype_of<T>)) {
    const auto* first = reinterpret_cast<const T*>(bytes.data());
    const usize count = bytes.size() / sizeof(T);
    all.emplace_back(first, first + count);
  }
  return all;
}

}  // namespace ruda
