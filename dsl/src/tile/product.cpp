#include <algorithm>
#include <optional>

#include <ruda/dsl/tensor_cores.hpp>
#include <ruda/ir/hardware.hpp>

#include "tile/layout.hpp"

namespace ruda::detail {
namespace {

using namespace tile;
using ir::Op;

/// One instruction takes this many bytes along K.
constexpr u32 depth_bytes = 32;

/// A factor in shared memory as lines along K: the rows of A, or the columns of B.
struct Factor {
  const SharedMatrix& tile;
  bool is_k_contiguous;

  MatrixDescriptor descriptor() const {
    const u32 row_bytes = ir::row_bytes(tile.swizzle);
    const u32 last =
        plain_offset(tile, tile.stored_rows, tile.stored_columns - 1) / panel_width(tile) * panel_width(tile);
    return {{load_plain(tile, 0), {}},
            {.elements = last,
             .leading_bytes = is_k_contiguous ? chunk_bytes : tile.panel_rows * row_bytes,
             .stride_bytes = 8 * row_bytes,
             .swizzle = tile.swizzle,
             .transpose = is_k_contiguous ? Transpose::no : Transpose::yes}};
  }

  u32 bytes_to(u32 line, u32 k) const {
    return plain_offset(tile, is_k_contiguous ? line : k, is_k_contiguous ? k : line) * bytes_of(tile.dtype);
  }

  Handle load_matrices(const Place& rows, u32 count) const {
    return trace::emit(Op::ldmatrix, ir::Type::of(tile.dtype, 4 * count / bytes_of(tile.dtype)), rows.operands, {},
                       {is_k_contiguous ? 0U : 1U});
  }
};

class TileProduct {
 public:
  TileProduct(const RegisterMatrix& sums, const SharedMatrix* a, const FactorMatrix* a_registers, const SharedMatrix& b)
      : sums_(sums),
        a_(a),
        a_registers_(a_registers),
        b_{b, b.is_transposed},
        a_dtype_(a != nullptr ? a->dtype : a_registers->dtype),
        step_(depth_bytes / bytes_of(b.dtype)) {
    check(a != nullptr ? a->rows() : a_registers->rows, a != nullptr ? a->columns() : a_registers->columns);
  }

  void by_wgmma(const Val<bool>& adds) const {
    const MatrixDescriptor b = b_.descriptor();
    std::vector<LeftFactor> lefts;
    std::optional<MatrixDescriptor> a;
    if (a_ != nullptr) a = shared_a().descriptor();
    for (u32 k = 0; k < depth(); k += step_) {
      for (u32 row = 0; row < sums_.rows; row += team_rows) {
        lefts.push_back(a ? LeftFactor(a->advanced(shared_a().bytes_to(row, k)))
                          : LeftFactor(a_registers_->fragments_at(row, k), a_dtype_));
      }
    }
    wgmma_fence();
    auto left = lefts.begin();
    for (u32 k = 0; k < depth(); k += step_) {
      for (u32 row = 0; row < sums_.rows; row += team_rows) {
        trace::wgmma(sums_at(row, 0, sums_.block_size()), *left++, b.advanced(b_.bytes_to(0, k)),
                     Condition(k != 0 ? Val<bool>(true) : adds).handle, {});
      }
    }
    wgmma_commit();
  }

  void by_mma_sync() const {
    for (u32 k = 0; k < depth(); k += step_) {
      std::vector<Handle> lefts;
      for (u32 row = 0; row < sums_.rows; row += team_rows) {
        lefts.push_back(a_ == nullptr
                            ? a_registers_->fragments_at(row, k)
                            : shared_a().load_matrices(
                                  matrix_rows(*a_, shared_a().is_k_contiguous, plane_row(), row, k, false), 4));
      }
      for (u32 column = 0; column < sums_.columns; column += 16) {
        const u32 blocks = std::min(sums_.columns - column, 16U) / 8;
        const Handle rights =
            b_.load_matrices(matrix_rows(b_.tile, b_.is_k_contiguous, 0, column, k, true, blocks), 2 * blocks);
        for (u32 block = 0; block < blocks; ++block) {
          for (u32 i = 0; i < lefts.size(); ++i) {
            multiply(lefts[i], words_of(rights, 2 * block, 2, b_.tile.dtype),
                     sums_at(i * team_rows, column + 8 * block, 4));
          }
        }
      }
    }
  }

 private:
  u32 depth() const { return b_.tile.rows(); }
  Factor shared_a() const { return {*a_, !a_->is_transposed}; }

  std::span<const Handle> sums_at(u32 row, u32 column, u32 count) const {
    return std::span(sums_.variables).subspan(row / team_rows * sums_.block_size() + column / 2, count);
  }

  void multiply(Handle a, Handle b, std::span<const Handle> sums) const {
    const ir::Type type = ir::Type::of(sums_.dtype, sums.size());
    const Handle result = trace::emit(Op::mma, type, {a, b, trace::vector(type, sums, {})}, {});
    for (usize i = 0; i < sums.size(); ++i) trace::assign(sums[i], trace::extract(result, i, {}), {});
  }

  void check(u32 a_rows, u32 a_columns) const {
    const auto refuse = [&](const std::string& why) {
      trace::refuse(format("add_product: cannot add [{}, {}] of {} times [{}, {}] of {} to [{}, {}] of {}: {}", a_rows,
                           a_columns, name_of(a_dtype_), depth(), b_.tile.columns(), name_of(b_.tile.dtype), sums_.rows,
                           sums_.columns, name_of(sums_.dtype), why),
                    {});
    };
    if (a_rows != sums_.rows || a_columns != depth() || b_.tile.columns() != sums_.columns) refuse("the shapes differ");
    const bool is_plain = a_dtype_ == DType::f32 && b_.tile.dtype == DType::f32;
    if (!is_plain && std::ranges::count(ir::factor_types, a_dtype_) == 0) {
      refuse("both factors are f32, or among " + join(ir::info(ir::Attr::a_type).choices));
    }
    if (sums_.dtype != (is_integer(a_dtype_) ? DType::i32 : DType::f32)) refuse("floats sum in f32, and bytes in i32");
    if (depth() % step_ != 0) refuse(format("the inner size must be a multiple of {}", step_));
    if (sums_.columns > 256) refuse("it has at most 256 columns");
    if (is_plain || size_of(a_dtype_) == 2) return;
    if (a_ == nullptr) refuse("only f16, bf16 and f32 can come from registers");
    if (!shared_a().is_k_contiguous || !b_.is_k_contiguous) {
      refuse("these types must be stored with the inner axis contiguous, so only the second tile is transposed()");
    }
  }

  const RegisterMatrix& sums_;
  const SharedMatrix* a_;
  const FactorMatrix* a_registers_;
  Factor b_;
  DType a_dtype_;
  u32 step_;
};

}  // namespace

void RegisterMatrix::start_product(const SharedMatrix* a, const FactorMatrix* a_registers, const SharedMatrix& b,
                                   const Operand<bool>& adds, Where where) const {
  const LinePin pin(where);
  const TileProduct product(*this, a, a_registers, b);
  const Val<bool> keeps(Adopt{}, {trace::read(adds.handles[0], {})});
  const auto prepare = [&] {
    if_(!keeps, [&] {
      for (const Handle sum : variables) trace::assign(sum, zero_of(dtype), {});
    });
  };
  if (b.dtype == DType::f32) {
    prepare();
    add_plain_product(*this, a, a_registers, b);
    // An empty batch keeps the count of `wait_products` right.
    if_target(Feature::wgmma, [] { wgmma_commit(); });
    return;
  }
  if_target(Feature::wgmma, [&] { product.by_wgmma(keeps); }).else_([&] {
    prepare();
    product.by_mma_sync();
  });
}

}  // namespace ruda::detail

void ruda::wait_products(u32 pending, detail::Where where) {
  const detail::LinePin pin(where);
  if_target(Feature::wgmma, [&] { wgmma_wait(pending); });
}
