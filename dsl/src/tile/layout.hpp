#pragma once

#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/math.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/position.hpp>
#include <ruda/dsl/sync.hpp>
#include <ruda/dsl/target.hpp>
#include <ruda/dsl/tile/register_tile.hpp>

#include "support/format.hpp"
#include "tracer.hpp"

// Where a tile's elements are. Everything here runs under a `LinePin`, so it passes no lines.
#pragma GCC visibility push(hidden)
namespace ruda::detail::tile {

/// The rows that one `wgmma` covers, and those of each plane among them.
inline constexpr u32 team_rows = 64;
inline constexpr u32 plane_rows = 16;

/// Bytes that stay together under any swizzle, and that one copy moves.
inline constexpr u32 chunk_bytes = 16;

inline u32 bytes_of(DType dtype) { return static_cast<u32>(size_of(dtype)); }

/// In elements.
u32 panel_width(const SharedMatrix& tile);

/// The elements from the tile's start to a stored place whose row is a multiple of 8, before swizzling.
u32 plain_offset(const SharedMatrix& tile, u32 row, u32 column);

/// A load, which also names its place, at `plain` elements from the tile's start.
Handle load_plain(const SharedMatrix& tile, u32 plain);

/// The same for `lanes` elements at stored row `row + row_base` and column `column + column_base`. `row_base` is a
/// multiple of 8. The known parts end up in the instruction, so neighbouring accesses share the rest.
Handle load_stored(const SharedMatrix& tile, const Val<u32>& row, u32 row_base, const Val<u32>& column, u32 column_base,
                   u32 lanes = 1);

/// The row that this lane names for `ldmatrix` or `stmatrix` on 16 lines and 32 bytes along K, from `line + line_base`
/// and `k` on. The four matrices take the halves of the lines first, as A does, or of K first, as B does. B may have
/// only one block of 8 lines.
Place matrix_rows(const SharedMatrix& tile, bool is_k_contiguous, const Val<u32>& line, u32 line_base, u32 k,
                  bool is_k_first, u32 blocks = 2);

/// Where a register tile's variables are: the first row of this unit's plane, this unit's first row and column, and how
/// much further on its variable `i` lies.
Val<u32> plane_row();
Val<u32> first_row();
Val<u32> first_column(const RegisterMatrix& tile);
u32 row_offset(const RegisterMatrix& tile, u32 i);
u32 column_offset(const RegisterMatrix& tile, u32 i);

/// The variable of a single column that is in the same row as variable `i`.
u32 row_slot(const RegisterMatrix& tile, u32 i);

/// All bits clear.
Handle zero_of(DType dtype);

/// Calls `use(place, box)` for each box of a tensor map that makes up the tile at `corner` of a view.
void for_each_box(const SharedMatrix& tile, Handle view, const Indices& corner,
                  const std::function<void(const Place&, const Box&)>& use);

/// The same for a tile whose rows are one box with these sides on all axes but the last.
void for_each_panel(const SharedMatrix& tile, Handle view, const Indices& corner, std::span<const u32> sides,
                    const std::function<void(const Place&, const Box&)>& use);

/// Has the team call `use(row, column)` for each stored run of `width` elements.
void for_each_run(const SharedMatrix& tile, u32 width, const std::function<void(Val<u32>, Val<u32>)>& use);

/// Waits until the team may write to shared tiles again.
void begin_writing();

/// `count` of the 32-bit words of a vector, as a vector of `dtype`.
Handle words_of(Handle vector, u32 first, u32 count, DType dtype);

/// `sums += a * b` for factors of `f32`, by fmas. One of `a` and `a_registers` is null.
void add_plain_product(const RegisterMatrix& sums, const SharedMatrix* a, const FactorMatrix* a_registers,
                       const SharedMatrix& b);

/// Lets bulk copies and `wgmma` see this unit's writes, on a target that has either.
void fence_writes();

/// A view, seen from a corner in its last two axes.
class Region {
 public:
  Region(Handle view, const Indices& corner);

  /// Whether the element, or all from the corner up to it, lie within the view.
  Val<bool> has(const Val<usize>& row, const Val<usize>& column) const;
  Val<bool> has_all(u32 rows, u32 columns) const;

  /// The elements from this one to the end of its row, or zero outside the view.
  Val<usize> rest_of_row(const Val<usize>& row, const Val<usize>& column) const;

  /// A load, which also names its place.
  Handle load(const Val<usize>& row, const Val<usize>& column, u32 further = 0) const;

  /// Calls `use(lane, element)` with a load of each element within the view, of a stored run of a shared tile.
  void for_each_inside(const Val<usize>& row, const Val<usize>& column, u32 lanes, bool is_transposed,
                       const std::function<void(u32, Handle)>& use) const;

 private:
  Val<usize> extent(usize axis) const;
  Val<usize> origin(usize axis) const { return {Adopt{}, {corner_[axis]}}; }

  Handle view_;
  std::vector<Handle> corner_;
  usize row_axis_;
  ir::Type element_;
};

}  // namespace ruda::detail::tile
#pragma GCC visibility pop
