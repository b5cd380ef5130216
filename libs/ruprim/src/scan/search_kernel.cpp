#include <ruda/ruprim/search.hpp>

#include "scan/operands.hpp"
#include "scan/pass.hpp"

namespace ruda::prim {
namespace {

using namespace scanning;

constexpr std::string_view op = "search_sorted";

const Program& search_kernel(const ItemType& type, const TracedFunction& less, bool right, DType index) {
  static library::Kernels<std::tuple<ItemType, FunctionKey, bool, DType>> kernels;
  return kernels.get({type, key_of(less), right, index}, [&] {
    return trace_program("prim.search_sorted", {}, [&](Parameters& parameters) {
      const AnyArray sorted = AnyArray::input(parameters, type, "sorted");
      const AnyArray values = AnyArray::input(parameters, type, "values");
      const AnyArray out = AnyArray::output(parameters, index, "out");
      const Val<usize> length = parameters.value<usize>("length");
      const Val<usize> values_per_row = parameters.value<usize>("values_per_row");
      if_(ABSOLUTE_POS >= values.len(), [] { return_(); });
      const AnyItem value = values.load(ABSOLUTE_POS);
      const Val<usize> first = ABSOLUTE_POS / values_per_row * length;
      out.store(ABSOLUTE_POS, partition_point(length, [&](const Val<usize>& i) {
        const AnyItem item = sorted.load(first + i);
        return right ? !holds(less, {value, item}) : holds(less, {item, value});
      }));
    });
  });
}

}  // namespace

void search_sorted_into(const ComputeClient& client, const ItemTensor& sorted, const ItemTensor& values,
                        const DeviceTensor& out, const SearchOptions& options) {
  require_on(client, op, "sorted", sorted.words());
  require_on(client, op, "values", values.words());
  const auto refuse_because = [&](std::string_view reason) {
    refuse(op, format("cannot search {} for {}: {}", to_string(sorted), to_string(values), reason));
  };
  const ItemType& type = sorted.type();
  const Shape rows = sorted.shape();
  const Shape shape = values.shape();
  if (type != values.type()) refuse_because("the types differ");
  if (rows.empty()) refuse_because("there is no axis to search");
  if (rows.rank() > 1 && (rows.rank() != shape.rank() || !std::equal(rows.begin(), rows.end() - 1, shape.begin())))
    refuse_because("the axes before the last differ");
  if (options.less) require_test(op, "less", *options.less, 2, type);
  if (!options.less && !type.is_scalar()) refuse_because("they have no order; give SearchOptions::less");
  if (out.shape() != shape) refuse_because(format("out is {}", to_string(out)));
  require_integers(op, "out", out, rows[-1]);
  require_output(client, op, "out", out);
  require_apart(op, "out", out, "sorted", sorted.words());
  require_apart(op, "out", out, "values", values.words());

  const usize count = out.element_count();
  if (count == 0) return;
  const TracedFunction& less = options.less ? *options.less : built_in(Test::less, type);
  const DeviceTensor staged = out.is_contiguous() ? out : client.empty_tensor(shape, out.dtype());
  library::launch(client, search_kernel(type, less, options.right, out.dtype()), Grid::cover(count),
                  std::array<Argument, 5>{flat(client, sorted).words(), flat(client, values).words(), staged, rows[-1],
                                          rows.rank() > 1 ? shape[-1] : count});
  if (!out.is_contiguous()) copy(client, staged, out);
}

DeviceTensor search_sorted(const ComputeClient& client, const ItemTensor& sorted, const ItemTensor& values,
                           const SearchOptions& options) {
  DeviceTensor out = client.empty_tensor(values.shape(), DType::i64);
  search_sorted_into(client, sorted, values, out, options);
  return out;
}

}  // namespace ruda::prim
