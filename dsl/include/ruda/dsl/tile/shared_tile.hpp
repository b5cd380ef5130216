#pragma once

#include <ruda/dsl/array.hpp>
#include <ruda/dsl/async_copy.hpp>

namespace ruda {

namespace detail {

/// A tile in shared memory, whatever its type. It is stored as panels that are one swizzled row wide.
class SharedMatrix {
 public:
  /// The first of `count` tiles that lie one after another.
  SharedMatrix(DType type, u32 count, u32 row_count, u32 column_count, Where where);

  u32 rows() const { return is_transposed ? stored_columns : stored_rows; }
  u32 columns() const { return is_transposed ? stored_rows : stored_columns; }

  SharedMatrix among(u32 count, const Index& index) const;
  SharedMatrix block(bool of_rows, const Index& index, u32 count) const;
  SharedMatrix windows(u32 first, u32 row_count, u32 count, u32 step, Where where) const;
  Handle element(const Index& row, const Index& column) const;
  void load(Handle view, const Indices& corner) const;
  void store(Handle view, const Indices& corner) const;
  void store_async(Handle view, const Indices& corner) const;
  void store_box(Handle view, const Indices& corner, std::span<const u32> sides) const;
  static void sync(Where where);

  DType dtype;
  Swizzle swizzle;
  Handle memory;
  Handle start;  ///< A `u32` of elements, at a whole number of swizzle patterns.
  u32 stored_rows;
  u32 stored_columns;
  u32 panel_rows;        ///< Of the tile that this is a block of.
  u32 first_column = 0;  ///< Within its first panel.
  bool is_transposed = false;
};

}  // namespace detail

/// A matrix in shared memory, swizzled as the tensor cores and the copy engine like it. Copying one gives another name
/// for the same memory. A `corner` is the index of a view's element: its last two axes are the tile's rows and columns.
template <class T>
class SharedTile {
 public:
  /// `rows` is a multiple of 8, and a row a multiple of 32 bytes. Rows of a multiple of 128 bytes are fastest.
  SharedTile(u32 rows, u32 columns, detail::Where where = detail::Where::current())
      : matrix_(dtype_of<T>, 1, rows, columns, where) {}

  SharedTile(detail::Adopt, const detail::SharedMatrix& matrix) : matrix_(matrix) {}

  u32 rows() const { return matrix_.rows(); }
  u32 columns() const { return matrix_.columns(); }

  /// The same memory with rows and columns exchanged.
  SharedTile transposed() const {
    SharedTile other = *this;
    other.matrix_.is_transposed = !matrix_.is_transposed;
    return other;
  }

  /// The `count` rows, or columns, from `index * count` on. `count` divides the tile.
  SharedTile row_block(const detail::Index& index, u32 count) const { return {{}, matrix_.block(true, index, count)}; }
  SharedTile column_block(const detail::Index& index, u32 count) const {
    return {{}, matrix_.block(false, index, count)};
  }

  /// The `count` rows from `first` on, both multiples of 8, of a tile that is not transposed.
  SharedTile row_window(u32 first, u32 count, detail::Where where = detail::Where::current()) const {
    return {{}, matrix_.windows(first, count, 1, 0, where)};
  }

  /// `windows` of those side by side, the first at the top and each `step` rows further down, which may overlap. The
  /// tile is one panel wide.
  SharedTile row_windows(u32 windows, u32 count, u32 step, detail::Where where = detail::Where::current()) const {
    return {{}, matrix_.windows(0, count, windows, step, where)};
  }

  /// One element. After writing some, call `sync` before the tile is used as a whole.
  Element<T> operator()(const detail::Index& row, const detail::Index& column) const {
    return {detail::Adopt{}, {matrix_.element(row, column)}};
  }

  // A whole team calls each of these. Teams that share a tile need a `sync_group` besides.

  /// Waits for the team, and shows its writes to its later products and stores.
  void sync(detail::Where where = detail::Where::current()) const { detail::SharedMatrix::sync(where); }

  /// Fills the tile from a view with any strides, with zeros where the view ends.
  void load(const View<T>& view, const detail::Indices& corner) const { matrix_.load(view.handle(), corner); }

  /// Writes the part of the tile that lies within a view with any strides.
  void store(View<T>& view, const detail::Indices& corner) const { matrix_.store(view.handle(), corner); }

  /// As `store`, but in the background where the target has bulk copies, so the view must suit a `TensorMap`. The
  /// team's next `load` or `RegisterTile::store` into any shared tile waits for it.
  void store_async(View<T>& view, const detail::Indices& corner) const { matrix_.store_async(view.handle(), corner); }

  /// As `store_async`, for a tile whose rows are a box of the view, as in `ProducerStage::load_box`.
  void store_box(View<T>& view, const detail::Indices& corner, const std::vector<u32>& sides) const {
    matrix_.store_box(view.handle(), corner, sides);
  }

  /// For code that extends the DSL.
  const detail::SharedMatrix& matrix() const { return matrix_; }

 private:
  detail::SharedMatrix matrix_;
};

/// Tiles of one shape, such as one for each stage of a `Pipeline`.
template <class T>
class SharedTiles {
 public:
  SharedTiles(u32 count, u32 rows, u32 columns, detail::Where where = detail::Where::current())
      : count_(count), first_(dtype_of<T>, count, rows, columns, where) {}

  SharedTile<T> operator[](const detail::Index& index) const { return {detail::Adopt{}, first_.among(count_, index)}; }

 private:
  u32 count_;
  detail::SharedMatrix first_;
};

}  // namespace ruda
