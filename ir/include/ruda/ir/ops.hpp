#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include <ruda/ir/dtype.hpp>

namespace ruda::ir {

enum class Op : u8 {
#define RUDA_OP(name, ...) name,
#include <ruda/ir/ops.def>
#undef RUDA_OP
};

/// What an op does besides giving a result. It decides what may move and what may be dropped.
enum class Effect : u8 {
  pure,       ///< Nothing.
  reads,      ///< Reads its first operand. Dropped when unused.
  declares,   ///< Brings a parameter, memory or a slot into being.
  writes,     ///< Writes its first operand.
  exchanges,  ///< Trades values within a plane, so it keeps its place, but touches no memory.
  acts,       ///< Anything: atomics, barriers, messages.
  controls,   ///< Whatever its regions do.
  jumps,      ///< Leaves its region.
};

/// How the verifier types an op. `number2` is two numbers of the result's type, and so on; `logic` includes `bool`.
enum class Rule : u8 {
  // clang-format off
  nothing, param, allocation, var, constant, position32, position64,
  number1, number2, integer1, integer2, logic1, logic2, float1, float2, float3, shift, compare, select, cast, bit_cast,
  vector, splat, extract, insert, get, set, extent, slice, load, store, atomic,
  if_, for_, shuffle, ballot, combine, message, hardware,
  // clang-format on
};

/// A constant that is part of an instruction. Zero is each one's default.
enum class Attr : u8 {
  none,
  bits,        ///< A constant's bit pattern.
  count,       ///< How many: elements, registers, or batches that may still be in flight.
  dim,         ///< A `Dim`.
  axis,        ///< An axis of a view.
  lane,        ///< An element of a vector.
  offset,      ///< Bytes from the start of the indexed element.
  check,       ///< A `Check`.
  atomic,      ///< An `AtomicOp`.
  order,       ///< An `Order`.
  scope,       ///< A `Scope`.
  shuffle,     ///< A `Shuffle`.
  combine,     ///< A `Combine`.
  scan,        ///< A `Scan`.
  align,       ///< In bytes. Zero means 16.
  feature,     ///< A `Feature`.
  cache,       ///< A `Cache`.
  swizzle,     ///< A `Swizzle`.
  reduce,      ///< A `Reduce`.
  until,       ///< An `Until`.
  transposed,  ///< One bit for each matrix operand.
  leading,     ///< Bytes: a matrix descriptor's leading offset.
  stride,      ///< Bytes: a matrix descriptor's stride offset.
  a_type,      ///< An index into `factor_types`.
  b_type,
};

enum class Dim : u8 { flat, x, y, z };

/// When an access has its bounds checked: in checked launches, or in all.
enum class Check : u8 { launch, always };

enum class AtomicOp : u8 { load, store, exchange, compare_exchange, add, min, max, bit_and, bit_or, bit_xor };

/// How an atomic operation orders the accesses around it, as `std::memory_order` does.
enum class Order : u8 { relaxed, acquire, release, acq_rel, seq_cst };

/// Among whom an atomic operation is atomic.
enum class Scope : u8 { device, group, system, cluster };

enum class Shuffle : u8 { index, butterfly, up, down };
enum class Combine : u8 { add, mul, min, max, bit_and, bit_or, bit_xor };
enum class Scan : u8 { inclusive, exclusive };

/// Whether its text is code, which unlike a name or a message is part of what a kernel computes.
constexpr bool holds_ptx(Op op) { return op == Op::ptx || op == Op::ptx_module; }

/// Hardware that only some targets have. The CPU device has a model of all but `inline_ptx`.
enum class Feature : u8 {
  inline_ptx,        ///< Every GPU.
  mma,               ///< sm_80: `mma_sync` beyond 16x8x8 on `f16`.
  async_copy,        ///< sm_80.
  barriers,          ///< sm_80: barriers in shared memory.
  mma_fp8,           ///< sm_89.
  mma_wide_f64,      ///< sm_90: `mma_sync` on `f64` with 16 rows.
  stmatrix,          ///< sm_90.
  bulk_copy,         ///< sm_90, with tensor maps and barriers that count bytes.
  clusters,          ///< sm_90.
  dependent_launch,  ///< sm_90.
  wgmma,             ///< sm_90a alone.
  register_limits,   ///< sm_90a alone.
};

/// How accesses should use the caches. It never changes a result.
enum class Cache : u8 {
  normal,
  streaming,  ///< Used once, so evict it first.
  l2_only,    ///< Pass by the L1 cache.
  keep,       ///< Used again, so evict it last.
};

/// Spreads the rows of a matrix over the banks of shared memory. The name gives the bytes in a row.
enum class Swizzle : u8 { none, bytes32, bytes64, bytes128 };

/// How a bulk store combines what it brings with what is there.
enum class Reduce : u8 { none, add, min, max, bit_and, bit_or, bit_xor };

/// How far a bulk store must have come.
enum class Until : u8 { done, source_read };

inline constexpr usize max_attrs = 4;

/// An instruction's attributes, in the order of its row in the table.
using Attrs = std::array<u64, max_attrs>;

/// One row of ops.def.
struct OpInfo {
  std::string_view name;
  Effect effect;
  Rule rule;
  std::array<Attr, max_attrs> attrs;
};

struct AttrInfo {
  std::string_view name;
  std::span<const std::string_view> choices;  ///< The names of an enumeration's values. Empty for a number.
};

/// Every op's row, indexed by `Op`.
std::span<const OpInfo> op_table();

const OpInfo& info(Op op);
const AttrInfo& info(Attr attr);
std::optional<Op> find_op(std::string_view name);

}  // namespace ruda::ir
