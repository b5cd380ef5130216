#include <algorithm>

#include "sort/kernels.hpp"

namespace ruda::prim::sorting {

void select_first(const Job& job, usize kept) {
  constexpr usize planes = selection_units / 32;
  constexpr usize step = usize{32} * selection_items;
  const ComputeClient& client = job.client;
  const usize rows = job.count() / job.length;
  const usize wanted_groups = divide_up(usize{4} * library::device_of(client).multiprocessors, rows);
  // A group counts in 32 bits.
  const usize steps = std::clamp<usize>(divide_up(job.length, wanted_groups * planes * step), 2, 1 << 20);
  const usize span = steps * step;
  const auto groups_per_row = static_cast<u32>(divide_up(job.length, span * planes));

  const Buffer<u64> states = client.zeros<u64>(rows * selection_state_words);
  const Buffer<u64> counts = client.empty<u64>(rows * groups_per_row * planes * 2);
  const auto launch = [&](Selection selection, const auto&... own) {
    ArgumentList arguments;
    arguments.add(job.keys.from.words(), states);
    job.code->append_to(arguments);
    arguments.add(job.length, kept, span, groups_per_row, own...);
    library::launch(client, selection_kernel(job.code->form, selection),
                    {.groups = rows * groups_per_row, .units = selection_units}, arguments);
  };
  for (u32 digit = job.code->digits(); digit-- > 0;) launch(Selection::narrow, digit * digit_bits);
  launch(Selection::count, counts);
  launch(Selection::collect, counts, job.keys.to.words(), job.values->to.words());
}

}  // namespace ruda::prim::sorting
