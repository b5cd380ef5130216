#pragma once

#include <ranges>
#include <tuple>

#include <boost/hana/accessors.hpp>
#include <boost/hana/define_struct.hpp>
#include <boost/hana/first.hpp>
#include <boost/hana/second.hpp>
#include <boost/hana/unpack.hpp>

#include <ruda/tensor/named.hpp>
#include <ruda/tensor/quantised.hpp>
#include <ruda/tensor/random.hpp>

// A module is any struct whose tensors and inner modules are described with Boost.Hana. Its members' names, joined by
// dots, name its tensors. A copy of a module shares them.
namespace ruda::nn {

/// Where a new module's parameters lie, their type, and what draws their first values. A client converts to one.
struct Factory {
  Factory(const ComputeClient& on, DType type = DType::f32, const Generator& random = default_generator())
      : client(on), dtype(type), generator(random) {}

  /// New parameters, which are leaves that require gradients.
  Tensor full(const Shape& shape, f64 value) const;
  Tensor uniform(const Shape& shape, f64 low, f64 high) const;
  Tensor normal(const Shape& shape, f64 mean = 0, f64 deviation = 1) const;

  ComputeClient client;
  DType dtype;
  Generator generator;
};

/// A member of each module that acts differently in evaluation.
struct Mode {
  bool is_training = true;
};

namespace detail {

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

/// What is known to hold no tensor. A lambda with captures might.
template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_empty_v<T> || std::is_same_v<T, std::string> ||
                std::is_same_v<T, Shape> || std::is_function_v<std::remove_pointer_t<T>>;

/// Calls `visit(name, member)` for each `Tensor` and `Mode` in `value`.
template <class T, class Visit>
void walk(T& value, const std::string& name, const Visit& visit) {
  using Type = std::remove_const_t<T>;
  const auto inner = [&](const std::string& part) { return name.empty() ? part : name + '.' + part; };
  usize index = 0;
  if constexpr (std::is_same_v<Type, Tensor> || std::is_same_v<Type, Mode>) {
    visit(name, value);
  } else if constexpr (std::is_same_v<Type, NamedTensors>) {
    for (auto& named : value) visit(inner(named.name), named.tensor);
  } else if constexpr (std::is_same_v<Type, QuantisedTensor>) {
    if (!value.is_defined()) return;
    const NamedTensors parts{
        {"codes", value.codes()}, {"scales", value.scales()}, {"zero_points", value.zero_points()}};
    walk(parts, name, visit);
  } else if constexpr (boost::hana::Struct<Type>::value) {
    const auto walk_member = [&]<class Member>(const char* key, Member& member) {
      walk(member, std::is_same_v<std::remove_const_t<Member>, NamedTensors> ? name : inner(key), visit);
    };
    boost::hana::unpack(boost::hana::accessors<Type>(), [&](const auto&... accessors) {
      (walk_member(boost::hana::first(accessors).c_str(), boost::hana::second(accessors)(value)), ...);
    });
  } else if constexpr (is_optional<Type>) {
    if (value) walk(*value, name, visit);
  } else if constexpr (Plain<Type>) {
    return;
  } else if constexpr (std::ranges::range<Type>) {
    for (auto& element : value) walk(element, inner(std::to_string(index++)), visit);
  } else if constexpr (requires { std::tuple_size<Type>::value; }) {
    std::apply([&](auto&... elements) { (walk(elements, inner(std::to_string(index++)), visit), ...); }, value);
  } else if constexpr (requires { typename Type::IsSequential; }) {
    walk(value.layers, name, visit);
  } else {
    static_assert(Plain<Type>,
                  "ruda: this type might hide parameters; describe it with BOOST_HANA_DEFINE_STRUCT, or leave it out "
                  "of its module's description");
  }
}

/// Without undefined tensors and repeats.
NamedTensors distinct(const NamedTensors& tensors);

}  // namespace detail

/// All of a module's tensors, for saving and loading. One that several members share stands once, under its first name.
template <class Module>
NamedTensors state(const Module& module) {
  NamedTensors all;
  detail::walk(module, {}, [&]<class Member>(const std::string& name, const Member& member) {
    if constexpr (std::is_same_v<Member, Tensor>) all.push_back({name, member});
  });
  return detail::distinct(all);
}

/// Those of them that require gradients, for an optimiser.
template <class Module>
NamedTensors parameters(const Module& module) {
  NamedTensors all = state(module);
  std::erase_if(all, [](const NamedTensor& named) { return !named.tensor.requires_grad(); });
  return all;
}

/// Makes its parameters require no gradients, so that they are parameters no longer.
template <class Module>
void freeze(const Module& module) {
  for (const NamedTensor& named : parameters(module)) named.tensor.set_requires_grad(false);
}

/// Sets every `Mode` in a module. A new one is in training.
template <class Module>
void set_training(Module& module, bool is_training) {
  static_assert(!std::is_const_v<Module>, "ruda: set_training changes the module, so it cannot be const");
  detail::walk(module, {}, [&]<class Member>(const std::string&, Member& member) {
    if constexpr (std::is_same_v<Member, Mode>) member.is_training = is_training;
  });
}

/// Calls its layers in turn. Each is a module, a function such as `relu`, or a lambda with no captures. Their names are
/// their positions.
template <class... Layers>
struct Sequential {
  using IsSequential = void;

  explicit Sequential(Layers... given) : layers(std::move(given)...) {}

  Tensor operator()(Tensor x) const {
    std::apply([&](const Layers&... layer) { ((x = layer(std::move(x))), ...); }, layers);
    return x;
  }

  std::tuple<Layers...> layers;
};

}  // namespace ruda::nn
