#pragma once

#include <functional>

#include <ruda/dsl/tile/shared_tile.hpp>

namespace ruda {

namespace detail {

class FactorMatrix;

/// A tile in a team's registers, whatever its type. For each 64 rows and each 8 columns, a unit has two neighbours in
/// one row and the two that lie eight rows further down. Of a single column, it has those two rows.
class RegisterMatrix {
 public:
  using Function = std::function<Handle(std::span<const Handle>)>;

  RegisterMatrix(DType type, u32 row_count, u32 column_count, Handle value, Where where);
  static RegisterMatrix map(DType type, std::initializer_list<const RegisterMatrix*> tiles, const Function& function,
                            Where where);
  RegisterMatrix reduce_rows(const Function& combine, Where where) const;
  RegisterMatrix indices(bool of_rows, Where where) const;
  RegisterMatrix column_block(u32 index, u32 count, Where where) const;
  RegisterMatrix copy(Where where) const;
  void assign(const RegisterMatrix& other, Where where) const;

  void load(Handle view, const Indices& corner) const;
  void store(Handle view, const Indices& corner) const;
  void load(const SharedMatrix& tile, Where where) const;
  void store(const SharedMatrix& tile, Where where) const;

  /// One of `a` and `a_registers` is null.
  void start_product(const SharedMatrix* a, const FactorMatrix* a_registers, const SharedMatrix& b,
                     const Operand<bool>& adds, Where where) const;

  std::array<Val<u32>, 2> origin(Where where) const;
  std::array<u32, 2> offset(u32 i) const;

  /// How many variables a unit has for 64 rows.
  u32 block_size() const { return columns == 1 ? 2 : columns / 2; }

  DType dtype;
  u32 rows;
  u32 columns;
  std::vector<Handle> variables;

 private:
  RegisterMatrix(DType type, u32 row_count, u32 column_count) : dtype(type), rows(row_count), columns(column_count) {}
};

/// A `RegisterMatrix` with a vector for each 16 columns of 64 rows, as the tensor cores take a first factor.
class FactorMatrix {
 public:
  FactorMatrix(DType type, const RegisterMatrix& tile, Where where);
  void assign(const RegisterMatrix& tile, Where where) const;

  Handle fragments_at(u32 row, u32 column) const { return variables[row / 64 * (columns / 16) + column / 16]; }

  DType dtype;
  u32 rows;
  u32 columns;
  std::vector<Handle> variables;
};

}  // namespace detail

/// Waits until all but the newest `pending` of the team's `start_product`s have finished.
void wait_products(u32 pending = 0, detail::Where where = detail::Where::current());

template <class T>
class RegisterTile;

/// A register tile that is packed to be the first factor of products. Copying one gives another name for it.
template <class T>
class RegisterFactor {
 public:
  /// The tile has a multiple of 16 columns, and converts as by `cast`.
  template <class U>
  explicit RegisterFactor(const RegisterTile<U>& tile, detail::Where where = detail::Where::current())
      : matrix_(dtype_of<T>, tile.matrix(), where) {}

  template <class U>
  void assign(const RegisterTile<U>& tile, detail::Where where = detail::Where::current()) & {
    matrix_.assign(tile.matrix(), where);
  }

  /// For code that extends the DSL.
  const detail::FactorMatrix& matrix() const { return matrix_; }

 private:
  detail::FactorMatrix matrix_;
};

/// A matrix that a team holds in its registers, laid out as the tensor cores leave it. The whole team makes each call.
/// Like a `Var`, copying makes another tile and assigning stores.
template <class T>
class RegisterTile {
  using Where = detail::Where;

 public:
  /// `rows` is a multiple of 64, and `columns` a multiple of 8 or else 1.
  RegisterTile(u32 rows, u32 columns, const detail::Operand<T>& value = T{}, Where where = Where::current())
      : matrix_(dtype_of<T>, rows, columns, value.handles[0], where) {}

  RegisterTile(const RegisterTile& other, Where where = Where::current()) : matrix_(other.matrix_.copy(where)) {}
  RegisterTile(detail::Adopt, detail::RegisterMatrix matrix) : matrix_(std::move(matrix)) {}
  ~RegisterTile() = default;

  RegisterTile& operator=(
      const RegisterTile& other) & {  // NOLINT(*-unhandled-self-assignment, cert-oop54-cpp): harmless
    matrix_.assign(other.matrix_, {});
    return *this;
  }

  u32 rows() const { return matrix_.rows; }
  u32 columns() const { return matrix_.columns; }

  /// Adds the product of `a` and `b` on the tensor cores, by `wgmma` where the target has it and else by `mma_sync`.
  /// Floats sum in `f32` and bytes in `i32`. Factors of `f32` stay exact, and so do without the tensor cores. Others
  /// that do not have 16 bits must be stored with K contiguous, which makes `b` a `transposed()` tile.
  template <class A, class B>
  void add_product(const SharedTile<A>& a, const SharedTile<B>& b, Where where = Where::current()) & {
    start_product(a, b, {true, where}, where);
    wait_products(0, where);
  }

  /// The same, but the product replaces what the tile had.
  template <class A, class B>
  void set_product(const SharedTile<A>& a, const SharedTile<B>& b, Where where = Where::current()) & {
    start_product(a, b, {false, where}, where);
    wait_products(0, where);
  }

  /// The same with `f16`, `bf16` or `f32` from registers, such as an earlier product.
  template <class A>
  void add_product(const RegisterTile<A>& a, const SharedTile<A>& b, Where where = Where::current()) & {
    start_product(RegisterFactor<A>(a, where), b, {true, where}, where);
    wait_products(0, where);
  }

  /// Starts `add_product`, or `set_product` unless it `adds`. Until `wait_products`, only further products may use this
  /// tile, and nothing may change the factors.
  template <class A, class B>
  void start_product(const SharedTile<A>& a, const SharedTile<B>& b, const detail::Operand<bool>& adds = true,
                     Where where = Where::current()) & {
    matrix_.start_product(&a.matrix(), nullptr, b.matrix(), adds, where);
  }

  template <class A>
  void start_product(const RegisterFactor<A>& a, const SharedTile<A>& b, const detail::Operand<bool>& adds = true,
                     Where where = Where::current()) & {
    matrix_.start_product(nullptr, &a.matrix(), b.matrix(), adds, where);
  }

  /// The tile of `function(x)` for each element `x`.
  template <class F>
  auto map(F function, Where where = Where::current()) const {
    return mapped(function, where, std::index_sequence<0>{}, *this);
  }

  /// The same on the elements of two or three tiles. One with a single column stands for that column repeated.
  template <class U, class F>
  auto map(const RegisterTile<U>& second, F function, Where where = Where::current()) const {
    return mapped(function, where, std::index_sequence<0, 1>{}, *this, second);
  }

  template <class U, class V, class F>
  auto map(const RegisterTile<U>& second, const RegisterTile<V>& third, F function,
           Where where = Where::current()) const {
    return mapped(function, where, std::index_sequence<0, 1, 2>{}, *this, second, third);
  }

  /// Each element as `cast<U>` gives it.
  template <class U>
  RegisterTile<U> as(Where where = Where::current()) const {
    const auto convert = [&](auto x) { return detail::trace::convert(x[0], detail::type_of<U>, where); };
    return {{}, detail::RegisterMatrix::map(dtype_of<U>, {&matrix_}, convert, where)};
  }

  /// The single column that has each row combined by `combine(x, y)`, which is associative and commutative.
  template <class F>
  RegisterTile reduce_rows(F combine, Where where = Where::current()) const {
    const auto on_handles = [&](auto x) {
      return detail::handle_as<T>(combine(Val<T>(detail::Adopt{}, {x[0]}), Val<T>(detail::Adopt{}, {x[1]})), where);
    };
    return {{}, matrix_.reduce_rows(on_handles, where)};
  }

  /// Tiles of this shape in which each element is the number of its row, or of its column.
  RegisterTile<u32> row_indices(Where where = Where::current()) const { return {{}, matrix_.indices(true, where)}; }
  RegisterTile<u32> column_indices(Where where = Where::current()) const { return {{}, matrix_.indices(false, where)}; }

  /// The elements that this unit holds. Element `i` is at the row and column `held_origin()` plus `held_offset(i)`.
  u32 held_count() const { return static_cast<u32>(matrix_.variables.size()); }
  std::array<Val<u32>, 2> held_origin(Where where = Where::current()) const { return matrix_.origin(where); }
  std::array<u32, 2> held_offset(u32 i) const { return matrix_.offset(i); }
  Val<T> held(u32 i, Where where = Where::current()) const {
    return {detail::Adopt{}, {detail::trace::read(matrix_.variables.at(i), where)}};
  }
  void set_held(u32 i, const detail::Operand<T>& value) & {
    detail::trace::assign(matrix_.variables.at(i), value.handles[0], value.where);
  }

  /// A copy of the `count` columns from `index * count` on.
  RegisterTile column_block(u32 index, u32 count, Where where = Where::current()) const {
    return {{}, matrix_.column_block(index, count, where)};
  }

  /// Moves the tile from or to a view with any strides, whose last two axes are its rows and columns. What lies outside
  /// the view is loaded as zero and is not stored.
  void load(const View<T>& view, const detail::Indices& corner) & { matrix_.load(view.handle(), corner); }
  void store(View<T>& view, const detail::Indices& corner) const { matrix_.store(view.handle(), corner); }

  /// Moves the tile from or to a shared one of the same shape. A store waits for the team before and after.
  void load(const SharedTile<T>& tile, Where where = Where::current()) & { matrix_.load(tile.matrix(), where); }
  void store(const SharedTile<T>& tile, Where where = Where::current()) const { matrix_.store(tile.matrix(), where); }

  /// For code that extends the DSL.
  const detail::RegisterMatrix& matrix() const { return matrix_; }

 private:
  template <class F, usize... I, class... U>
  static auto mapped(F& function, Where where, std::index_sequence<I...>, const RegisterTile<U>&... tiles) {
    using Given = std::invoke_result_t<F&, Val<U>...>;
    static_assert(detail::Traced<Given>, "ruda: the function of map gives a traced value for each element");
    using R = detail::ValueOf<Given>;
    const auto on_handles = [&](std::span<const detail::Handle> x) {
      return detail::handle_as<R>(function(Val<U>(detail::Adopt{}, {x[I]})...), where);
    };
    return RegisterTile<R>({}, detail::RegisterMatrix::map(dtype_of<R>, {&tiles.matrix()...}, on_handles, where));
  }

  detail::RegisterMatrix matrix_;
};

}  // namespace ruda
