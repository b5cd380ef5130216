#include <algorithm>
#include <bit>

#include <ruda/dsl/dsl.hpp>

#include "common/launch_order.hpp"
#include "rows/traced_operand.hpp"

namespace ruda::dnn::rows {
namespace {

Condition both(const Condition& a, const Condition& b) { return a && b ? Condition(*a & *b) : (a ? a : b); }

void guard(const Condition& condition, const std::function<void()>& body) {
  condition ? static_cast<void>(if_(*condition, body)) : body();
}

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
  std::map<usize, TracedOperand> tensors;
};

class RowKernel : Arguments {
 public:
  RowKernel(Parameters& parameters, const Plan& plan)
      : Arguments(parameters, plan),
        plan_(plan),
        formula_(*plan.signature.formula),
        row_count_(parameters.value<u32>("rows")),
        block_rows_(parameters.value<u32>("rows of a block")),
        length_(parameters.value<u32>("length")),
        segment_length_(parameters.value<u32>("length of a segment")),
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
      // A cluster is alone on its multiprocessors, and would leave memory idle while it waits.
      if (plan_.cluster > 1 && plan_.lanes > 1) prefetch_row(row_at(first + step));
      take(row_at(first), parity);
      parity ^= 1;
    });
    store_column_sums({0, cluster, segment_length_});
  }

 private:
  using RunVisitor = std::function<void(const Run&)>;

  /// Rows that do not exist go through the same steps, so that planes and groups stay together.
  Row row_at(const Val<u32>& first_of_group) const {
    const Val<u32> row = min(first_of_group + own_row_, row_count_ - 1);
    const Condition exists = plan_.rows == 1 ? Condition() : Condition(first_of_group + own_row_ < row_count_);
    const Row place = plan_.has_blocks ? Row{row / block_rows_, row % block_rows_, segment_length_, exists}
                                       : Row{0, row, segment_length_, exists};
    if (!plan_.has_edges) return place;
    return {place.block, place.index, segment_length_, exists,
            cast<u32>((0 - tensors.at(0).start(place)) % plan_.lanes)};
  }

  Val<u32> runs_of(const Row& row) const { return (length_ - row.head) / plan_.lanes; }

  /// The unit's run with that number, not yet loaded.
  Run run_at(const Row& row, u32 number) const {
    const u32 further = number * plan_.team();
    return {member_, further, number < plan_.sure_runs ? Condition() : Condition(member_ + further < runs_of(row))};
  }

  Run edge_of(const Row& row) const {
    const Val<u32> position = select(member_ < row.head, member_, member_ + runs_of(row) * plan_.lanes);
    return {position, 0, position < length_, true};
  }

  Name name_of(usize slot) const { return plan_.signature.slots[slot].name; }

  std::vector<usize> held_slots() const {
    std::vector<usize> slots = plan_.signature.with({Role::input});
    std::erase_if(slots, [&](usize slot) { return !plan_.holds(slot); });
    return slots;
  }

  void prefetch_row(const Row& row) const {
    for (u32 number = 0; number < plan_.runs; ++number) {
      for (const usize slot : held_slots()) {
        const TracedOperand& operand = tensors.at(slot);
        prefetch(operand.words().with_cache(Cache::l2_only).place(operand.first_word(row, run_at(row, number))));
      }
    }
  }

  /// Gives the runs what `read` gives for each slot, where `condition` holds.
  void fill(std::span<Run> runs, const Condition& condition,
            const std::function<Words(usize, const Run&)>& read) const {
    std::vector<AnyVar> words;
    for (const Run& run : runs) {
      for (const usize slot : held_slots()) {
        for (usize n = 0; n < tensors.at(slot).word_count(run); ++n) words.emplace_back(tensors.at(slot).word(run));
      }
    }
    guard(condition, [&] {
      auto word = words.begin();
      for (const Run& run : runs) {
        for (const usize slot : held_slots()) {
          for (const AnyVal& loaded : read(slot, run)) word++->set(loaded);
        }
      }
    });
    auto word = words.begin();
    for (Run& run : runs) {
      for (const usize slot : held_slots()) {
        while (run.held[slot].size() < tensors.at(slot).word_count(run)) run.held[slot].push_back(word++->get());
      }
    }
  }

  void load(const Row& row, std::span<Run> runs) const {
    fill(runs, both(row.exists, runs[0].exists),
         [&](usize slot, const Run& run) { return tensors.at(slot).load(row, run); });
  }

  /// Calls `use` with all the runs that are sure to exist, and then with each of the others.
  void in_batches(std::span<Run> runs, const std::function<void(std::span<Run>)>& use) const {
    if (plan_.sure_runs != 0) use(runs.first(plan_.sure_runs));
    for (u32 number = plan_.sure_runs; number < runs.size(); ++number) use(runs.subspan(number, 1));
  }

  Scope scope_of(const Row& row) const {
    Scope scope = Scope(plan_.signature).with(numbers);
    for (const usize slot : plan_.signature.with({Role::row_input}))
      scope.set(name_of(slot), tensors.at(slot).elements().load(tensors.at(slot).start(row)).fields()[0]);
    return scope;
  }

  /// What `step` gives at each element of a run.
  std::vector<Values> evaluate(Values (*step)(const Scope&), const Scope& scope, const Row& row, const Run& run) const {
    std::vector<Scope> elements(run.lanes(plan_), scope);
    // For a run that does not exist, parameters are read at one that does.
    const Val<u32> last = (run.is_edge ? length_ : runs_of(row)) - 1;
    const Run within = run.exists ? Run{min(run.first + run.further, last), 0, {}, run.is_edge} : run;
    for (const usize slot : plan_.signature.with({Role::input, Role::parameter})) {
      const TracedOperand& operand = tensors.at(slot);
      const Words words = plan_.holds(slot) ? run.held.at(slot) : operand.load(row, within);
      for (u32 lane = 0; lane < elements.size(); ++lane)
        elements[lane].set(name_of(slot), operand.lane(run, words, lane));
    }
    std::vector<Values> results;
    for (u32 lane = 0; lane < elements.size(); ++lane) {
      for (const usize slot : plan_.signature.with({Role::position}))
        elements[lane].set(name_of(slot), run.position(plan_, row) + lane);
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
      Array<T> to = plan_.cluster > 1 ? places.of_group(UNIT_POS_PLANE) : places.slice(0, places.size());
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
          tensors.at(slot).elements().store(tensors.at(slot).start(row), reported.at(name_of(slot)));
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
        for (const Values& element : results[i]) lanes.emplace_back(element.at(name_of(slot)));
        tensors.at(slot).store(row, runs[i], lanes);
      }
      for (const auto& [slot, sums] : column_sums_) {
        for (u32 lane = 0; lane < plan_.lanes; ++lane) {
          const AnyVar& sum = sums[runs[i].further / plan_.team() * plan_.lanes + lane];
          sum.set(sum.get() + results[i][lane].at(name_of(slot)));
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
    while (runs.size() < plan_.runs) runs.push_back(run_at(row, static_cast<u32>(runs.size())));
    const Scope given = scope_of(row);
    in_batches(runs, [&](std::span<Run> batch) { load(row, batch); });
    const auto each_run = [&](const RunVisitor& visitor) { std::ranges::for_each(runs, visitor); };
    const Scope scope = sum_up(row, given, runs[0], each_run, parity);
    if (!writes_elements()) return;
    in_batches(runs, [&](std::span<Run> batch) {
      guard(both(row.exists, batch[0].exists), [&] { write(row, scope, batch); });
    });
  }

  /// Each unit reads back only what it copied itself, so it needs no barrier.
  void take_through_shared(const Row& row) const {
    const auto words_of = [&](usize slot) { return tensors.at(slot).word_count({0}); };
    std::map<usize, AnyArray> copies;
    for (const usize slot : held_slots())
      copies.emplace(slot,
                     AnyArray::shared(DType::u32, words_of(slot) * plan_.runs * plan_.group_units(), name_of(slot)));
    const Val<u32> own_runs = (runs_of(row) + (plan_.team() - 1) - member_) / plan_.team();
    const Val<u32> count = row.exists ? select(*row.exists, own_runs, 0) : own_runs;
    const auto place_of = [&](usize slot, const Val<u32>& number) {
      return cast<usize>(number * plan_.group_units() + UNIT_POS) * words_of(slot);
    };
    const auto read_back = [&](const Val<u32>& number, const Condition& exists) {
      Run run{number * plan_.team() + member_, 0, exists};
      fill({&run, 1}, exists,
           [&](usize slot, const Run&) { return load_words(copies.at(slot), place_of(slot, number), words_of(slot)); });
      return run;
    };

    for_(0, count, [&](Val<u32> number) {
      for (const auto& [slot, copy] : copies) {
        const Val<usize> first = tensors.at(slot).first_word(row, {number * plan_.team() + member_});
        for (usize word = 0; word < words_of(slot); word += 4)
          copy_async(copy.place(place_of(slot, number) + word), tensors.at(slot).words().place(first + word), 4);
      }
    });
    commit_copies();
    const Scope given = scope_of(row);
    Run edge = edge_of(row);
    if (plan_.has_edges) load(row, {&edge, 1});
    wait_copies();
    const auto each_run = [&](const RunVisitor& visitor) {
      for_(0, count, [&](Val<u32> number) { visitor(read_back(number, {})); });
      if (plan_.has_edges) visitor(edge);
    };
    const Scope scope = sum_up(row, given, read_back(0, count != 0), each_run, 0);
    if (!writes_elements()) return;
    each_run([&](const Run& run) {
      guard(run.exists ? both(row.exists, run.exists) : Condition(), [&] { write(row, scope, {&run, 1}); });
    });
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
        guard(run_at(row, number).exists, [&] {
          for (const auto& [slot, sums] : column_sums_)
            tensors.at(slot).store(row, run_at(row, number), lanes_of(sums, number));
        });
      }
      return;
    }
    const AnyArray gathered = AnyArray::shared(arithmetic, usize{plan_.rows} * width, "column sums");
    for (const auto& entry : column_sums_) {
      for (u32 number = 0; number < plan_.runs; ++number)
        gathered.store(own_row_ * width + (number * plan_.units + member_) * plan_.lanes,
                       lanes_of(entry.second, number));
      sync_group();
      for_(UNIT_POS, length_, plan_.group_units(), [&](Val<u32> column) {
        const AnyVar total(arithmetic);
        for_<u32>(0, plan_.rows,
                  [&](Val<u32> from) { total.set(total.get() + gathered.load(from * width + column).fields()[0]); });
        tensors.at(entry.first).elements().store(tensors.at(entry.first).start(row) + column, total.get());
      });
      sync_group();
    }
  }

  const Plan& plan_;
  const Formula& formula_;
  Val<u32> row_count_;
  Val<u32> block_rows_;
  Val<u32> length_;
  Val<u32> segment_length_;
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

}  // namespace ruda::dnn::rows
