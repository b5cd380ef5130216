#include <ruda/ruprim/select.hpp>

#include <algorithm>

#include "scan/kernels.hpp"
#include "scan/operands.hpp"

namespace ruda::prim {
namespace {

using namespace scanning;

struct Named {
  std::string_view name;
  ItemTensor tensor;
};

/// Throws unless each output is a vector of its own on the client's device.
void require_outputs(const ComputeClient& client, std::string_view op, std::vector<Named> inputs,
                     const std::vector<Named>& outputs) {
  for (const Named& input : inputs) require_on(client, op, input.name, input.tensor.words());
  for (const Named& output : outputs) {
    const auto& [name, tensor] = output;
    if (tensor.rank() != 1) refuse(op, format("{} is {}, but must have one axis", name, to_string(tensor)));
    require_output(client, op, name, tensor.words());
    for (const Named& input : inputs) require_apart(op, name, tensor.words(), input.name, input.tensor.words());
    inputs.push_back(output);
  }
}

void require_same_type(std::string_view op, const Named& output, const Named& input) {
  if (output.tensor.type() == input.tensor.type()) return;
  refuse(op,
         format("{} is {}, but {} is {}", output.name, to_string(output.tensor), input.name, to_string(input.tensor)));
}

/// Contiguous memory in which a kernel can write some of an output, and leave the rest as it is.
class Staged {
 public:
  Staged(const ComputeClient& client, const ItemTensor& out)
      : client_(client), out_(out), staged_(out.is_contiguous() ? out : copy_of(client, out)) {}

  const DeviceTensor& words() const { return staged_.words(); }

  void finish() const {
    if (!out_.is_contiguous()) copy(client_, staged_.words(), out_.words());
  }

 private:
  const ComputeClient& client_;
  ItemTensor out_;
  ItemTensor staged_;
};

ItemTensor nothing(const ItemType& type) { return {RawBuffer{}, type, {0}}; }

DeviceTensor zero_count(const ComputeClient& client) { return {client.zeros<i64>(1), {}}; }

DType counter_for(const ItemTensor& x) { return x.element_count() < ~u32{0} ? DType::u32 : DType::u64; }

/// A test on flat items, ready for any number of passes.
struct Filter {
  /// Where the kept go.
  struct Destination {
    Kept kept;
    ItemTensor out;
    std::optional<ItemTensor> other{};
    std::optional<ItemTensor> rejected{};
    std::optional<DeviceTensor> skipped{};
    Shape extents{};
  };

  DeviceTensor run(const ComputeClient& client, const Destination& to, const ScanTiling& tiling = {}) const {
    const ItemType& type = to.out.type();
    const usize held_bytes = std::max(tested.type().size(), to.kept == Kept::other ? type.size() : 0);
    const Tile tile = Tile::choose(op, library::device_of(client), held_bytes, Tile::Load::light, 1, tiling);
    if (tested.element_count() == 0) return zero_count(client);
    const Selection selection{
        test, tested.type(), to.kept, type, to.extents.rank(), to.rejected.has_value(), counter_for(tested), tile};
    const ItemTensor other = to.other.value_or(nothing(type));
    const Staged out(client, to.out);
    const Staged rejected(client, to.rejected.value_or(nothing(type)));
    const DeviceTensor skipped = to.skipped.value_or(nothing(DType::i64).words());
    const DeviceTensor count = client.empty_tensor({}, DType::i64);
    std::vector<Argument> arguments{tested.words(), other.words(), out.words(), rejected.words(), skipped, count};
    arguments.insert(arguments.end(), to.extents.begin(), to.extents.end());
    launch_pass(client, select_kernel(selection), tile, selection.counted, std::move(arguments),
                tested.element_count());
    out.finish();
    rejected.finish();
    return count;
  }

  DeviceTensor count(const ComputeClient& client) const { return run(client, {Kept::nothing, nothing(DType::i64)}); }
  usize wait_for_count(const ComputeClient& client) const {
    return static_cast<usize>(client.read<i64>(count(client))[0]);
  }

  std::string_view op;
  TracedFunction test;
  ItemTensor tested;
};

/// The items of a selection with their filter.
struct Source {
  static Source of(const ComputeClient& client, std::string_view op, const ItemTensor& x, const Selector& selector) {
    require_on(client, op, "x", x.words());
    if (const auto* predicate = std::get_if<TracedFunction>(&selector.test())) {
      require_test(op, "the predicate", *predicate, 1, x.type());
      return {{op, *predicate, flat(client, x)}, {}};
    }
    const auto& mask = std::get<ItemTensor>(selector.test());
    require_on(client, op, "the mask", mask.words());
    const Shape shape = x.shape();
    bool fits = mask.type().dtype() && mask.rank() <= x.rank();
    for (i64 axis = -1; fits && axis >= -static_cast<i64>(mask.rank()); --axis)
      fits = mask.shape()[axis] == 1 || mask.shape()[axis] == shape[axis];
    if (!fits)
      refuse(op, format("the mask is {}, but must be numbers that broadcast to {}", to_string(mask), to_string(shape)));
    return {{op, built_in(Test::nonzero, mask.type()), flat(client, mask.words().expand(shape))}, flat(client, x)};
  }

  Filter::Destination to(const ItemTensor& out) const { return {other ? Kept::other : Kept::tested, out, other}; }

  Filter filter;
  std::optional<ItemTensor> other;
};

std::vector<Named> inputs_of(const ItemTensor& x, const Selector& selector) {
  std::vector<Named> inputs{{"x", x}};
  if (const auto* mask = std::get_if<ItemTensor>(&selector.test())) inputs.push_back({"the mask", *mask});
  return inputs;
}

/// Keeps the first item of each run.
Filter run_filter(const ComputeClient& client, std::string_view op, const ItemTensor& x, const Equality& equal) {
  require_on(client, op, "x", x.words());
  if (equal) require_test(op, "the equality", *equal, 2, x.type());
  return {op, equal ? *equal : built_in(Test::equal, x.type()), flat(client, x)};
}

Filter nonzero_filter(const ComputeClient& client, const DeviceTensor& x) {
  require_on(client, "nonzero", "x", x);
  return {"nonzero", built_in(Test::nonzero, x.dtype()), flat(client, x)};
}

DeviceTensor reduce_runs(const ComputeClient& client, const Filter& runs, const std::optional<ItemTensor>& values,
                         const Combiner& combiner, const ItemTensor& out_keys, const ItemTensor& out_values) {
  const ItemTensor& keys = runs.tested;
  if (keys.element_count() == 0) return zero_count(client);
  const ItemType combined = ItemType::pair(counter_for(keys), combiner.type());
  RunReduction reduction{runs.test, combiner, keys.type(), {}, out_values.type(), counter_for(keys)};
  reduction.combiner.identity.reset();
  const usize value_bytes = std::max(combiner.type().size(), values ? values->type().size() : 0);
  const usize held_bytes = std::max<usize>(keys.type().size(), 4) + std::max<usize>(value_bytes, 4);
  reduction.tile = Tile::choose(runs.op, library::device_of(client), held_bytes, Tile::Load::paired);
  std::vector<Argument> arguments{keys.words()};
  const ItemTensor flat_values = flat(client, values.value_or(keys));
  if (values) {
    reduction.values = values->type();
    arguments.emplace_back(flat_values.words());
  }
  const Staged staged_keys(client, out_keys);
  const Staged staged_values(client, out_values);
  const DeviceTensor count = client.empty_tensor({}, DType::i64);
  arguments.insert(arguments.end(), {staged_keys.words(), staged_values.words(), count});
  launch_pass(client, runs_kernel(reduction), reduction.tile, combined, std::move(arguments), keys.element_count());
  staged_keys.finish();
  staged_values.finish();
  return count;
}

Combiner counter(DType lengths) { return Combiner::of("run_length_encode", Operator::sum, DType::u32, lengths); }

Combiner combiner_of_runs(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& values,
                          const ItemType& result, const Operator& op) {
  require_on(client, "reduce_by_key", "values", values.words());
  if (keys.shape() != values.shape())
    refuse("reduce_by_key",
           format("the keys, {}, and the values, {}, differ in shape", to_string(keys), to_string(values)));
  return Combiner::of("reduce_by_key", op, values.type(), result);
}

}  // namespace

DeviceTensor select_into(const ComputeClient& client, const ItemTensor& x, const Selector& selector,
                         const ItemTensor& out, const ScanTiling& tiling) {
  require_outputs(client, "select", inputs_of(x, selector), {{"out", out}});
  require_same_type("select", {"out", out}, {"x", x});
  const Source source = Source::of(client, "select", x, selector);
  return source.filter.run(client, source.to(out), tiling);
}

ItemTensor detail::select(const ComputeClient& client, const ItemTensor& x, const Selector& selector) {
  const Source source = Source::of(client, "select", x, selector);
  const ItemTensor out = ItemTensor::empty(client, {source.filter.wait_for_count(client)}, x.type());
  source.filter.run(client, source.to(out));
  return out;
}

DeviceTensor partition_into(const ComputeClient& client, const ItemTensor& x, const Selector& selector,
                            const ItemTensor& selected, const ItemTensor& rejected) {
  const std::vector<Named> outputs{{"selected", selected}, {"rejected", rejected}};
  require_outputs(client, "partition", inputs_of(x, selector), outputs);
  for (const Named& output : outputs) require_same_type("partition", output, {"x", x});
  const Source source = Source::of(client, "partition", x, selector);
  Filter::Destination to = source.to(selected);
  to.rejected = rejected;
  return source.filter.run(client, to);
}

Partitioned<ItemTensor> detail::partition(const ComputeClient& client, const ItemTensor& x, const Selector& selector) {
  const Source source = Source::of(client, "partition", x, selector);
  Filter::Destination to = source.to(ItemTensor::empty(client, {x.element_count()}, x.type()));
  to.rejected = to.out;
  to.skipped = source.filter.count(client);
  return {to.out, source.filter.run(client, to)};
}

DeviceTensor nonzero_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out) {
  if (out.dtype() != DType::i64 || out.rank() != 2 || out.shape()[1] != x.rank())
    refuse("nonzero",
           format("out is {}, but the indices of {} need i64[N, {}]", to_string(out), to_string(x), x.rank()));
  require_output(client, "nonzero", "out", out);
  require_apart("nonzero", "out", out, "x", x);
  return nonzero_filter(client, x).run(client, {.kept = Kept::index, .out = out, .extents = x.shape()});
}

DeviceTensor nonzero(const ComputeClient& client, const DeviceTensor& x) {
  const Filter filter = nonzero_filter(client, x);
  DeviceTensor out = client.empty_tensor({filter.wait_for_count(client), x.rank()}, DType::i64);
  filter.run(client, {.kept = Kept::index, .out = out, .extents = x.shape()});
  return out;
}

DeviceTensor unique_consecutive_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out,
                                     const Equality& equal) {
  require_outputs(client, "unique_consecutive", {{"x", x}}, {{"out", out}});
  require_same_type("unique_consecutive", {"out", out}, {"x", x});
  return run_filter(client, "unique_consecutive", x, equal).run(client, {Kept::tested, out});
}

ItemTensor detail::unique_consecutive(const ComputeClient& client, const ItemTensor& x, const Equality& equal) {
  const Filter runs = run_filter(client, "unique_consecutive", x, equal);
  const ItemTensor out = ItemTensor::empty(client, {runs.wait_for_count(client)}, x.type());
  runs.run(client, {Kept::tested, out});
  return out;
}

DeviceTensor run_length_encode_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& keys,
                                    const DeviceTensor& lengths, const Equality& equal) {
  constexpr std::string_view op = "run_length_encode";
  require_outputs(client, op, {{"x", x}}, {{"keys", keys}, {"lengths", lengths}});
  require_same_type(op, {"keys", keys}, {"x", x});
  require_integers(op, "lengths", lengths, x.element_count());
  return reduce_runs(client, run_filter(client, op, x, equal), {}, counter(lengths.dtype()), keys, lengths);
}

Runs<ItemTensor> detail::run_length_encode(const ComputeClient& client, const ItemTensor& x, const Equality& equal) {
  const Filter runs = run_filter(client, "run_length_encode", x, equal);
  const Shape shape{runs.wait_for_count(client)};
  Runs<ItemTensor> out{ItemTensor::empty(client, shape, x.type()), client.empty_tensor(shape, DType::i64)};
  reduce_runs(client, runs, {}, counter(DType::i64), out.keys, out.values);
  return out;
}

DeviceTensor reduce_by_key_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& values,
                                const ItemTensor& out_keys, const ItemTensor& out_values, const Operator& op,
                                const Equality& equal) {
  require_outputs(client, "reduce_by_key", {{"keys", keys}, {"values", values}},
                  {{"out_keys", out_keys}, {"out_values", out_values}});
  require_same_type("reduce_by_key", {"out_keys", out_keys}, {"keys", keys});
  const Combiner combiner = combiner_of_runs(client, keys, values, out_values.type(), op);
  return reduce_runs(client, run_filter(client, "reduce_by_key", keys, equal), values, combiner, out_keys, out_values);
}

Runs<ItemTensor, ItemTensor> detail::reduce_by_key(const ComputeClient& client, const ItemTensor& keys,
                                                   const ItemTensor& values, const ItemType& result, const Operator& op,
                                                   const Equality& equal) {
  const Combiner combiner = combiner_of_runs(client, keys, values, result, op);
  const Filter runs = run_filter(client, "reduce_by_key", keys, equal);
  const Shape shape{runs.wait_for_count(client)};
  Runs<ItemTensor, ItemTensor> out{ItemTensor::empty(client, shape, keys.type()),
                                   ItemTensor::empty(client, shape, result)};
  reduce_runs(client, runs, values, combiner, out.keys, out.values);
  return out;
}

}  // namespace ruda::prim
