#include <ruda/ruprim/reduce.hpp>

#include "rows/pass.hpp"

namespace ruda::dnn::rows {
namespace {

using Items = std::vector<AnyItem>;
using Names = std::vector<Name>;

constexpr std::initializer_list<Role> of_elements{Role::input, Role::parameter, Role::position, Role::row_input,
                                                  Role::number};
constexpr std::initializer_list<Role> of_rows{Role::row_input, Role::number};

template <class T, usize N = 4>
prim::Value identity_of(const Names& fields) {
  if constexpr (N > 1) {
    if (fields.size() < N) return identity_of<T, N - 1>(fields);
  }
  Vector<T, N> identity{};
  for (usize i = 0; i < N; ++i) identity[i] = fields[i] == maximum ? static_cast<T>(lowest_of(dtype_of<T>)) : 0;
  return identity;
}

/// Carries named numbers through a reduction as one item.
struct Record {
  Record(DType arithmetic, Names names)
      : fields(std::move(names)),
        identity(arithmetic == DType::f64 ? identity_of<f64>(fields) : identity_of<f32>(fields)) {}

  AnyItem pack(const Values& values) const {
    std::vector<AnyVal> ordered;
    for (const Name field : fields) ordered.push_back(values.at(field));
    return {identity.type(), ordered};
  }

  Values unpack(const AnyItem& item) const {
    Values values;
    for (usize i = 0; i < fields.size(); ++i) values.emplace(fields[i], item.fields()[i]);
    return values;
  }

  template <class Combine>
  prim::Reducer reducer(Name name, const Combine& combine) const {
    const TracedFunction::ItemBody body = [&](const Items& both) {
      return Items{pack(combine(unpack(both[0]), unpack(both[1])))};
    };
    return {TracedFunction(std::string(name), std::array{identity.type(), identity.type()}, body), identity};
  }

  Names fields;
  prim::Value identity;
};

struct Reduction {
  prim::Reducer reducer;
  TracedFunction before;
  TracedFunction after;
};

/// The functions that ruPRIM's kernels call.
class Steps {
 public:
  explicit Steps(const Signature& signature) : signature_(signature) {
    if (formula().lift != nullptr) summing_up = trace_summing_up();
    if (!names({Role::column_sum}).empty()) summing_columns = trace_summing_columns();
    if (const Names outputs = names({Role::output}); !outputs.empty()) {
      applying =
          function(of_elements, kept, [&](const Scope& element) { return pick(formula().apply(element), outputs); });
    }
  }

  /// Its results are the row outputs, and then the values that are `kept` for the elements.
  std::optional<Reduction> summing_up;
  Names kept;

  // These two take those values after the operands.
  std::optional<Reduction> summing_columns;
  std::optional<TracedFunction> applying;

 private:
  const Formula& formula() const { return *signature_.formula; }

  Names names(std::initializer_list<Role> roles) const {
    Names found;
    for (const usize slot : signature_.with(roles)) found.push_back(signature_.slots[slot].name);
    return found;
  }

  static Names names(const Values& values) {
    Names found;
    for (const auto& [name, value] : values) found.push_back(name);
    return found;
  }

  static Items pick(const Values& values, const Names& names) {
    Items items;
    for (const Name name : names) items.emplace_back(values.at(name));
    return items;
  }

  /// Its parameters are the `summary` if there is one, the operands with those roles, and `more`.
  TracedFunction function(std::initializer_list<Role> roles, const Names& more,
                          const std::function<Items(const Scope&)>& body, const Record* summary = nullptr) const {
    std::vector<ItemType> types;
    if (summary != nullptr) types.push_back(summary->identity.type());
    for (const usize slot : signature_.with(roles))
      types.emplace_back(is_integer(signature_.slots[slot].dtype) ? DType::i32 : signature_.arithmetic);
    types.insert(types.end(), more.size(), signature_.arithmetic);
    const TracedFunction::ItemBody on_items = [&](const Items& items) {
      Scope scope(signature_);
      auto item = items.begin() + (summary != nullptr ? 1 : 0);
      for (const Names& list : {names(roles), more}) {
        for (const Name name : list) scope.set(name, item++->fields()[0]);
      }
      return body(summary != nullptr ? scope.with(summary->unpack(items[0])) : scope);
    };
    return {std::string(formula().name), types, on_items};
  }

  Reduction trace_summing_up() {
    std::optional<Record> summary;
    const TracedFunction before = function(of_elements, {}, [&](const Scope& element) {
      const Values lifted = formula().lift(element);
      return Items{summary.emplace(signature_.arithmetic, names(lifted)).pack(lifted)};
    });
    const auto combine = [&](const Values& a, const Values& b) {
      return formula().combine != nullptr ? formula().combine(a, b) : formula().merged(Summaries({a, b}));
    };
    const auto conclude = [&](const Scope& row) {
      const Values concluded = formula().concluded(row);
      const Names reported = names({Role::row_output});
      Items results = reported.empty() ? Items{} : pick(formula().report(row.with(concluded)), reported);
      if (!names({Role::output, Role::column_sum}).empty()) kept = names(concluded);
      for (const AnyItem& value : pick(concluded, kept)) results.push_back(value);
      return results;
    };
    return {summary.value().reducer(formula().name, combine), before, function(of_rows, {}, conclude, &*summary)};
  }

  Reduction trace_summing_columns() const {
    const Record sums(signature_.arithmetic, names({Role::column_sum}));
    return {
        sums.reducer("sums", [](const Values& a, const Values& b) { return Summaries({a, b}).sums(); }),
        function(of_elements, kept, [&](const Scope& element) { return Items{sums.pack(formula().apply(element))}; }),
        function({}, {}, [&](const Scope& column) {
      Items results;
      for (const Name field : sums.fields) results.emplace_back(column[field]);
      return results;
    }, &sums)};
  }

  Signature signature_;
};

const Steps& steps_of(const Signature& signature) {
  static std::mutex mutex;
  static std::map<Signature, Steps> traced;
  const std::scoped_lock lock(mutex);
  return traced.try_emplace(signature, signature).first->second;
}

std::vector<int> list_of(AxisSet axes, usize rank) {
  std::vector<int> list;
  for (usize axis = 0; axis < rank; ++axis) {
    if (axes[axis]) list.push_back(static_cast<int>(axis));
  }
  return list;
}

std::vector<prim::Input> inputs_of(const Pass& pass, std::initializer_list<Role> roles) {
  std::vector<prim::Input> inputs;
  for (const usize slot : pass.signature.with(roles)) {
    switch (pass.signature.slots[slot].role) {
      case Role::number: inputs.emplace_back(pass.operands[slot].number); break;
      case Role::position: inputs.emplace_back(prim::Position{list_of(pass.axes, pass.shape.rank()).at(0)}); break;
      default: inputs.emplace_back(pass.tensor(slot));
    }
  }
  return inputs;
}

std::vector<ItemTensor> outputs_of(const Pass& pass, Role role) {
  std::vector<ItemTensor> outputs;
  for (const usize slot : pass.signature.with({role})) outputs.emplace_back(pass.tensor(slot));
  return outputs;
}

}  // namespace

void run_composed(const Pass& pass) {
  const Steps& steps = steps_of(pass.signature);
  const usize rank = pass.shape.rank();
  std::vector<prim::Input> inputs = inputs_of(pass, of_elements);
  if (const auto& step = steps.summing_up) {
    std::vector<ItemTensor> results = outputs_of(pass, Role::row_output);
    for (usize i = 0; i < steps.kept.size(); ++i)
      results.emplace_back(pass.client.empty_tensor(collapsed(pass.shape, pass.axes), pass.signature.arithmetic));
    prim::reduce_into(pass.client, step->reducer, inputs, list_of(pass.axes, rank), results,
                      {step->before, step->after, inputs_of(pass, of_rows)});
    inputs.insert(inputs.end(), results.end() - std::ssize(steps.kept), results.end());
  }
  // They come first, because the outputs may replace the inputs.
  if (const auto& step = steps.summing_columns) {
    prim::reduce_into(pass.client, step->reducer, inputs, list_of(~pass.axes, rank), outputs_of(pass, Role::column_sum),
                      {step->before, step->after});
  }
  if (steps.applying) prim::map_into(pass.client, *steps.applying, inputs, outputs_of(pass, Role::output));
}

}  // namespace ruda::dnn::rows
