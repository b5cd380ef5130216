#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/debug.hpp>
#include <ruda/dsl/math.hpp>
#include <ruda/dsl/operators.hpp>

#include "index/lookup.hpp"
#include "walk/operands.hpp"

namespace ruda::prim::walk {
namespace {

using Tables = std::vector<AnyArray>;

/// An index within an axis, and whether the one given has a meaning there.
struct Found {
  Val<i64> index;
  Val<bool> exists;
};

Val<bool> is_within(const Val<i64>& index, const Val<i64>& extent) { return cast<u64>(index) < cast<u64>(extent); }

Found checked(std::string_view op, const AnyVal& given, const Val<i64>& extent) {
  const bool is_signed = is_signed_integer(given.dtype());
  const Val<i64> wide = given.to<i64>();
  const Val<i64> index = is_signed ? select(wide < 0, wide + extent, wide) : wide;
  const Val<bool> exists = is_within(index, extent);
  const std::string message = format("{}: index {{}} is out of range for an axis of {{}} elements", op);
  is_signed ? assert_(exists, message, wide, extent) : assert_(exists, message, cast<u64>(wide), extent);
  return {select(exists, index, 0), exists};
}

Found padded(PadMode mode, const Val<i64>& given, const Val<i64>& extent) {
  if (mode == PadMode::constant || mode == PadMode::edge)
    return {max(min(given, extent - 1), 0), mode == PadMode::edge ? Val<bool>(true) : is_within(given, extent)};
  Var<i64> index = given;
  // Division is slow, and most points are inside.
  if_(!is_within(given, extent), [&] {
    const Val<i64> period = mode == PadMode::wrap ? extent : max(2 * extent - (mode == PadMode::reflect ? 2 : 0), 1);
    const Val<i64> rest = given % period;
    const Val<i64> phase = select(rest < 0, rest + period, rest);
    index = select(phase < extent, phase, period - phase - (mode == PadMode::symmetric ? 1 : 0));
  });
  return {index, true};
}

/// A place in the table, which is safe to read even if it is not the one that was asked for.
struct Place {
  Val<usize> at;
  Val<bool> exists;
};

/// `inputs` start with the base.
Place locate(std::string_view op, Lookup::Form form, std::span<const AnyItem> inputs,
             std::optional<PadMode> mode = {}) {
  Var<i64> at = inputs[0].to<i64>();
  Var<bool> exists = true;
  for (usize i = 0; i < form.indices; ++i) {
    const AnyVal given = inputs[1 + i].fields()[0];
    const Val<i64> extent = inputs[1 + form.indices + 2 * i].to<i64>();
    const Found found = mode ? padded(*mode, given.to<i64>(), extent) : checked(op, given, extent);
    at += found.index * inputs[2 + form.indices + 2 * i].to<i64>();
    exists &= found.exists;
  }
  return {form.is_wide ? cast<usize>(at) : cast<usize>(cast<u32>(at)), exists};
}

template <class... T>
void add_as_one_of(const AnyArray& table, const Val<usize>& at, const AnyItem& value) {
  const auto add = [&]<class U>(U) {
    if (table.type() == ItemType::of<U>()) table.as<Atomic<U>>()[at].fetch_add(value.to<U>());
  };
  (add(T{}), ...);
}

void add_atomically(const AnyArray& table, const Val<usize>& at, const AnyItem& value) {
  if (value.type() != table.type()) {
    // Adding -0 changes no number.
    const AnyVal half = value.fields()[0];
    const AnyVal nothing = constant(half.dtype(), -0.0);
    const Val<bool> is_first = at % 2 == 0;
    const std::array pair{select(is_first, half, nothing), select(is_first, nothing, half)};
    return add_atomically(table, at / 2, {table.type(), pair});
  }
  add_as_one_of<u32, u64, f16, bf16, f32, f64, complex64, complex128, Vector<f32, 2>, Vector<f32, 4>, Vector<f16, 2>,
                Vector<f16, 4>, Vector<f16, 8>, Vector<bf16, 2>, Vector<bf16, 4>, Vector<bf16, 8>>(table, at, value);
}

AnyItem plus(const AnyItem& a, const AnyItem& b) {
  std::vector<AnyVal> parts = a.fields();
  for (usize i = 0; i < parts.size(); ++i) parts[i] = parts[i] + b.fields()[i].to(parts[i].dtype());
  return {a.type(), parts};
}

ir::Hash id_of(Lookup::Form form, u64 variant) { return {variant, 2 * form.indices + (form.is_wide ? 1U : 0U)}; }

}  // namespace

Code read_code(const Lookup& lookup, std::optional<PadMode> mode) {
  const auto trace = [&lookup, mode](const Items& inputs, const Tables& tables) -> Items {
    const Place place = locate(lookup.op, lookup.form(), inputs, mode);
    const AnyItem element = tables[0].load(place.at);
    return {mode == PadMode::constant ? select(place.exists, element, inputs.back()) : element};
  };
  return {lookup.op, id_of(lookup.form(), static_cast<u64>(mode.value_or(PadMode::constant))), trace};
}

Code write_code(const Lookup& lookup, bool adds) {
  return {lookup.op, id_of(lookup.form(), 0), [&lookup, adds](const Items& inputs, const Tables& tables) -> Items {
    const Place place = locate(lookup.op, lookup.form(), std::span(inputs).subspan(1));
    if_(place.exists,
        [&] { adds ? add_atomically(tables[0], place.at, inputs[0]) : tables[0].store(place.at, inputs[0]); });
    return {};
  }};
}

Code places_code(const Lookup& lookup) {
  return {lookup.op, id_of(lookup.form(), 1), [&lookup](const Items& inputs, const Tables&) -> Items {
    const Place place = locate(lookup.op, lookup.form(), std::span(inputs).subspan(1));
    return {select(place.exists, place.at, inputs.back().to<usize>()), inputs[0]};
  }};
}

Code chunk_code(std::string_view op, bool adds, bool is_first, bool carries) {
  return {op, {2, (is_first ? 2U : 0U) + (carries ? 1U : 0U)}, [=](const Items& inputs, const Tables& tables) -> Items {
    const auto number = [&](usize i) { return inputs[i].to<usize>(); };
    const Val<usize> chunk = number(3);
    const Val<usize> count = number(4);
    const Val<usize> columns = number(5);
    const Val<usize> none = number(6);
    const auto key_at = [&](const Val<usize>& entry) {
      return select(entry < count, tables[0].load(min(entry, count - 1)).to<usize>(), none);
    };
    const AnyArray& table = tables[2];
    const AnyItem zero = AnyItemVar(adds ? sum_type(*table.type().dtype()) : table.type()).get();
    const AnyItemVar sum(zero);
    const Val<usize> begin = chunk * entries_per_chunk;
    Var<usize> key = key_at(begin);
    Var<usize> open = none;
    for_(begin, min(begin + entries_per_chunk, count), [&](const Val<usize>& entry) {
      const Val<usize> next = key_at(entry + 1);
      if_(key != none, [&] {
        const Val<usize> row = is_first ? tables[3].load(entry).to<usize>() : entry * columns;
        const AnyItem value = tables[1].load(row + number(2));
        sum.set(adds ? plus(sum.get(), value) : value);
        if_(next != key, [&] {
          table.store(key + number(1), adds ? plus(sum.get(), table.load(key + number(1))) : value);
          sum.set(zero);
        });
      });
      open = select(next == key, key, none);
      key = next;
    });
    if (carries) {
      if_(number(0) == chunk * columns, [&] { tables[tables.size() - 2].store(chunk, open); });
      if_(open != none, [&] { tables.back().store(number(0), sum.get()); });
    }
    return {};
  }};
}

}  // namespace ruda::prim::walk
