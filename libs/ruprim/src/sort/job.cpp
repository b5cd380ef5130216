#include "sort/job.hpp"

#include "sort/kernels.hpp"

namespace ruda::prim::sorting {
namespace {

constexpr u64 low_bits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

/// 0 if the type has no sign and magnitude.
u64 largest_magnitude(DType dtype) {
  switch (dtype) {
    case DType::e2m1: return 0x7;
    case DType::e4m3: return 0x7e;
    case DType::e5m2: return 0x7c;
    case DType::f16: return 0x7c00;
    case DType::bf16: return 0x7f80;
    case DType::tf32:
    case DType::f32: return 0x7f80'0000;
    case DType::f64: return 0x7ff0'0000'0000'0000;
    default: return 0;
  }
}

}  // namespace

KeyCode::KeyCode(DType dtype, bool descending)
    : form{ruda::detail::integer_dtype(size_of(dtype), false), largest_magnitude(dtype) != 0},
      bits(dtype == DType::e2m1 ? 4 : static_cast<u32>(8 * size_of(dtype))),
      sign(u64{1} << (bits - 1)),
      infinity(largest_magnitude(dtype)) {
  flip = (descending ? low_bits(bits) : 0) ^ (is_signed_integer(dtype) ? sign : 0);
  last_key = form.is_float ? (descending ? sign | infinity : sign - 1) : flip ^ low_bits(bits);
}

KeyCode KeyCode::part(u32 first, u32 count) const {
  KeyCode part = *this;
  part.bits = count;
  if (count != 0) {
    part.shift += first;
    part.flip >>= first;
  }
  return part;
}

void KeyCode::append_to(ArgumentList& arguments) const {
  // A launch would choose code by whether each `u64` is small.
  const auto as_signed = [](u64 word) { return static_cast<i64>(word); };
  arguments.add(bits, shift, as_signed(flip), as_signed(last_key));
  if (form.is_float) arguments.add(as_signed(sign), as_signed(infinity));
}

Tiles::Tiles(usize rows, usize row_length, usize tile_size)
    : size(tile_size),
      most(rows * divide_up(row_length, tile_size)),
      length(row_length),
      per_row(static_cast<u32>(most / rows)) {}

Tiles::Tiles(const DeviceTensor& entries, const DeviceTensor& counters, usize tile_size)
    : size(tile_size), most(entries.shape()[0]), table{entries, counters} {}

void Tiles::append_to(ArgumentList& arguments) const {
  table.empty() ? arguments.add(length, per_row) : arguments.add(table[0], table[1]);
}

SegmentPlan plan_segments(const Job& job, usize window, usize tile_size) {
  const ComputeClient& client = job.client;
  const DeviceTensor& offsets = *job.segments;
  const usize count = job.count();
  const usize segments = offsets.element_count() - 1;
  const usize long_segments = std::min(segments, count / (window + 1));
  const DeviceTensor counters(client.zeros<u32>(2), {2});
  const DeviceTensor table =
      client.empty_tensor({long_segments == 0 ? 0 : count / tile_size + long_segments, 3}, DType::u64);
  const DeviceTensor windows = client.empty_tensor({divide_up(count, window) + 1}, DType::u64);
  const Grid grid{.groups = divide_up(std::max(segments + 1, windows.element_count()), plan_units),
                  .units = plan_units};
  library::launch(client, plan_kernel(offsets.dtype()), grid,
                  std::array<Argument, 7>{offsets, windows, table, counters, count, window, tile_size});
  return {offsets, windows, counters.slice(0, 1, 2), Tiles(table, counters, tile_size)};
}

}  // namespace ruda::prim::sorting
