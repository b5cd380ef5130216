#pragma once

#include <ruda/dsl/array.hpp>
#include <ruda/dsl/output.hpp>
#include <ruda/dsl/view.hpp>
#include <ruda/runtime/program.hpp>

// For each type that a kernel's lambda can take: its IR type, how the lambda sees it, and what a launch passes for it.
namespace ruda::detail {

/// Which argument of which kernel, for an error.
struct ArgumentPlace {
  const Program& program;
  usize index;
};

[[noreturn]] void throw_does_not_fit(ArgumentPlace place, WideInteger value, DType dtype);

template <class P>
struct Parameter {
  static_assert(never<P>,
                "ruda: a kernel's parameters are Array<T>&, View<T>&, Output<T>& and Val<T>; write Val<i32> for a "
                "run-time int, or capture it as a constant");
};

template <class A>
inline constexpr bool is_buffer = false;

template <class T>
inline constexpr bool is_buffer<Buffer<T>> = true;

/// Such as a `Tensor`.
template <class A>
concept HasDeviceTensor = requires(const A& argument) { DeviceTensor(argument.device_tensor()); };

template <class P, class T>
struct ArrayParameter {
  static constexpr ir::Type type(bool writable) { return memory_of<T>(ir::Kind::array, writable); }
  static P make(Handle param, Where) { return {Adopt{}, param}; }

  template <class A>
  static const auto& bind(const A& argument, ArgumentPlace) {
    if constexpr (is_buffer<A>) {
      using Given = typename A::value_type;
      static_assert(std::is_same_v<Given, T> || std::is_same_v<Given, LaneOf<T>> ||
                        (IsComplex<T> && HostComplex<Given> && sizeof(Given) == sizeof(T)),
                    "ruda: the Buffer's element type is not the parameter's; upload that type, or use buffer.as<T>()");
    } else {
      static_assert(std::is_same_v<A, DeviceTensor> && OneValue<T>,
                    "ruda: an Array or Output parameter takes a Buffer; get one from client.upload(values)");
    }
    return argument;
  }

  template <HasDeviceTensor A>
  static DeviceTensor bind(const A& argument, ArgumentPlace place) {
    return bind(argument.device_tensor(), place);
  }
};

template <class T>
struct Parameter<Array<T>> : ArrayParameter<Array<T>, Stored<T>> {};

template <class T>
struct Parameter<Output<T>> : ArrayParameter<Output<T>, T> {};

template <class T>
struct Parameter<View<T>> {
  static constexpr ir::Type type(bool writable) { return memory_of<Stored<T>>(ir::Kind::view, writable); }
  static View<T> make(Handle param, Where) { return {Adopt{}, param}; }

  template <class A>
  static const auto& bind(const A& argument, ArgumentPlace) {
    static_assert(std::is_same_v<A, DeviceTensor>,
                  "ruda: a View parameter takes a DeviceTensor; write DeviceTensor(buffer, shape)");
    return argument;
  }

  template <HasDeviceTensor A>
  static DeviceTensor bind(const A& argument, ArgumentPlace) {
    return argument.device_tensor();
  }
};

template <class T>
struct Parameter<Val<T>> {
  static constexpr ir::Type type(bool) {
    if constexpr (Scalar<T>) {
      return type_of<T>;
    } else {
      return memory_of<T>(ir::Kind::record, false);
    }
  }

  static Val<T> make(Handle param, Where where) {
    if constexpr (Scalar<T>) {
      return {Adopt{}, {param}};
    } else {
      const Handle first = trace::integer(DType::u64, 0, where);
      return {Adopt{}, load_element<T>(param, {&first, 1}, ir::Check::launch, where)};
    }
  }

  /// A number converts as it would inside the kernel.
  template <class A>
  static T bind(const A& argument, ArgumentPlace place) {
    static_assert(!Traced<A> && converts<A, T>() && (Scalar<T> || IsComplex<T> || std::is_same_v<A, T>),
                  "ruda: a Val<T> parameter takes a host T, or a number that converts without losing its fraction");
    if constexpr (HostWhole<A> && HostInteger<T>) {
      if (!WideInteger(+argument).fits(dtype_of<T>)) throw_does_not_fit(place, +argument, dtype_of<T>);
    }
    if constexpr (IsComplex<T> && std::is_arithmetic_v<A>) {
      return static_cast<PartOf<T>>(argument);
    } else if constexpr (HostNumber<A> && std::is_class_v<A> && !std::is_same_v<A, T>) {
      return static_cast<T>(static_cast<f32>(argument));
    } else {
      return static_cast<T>(argument);
    }
  }
};

/// Keeps a parameter alive while the lambda runs, and hands it over as the lambda asks.
template <class P>
struct Passed {
  using Plain = std::remove_cvref_t<P>;

  static constexpr ir::Type type = Parameter<Plain>::type(!std::is_const_v<std::remove_reference_t<P>>);

  Passed(Handle param, Where where) : value(Parameter<Plain>::make(param, where)) {}
  P&& get() && { return static_cast<P&&>(value); }

  Plain value;
};

}  // namespace ruda::detail
