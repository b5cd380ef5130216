#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/items.hpp>

#include "common/launch_order.hpp"
#include "rows/resident.hpp"

namespace ruda::dnn::rows {

Program trace_totals(DType arithmetic, const std::vector<DType>& results) {
  return trace_program("column_totals", {.max_units = total_units}, [&](Parameters& parameters) {
    constexpr u32 parts = total_units / total_columns;
    std::vector<AnyView> partial_sums;
    std::vector<AnyView> totals;
    for (const DType dtype : results) {
      partial_sums.push_back(parameters.input(arithmetic, "partial sums"));
      totals.push_back(parameters.output(dtype, "totals"));
    }
    const AnyArray gathered = AnyArray::shared(arithmetic, results.size() * total_units, "parts");
    const Val<usize> column = GROUP_POS * total_columns + UNIT_POS % total_columns;
    const Val<bool> exists = column < totals[0].shape(0);
    std::vector<AnyVar> sums;
    while (sums.size() < results.size()) sums.emplace_back(arithmetic);
    common::follow_previous_launch();
    if_(exists, [&] {
      for_(UNIT_POS / total_columns, partial_sums[0].shape(0), parts, [&](Val<usize> row) {
        for (usize i = 0; i < sums.size(); ++i) sums[i].set(sums[i].get() + partial_sums[i].load({row, column}));
      });
    });
    for (usize i = 0; i < sums.size(); ++i) gathered.store(i * total_units + cast<usize>(UNIT_POS), sums[i].get());
    sync_group();
    if_(exists && UNIT_POS < total_columns, [&] {
      for (usize i = 0; i < sums.size(); ++i) {
        AnyVal total = sums[i].get();
        for (usize part = 1; part < parts; ++part)
          total = total + gathered.load(i * total_units + part * total_columns + cast<usize>(UNIT_POS)).fields()[0];
        totals[i].store({column}, total);
      }
    });
  });
}

}  // namespace ruda::dnn::rows
