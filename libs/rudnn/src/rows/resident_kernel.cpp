#include <algorithm>
#include <bit>

#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/items.hpp>

#include "common/launch_order.hpp"
#include "rows/resident.hpp"

namespace ruda::dnn::rows {
namespace {

/// A run as it lies in memory. Halves take half the registers so, and no load waits for its conversion.
using Words = std::vector<AnyVal>;

using Condition = std::optional<Val<bool>>;

Condition both(const Condition& a, const Condition& b) { return a && b ? Condition(*a & *b) : (a ? a : b); }

void guard(const Condition& condition, const std::function<void()>& body) {
  condition ? static_cast<void>(if_(*condition, body)) : body();
}

/// A row within the box.
struct Row {
  Val<u32> block;
  Val<u32> index;
  Condition exists;  ///< A row after the last has the place of the last.
};

/// A tensor among the kernel's parameters.
class Operand {
 public:
  Operand(Parameters& parameters, const Plan& plan, usize slot)
      : access_(plan.accesses[slot]),
        has_blocks_(plan.has_blocks),
        lanes_(access_.is_repeated ? 1 : plan.lanes),
        dtype_(plan.signature.slots[slot].role == Role::column_sum ? plan.signature.arithmetic
                                                                   : plan.signature.slots[slot].dtype),
        memory_(plan.signature.slots[slot].role >= Role::output
                    ? AnyArray::output(parameters, dtype_, plan.signature.slots[slot].name)
                    : AnyArray::input(parameters, word(), plan.signature.slots[slot].name)),
        block_stride_(parameters.value<i64>("block stride")),
        row_stride_(parameters.value<i64>("row stride")),
        segment_stride_(parameters.value<i64>("segment stride")) {}

  DType word() const { return lanes_ == 1 ? dtype_ : DType::u32; }
  usize words() const { return lanes_ * size_of(dtype_) / size_of(word()); }
  const AnyArray& memory() const { return memory_; }

  /// Where a row's run number `run + further` is, counted in runs. The constant becomes an offset of the address.
  Val<usize> locate(const Row& row, const Val<u32>& segment_runs, const Val<u32>& run, u32 further = 0) const {
    const auto times = [](const Val<u32>& index, const Val<i64>& stride) {
      return cast<usize>(index) * cast<usize>(stride);
    };
    const Val<usize> in_block = times(row.index, row_stride_);
    const Val<usize> start = has_blocks_ ? Val<usize>(times(row.block, block_stride_) + in_block) : in_block;
    if (!access_.is_segmented) return access_.is_repeated ? start : Val<usize>(start + run + further);
    const Val<usize> segment = start + times((run + further) / segment_runs, segment_stride_);
    return access_.is_repeated ? segment : Val<usize>(segment + (run + further) % segment_runs);
  }

  /// From the operand's memory, or from a copy of it.
  Words load(const AnyArray& from, const Val<usize>& place) const {
    Words run;
    for (const AnyItem& item : from.load(place * words(), words())) run.push_back(item.fields()[0]);
    return run;
  }

  AnyVal lane(const Words& run, u32 lane) const {
    if (lanes_ == 1) return run[0];
    const usize size = size_of(dtype_);
    const auto words = std::span(run).subspan(lane * size / 4, std::max<usize>(size / 4, 1));
    if (size > 2) return AnyItem::from_words(dtype_, words).fields()[0];
    if (dtype_ == DType::f16) return bit_cast<Vector<f16, 2>>(words[0].to<u32>())[lane % 2];
    return bit_cast<f32>((lane % 2 == 0 ? words[0] << 16 : words[0] & 0xffff0000U).to<u32>());
  }

  void store(const Val<usize>& place, const std::vector<AnyItem>& lanes) const { memory_.store(place * lanes_, lanes); }

 private:
  Access access_;
  bool has_blocks_;
  u32 lanes_;
  DType dtype_;
  AnyArray memory_;
  Val<i64> block_stride_;
  Val<i64> row_stride_;
  Val<i64> segment_stride_;
};

struct Arguments {
  Arguments(Parameters& parameters, const Plan& plan) {
    for (usize i = 0; i < plan.accesses.size(); ++i) {
      const auto& [name, role, dtype] = plan.signature.slots[i];
      if (role == Role::number) {
        numbers.emplace(name, parameters.value(dtype, name));
      } else if (role != Role::position) {
        tensors.try_emplace(i, parameters, plan, i);
      }
    }
  }

  Values numbers;
  std::map<usize, Operand> tensors;
};

/// One of a unit's runs: number `first + further` of the row.
struct Run {
  Val<u32> first;
  u32 further;
  Condition exists;
  std::map<usize, Words> held{};  ///< By slot. They are zeros if the run does not exist.
};

class RowKernel : Arguments {
 public:
  RowKernel(Parameters& parameters, const Plan& plan)
      : Arguments(parameters, plan),
        plan_(plan),
        formula_(*plan.signature.formula),
        row_count_(parameters.value<u32>("rows")),
        block_rows_(parameters.value<u32>("rows of a block")),
        row_runs_(parameters.value<u32>("runs")),
        segment_runs_(parameters.value<u32>("runs of a segment")),
        own_row_(plan.rows == 1 ? Val<u32>(0) : UNIT_POS / plan.units),
        member_(plan.cluster > 1 ? Val<u32>(GROUP_POS_CLUSTER * plan.units + UNIT_POS) : UNIT_POS % plan.units) {}

  void trace() {
    const Val<u32> cluster = cast<u32>(GROUP_POS) / plan_.cluster;
    if (plan_.cluster > 1) cluster_signal();
    common::follow_previous_launch();
    for (const usize slot : plan_.signature.with({Role::column_sum})) {
      for (u32 i = 0; i < plan_.runs * plan_.lanes; ++i) column_sums_[slot].emplace_back(plan_.signature.arithmetic);
    }
    if (column_sums_.empty()) return take(row_at(cluster * plan_.rows), 0);

    if (plan_.cluster > 1) cluster_wait();
    const Val<u32> step = cast<u32>(GROUP_COUNT) / plan_.cluster * plan_.rows;
    Var<u32> parity = 0;
    for_(cluster * plan_.rows, row_count_, step, [&](Val<u32> first) {
      prefetch_row(row_at(first + step));
      take(row_at(first), parity);
      parity ^= 1;
    });
    store_column_sums({0, cluster, {}});
  }

 private:
  using RunVisitor = std::function<void(const Run&)>;

  /// Rows that do not exist go through the same steps, so that planes and groups stay together.
  Row row_at(const Val<u32>& first_of_group) const {
    const Val<u32> row = min(first_of_group + own_row_, row_count_ - 1);
    const Condition exists = plan_.rows == 1 ? Condition() : Condition(first_of_group + own_row_ < row_count_);
    return plan_.has_blocks ? Row{row / block_rows_, row % block_rows_, exists} : Row{0, row, exists};
  }

  Val<usize> locate(usize slot, const Row& row, const Run& run) const {
    return tensors.at(slot).locate(row, segment_runs_, run.first, run.further);
  }

  /// The unit's run with that number, not yet loaded.
  Run run_at(u32 number) const {
    const u32 further = number * plan_.team();
    return {member_, further, number < plan_.sure_runs ? Condition() : Condition(member_ + further < row_runs_)};
  }

  std::vector<usize> held_slots() const {
    std::vector<usize> slots = plan_.signature.with({Role::input});
    std::erase_if(slots, [&](usize slot) { return !plan_.holds(slot); });
    return slots;
  }

  void prefetch_row(const Row& row) const {
    for (u32 number = 0; number < plan_.runs; ++number) {
      for (const usize slot : held_slots()) {
        const Operand& operand = tensors.at(slot);
        prefetch(
            operand.memory().with_cache(Cache::l2_only).place(locate(slot, row, run_at(number)) * operand.words()));
      }
    }
  }

  /// Gives the runs what `load` gives for each slot, where `condition` holds.
  void fill(std::span<Run> runs, const Condition& condition,
            const std::function<Words(usize, const Run&)>& load) const {
    std::vector<AnyVar> words;
    for (usize i = 0; i < runs.size(); ++i) {
      for (const usize slot : held_slots()) {
        for (usize n = 0; n < tensors.at(slot).words(); ++n) words.emplace_back(tensors.at(slot).word());
      }
    }
    guard(condition, [&] {
      auto word = words.begin();
      for (const Run& run : runs) {
        for (const usize slot : held_slots()) {
          for (const AnyVal& loaded : load(slot, run)) word++->set(loaded);
        }
      }
    });
    auto word = words.begin();
    for (Run& run : runs) {
      for (const usize slot : held_slots()) {
        while (run.held[slot].size() < tensors.at(slot).words()) run.held[slot].push_back(word++->get());
      }
    }
  }

  /// Calls `use` with all the runs that are sure to exist, and then with each of the others.
  void in_batches(std::span<Run> runs, const std::function<void(std::span<Run>)>& use) const {
    if (plan_.sure_runs != 0) use(runs.first(plan_.sure_runs));
    for (u32 number = plan_.sure_runs; number < runs.size(); ++number) use(runs.subspan(number, 1));
  }

  Scope scope_of(const Row& row) const {
    Scope scope = Scope(plan_.signature).with(numbers);
    for (const usize slot : plan_.signature.with({Role::row_input}))
      scope.set(plan_.signature.slots[slot].name,
                tensors.at(slot).memory().load(locate(slot, row, run_at(0))).fields()[0]);
    return scope;
  }

  /// What `step` gives at each element of a run.
  std::vector<Values> evaluate(Values (*step)(const Scope&), const Scope& scope, const Row& row, const Run& run) const {
    std::vector<Scope> elements(plan_.lanes, scope);
    const Run within = run.exists ? Run{min(run.first + run.further, row_runs_ - 1), 0, {}} : run;
    for (const usize slot : plan_.signature.with({Role::input, Role::parameter})) {
      const Operand& operand = tensors.at(slot);
      const Words words =
          plan_.holds(slot) ? run.held.at(slot) : operand.load(operand.memory(), locate(slot, row, within));
      for (u32 lane = 0; lane < plan_.lanes; ++lane)
        elements[lane].set(plan_.signature.slots[slot].name, operand.lane(words, lane));
    }
    std::vector<Values> results;
    for (u32 lane = 0; lane < plan_.lanes; ++lane) {
      for (const usize slot : plan_.signature.with({Role::position}))
        elements[lane].set(plan_.signature.slots[slot].name, (run.first + run.further) * plan_.lanes + lane);
      results.push_back(step(elements[lane]));
    }
    return results;
  }

  /// Goes from the summaries of the row's planes to that of the row. Rows in turn use two sets of places, because a
  /// plane may be a barrier ahead of another.
  template <class T>
  Values exchange(const Values& own, const Val<u32>& parity) const {
    const u32 planes = plan_.team() / plane_size;
    const auto fields = static_cast<u32>(own.size());
    Shared<T> places((column_sums_.empty() ? 1 : 2) * plan_.rows * fields * planes, "summaries");
    const Val<u32> start = (parity * plan_.rows + own_row_) * fields * planes;
    // A group's memory is there only once it has started.
    if (plan_.cluster > 1 && column_sums_.empty()) cluster_wait();
    if_(UNIT_POS_PLANE < plan_.cluster, [&] {
      Array<T> to =
          plan_.cluster > 1 ? places.of_group(UNIT_POS_PLANE) : Array<T>(ruda::detail::Adopt{}, places.handle());
      u32 field = 0;
      for (const auto& [name, value] : own)
        to[start + field++ * planes + member_ / plane_size] = value.template to<T>();
    });
    if (plan_.cluster > 1) {
      sync_cluster();
    } else {
      plan_.rows == 1 ? sync_group() : NamedBarrier(own_row_ + 1, plan_.units).sync();
    }
    const u32 lanes = planes <= 4 ? 1 : std::min(std::bit_ceil(planes), plane_size);
    std::vector<Summaries::Batch> batches;
    for (u32 first = 0; first < planes; first += lanes) {
      const Val<u32> plane = UNIT_POS_PLANE % lanes + first;
      Values summary;
      for (const auto& [name, value] : own)
        summary.emplace(name,
                        Val<T>(places[start + static_cast<u32>(summary.size()) * planes + min(plane, planes - 1)]));
      batches.push_back({{summary}, first + lanes <= planes ? Condition() : Condition(plane < planes)});
    }
    const auto visit = [&](const Summaries::Visitor& visitor) { std::ranges::for_each(batches, visitor); };
    return formula_.merged({visit, batches[0].summaries[0], lanes});
  }

  /// Sums up the row and stores its outputs. Returns what its elements see of it.
  Scope sum_up(const Row& row, const Scope& scope, const Run& first,
               const std::function<void(const RunVisitor&)>& each_run, const Val<u32>& parity) const {
    const auto visit = [&](const Summaries::Visitor& visitor) {
      each_run([&](const Run& run) { visitor({evaluate(formula_.lift, scope, row, run), run.exists}); });
    };
    Values summary =
        formula_.merged({visit, evaluate(formula_.lift, scope, row, first)[0], std::min(plan_.units, plane_size)});
    if (plan_.team() > plane_size)
      summary =
          plan_.signature.arithmetic == DType::f64 ? exchange<f64>(summary, parity) : exchange<f32>(summary, parity);
    const Values concluded = formula_.concluded(scope.with(summary));
    if (const std::vector<usize> slots = plan_.signature.with({Role::row_output}); !slots.empty()) {
      guard(both(row.exists, member_ == 0), [&] {
        // Only this unit reads a row input that it replaces.
        const Values reported = formula_.report(scope_of(row).with(summary).with(concluded));
        for (const usize slot : slots)
          tensors.at(slot).store(locate(slot, row, run_at(0)), {reported.at(plan_.signature.slots[slot].name)});
      });
    }
    return scope.with(concluded);
  }

  /// All loads come before all stores, because in place the compiler may not move them there.
  void write(const Row& row, const Scope& scope, std::span<const Run> runs) const {
    std::vector<std::vector<Values>> results;
    for (const Run& run : runs) results.push_back(evaluate(formula_.apply, scope, row, run));
    for (usize i = 0; i < runs.size(); ++i) {
      for (const usize slot : plan_.signature.with({Role::output})) {
        std::vector<AnyItem> lanes;
        for (const Values& element : results[i]) lanes.emplace_back(element.at(plan_.signature.slots[slot].name));
        tensors.at(slot).store(locate(slot, row, runs[i]), lanes);
      }
      for (const auto& [slot, sums] : column_sums_) {
        for (u32 lane = 0; lane < plan_.lanes; ++lane) {
          const AnyVar& sum = sums[runs[i].further / plan_.team() * plan_.lanes + lane];
          sum.set(sum.get() + results[i][lane].at(plan_.signature.slots[slot].name));
        }
      }
    }
  }

  bool writes_elements() const { return !plan_.signature.with({Role::output, Role::column_sum}).empty(); }

  void take(const Row& row, const Val<u32>& parity) const {
    plan_.is_shared ? take_through_shared(row) : take_through_registers(row, parity);
  }

  void take_through_registers(const Row& row, const Val<u32>& parity) const {
    std::vector<Run> runs;
    while (runs.size() < plan_.runs) runs.push_back(run_at(static_cast<u32>(runs.size())));
    const Scope given = scope_of(row);
    in_batches(runs, [&](std::span<Run> batch) {
      fill(batch, both(row.exists, batch[0].exists), [&](usize slot, const Run& run) {
        const Operand& operand = tensors.at(slot);
        return operand.load(operand.memory(), locate(slot, row, run));
      });
    });
    const auto each_run = [&](const RunVisitor& visitor) { std::ranges::for_each(runs, visitor); };
    const Scope scope = sum_up(row, given, runs[0], each_run, parity);
    if (!writes_elements()) return;
    in_batches(runs, [&](std::span<Run> batch) {
      guard(both(row.exists, batch[0].exists), [&] { write(row, scope, batch); });
    });
  }

  /// Each unit reads back only what it copied itself, so it needs no barrier.
  void take_through_shared(const Row& row) const {
    std::map<usize, AnyArray> copies;
    for (const usize slot : held_slots()) {
      const usize words = tensors.at(slot).words() * plan_.runs * plan_.group_units();
      copies.emplace(slot, AnyArray::shared(DType::u32, words, plan_.signature.slots[slot].name));
    }
    const Val<u32> own_runs = (row_runs_ + (plan_.team() - 1) - member_) / plan_.team();
    const Val<u32> count = row.exists ? select(*row.exists, own_runs, 0) : own_runs;
    const auto run_of = [&](const Val<u32>& number) { return Run{number * plan_.team() + member_, 0, {}}; };
    const auto place_of = [&](const Val<u32>& number) { return cast<usize>(number * plan_.group_units() + UNIT_POS); };
    const auto read_back = [&](const Val<u32>& number, const Condition& condition) {
      Run run = run_of(number);
      fill({&run, 1}, condition,
           [&](usize slot, const Run&) { return tensors.at(slot).load(copies.at(slot), place_of(number)); });
      return run;
    };

    const Scope given = scope_of(row);
    for_(0, count, [&](Val<u32> number) {
      for (const auto& [slot, copy] : copies) {
        const usize words = tensors.at(slot).words();
        for (usize word = 0; word < words; word += 4) {
          copy_async(copy.place(place_of(number) * words + word),
                     tensors.at(slot).memory().place(locate(slot, row, run_of(number)) * words + word), 4);
        }
      }
    });
    commit_copies();
    wait_copies();
    const auto each_run = [&](const RunVisitor& visitor) {
      for_(0, count, [&](Val<u32> number) { visitor(read_back(number, {})); });
    };
    const Val<bool> has_runs = count != 0;
    const Scope scope = sum_up(row, given, {member_, 0, has_runs, read_back(0, has_runs).held}, each_run, 0);
    if (writes_elements()) each_run([&](const Run& run) { write(row, scope, {&run, 1}); });
  }

  /// `row` is the cluster's, among the partial sums.
  void store_column_sums(const Row& row) const {
    const DType arithmetic = plan_.signature.arithmetic;
    const u32 width = plan_.runs * plan_.units * plan_.lanes;
    const auto lanes_of = [&](const std::vector<AnyVar>& sums, u32 number) {
      std::vector<AnyItem> lanes;
      for (u32 lane = 0; lane < plan_.lanes; ++lane) lanes.emplace_back(sums[number * plan_.lanes + lane].get());
      return lanes;
    };
    if (plan_.rows == 1) {
      for (u32 number = 0; number < plan_.runs; ++number) {
        guard(run_at(number).exists, [&] {
          for (const auto& [slot, sums] : column_sums_)
            tensors.at(slot).store(locate(slot, row, run_at(number)), lanes_of(sums, number));
        });
      }
      return;
    }
    const AnyArray gathered = AnyArray::shared(arithmetic, usize{plan_.rows} * width, "column sums");
    const Val<u32> length = row_runs_ * plan_.lanes;
    for (const auto& entry : column_sums_) {
      for (u32 number = 0; number < plan_.runs; ++number)
        gathered.store(own_row_ * width + (number * plan_.units + member_) * plan_.lanes,
                       lanes_of(entry.second, number));
      sync_group();
      for_(UNIT_POS, length, plan_.group_units(), [&](Val<u32> column) {
        const AnyVar total(arithmetic);
        for_<u32>(0, plan_.rows,
                  [&](Val<u32> from) { total.set(total.get() + gathered.load(from * width + column).fields()[0]); });
        tensors.at(entry.first).memory().store(cast<usize>(row.index) * length + column, total.get());
      });
      sync_group();
    }
  }

  const Plan& plan_;
  const Formula& formula_;
  Val<u32> row_count_;
  Val<u32> block_rows_;
  Val<u32> row_runs_;
  Val<u32> segment_runs_;
  Val<u32> own_row_;  ///< Among those of the group.
  Val<u32> member_;   ///< Among the units that share that row.
  std::map<usize, std::vector<AnyVar>> column_sums_;
};

}  // namespace

Program trace_resident(const Plan& plan) {
  const KernelOptions options{.max_units = plan.group_units(), .min_groups = plan.min_groups, .cluster = plan.cluster};
  return trace_program(std::string(plan.signature.formula->name), options,
                       [&](Parameters& parameters) { RowKernel(parameters, plan).trace(); });
}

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
