#include <ruda/ir/hardware.hpp>

#include "tile/layout.hpp"

// Making register tiles, and computing on their elements.
namespace ruda::detail {

using namespace tile;

namespace {

Handle call_user(const RegisterMatrix::Function& function, std::span<const Handle> values) {
  const LinePin lifted({}, false);
  return function(values);
}

}  // namespace

RegisterMatrix::RegisterMatrix(DType type, u32 row_count, u32 column_count, Handle value, Where where)
    : RegisterMatrix(type, row_count, column_count) {
  constexpr u64 max_elements = u64{256} * team_size;
  if (rows == 0 || rows % team_rows != 0 || columns == 0 || (columns % 8 != 0 && columns != 1) ||
      u64{rows} * columns > max_elements) {
    trace::refuse(format("a RegisterTile has a multiple of 64 rows, 1 or a multiple of 8 columns, and at most {} "
                         "elements, not {} by {}",
                         max_elements, rows, columns),
                  where);
  }
  for (u32 i = 0; i < rows / team_rows * block_size(); ++i) variables.push_back(trace::declare_var(value, where));
}

RegisterMatrix RegisterMatrix::map(DType type, std::initializer_list<const RegisterMatrix*> tiles,
                                   const Function& function, Where where) {
  const LinePin pin(where);
  RegisterMatrix result(type, (*tiles.begin())->rows, 1);
  for (const RegisterMatrix* one : tiles) result.columns = std::max(result.columns, one->columns);
  for (const RegisterMatrix* one : tiles) {
    if (one->rows == result.rows && (one->columns == result.columns || one->columns == 1)) continue;
    pin->refuse(format("map cannot pair a tile of {} by {} with one of {} by {}", one->rows, one->columns, result.rows,
                       result.columns));
  }
  for (u32 i = 0; i < result.rows / team_rows * result.block_size(); ++i) {
    std::vector<Handle> values;
    for (const RegisterMatrix* one : tiles) {
      values.push_back(trace::read(one->variables[one->columns == result.columns ? i : row_slot(result, i)], {}));
    }
    result.variables.push_back(trace::declare_var(call_user(function, values), {}));
  }
  return result;
}

RegisterMatrix RegisterMatrix::reduce_rows(const Function& combine, Where where) const {
  const LinePin pin(where);
  if (columns == 1) return copy({});
  RegisterMatrix result(dtype, rows, 1);
  std::vector<std::vector<Handle>> held(usize{rows} / team_rows * 2);
  for (u32 i = 0; i < variables.size(); ++i) held[row_slot(*this, i)].push_back(trace::read(variables[i], {}));
  for (std::vector<Handle>& row : held) {
    // Pairs, then pairs of pairs, which keeps both the chains and a sum's error short.
    for (usize next = 0; next + 1 < row.size(); next += 2)
      row.push_back(call_user(combine, std::array{row[next], row[next + 1]}));
    Handle total = row.back();
    for (const u32 distance : {1U, 2U}) {
      const Handle other =
          trace::emit(ir::Op::plane_shuffle, ir::Type::of(dtype), {total, trace::integer(DType::u32, distance, {})}, {},
                      {static_cast<u64>(ir::Shuffle::butterfly)});
      total = call_user(combine, std::array{total, other});
    }
    result.variables.push_back(trace::declare_var(total, {}));
  }
  return result;
}

RegisterMatrix RegisterMatrix::indices(bool of_rows, Where where) const {
  const LinePin pin(where);
  RegisterMatrix result(DType::u32, rows, columns);
  const Val<u32> first = of_rows ? first_row() : first_column(*this);
  for (u32 i = 0; i < variables.size(); ++i) {
    const Val<u32> index = first + (of_rows ? row_offset(*this, i) : column_offset(*this, i));
    result.variables.push_back(trace::declare_var(index.handles()[0], {}));
  }
  return result;
}

std::array<Val<u32>, 2> RegisterMatrix::origin(Where where) const {
  const LinePin pin(where);
  return {first_row(), first_column(*this)};
}

std::array<u32, 2> RegisterMatrix::offset(u32 i) const { return {row_offset(*this, i), column_offset(*this, i)}; }

RegisterMatrix RegisterMatrix::column_block(u32 index, u32 count, Where where) const {
  if (count == 0 || count % 8 != 0 || (u64{index} + 1) * count > columns) {
    trace::refuse(format("a tile of {} columns has no column_block {} of {}, which must be a multiple of 8", columns,
                         index, count),
                  where);
  }
  RegisterMatrix result(dtype, rows, count);
  for (u32 i = 0; i < variables.size(); ++i) {
    if (column_offset(*this, i) / count == index) result.variables.push_back(trace::declare_var(variables[i], where));
  }
  return result;
}

RegisterMatrix RegisterMatrix::copy(Where where) const {
  RegisterMatrix result = *this;
  for (Handle& variable : result.variables) variable = trace::declare_var(variable, where);
  return result;
}

void RegisterMatrix::assign(const RegisterMatrix& other, Where where) const {
  if (rows != other.rows || columns != other.columns) {
    trace::refuse(
        format("a tile of {} by {} cannot be assigned one of {} by {}", rows, columns, other.rows, other.columns),
        where);
  }
  for (usize i = 0; i < variables.size(); ++i) trace::assign(variables[i], other.variables[i], where);
}

FactorMatrix::FactorMatrix(DType type, const RegisterMatrix& tile, Where where)
    : dtype(type), rows(tile.rows), columns(tile.columns) {
  const LinePin pin(where);
  if (columns % 16 != 0) pin->refuse(format("a factor in registers has a multiple of 16 columns, not {}", columns));
  const Handle zeros = trace::convert(zero_of(dtype), ir::Type::of(dtype, 8), {});
  for (usize i = 0; i < tile.variables.size(); i += 8) variables.push_back(trace::declare_var(zeros, {}));
  assign(tile, {});
}

/// The tensor cores leave 16 columns in just the order in which they take them.
void FactorMatrix::assign(const RegisterMatrix& tile, Where where) const {
  const LinePin pin(where);
  if (rows != tile.rows || columns != tile.columns) {
    pin->refuse(
        format("a factor of {} by {} cannot be assigned a tile of {} by {}", rows, columns, tile.rows, tile.columns));
  }
  for (usize i = 0; i < variables.size(); ++i) {
    const Handle values = trace::vector(ir::Type::of(tile.dtype, 8), std::span(tile.variables).subspan(8 * i, 8), {});
    trace::assign(variables[i], trace::convert(values, ir::Type::of(dtype, 8), {}), {});
  }
}

}  // namespace ruda::detail
