#include <ruda/dsl/dsl.hpp>

#include "common/argument_list.hpp"
#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "layers/lookup.hpp"

namespace ruda::dnn::layers {
namespace {

constexpr u32 units = 256;

struct RowSums {
  std::string_view op;
  DType dtype;
  DType index_dtype;
  std::optional<DType> weight_dtype;
  u32 run;
  bool only_copies;

  friend auto operator<=>(const RowSums&, const RowSums&) = default;
};

template <class T>
void trace_row_sums(Parameters& parameters, const RowSums& form) {
  const AnyView table = parameters.input(form.dtype, "table");
  const AnyView indices = parameters.input(form.index_dtype, "indices");
  const AnyView out = parameters.output(form.dtype, "out");
  const Val<usize> repeats = parameters.value<usize>("repeats");
  std::optional<AnyView> weights;
  if (form.weight_dtype) weights = parameters.input(*form.weight_dtype, "weights");
  follow_previous_launch();

  const Val<usize> runs = out.shape(1) / form.run;
  const Val<usize> row = ABSOLUTE_POS / runs;
  const Val<usize> column = (ABSOLUTE_POS - row * runs) * form.run;
  if_(row >= out.shape(0), [&] { return_(); });
  const auto load = [&](const Val<usize>& term) {
    const AnyVal index = indices.load({row, term});
    const Val<bool> exists = check_index(form.op, "index", index, table.shape(0) * repeats);
    Var<usize> source = select(exists, index.to<usize>(), 0);
    if_(repeats != 1, [&] { source /= repeats; });
    std::vector<AnyVal> run;
    for (u32 i = 0; i < form.run; ++i) run.push_back(table.load({source, column + i}));
    return run;
  };
  if (form.only_copies) {
    const std::vector<AnyVal> run = load(usize{0});
    for (u32 i = 0; i < form.run; ++i) out.store({row, column + i}, run[i]);
    return;
  }
  std::vector<Var<T>> sums(form.run);
  for_(0, indices.shape(1), [&](const Val<usize>& term) {
    const Val<T> weight = weights ? weights->load({row, term}).to<T>() : Val<T>(1);
    const std::vector<AnyVal> run = load(term);
    for (u32 i = 0; i < form.run; ++i) sums[i] += weight * run[i].to<T>();
  });
  for (u32 i = 0; i < form.run; ++i) out.store({row, column + i}, sums[i]);
}

}  // namespace

void require_indices(const ComputeClient& client, std::string_view op, std::string_view name,
                     const DeviceTensor& indices) {
  require_on(client, op, name, indices);
  if (!is_integer(indices.dtype())) refuse(op, format("{} is {}, but must hold integers", name, to_string(indices)));
}

Val<bool> check_index(std::string_view op, std::string_view what, const AnyVal& index, const Val<usize>& count) {
  const Val<u64> wide = index.to<u64>();
  const Val<bool> exists = wide < count;
  const std::string message = format("{}: {} {{}} is out of range: it must be from 0 up to {{}}", op, what);
  is_signed_integer(index.dtype()) ? assert_(exists, message, cast<i64>(wide), count)
                                   : assert_(exists, message, wide, count);
  return exists;
}

DeviceTensor sum_rows(const ComputeClient& client, std::string_view op, const DeviceTensor& table,
                      const DeviceTensor& indices, const std::optional<DeviceTensor>& weights, usize repeats) {
  DeviceTensor out = client.empty_tensor({indices.shape()[0], table.shape()[1]}, table.dtype());
  if (out.element_count() == 0) return out;
  if (table.shape()[0] == 0) refuse(op, format("there are indices, but {} has no rows", to_string(table)));
  const RowSums form{op,
                     table.dtype(),
                     indices.dtype(),
                     weights ? std::optional(weights->dtype()) : std::nullopt,
                     run_for(table.shape()[1], table.dtype()),
                     !weights && indices.shape()[1] == 1};
  static library::Kernels<RowSums> kernels;
  const Program& kernel = kernels.get(form, [&] {
    return trace_program(format("dnn.{}", op), {.max_units = units}, [&](Parameters& parameters) {
      (form.dtype == DType::f64 ? trace_row_sums<f64> : trace_row_sums<f32>)(parameters, form);
    });
  });
  ArgumentList arguments;
  arguments.add(table, indices, out, repeats);
  if (weights) arguments.add(*weights);
  library::launch(client, kernel, {.groups = divide_up(out.element_count() / form.run, units), .units = units},
                  arguments);
  return out;
}

DeviceTensor checked_indices(const ComputeClient& client, std::string_view op, std::string_view what,
                             const DeviceTensor& indices, usize count) {
  static library::Kernels<std::tuple<std::string_view, std::string_view, DType>> kernels;
  const Program& kernel = kernels.get({op, what, indices.dtype()}, [&] {
    return trace_program("dnn.check_indices", {.max_units = units}, [&](Parameters& parameters) {
      const AnyView given = parameters.input(indices.dtype(), "indices");
      const AnyView out = parameters.output(DType::i64, "out");
      const Val<usize> end = parameters.value<usize>("count");
      follow_previous_launch();
      if_(ABSOLUTE_POS < out.shape(0), [&] {
        const AnyVal index = given.load({ABSOLUTE_POS});
        out.store({ABSOLUTE_POS}, select(check_index(op, what, index, end), index.to<i64>(), 0));
      });
    });
  });
  DeviceTensor out = client.empty_tensor(indices.shape(), DType::i64);
  library::launch(client, kernel, {.groups = divide_up(out.element_count(), units), .units = units},
                  ArgumentList().add(indices, out, count));
  return out;
}

}  // namespace ruda::dnn::layers
