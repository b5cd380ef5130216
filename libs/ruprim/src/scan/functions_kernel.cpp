#include "scan/functions.hpp"

#include <limits>

#include <ruda/dsl/any_arithmetic.hpp>
#include <ruda/dsl/complex.hpp>
#include <ruda/dsl/math.hpp>
#include <ruda/dsl/operators.hpp>

namespace ruda::prim::scanning {
namespace {

using Kind = Operator::Kind;
using Items = std::vector<AnyItem>;

constexpr std::array kind_names{"sum", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "logsumexp"};

/// Each is traced at its first use, and lives as long as the program.
template <class Key, class Trace>
const auto& traced_once(const Key& key, const Trace& trace) {
  static std::mutex mutex;
  static std::map<Key, decltype(trace())> known;
  const std::scoped_lock lock(mutex);
  auto found = known.find(key);
  if (found == known.end()) found = known.emplace(key, trace()).first;
  return found->second;
}

bool converts(const ItemType& from, const ItemType& to) {
  return from == to || (from.dtype() && to.dtype() && (from.is_scalar() || !to.is_scalar()));
}

/// A type that has arithmetic, and holds every value of `dtype`.
DType computed_as(DType dtype) {
  return is_storage_format(dtype) || (is_float(dtype) && size_of(dtype) < 4) ? DType::f32 : dtype;
}

bool suits(Kind kind, DType dtype) {
  switch (kind) {
    case Kind::sum:
    case Kind::product: return true;
    case Kind::min:
    case Kind::max: return !is_complex(dtype);
    case Kind::logsumexp: return is_float(dtype);
    default: return is_integer(dtype) || dtype == DType::boolean;
  }
}

/// As in NumPy, bools add by `or` and multiply by `and`.
Kind on_bools(Kind kind) {
  if (kind == Kind::sum || kind == Kind::max) return Kind::bit_or;
  return kind == Kind::product || kind == Kind::min ? Kind::bit_and : kind;
}

template <class T>
AnyVal add_logarithms(const Val<T>& a, const Val<T>& b) {
  // Equal infinities have no difference.
  const Val<T> gap = ruda::select(a == b, 0, abs(a - b));
  return ruda::max(a, b) + log1p(exp(-gap));
}

AnyVal combine_reals(Kind kind, const AnyVal& a, const AnyVal& b) {
  switch (kind) {
    case Kind::sum: return a + b;
    case Kind::product: return a * b;
    case Kind::min: return ruda::select((a < b) | (a != a), a, b);  // NOLINT(misc-redundant-expression): NaN
    case Kind::max: return ruda::select((a > b) | (a != a), a, b);  // NOLINT(misc-redundant-expression)
    case Kind::bit_and: return a & b;
    case Kind::bit_or: return a | b;
    case Kind::bit_xor: return a ^ b;
    default:
      return a.dtype() == DType::f64 ? add_logarithms(a.to<f64>(), b.to<f64>())
                                     : add_logarithms(a.to<f32>(), b.to<f32>());
  }
}

AnyItem combine_numbers(Kind kind, const AnyItem& a, const AnyItem& b) {
  if (kind == Kind::product && a.type() == DType::complex64) return a.to<complex64>() * b.to<complex64>();
  if (kind == Kind::product && a.type() == DType::complex128) return a.to<complex128>() * b.to<complex128>();
  std::vector<AnyVal> parts;
  for (usize i = 0; i < a.fields().size(); ++i) parts.push_back(combine_reals(kind, a.fields()[i], b.fields()[i]));
  return {a.type(), parts};
}

/// To be converted to `dtype`, which saturates.
AnyVal identity_of(Kind kind, DType dtype) {
  constexpr f64 infinity = std::numeric_limits<f64>::infinity();
  switch (kind) {
    case Kind::product: return Val<i32>(1);
    case Kind::bit_and: return Val<i64>(-1);
    case Kind::min: return AnyVal(Val<f64>(infinity)).to(dtype);
    case Kind::max:
    case Kind::logsumexp: return AnyVal(Val<f64>(-infinity)).to(dtype);
    default: return Val<i32>(0);
  }
}

const Combiner& built_in(Kind kind, DType out) {
  return traced_once(std::pair(kind, out), [&] {
    const ItemType type = computed_as(out);
    const auto combine = [&](const Items& items) { return Items{combine_numbers(kind, items[0], items[1])}; };
    const auto identity = [&](const Items&) { return Items{AnyItem(identity_of(kind, type.word())).to(type)}; };
    return Combiner{{kind_names.at(kind), std::array{type, type}, combine},
                    TracedFunction("identity", std::span<const ItemType>{}, identity),
                    out};
  });
}

std::string signature_of(const TracedFunction& function) {
  const auto names = [](const std::vector<ItemType>& types) {
    std::vector<std::string> each;
    each.reserve(types.size());
    for (const ItemType& type : types) each.push_back(to_string(type));
    return ruda::detail::join(each);
  };
  return format("({}) -> {}", names(function.parameter_types()), names(function.result_types()));
}

Val<bool> passes(Test test, const AnyVal& first, const AnyVal& second) {
  const DType dtype = first.dtype() == DType::boolean ? DType::u8 : computed_as(first.dtype());
  const AnyVal a = first.to(dtype);
  const AnyVal b = second.to(dtype);
  // NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself
  switch (test) {
    case Test::nonzero: return a != 0;
    case Test::equal: return a == b;
    case Test::equal_or_nans: return (a == b) | ((a != a) & (b != b));
    default: return (a < b) | ((a == a) & (b != b));
  }
  // NOLINTEND(misc-redundant-expression)
}

}  // namespace

FunctionKey key_of(const std::optional<TracedFunction>& function) {
  if (!function) return {};
  return {{function->hash(), function->parameter_types(), function->result_types()}};
}

Combiner Combiner::of(std::string_view op, const Operator& given, const ItemType& in, const ItemType& out) {
  const std::optional<TracedFunction>& function = given.combine();
  if (!function) {
    const Kind kind = given.kind().value_or(Kind::sum);
    if (kind >= kind_names.size()) refuse(op, format("there is no operator {}", +kind));
    const std::optional<DType> dtype = out.dtype();
    if (!dtype || !converts(in, out) || !suits(kind, computed_as(*dtype)))
      refuse(op, format("{} cannot make {} of {}", kind_names.at(kind), to_string(out), to_string(in)));
    return built_in(dtype == DType::boolean ? on_bools(kind) : kind, *dtype);
  }
  const std::vector<ItemType>& results = function->result_types();
  if (results.size() != 1 || function->parameter_types() != std::vector{results[0], results[0]})
    refuse(op,
           format("the operator is {}, but must take two items of the type that it gives", signature_of(*function)));
  if (!converts(in, results[0]) || !converts(results[0], out))
    refuse(op,
           format("the operator, {}, cannot make {} of {}", signature_of(*function), to_string(out), to_string(in)));
  if (const auto& identity = given.identity(); identity && !converts(identity->result_types()[0], results[0])) {
    refuse(op, format("the operator is {}, but its identity is {}", signature_of(*function),
                      to_string(identity->result_types()[0])));
  }
  return {*function, given.identity(), results[0]};
}

std::optional<AnyItem> Combiner::start() const {
  if (!identity) return {};
  return identity->call({})[0].to(type());
}

void require_test(std::string_view op, std::string_view name, const TracedFunction& test, usize count,
                  const ItemType& type) {
  bool fits = test.parameter_types().size() == count && test.result_types() == std::vector<ItemType>{DType::boolean};
  for (const ItemType& parameter : test.parameter_types()) fits = fits && converts(type, parameter);
  if (fits) return;
  refuse(op, format("{} is {}, but must take {} of {} and give a bool", name, signature_of(test),
                    count == 1 ? "one item" : "two items", to_string(type)));
}

const TracedFunction& built_in(Test test, const ItemType& type) {
  return traced_once(std::pair(test, type), [&] {
    return TracedFunction("test", std::vector(test == Test::nonzero ? 1 : 2, type), [&](const Items& items) {
      Var<bool> result = test != Test::nonzero;
      for (usize i = 0; i < type.fields().size(); ++i) {
        const Val<bool> field = passes(test, items.front().fields()[i], items.back().fields()[i]);
        result = test == Test::nonzero ? result | field : result & field;
      }
      return Items{result};
    });
  });
}

}  // namespace ruda::prim::scanning
