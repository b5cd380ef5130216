#include <ruda/ruprim/scan.hpp>

#include <algorithm>
#include <bit>

#include "scan/kernels.hpp"
#include "scan/operands.hpp"

// Every scan becomes one down the columns of a matrix. The axes that are further apart in the output than the scanned
// one lie end to end with it, and the others are the columns.
namespace ruda::prim {
namespace {

using namespace scanning;

/// The order and directions of axes that makes a tensor such a matrix, if any does.
class Arrangement {
 public:
  Arrangement(const ItemTensor& out, usize axis, const ScanOptions& options) {
    const Strides strides = out.strides();
    const auto distance = [&](int other) { return std::abs(strides[other]); };
    const int scanned = static_cast<int>(axis);
    for (int other = 0; other < static_cast<int>(out.rank()); ++other) {
      if (other != scanned) order_.push_back(other);
    }
    std::ranges::sort(order_, std::greater{}, distance);
    // Offsets count along one line, so with them all other lines are columns.
    const auto outer = options.segments ? 0 : std::ranges::count_if(order_, [&](int other) {
      return distance(other) > distance(scanned);
    });
    order_.insert(order_.begin() + outer, scanned);
    axis_ = static_cast<usize>(outer);

    const bool descends = (strides[axis] < 0) != options.reverse;
    for (usize i = 0; i < order_.size(); ++i) {
      if (i == axis_ ? options.reverse : (strides[order_[i]] < 0) != (i < axis_ && descends))
        flipped_.push_back(order_[i]);
    }
  }

  ItemTensor operator()(const ItemTensor& tensor) const {
    DeviceTensor words = tensor.words();
    for (const int axis : flipped_) words = words.flip(axis);
    std::vector<int> order = order_;
    if (order.size() < words.rank()) order.push_back(static_cast<int>(order.size()));
    return {tensor.type(), words.permute(order)};
  }

  /// Where the scanned axis is in the result.
  usize axis() const { return axis_; }

 private:
  std::vector<int> order_;
  std::vector<int> flipped_;
  usize axis_;
};

/// Some axes as one.
struct Merged {
  usize extent = 1;
  i64 step = 0;
};

std::optional<Merged> merge(const ItemTensor& tensor, usize begin, usize end) {
  const Shape shape = tensor.shape();
  const Strides strides = tensor.strides();
  Merged merged;
  for (usize axis = end; axis-- > begin;) {
    if (shape[axis] == 1) continue;
    if (merged.extent == 1) merged.step = strides[axis];
    if (tensor.element_count() != 0 && strides[axis] != merged.step * static_cast<i64>(merged.extent)) return {};
    merged.extent *= shape[axis];
  }
  return merged;
}

/// An arranged tensor as the kernels take it.
struct Matrix {
  static std::optional<Matrix> of(const ItemTensor& tensor, usize axis) {
    const std::optional<Merged> down = merge(tensor, 0, axis + 1);
    const std::optional<Merged> across = merge(tensor, axis + 1, tensor.rank());
    if (!down || !across) return {};
    const DeviceTensor& words = tensor.words();
    const auto [begin, end] = words.reach();
    const usize first = (words.offset() - begin) * size_of(words.dtype()) / tensor.type().size();
    return {{{words.storage(), words.dtype(), {end - begin}, {1}, begin}, first, *down, *across}};
  }

  bool is_aligned_vector() const {
    return across.extent == 1 && down.step == 1 && array.address() % codegen::vector_alignment == 0;
  }

  DeviceTensor array;  ///< From the lowest item to the highest.
  usize first;
  Merged down;
  Merged across;
};

/// Neighbouring lanes take neighbouring columns if those are closer in memory than positions, or if the columns are
/// short.
u32 choose_width(const Scan& scan, const Matrix& x) {
  constexpr usize long_column = 1024;
  constexpr usize widest_bytes = 512;
  if (std::abs(x.across.step) > std::abs(x.down.step) && x.down.step != 0 && x.down.extent >= long_column) return 1;
  const usize most = std::clamp<usize>(std::bit_floor(widest_bytes / scan.combiner.type().size()), 1, plane_size);
  return static_cast<u32>(std::min(std::bit_ceil(x.across.extent), most));
}

/// Whether a unit for each line has the device's memory as busy as it can be.
bool is_serial_faster(const DeviceInfo& device, const Matrix& x, usize length) {
  const usize lines = x.down.extent / length * x.across.extent;
  const bool is_wide = x.across.extent >= 8;
  return is_wide && (length <= 64 || lines >= usize{device.multiprocessors} * 512);
}

/// Whether there is so little to do that one launch beats two, even if one group gets it all.
bool is_group_per_segment_faster(const DeviceInfo& device, const Matrix& x, usize segments) {
  const usize groups = segments * x.across.extent;
  return groups != 0 && groups <= usize{device.multiprocessors} * 8 &&
         x.down.extent <= usize{device.multiprocessors} * 1024;
}

void launch_scan(const ComputeClient& client, std::string_view op, Scan scan, const Matrix& x, const Matrix& out,
                 usize length, const ScanOptions& options) {
  const DeviceInfo& device = library::device_of(client);
  const usize positions = x.down.extent;
  const usize columns = x.across.extent;
  const ItemType& type = scan.combiner.type();
  const usize held_bytes = std::max({type.size(), scan.in.size(), scan.out.size()});
  std::vector<Argument> arguments{x.array,       x.first,         x.down.step, x.across.step, out.array, out.first,
                                  out.down.step, out.across.step, positions,   columns,       length};
  if (!options.segments && is_serial_faster(device, x, length)) {
    scan.tile = Tile::choose(op, device, 2 * std::max<usize>(held_bytes, 4), Tile::Load::medium, 1, options.tiling);
    const Grid grid{.groups = divide_up(positions / length * columns, scan.tile.units), .units = scan.tile.units};
    return library::launch(client, serial_scan_kernel(scan), grid, arguments);
  }

  scan.restarts = options.segments ? Restarts::at_offsets : (length < positions ? Restarts::periodic : Restarts::never);
  scan.is_contiguous = x.is_aligned_vector() && (scan.results == Results::totals || out.is_aligned_vector());
  const u32 width = choose_width(scan, x);
  const bool is_plain = scan.is_contiguous && scan.restarts == Restarts::never;
  const Tile::Load load = is_plain ? Tile::Load::light : (width == 1 ? Tile::Load::medium : Tile::Load::heavy);
  scan.tile = Tile::choose(op, device, held_bytes, load, width, options.tiling);
  if (scan.restarts != Restarts::never) scan.tile.items = std::min(scan.tile.items, Scan::max_restarting_items);
  const ItemType combined = scan.restarts == Restarts::never ? type : ItemType::pair(DType::boolean, type);
  if (!options.segments)
    return launch_pass(client, scan_kernel(scan), scan.tile, combined, std::move(arguments), positions, columns);

  const DeviceTensor& offsets = *options.segments;
  const usize segments = offsets.element_count() - 1;
  scan.offsets = offsets.dtype();
  arguments.insert(arguments.end(), {offsets, options.reverse});
  if (scan.results == Results::totals && is_group_per_segment_faster(device, x, segments)) {
    scan.tile = Tile::choose(op, device, 4 * std::max<usize>(held_bytes, 4), Tile::Load::medium);
    return library::launch(client, segment_per_group_kernel(scan),
                           {.groups = {segments, columns}, .units = scan.tile.units}, arguments);
  }
  const Buffer<u64> firsts = client.empty<u64>(scan.tile.count_for(positions) + 1);
  arguments.emplace_back(firsts);
  launch_pass(client, scan_kernel(scan), scan.tile, combined, std::move(arguments), positions, columns,
              [&](const Buffer<u64>& slots) {
    const usize units = std::max({firsts.size() * plane_size, slots.size() / 4, segments / 4});
    library::launch(client, locate_kernel(op, scan.offsets), Grid::cover(units),
                    std::array<Argument, 6>{offsets, options.reverse, length, scan.tile.positions(), firsts, slots});
  });
}

usize axis_of(std::string_view op, const ItemTensor& x, int axis) {
  const int rank = static_cast<int>(x.rank());
  if (axis < -rank || axis >= rank) refuse(op, format("{} has no axis {}", to_string(x), axis));
  return static_cast<usize>(axis < 0 ? axis + rank : axis);
}

void require_offsets(std::string_view op, const DeviceTensor& offsets) {
  if (offsets.rank() == 1 && offsets.element_count() != 0 && is_integer(offsets.dtype())) return;
  refuse(op, format("the offsets are {}, but must be a vector of integers, one more than there are segments",
                    to_string(offsets)));
}

void scan_into(const ComputeClient& client, std::string_view op, Results results, const ItemTensor& x,
               const ItemTensor& out, const Operator& given, const ScanOptions& options) {
  require_on(client, op, "x", x.words());
  require_output(client, op, "out", out.words());
  const usize axis = axis_of(op, x, options.axis);
  if (const std::optional<DeviceTensor>& offsets = options.segments) {
    require_offsets(op, *offsets);
    require_on(client, op, "offsets", *offsets);
    require_apart(op, "out", out.words(), "offsets", *offsets);
  }
  const Shape shape =
      results == Results::totals ? detail::shape_of_segments(x, options.segments.value(), options.axis) : x.shape();
  if (out.shape() != shape)
    refuse(op, format("out is {}, but {} gives the shape {}", to_string(out), to_string(x), to_string(shape)));
  Scan scan{Combiner::of(op, given, x.type(), out.type()), x.type(), out.type(), results};
  if (results == Results::inclusive) scan.combiner.identity.reset();
  if (results != Results::inclusive && !scan.combiner.identity)
    refuse(op, "the operator has no identity; write Operator(combine, identity)");
  if (out.element_count() == 0 && x.element_count() == 0) return;

  const Arrangement arranged(out, axis, options);
  const bool is_in_place = results != Results::totals && library::is_same_view(x.words(), out.words());
  std::optional<Matrix> from = Matrix::of(arranged(x), arranged.axis());
  if (!from || (!is_in_place && library::may_overlap(x.words(), out.words())))
    from = Matrix::of(copy_of(client, arranged(x)), arranged.axis());
  const ItemTensor target = arranged(out);
  const std::optional<Matrix> to = Matrix::of(target, arranged.axis());
  if (to) return launch_scan(client, op, scan, from.value(), *to, x.shape()[axis], options);
  const ItemTensor staged = ItemTensor::empty(client, target.shape(), out.type());
  launch_scan(client, op, scan, from.value(), Matrix::of(staged, arranged.axis()).value(), x.shape()[axis], options);
  copy(client, staged.words(), target.words());
}

}  // namespace

ItemType detail::combined_type(const ItemType& type, const Operator& op) {
  if (const std::optional<TracedFunction>& function = op.combine())
    return function->result_types().empty() ? type : function->result_types()[0];
  const std::optional<DType> dtype = type.dtype();
  if (!dtype || (op.kind() != Operator::sum && op.kind() != Operator::product)) return type;
  if (is_unsigned_integer(*dtype)) return DType::u64;
  return is_integer(*dtype) || dtype == DType::boolean ? DType::i64 : *dtype;
}

Shape detail::shape_of_segments(const ItemTensor& x, const DeviceTensor& offsets, int axis) {
  require_offsets("segmented_reduce", offsets);
  const Shape shape = x.shape();
  std::vector<usize> extents(shape.begin(), shape.end());
  extents[axis_of("segmented_reduce", x, axis)] = offsets.element_count() - 1;
  return Shape(extents);
}

void inclusive_scan_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out, const Operator& op,
                         const ScanOptions& options) {
  scan_into(client, "inclusive_scan", Results::inclusive, x, out, op, options);
}

void exclusive_scan_into(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out, const Operator& op,
                         const ScanOptions& options) {
  scan_into(client, "exclusive_scan", Results::exclusive, x, out, op, options);
}

void segmented_reduce_into(const ComputeClient& client, const ItemTensor& x, const DeviceTensor& offsets,
                           const ItemTensor& out, const Operator& op, int axis) {
  scan_into(client, "segmented_reduce", Results::totals, x, out, op, {.axis = axis, .segments = offsets});
}

}  // namespace ruda::prim
