#include "common/launch_order.hpp"
#include "scan/kernels.hpp"
#include "scan/pass.hpp"

namespace ruda::prim::scanning {
namespace {

/// Items with any steps down and across.
struct Matrix {
  Matrix(Parameters& parameters, const AnyArray& declared, std::string_view name)
      : array(declared),
        first(parameters.value<usize>(format("{}_first", name))),
        down(parameters.value<i64>(format("{}_down", name))),
        across(parameters.value<i64>(format("{}_across", name))) {}

  Val<usize> index(const Val<usize>& position, const Val<usize>& column) const {
    return first + column * cast<usize>(across) + position * cast<usize>(down);
  }

  Line column(const Val<usize>& which) const { return {array, {{index(0, which), cast<usize>(down)}}}; }

  AnyArray array;
  Val<usize> first;
  Val<i64> down;
  Val<i64> across;
};

struct Operands {
  Operands(Parameters& parameters, const Scan& scan)
      : x(parameters, AnyArray::input(parameters, scan.in, "x"), "x"),
        out(parameters, AnyArray::output(parameters, scan.out, "out"), "out"),
        positions(parameters.value<usize>("positions")),
        columns(parameters.value<usize>("columns")),
        length(parameters.value<usize>("length")) {}

  Matrix x;
  Matrix out;
  Val<usize> positions;
  Val<usize> columns;
  Val<usize> length;
};

/// The bounds of the segments, in the order in which the scan meets them. They may be any numbers: a kernel only
/// reports bad ones.
struct Offsets {
  Offsets(Parameters& parameters, DType dtype)
      : given(parameters.input(dtype, "offsets")), is_mirrored(parameters.value<bool>("is_mirrored")) {}

  Val<usize> count() const { return given.shape(0); }

  Val<usize> at(const Val<usize>& i, const Val<usize>& length) const {
    const Val<usize> offset = given.load({ruda::select(is_mirrored, count() - 1 - i, i)}).to<usize>();
    return ruda::select(is_mirrored, length - offset, offset);
  }

  void check(std::string_view op, const Val<usize>& i, const Val<usize>& length) const {
    const Val<i64> offset = given.load({i}).to<i64>();
    const Val<i64> previous = given.load({ruda::max(i, 1) - 1}).to<i64>();
    assert_(i != 0 || offset == 0, format("{}: the offsets start at {{}}, not at 0", op), offset);
    assert_(offset >= previous, format("{}: the offsets fall from {{}} to {{}} at index {{}}", op), previous, offset,
            i);
    assert_(i + 1 != count() || cast<usize>(offset) == length,
            format("{}: the offsets end at {{}}, but the axis has {{}} items", op), offset, length);
  }

  AnyView given;
  Val<bool> is_mirrored;
};

struct Segments {
  Segments(Parameters& parameters, DType dtype)
      : offsets(parameters, dtype), firsts(AnyArray::input(parameters, DType::u64, "firsts")) {}

  /// The offsets past the tile's start and up to its end. The first tile's include the zeros, but for the first.
  std::pair<Val<usize>, Val<usize>> within(const Pass& pass) const {
    return {ruda::max(firsts.as<u64>()[pass.number()], 1), firsts.as<u64>()[pass.number() + 1]};
  }

  Offsets offsets;
  AnyArray firsts;
};

// These give a bit for each of a unit's neighbouring items at which the scan starts anew.

Val<u32> periodic_starts(const Pass& pass, const Val<usize>& length) {
  const u32 items = pass.tile().items;
  const Val<usize> passed = pass.position(0) % length;
  const Val<u32> first = cast<u32>(ruda::min(ruda::select(passed == 0, 0, length - passed), items));
  Var<u32> starts;
  for_(first, items, cast<u32>(ruda::clamp(length, 1, items)), [&](const Val<u32>& i) { starts |= Val<u32>(1) << i; });
  return starts;
}

Val<u32> starts_at_offsets(const Pass& pass, const Segments& segments, const Val<usize>& length) {
  const Tile& tile = pass.tile();
  const AnyArray starts = AnyArray::shared(DType::u32, tile.units, "starts");
  starts.as<u32>()[UNIT_POS] = 0;
  sync_group();
  const auto range = segments.within(pass);
  for_(range.first - 1 + UNIT_POS, range.second, tile.units, [&](const Val<usize>& i) {
    const Val<usize> place = segments.offsets.at(i, length) - pass.start();
    if_(place < tile.positions(), [&] {
      starts.as<Atomic<u32>>()[place / tile.items].fetch_or(Val<u32>(1) << place % tile.items, MemoryScope::group);
    });
  });
  sync_group();
  return starts.as<u32>()[pass.place(0) / tile.items];
}

/// A unit's neighbouring items, scanned by themselves.
class Run {
 public:
  Run(const Scan& scan, Items own, const std::optional<Val<u32>>& starts)
      : items(std::move(own)), combiner_(scan.combiner), starts_(starts), total_(items[0]) {
    for (usize i = 1; i < items.size(); ++i) items[i] = at_start(i, items[i], combiner_(items[i - 1], items[i]));
    total_ = items.back();
    if (scan.results != Results::exclusive) return;
    const AnyItem identity = combiner_.start().value();
    for (usize i = items.size(); i-- > 0;) items[i] = i == 0 ? identity : at_start(i, identity, items[i - 1]);
  }

  // Runs combine as their totals do, each marked with whether it has a start, if any can.
  AnyItem total() const { return starts_ ? AnyItem::pair(*starts_ != 0, total_) : total_; }
  Combine combine() const { return starts_ ? restarting(combiner_) : Combine(combiner_); }
  AnyItem value(const AnyItem& total) const { return starts_ ? value_of(total, combiner_.type()) : total; }

  /// How many items come before the first start, and so take in what precedes them. Without a start, more than a
  /// tile's.
  Val<i32> reach() const {
    constexpr i32 all = 2 * Tile::max_positions;
    return starts_ ? ruda::select(*starts_ != 0, cast<i32>(countr_zero(*starts_)), all) : Val<i32>(all);
  }

  /// Puts `earlier` before the items, which lie as in `pass`, that are less than `count` places from the first.
  void prepend(const Pass& pass, const AnyItem& earlier, const Val<i32>& count) {
    for (usize i = 0; i < items.size(); ++i)
      items[i] = Prefix{earlier, count > pass.offset(i)}.before(items[i], combiner_);
  }

  bool can_restart() const { return starts_.has_value(); }

  Items items;

 private:
  AnyItem at_start(usize i, const AnyItem& anew, const AnyItem& continued) const {
    return starts_ ? ruda::select((*starts_ & (1U << i)) != 0, anew, continued) : continued;
  }

  const Combiner& combiner_;
  std::optional<Val<u32>> starts_;
  AnyItem total_;
};

/// The scan of the whole strip, at the places that this unit has in `writing`. A plane of several rows scans its
/// stretch and leaves it in the exchange, so that the wait for earlier tiles needs few registers.
Items finish_scan(const Pass& pass, Run run, const std::optional<Exchange>& exchange, const Pass& writing) {
  const Tile& tile = pass.tile();
  const AnyItem through = pass.scan_rows(run.total(), run.combine());
  const Prefix prefix = pass.before_plane(pass.of_row(through, tile.rows() - 1), run.combine(), [&] {
    if (!exchange) return;
    run.prepend(pass, run.value(plane_shuffle_up(through, tile.width)), ruda::select(pass.row() != 0, run.reach(), 0));
    exchange->put(pass, run.items);
  });
  if (exchange) run.items = exchange->get(writing);
  const Val<i32> reach = run.can_restart() && exchange
                             ? plane_min(cast<i32>(pass.place(0)) + run.reach()) - cast<i32>(writing.place(0))
                             : run.reach();
  run.prepend(writing, run.value(prefix.value), ruda::select(prefix.exists.value(), reach, 0));
  return run.items;
}

/// The scan at a segment's last item is its total, so the tile with that item writes it. Only there is the scan
/// finished.
void store_totals(const Pass& pass, const Scan& scan, const Run& run, const Exchange& exchange,
                  const Operands& operands, const Segments& segments, const Val<usize>& column) {
  const Tile& tile = scan.tile;
  const auto range = segments.within(pass);
  const Prefix prefix = pass.before_unit(run.total(), run.combine(), [&] { exchange.put(pass, run.items); });
  const AnyArray prefixes = AnyArray::shared(ItemType::pair(DType::i32, scan.combiner.type()), tile.units, "prefixes");
  prefixes.store(UNIT_POS, AnyItem::pair(ruda::select(prefix.exists.value(), run.reach(), 0), run.value(prefix.value)));
  sync_group();

  if_(column >= operands.columns, [] { return_(); });
  for_(range.first + UNIT_POS / tile.width, range.second, tile.units / tile.width, [&](const Val<usize>& i) {
    const Val<usize> end = segments.offsets.at(i, operands.length);
    const Val<usize> last = end - 1 - pass.start();
    const AnyItemVar total(scan.combiner.start().value());
    if_((end != segments.offsets.at(i - 1, operands.length)) & (last < pass.count()), [&] {
      const Val<u32> place = cast<u32>(last);
      const AnyItem earlier = prefixes.load(place / tile.items * tile.width + pass.column());
      const Prefix before{run.value(earlier), place % tile.items < mark_of(earlier).to<u32>()};
      total.set(before.before(exchange.get(place, pass.column()), scan.combiner));
    });
    operands.out.array.store(operands.out.index(i - 1, column), total.get());
  });
}

void trace_scan(Parameters& parameters, const Scan& scan) {
  const Tile& tile = scan.tile;
  const Operands operands(parameters, scan);
  std::optional<Segments> segments;
  if (scan.restarts == Restarts::at_offsets) segments.emplace(parameters, scan.offsets);
  const PassParameters last(parameters);
  const auto line_of = [&](const Matrix& matrix, const Val<usize>& column) {
    return scan.is_contiguous ? Line{matrix.array} : matrix.column(column);
  };

  const Pass pass(last, tile, operands.positions, std::vector(tile.width == 1 ? 1 : 0, line_of(operands.x, 0)));
  const Pass reading = scan.is_contiguous ? pass.in_runs_for(scan.in) : pass;
  const Pass scanning = pass.in_runs_of(tile.items);
  const Pass writing = scan.is_contiguous ? pass.in_runs_for(scan.out) : pass;
  const Val<usize> column = cast<usize>(pass.strip()) * tile.width + pass.column();

  Items items = reading.load(line_of(operands.x, ruda::min(column, operands.columns - 1)));
  std::optional<Val<u32>> starts;
  if (segments) starts.emplace(starts_at_offsets(scanning, *segments, operands.length));
  if (scan.restarts == Restarts::periodic) starts.emplace(periodic_starts(scanning, operands.length));
  for (AnyItem& item : items) item = scan.combiner.take(item);
  std::optional<Exchange> exchange;
  if (tile.rows() > 1 || scan.results == Results::totals) exchange.emplace(tile, scan.combiner.type());
  const Run run(scan, exchange ? (*exchange)(reading, items, scanning) : items, starts);

  if (scan.results == Results::totals)
    return store_totals(scanning, scan, run, exchange.value(), operands, segments.value(), column);
  items = finish_scan(scanning, run, exchange, writing);
  if_(column < operands.columns, [&] { writing.store(line_of(operands.out, column), items); });
}

void trace_segment_per_group(Parameters& parameters, const Scan& scan) {
  const Combiner& combiner = scan.combiner;
  const Tile& tile = scan.tile;
  const Operands operands(parameters, scan);
  const Offsets offsets(parameters, scan.offsets);
  follow_previous_launch();
  const Val<usize> segment = GROUP_POS_X;
  const Line line = operands.x.column(GROUP_POS_Y);
  const Val<usize> end = ruda::min(offsets.at(segment + 1, operands.length), operands.length);
  const AnyItem identity = combiner.start().value();

  const AnyItemVar total(identity);
  for_(offsets.at(segment, operands.length), end, tile.positions(), [&](const Val<usize>& start) {
    const Val<usize> first = start + UNIT_POS * tile.items;
    AnyItem own = identity;
    for (u32 i = 0; i < tile.items; ++i) {
      const AnyItem item = combiner.take(line.array.load(line.index(ruda::min(first + i, end - 1))));
      own = ruda::select(first + i < end, combiner(own, item), own);
    }
    total.set(combiner(total.get(), detail::group_reduce(own, combiner)));
  });
  if_(UNIT_POS == 0, [&] { operands.out.array.store(operands.out.index(segment, GROUP_POS_Y), total.get()); });
  if_(UNIT_POS < 2, [&] { offsets.check("segmented_reduce", segment + UNIT_POS, operands.length); });
}

void trace_serial_scan(Parameters& parameters, const Scan& scan) {
  const Operands operands(parameters, scan);
  const Combiner& combiner = scan.combiner;
  const Val<usize> column = ABSOLUTE_POS % operands.columns;
  const Val<usize> first = ABSOLUTE_POS / operands.columns * operands.length;
  if_(first >= operands.positions, [] { return_(); });

  const auto load = [&](const Val<usize>& i) {
    return combiner.take(operands.x.array.load(operands.x.index(first + i, column)));
  };
  const bool is_exclusive = scan.results == Results::exclusive;
  const AnyItemVar running(is_exclusive ? combiner.start().value() : load(0));
  const auto store = [&](const Val<usize>& i) {
    operands.out.array.store(operands.out.index(first + i, column), running.get());
  };
  if (!is_exclusive) store(0);

  // Loads come in batches, because they cannot pass a store to what may be the same array.
  Var<usize> next = is_exclusive ? 0 : 1;
  for (const u32 batch : {scan.tile.items, 4U, 1U}) {
    if (batch > scan.tile.items) continue;
    while_([&] { return next + batch <= operands.length; }, [&] {
      Items items;
      for (u32 i = 0; i < batch; ++i) items.push_back(load(next + i));
      for (u32 i = 0; i < batch; ++i) {
        if (is_exclusive) store(next + i);
        running.set(combiner(running.get(), items[i]));
        if (!is_exclusive) store(next + i);
      }
      next += batch;
    });
  }
}

/// As `partition_point`, with the lanes of a plane trying 32 indices at a time.
Val<usize> partition_point_of_plane(const Val<usize>& count,
                                    const std::function<Val<bool>(const Val<usize>&)>& is_before) {
  Var<usize> first;
  Var<usize> end = count;
  while_([&] { return first < end; }, [&] {
    const Val<usize> step = (end - first + (plane_size - 1)) / plane_size;
    const Val<usize> tried = first + (UNIT_POS_PLANE + 1) * step - 1;
    first += popcount(plane_ballot(tried < end && is_before(tried))) * step;
    end = ruda::min(end, first + step - 1);
  });
  return first;
}

void trace_locate(Parameters& parameters, std::string_view op, DType dtype) {
  const Offsets offsets(parameters, dtype);
  const Val<usize> length = parameters.value<usize>("length");
  const Val<u32> positions = parameters.value<u32>("positions");
  Array<u64> firsts = AnyArray::output(parameters, DType::u64, "firsts").as<u64>();
  Array<u64> slots = AnyArray::output(parameters, DType::u64, "slots").as<u64>();
  precede_pass();

  const Val<usize> tile = ABSOLUTE_POS / plane_size;
  if_(tile < firsts.len(), [&] {
    const Val<usize> passed = partition_point_of_plane(
        offsets.count(), [&](const Val<usize>& at) { return offsets.at(at, length) <= tile * positions; });
    if_(UNIT_POS_PLANE == 0, [&] { firsts[tile] = ruda::select(tile == 0, 0, passed); });
  });
  const Val<usize> units = GROUP_COUNT * GROUP_DIM;
  for_(ABSOLUTE_POS, slots.len(), units, [&](const Val<usize>& i) { slots[i] = 0; });
  for_(ABSOLUTE_POS, offsets.count(), units, [&](const Val<usize>& i) { offsets.check(op, i, length); });
}

}  // namespace

const Program& scan_kernel(const Scan& scan) {
  static library::Kernels<decltype(scan.key())> kernels;
  return kernels.get(scan.key(), [&] {
    return trace_program(scan.results == Results::totals ? "prim.segmented_reduce" : "prim.scan", scan.tile.options(),
                         [&](Parameters& parameters) { trace_scan(parameters, scan); });
  });
}

const Program& serial_scan_kernel(const Scan& scan) {
  static library::Kernels<decltype(scan.key())> kernels;
  return kernels.get(scan.key(), [&] {
    return trace_program("prim.serial_scan", scan.tile.options(),
                         [&](Parameters& parameters) { trace_serial_scan(parameters, scan); });
  });
}

const Program& segment_per_group_kernel(const Scan& scan) {
  static library::Kernels<decltype(scan.key())> kernels;
  return kernels.get(scan.key(), [&] {
    return trace_program("prim.reduce_few_segments", scan.tile.options(),
                         [&](Parameters& parameters) { trace_segment_per_group(parameters, scan); });
  });
}

const Program& locate_kernel(std::string_view op, DType offsets) {
  static library::Kernels<std::pair<std::string, DType>> kernels;
  return kernels.get({std::string(op), offsets}, [&] {
    return trace_program("prim.locate_segments", {},
                         [&](Parameters& parameters) { trace_locate(parameters, op, offsets); });
  });
}

}  // namespace ruda::prim::scanning
