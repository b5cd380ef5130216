#include <ruda/dsl/control.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/position.hpp>

#include "reduce/fold.hpp"

namespace ruda::prim::walk {
namespace {

constexpr u32 unit_bits = 8;
constexpr u32 plane_bits = 5;
static_assert(1U << unit_bits == units && 1U << plane_bits == plane_size);

/// What a pass declares, in the order in which it is passed.
struct Passed {
  Passed(Parameters& parameters, const ReduceKernel& kernel)
      : operands(parameters, kernel.signature),
        result_at(parameters, kernel.kept),
        run_at(parameters, kernel.signature.rank - kernel.kept),
        group_at(parameters, 2),
        results(parameters, "results"),
        runs(parameters, "runs"),
        span(parameters, "span"),
        tail(parameters, "tail"),
        along_bits(parameters, "along_bits") {}

  Operands operands;
  Unravel result_at;
  Unravel run_at;
  Unravel group_at;
  Number results;
  Number runs;
  Number span;
  Number tail;
  Number along_bits;
};

/// Some bits of `UNIT_POS` say which of a result's units this is, and the others which result. The low ones go along
/// the axis of the runs.
class Pass {
 public:
  Pass(const Passed& passed, const ReduceKernel& kernel, const Fold& fold)
      : passed_(passed),
        kernel_(kernel),
        fold_(fold),
        type_(passed.operands.index_type()),
        lanes_(passed.operands.access(0).lanes),
        is_across_(passed.operands.access(0).axis < kernel.kept),
        bits_(passed.along_bits.small() & 15),
        low_bit_(is_across_ ? Val<u32>(unit_bits - bits_) : Val<u32>(0)),
        along_(1U << bits_),
        place_((UNIT_POS >> low_bit_) & (along_ - 1)),
        group_(passed.group_at(AnyVal(GROUP_POS).to(type_))),
        result_(group_[is_across_ ? 1 : 0] * wide(units >> bits_) +
                wide(is_across_ ? Val<u32>(UNIT_POS & ((units >> bits_) - 1)) : Val<u32>(UNIT_POS >> bits_))),
        has_result_(result_ < passed.results.as(type_)),
        kept_(passed.result_at(result_)),
        begin_(group_[is_across_ ? 0 : 1] * passed.span.as(type_)) {
    while (states_.size() < (is_across_ ? lanes_ : 1)) states_.emplace_back(fold.identity());
  }

  void read() const {
    const AnyVal left = passed_.runs.as(type_) - begin_;
    const Val<u32> count = select(has_result_, ruda::min(left, passed_.span.as(type_)).to<u32>(), 0);
    Var<u32> next = place_;
    while_([&] { return next + (kernel_.batch - 1) * along_ < count; }, [&] {
      std::vector<std::vector<Items>> points(states_.size());
      for (u32 i = 0; i < kernel_.batch; ++i) deal(read_run(next + i * along_), points);
      for (usize i = 0; i < states_.size(); ++i) append(i, fold_.gather(points[i]));
      next += kernel_.batch * along_;
    });

    // In place of runs past the end, a unit reads an earlier one again, so that no branch parts its loads.
    const u32 short_batch = std::min(kernel_.batch, lanes_ > 4 ? 2U : 4U);
    while_([&] { return next < count; }, [&] {
      std::vector<Items> states(states_.size());
      for (u32 i = 0; i < short_batch; ++i) {
        const Val<bool> is_there = i == 0 ? Val<bool>(true) : next + i * along_ < count;
        std::vector<std::vector<Items>> points(states_.size());
        deal(read_run(select(is_there, next + i * along_, next)), points);
        for (usize k = 0; k < states.size(); ++k)
          states[k].push_back(select(is_there, fold_.gather(points[k]), fold_.identity()));
      }
      for (usize i = 0; i < states_.size(); ++i) append(i, fold_.join(states[i]));
      next += short_batch * along_;
    });

    if (is_across_ || lanes_ == 1 || kernel_.signature.rank > kernel_.kept + 1) return;
    const Val<u32> tail = select(has_result_ & (left <= passed_.span.as(type_)), passed_.tail.small(), 0);
    Point point = kept_;
    point.push_back(passed_.runs.as(type_));
    for_(place_, tail, along_, [&](const Val<u32>& lane) {
      append(0, fold_.gather(passed_.operands.read_all(Role::input, point, lanes_, lane)));
    });
  }

  /// Leaves each result in the first of its units.
  void combine_units() const {
    const Val<u32> high_bit = low_bit_ + bits_;
    const Val<u32> plane_end = select(high_bit < plane_bits, high_bit, plane_bits);
    for_(low_bit_, plane_end, [&](const Val<u32>& bit) {
      for (const AnyItemVar& state : states_)
        state.set(fold_.combine(state.get(), plane_shuffle_xor(state.get(), 1U << bit)));
    });

    const AnyArray shared = AnyArray::shared(kernel_.state, states_.size() * units, "states");
    const Val<u32> step = 1U << select(low_bit_ < plane_bits, plane_bits, low_bit_);
    if_(step < (1U << high_bit), [&] {
      for (u32 i = 0; i < states_.size(); ++i) shared.store(UNIT_POS + i * units, states_[i].get());
      sync_group();
      for_(step, select(place_ == 0, 1U << high_bit, 0), step, [&](const Val<u32>& distance) {
        for (u32 i = 0; i < states_.size(); ++i)
          states_[i].set(fold_.combine(states_[i].get(), shared.load(UNIT_POS + distance + i * units)));
      });
    });
  }

  void write() const {
    if_(has_result_ & (place_ == 0), [&] {
      Point point = kept_;
      point.push_back(group_[is_across_ ? 0 : 1]);
      point.resize(kernel_.signature.rank, constant(type_, 0));
      std::vector<Items> results = passed_.operands.read_all(Role::late_input, point, static_cast<u32>(states_.size()));
      for (usize i = 0; i < results.size(); ++i) results[i] = fold_.finish(states_[i].get(), results[i]);
      passed_.operands.write_all(point, results);
    });
  }

 private:
  AnyVal wide(const Val<u32>& number) const { return AnyVal(number).to(type_); }

  std::vector<Items> read_run(const Val<u32>& run) const {
    Point point = kept_;
    for (const AnyVal& index : passed_.run_at(begin_ + wide(run))) point.push_back(index);
    return passed_.operands.read_all(Role::input, point, lanes_);
  }

  /// Gives each lane of a run to its state.
  static void deal(const std::vector<Items>& run, std::vector<std::vector<Items>>& points) {
    for (usize lane = 0; lane < run.size(); ++lane) points[lane % points.size()].push_back(run[lane]);
  }

  void append(usize state, const AnyItem& later) const {
    states_[state].set(fold_.append(states_[state].get(), later));
  }

  const Passed& passed_;
  const ReduceKernel& kernel_;
  const Fold& fold_;
  DType type_;
  u32 lanes_;
  bool is_across_;
  Val<u32> bits_;
  Val<u32> low_bit_;
  Val<u32> along_;
  Val<u32> place_;
  Point group_;
  AnyVal result_;
  Val<bool> has_result_;
  Point kept_;
  AnyVal begin_;
  std::vector<AnyItemVar> states_;
};

}  // namespace

const Program& reduce_kernel(const ReduceKernel& kernel, const Task& task) {
  static library::Kernels<ReduceKernel> kernels;
  return kernels.get(kernel, [&] {
    const std::string name =
        format("prim.{}{}", kernel.reduction ? op_of(*kernel.reduction) : "reduce", kernel.is_first ? "" : "_partials");
    return trace_program(name, {.max_units = units}, [&](Parameters& parameters) {
      const Passed passed(parameters, kernel);
      follow_previous_launch();
      std::optional<AnyItem> setting;
      for (const usize operand : passed.operands.with(Role::setting)) setting = passed.operands.read(operand, {})[0];
      const Fold fold(kernel, task, setting);
      const Pass pass(passed, kernel, fold);
      pass.read();
      pass.combine_units();
      pass.write();
    });
  });
}

}  // namespace ruda::prim::walk
