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

using Marks = std::vector<Val<bool>>;

Marks periodic_starts(const Pass& pass, const Tile& tile, const Val<usize>& length) {
  // A tile has at most one start of lines that are longer, so a shorter period with the right phase serves for them.
  const u32 longest = 2 * tile.positions();
  const Val<usize> passed = pass.start() % length;
  const Val<usize> gap = ruda::min(ruda::select(passed == 0, 0, length - passed), tile.positions());
  const Val<u32> period = cast<u32>(ruda::min(length, longest));
  const Val<u32> phase = cast<u32>(ruda::select(length <= longest, passed, longest - gap));

  // For numbers of 16 bits, the wrapped product with the reciprocal is the remainder as a fraction of the period.
  static_assert(3 * Tile::max_positions <= 1 << 16);
  const Val<u32> below_reciprocal = ~u32{0} / period;
  Marks starts;
  for (usize i = 0; i < tile.items; ++i)
    starts.push_back((pass.place(i) + phase) * (below_reciprocal + 1) <= below_reciprocal);
  return starts;
}

Marks starts_at_offsets(const Pass& pass, const Tile& tile, const Segments& segments, const Val<usize>& length) {
  const AnyArray bits = AnyArray::shared(DType::u32, divide_up(tile.positions(), 32), "starts");
  for_(UNIT_POS, bits.len(), tile.units, [&](const Val<usize>& word) { bits.as<u32>()[word] = 0; });
  sync_group();
  const auto range = segments.within(pass);
  for_(range.first - 1 + UNIT_POS, range.second, tile.units, [&](const Val<usize>& i) {
    const Val<usize> place = segments.offsets.at(i, length) - pass.start();
    if_(place < tile.positions(),
        [&] { bits.as<Atomic<u32>>()[place / 32].fetch_or(Val<u32>(1) << place % 32, MemoryScope::group); });
  });
  sync_group();
  Marks starts;
  for (usize first = 0; first < tile.items; first += tile.run) {
    const Val<u32> run = bits.as<u32>()[pass.place(first) / 32] >> pass.place(first) % 32;
    for (usize i = 0; i < tile.run; ++i) starts.push_back((run & (1U << i)) != 0);
  }
  return starts;
}

Items scan_items(const Pass& pass, const Scan& scan, Items items, const Marks& starts) {
  const Combiner& combiner = scan.combiner;
  const std::optional<AnyItem> identity = scan.results == Results::exclusive ? combiner.start() : std::nullopt;
  for (AnyItem& item : items) item = combiner.take(item);
  if (starts.empty()) return pass.scan(items, combiner, identity);

  for (usize i = 0; i < items.size(); ++i) items[i] = AnyItem::pair(starts[i], items[i]);
  items = pass.scan(items, restarting(combiner),
                    identity ? std::optional(AnyItem::pair(Val<bool>(false), *identity)) : std::nullopt);
  for (usize i = 0; i < items.size(); ++i) {
    items[i] = value_of(items[i], combiner.type());
    if (identity) items[i] = ruda::select(starts[i], *identity, items[i]);
  }
  return items;
}

void store_items(const Pass& pass, const Scan& scan, const Operands& operands, const Items& items) {
  const Tile& tile = scan.tile;
  const Val<usize> column = cast<usize>(pass.strip()) * tile.width + pass.column();
  const auto store = [&](usize first, usize count) {
    const Val<usize> position = pass.position(first);
    ((tile.trial & 8) != 0 ? operands.out.array.with_cache(Cache::streaming) : operands.out.array)
        .store(scan.is_contiguous ? position : operands.out.index(position, column),
               std::span(items).subspan(first, count));
  };
  if_(column >= operands.columns, [] { return_(); });
  if_(pass.is_whole(), [&] {
    for (usize first = 0; first < items.size(); first += tile.run) store(first, tile.run);
  }).else_([&] {
    for (usize i = 0; i < items.size(); ++i) if_(pass.place(i) < pass.count(), [&] { store(i, 1); });
  });
}

/// The scan at a segment's last item is its total, so the tile with that item writes it.
void store_totals(const Pass& pass, const Scan& scan, const Operands& operands, const Segments& segments,
                  const Items& items) {
  const Tile& tile = scan.tile;
  const AnyArray scanned = AnyArray::shared(scan.out, usize{tile.positions()} * tile.width, "scanned");
  for (usize first = 0; first < items.size(); first += tile.run)
    scanned.store(pass.place(first) * tile.width + pass.column(), std::span(items).subspan(first, tile.run));
  sync_group();

  const Val<usize> column = cast<usize>(pass.strip()) * tile.width + pass.column();
  if_(column >= operands.columns, [] { return_(); });
  const auto range = segments.within(pass);
  for_(range.first + UNIT_POS / tile.width, range.second, tile.units / tile.width, [&](const Val<usize>& i) {
    const Val<usize> end = segments.offsets.at(i, operands.length);
    const Val<usize> last = end - 1 - pass.start();
    const AnyItemVar total(scan.combiner.start().value().to(scan.out));
    if_((end != segments.offsets.at(i - 1, operands.length)) & (last < pass.count()),
        [&] { total.set(scanned.load(last * tile.width + pass.column())); });
    operands.out.array.store(operands.out.index(i - 1, column), total.get());
  });
}

void trace_scan(Parameters& parameters, const Scan& scan) {
  const Tile& tile = scan.tile;
  const Operands operands(parameters, scan);
  std::optional<Segments> segments;
  if (scan.restarts == Restarts::at_offsets) segments.emplace(parameters, scan.offsets);
  const PassParameters last(parameters);

  if (scan.is_contiguous) prefetch_tile(last, tile, operands.x.array);
  const Pass pass(last, tile, operands.positions);
  const Val<usize> column = ruda::min(cast<usize>(pass.strip()) * tile.width + pass.column(), operands.columns - 1);
  const Items items = pass.load(
      (tile.trial & 16) != 0 ? operands.x.array.with_cache(Cache::streaming) : operands.x.array,
      [&](const Val<usize>& position) { return scan.is_contiguous ? position : operands.x.index(position, column); });
  const Marks starts = segments                              ? starts_at_offsets(pass, tile, *segments, operands.length)
                       : scan.restarts == Restarts::periodic ? periodic_starts(pass, tile, operands.length)
                                                             : Marks{};
  const Items results = scan_items(pass, scan, items, starts);
  if (segments && scan.results == Results::totals) return store_totals(pass, scan, operands, *segments, results);
  store_items(pass, scan, operands, results);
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

void trace_locate(Parameters& parameters, std::string_view op, DType dtype) {
  const Offsets offsets(parameters, dtype);
  const Val<usize> length = parameters.value<usize>("length");
  const Val<u32> positions = parameters.value<u32>("positions");
  Array<u64> firsts = AnyArray::output(parameters, DType::u64, "firsts").as<u64>();
  const Val<usize> i = ABSOLUTE_POS;

  if_(i < offsets.count(), [&] {
    const Val<i64> offset = offsets.given.load({i}).to<i64>();
    const Val<i64> previous = offsets.given.load({ruda::max(i, 1) - 1}).to<i64>();
    assert_(i != 0 || offset == 0, format("{}: the offsets start at {{}}, not at 0", op), offset);
    assert_(offset >= previous, format("{}: the offsets fall from {{}} to {{}} at index {{}}", op), previous, offset,
            i);
    assert_(i + 1 != offsets.count() || cast<usize>(offset) == length,
            format("{}: the offsets end at {{}}, but the axis has {{}} items", op), offset, length);
  });
  if_(i < firsts.len(), [&] {
    const Val<usize> passed =
        partition_point(offsets.count(), [&](const Val<usize>& at) { return offsets.at(at, length) <= i * positions; });
    firsts[i] = ruda::select(i == 0, 0, passed);
  });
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

const Program& locate_kernel(std::string_view op, DType offsets) {
  static library::Kernels<std::pair<std::string, DType>> kernels;
  return kernels.get({std::string(op), offsets}, [&] {
    return trace_program("prim.locate_segments", {},
                         [&](Parameters& parameters) { trace_locate(parameters, op, offsets); });
  });
}

}  // namespace ruda::prim::scanning
