#pragma once

#include <tuple>

#include <ruda/dsl/items.hpp>

namespace ruda {

/// A lambda that is traced once, when this is constructed, and can then be used in any number of kernels. So a library
/// can keep a user's code. Its parameters are `Val`s of scalars or of any other items, and it gives one traced value or
/// a `std::pair` or `std::tuple` of them. As for a `Kernel`, its captures are frozen, and a tracing error is kept and
/// thrown by every use.
class TracedFunction {
 public:
  template <class F>
  TracedFunction(std::string name, F function, detail::Where where = detail::Where::current())
      : TracedFunction(std::move(name), typed(function, static_cast<typename detail::CallSignature<F>::type*>(nullptr)),
                       where) {}

  /// Lets an op take a lambda directly. Its parameters need types, because a tensor's is known only at run time.
  template <class F>
    requires std::is_function_v<std::remove_pointer_t<F>> || requires { &F::operator(); }
  TracedFunction(F function, detail::Where where = detail::Where::current())
      : TracedFunction("lambda", std::move(function), where) {}

  using ItemBody = std::function<std::vector<AnyItem>(const std::vector<AnyItem>&)>;
  using ScalarBody = std::function<std::vector<AnyVal>(std::span<const AnyVal>)>;

  /// For parameters whose types are run-time values.
  TracedFunction(std::string name, std::span<const ItemType> parameters, const ItemBody& body,
                 detail::Where where = detail::Where::current());
  TracedFunction(std::string name, std::span<const DType> parameters, const ScalarBody& body,
                 detail::Where where = detail::Where::current());

  const std::vector<ItemType>& parameter_types() const;
  const std::vector<ItemType>& result_types() const;

  /// The fields of those, one after another.
  const std::vector<DType>& parameters() const;
  const std::vector<DType>& results() const;

  /// The same for the same code on the same fields.
  ir::Hash hash() const { return program_.hash(); }

  /// Traces a copy of its code here. The arguments convert as by `AnyItem::to`.
  std::vector<AnyItem> call(const std::vector<AnyItem>& arguments,
                            detail::Where where = detail::Where::current()) const;

  /// As `call`, on the fields. They convert as by `cast`.
  std::vector<AnyVal> operator()(std::span<const AnyVal> arguments,
                                 detail::Where where = detail::Where::current()) const;

  /// For code that extends the DSL: a kernel whose last instruction prints the results.
  const Program& program() const { return program_; }

 private:
  struct Typed {
    std::vector<ItemType> parameters;
    ItemBody body;
  };

  struct Signature;

  TracedFunction(std::string name, const Typed& function, detail::Where where)
      : TracedFunction(std::move(name), function.parameters, function.body, where) {}

  template <class F, class... P>
  static Typed typed(F& function, void (*)(P...)) {
    const auto body = [&function](const std::vector<AnyItem>& values) {
      const auto result = [&]<usize... I>(std::index_sequence<I...>) {
        return function(values[I].template to<detail::ValueOf<P>>()...);
      }(std::index_sequence_for<P...>{});
      if constexpr (detail::Traced<decltype(result)>) {
        return std::vector{AnyItem(result)};
      } else {
        return std::apply([](const auto&... each) { return std::vector<AnyItem>{AnyItem(each)...}; }, result);
      }
    };
    return {{ItemType::of<detail::ValueOf<P>>()...}, body};
  }

  const Signature& signature() const;

  std::shared_ptr<Signature> signature_;
  Program program_;
};

}  // namespace ruda
