#include <ruda/dsl/any_arithmetic.hpp>

#include "common/launch_order.hpp"
#include "scan/histogram.hpp"
#include "scan/pass.hpp"

namespace ruda::prim::scanning {
namespace {

using Count = std::function<void(const Val<usize>&)>;

/// Calls `count` with a value's bin, if it has one.
using Find = std::function<void(const AnyVal&, const Count&)>;

Find indexed_bins(const Val<usize>& bins) {
  return [=](const AnyVal& value, const Count& count) {
    const Val<usize> bin = value.to<usize>();
    if_(bin < bins, [&] { count(bin); }).else_([&] {
      constexpr std::string_view message = "bincount: x holds {}, but there are {} bins";
      value.dtype() == DType::u64 ? assert_(false, message, bin, bins) : assert_(false, message, cast<i64>(bin), bins);
    });
  };
}

/// Most values are so far from any edge that `f32` finds their bin, which on most GPUs is many times faster.
class Estimate {
 public:
  Estimate(const Val<usize>& bins, const Val<f64>& low, const Val<f64>& high)
      : bins_(cast<f32>(bins)),
        low_(cast<f32>(low)),
        per_unit_(cast<f32>(cast<f64>(bins) / (high - low))),
        // In bins, and several times what the roundings of the edges and of the estimate can come to.
        doubt_((cast<f32>(ruda::max(abs(low), abs(high))) * per_unit_ + bins_) * 0x1p-19F) {}

  /// For a value within the range.
  void operator()(const Val<f32>& value, const Count& count, const std::function<void()>& if_unsure) const {
    const Val<f32> raw = (value - low_) * per_unit_;
    const Val<f32> place = ruda::clamp(raw, 0.5F, bins_ - 0.5F);
    const Val<f32> bin = floor(place);
    if_((abs(place - bin - 0.5F) < 0.5F - doubt_) & is_finite(raw), [&] { count(cast<u32>(bin)); }).else_(if_unsure);
  }

 private:
  Val<f32> bins_;
  Val<f32> low_;
  Val<f32> per_unit_;
  Val<f32> doubt_;
};

Find even_bins(const Val<usize>& bins, const Val<f64>& low, const Val<f64>& high, DType compared) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  constexpr f64 rounder = 0x1p52;
  const Val<f64> width = (high - low) / cast<f64>(bins);
  const Val<f64> per_unit = cast<f64>(bins) / (high - low);
  const Estimate estimate(bins, low, high);
  return [=](const AnyVal& given, const Count& count) {
    const AnyVal value = given.to(compared);
    // Only the nearest edge can be in doubt, so the value is held against that.
    const auto find_exactly = [&] {
      const Val<f64> rounded = ruda::max(value.to<f64>() - low, 0) * per_unit + rounder;
      const Val<f64> from_low = (rounded - rounder) * width;
      const Val<usize> edge = bit_cast<u64>(rounded) - std::bit_cast<u64>(rounder);
      count(ruda::min(edge - cast<usize>(value < AnyVal(from_low + low).to(compared)), bins - 1));
    };
    if_((value >= AnyVal(low).to(compared)) & (value <= AnyVal(high).to(compared)),
        [&] { compared == DType::f32 ? estimate(value.to<f32>(), count, find_exactly) : find_exactly(); });
  };
}

Find bins_between(const AnyView& edges, DType compared) {
  const Val<usize> bins = edges.shape(0) - 1;
  const auto edge = [=](const Val<usize>& i) { return edges.load({i}).to(compared); };
  for_(ABSOLUTE_POS, bins, GROUP_COUNT * Histogram::units, [&](const Val<usize>& i) {
    assert_(edge(i) <= edge(i + 1), "histogram: edge {} is {}, but the next is {}", i, edge(i).to<f64>(),
            edge(i + 1).to<f64>());
  });
  return [=](const AnyVal& given, const Count& count) {
    const AnyVal value = given.to(compared);
    if_((value >= edge(0)) & (value <= edge(bins)),
        [&] { count(partition_point(bins - 1, [&](const Val<usize>& i) { return edge(i + 1) <= value; })); });
  };
}

/// The grid's units share the values among them.
void for_each_value(const Histogram& histogram, const AnyArray& x, const AnyArray& runs, const Val<usize>& head,
                    const std::function<void(const AnyVal&)>& use) {
  const u32 run = histogram.run();
  const Val<usize> step = GROUP_COUNT * Histogram::units;
  Var<usize> next = ABSOLUTE_POS;
  for (const u32 batch : {4U, 1U}) {
    while_([&] { return next + (batch - 1) * step < runs.len() / run; }, [&] {
      std::vector<Items> loaded;
      for (u32 i = 0; i < batch; ++i) loaded.push_back(runs.load((next + i * step) * run, run));
      for (const Items& values : loaded) {
        for (const AnyItem& value : values) use(value.fields()[0]);
      }
      next += batch * step;
    });
  }
  if_(ABSOLUTE_POS < x.len() - runs.len(),
      [&] { use(x.load(ABSOLUTE_POS + ruda::select(ABSOLUTE_POS < head, 0, runs.len())).fields()[0]); });
}

void trace_histogram(Parameters& parameters, const Histogram& histogram) {
  const bool by_bytes = histogram.counters == Counters::of_bytes;
  const ItemType loaded = by_bytes ? DType::u8 : histogram.dtype;
  const AnyArray x = AnyArray::input(parameters, loaded, "x");
  const AnyArray runs = AnyArray::input(parameters, loaded, "runs");
  const Val<usize> head = parameters.value<usize>("head");
  Array<Atomic<i64>> counts = AnyArray::output(parameters, DType::i64, "counts").as<Atomic<i64>>();
  const Val<u32> given_copies = parameters.value<u32>("copies");
  const Val<f64> low = parameters.value<f64>("low");
  const Val<f64> high = parameters.value<f64>("high");
  const AnyView edges = parameters.input(histogram.edges, "edges");
  follow_previous_launch();

  const Find find = [&] {
    if (histogram.bins == Bins::indexed) return indexed_bins(counts.len());
    if (histogram.bins == Bins::between_edges) return bins_between(edges, histogram.compared());
    return even_bins(counts.len(), low, high, histogram.compared());
  }();
  if (histogram.counters == Counters::global) {
    return for_each_value(histogram, x, runs, head, [&](const AnyVal& value) {
      find(value, [&](const Val<usize>& bin) { counts[bin].fetch_add(1); });
    });
  }

  const Val<u32> copies = by_bytes ? Val<u32>(plane_size) : given_copies;
  const Val<u32> slots = by_bytes ? Val<u32>(256) : cast<u32>(counts.len());
  Array<u32> counters = Shared<u32>::dynamic();
  Array<Atomic<u32>> atomic_counters = Shared<Atomic<u32>>::dynamic();
  for_(UNIT_POS, slots * copies, Histogram::units, [&](const Val<u32>& i) { counters[i] = 0; });
  sync_group();
  const Val<u32> own_copy = UNIT_POS & (copies - 1);
  const auto count = [&](const Val<usize>& slot) {
    atomic_counters[cast<u32>(slot) * copies + own_copy].fetch_add(1, MemoryScope::group);
  };
  for_each_value(histogram, x, runs, head,
                 [&](const AnyVal& value) { by_bytes ? count(value.to<usize>()) : find(value, count); });
  sync_group();

  for_(UNIT_POS, slots, Histogram::units, [&](const Val<u32>& slot) {
    Var<u32> total;
    for_(0, copies, [&](const Val<u32>& copy) { total += counters[slot * copies + (copy ^ own_copy)]; });
    const auto add = [&](const Val<usize>& bin) { counts[bin].fetch_add(total); };
    if_(total != 0, [&] {
      by_bytes ? find(AnyItem::from_words(histogram.dtype, std::array{AnyVal(slot)}).fields()[0], add) : add(slot);
    });
  });
}

}  // namespace

const Program& histogram_kernel(const Histogram& histogram) {
  static library::Kernels<Histogram> kernels;
  return kernels.get(histogram, [&] {
    return trace_program("prim.histogram", {.max_units = Histogram::units, .min_groups = 2},
                         [&](Parameters& parameters) { trace_histogram(parameters, histogram); });
  });
}

}  // namespace ruda::prim::scanning
