#include <algorithm>

#include <ruda/ir/error.hpp>

#include "format_features.hpp"
#include "lowering.hpp"

// A vector is atomic lane by lane, as in PTX, so it is cut into the widest pieces that the machine and the alignment
// allow. No piece reaches outside its element.
namespace ruda::codegen {
namespace {

using ir::AtomicOp;

/// The most bytes of floats that one instruction adds, or 0 if there is no such instruction.
usize native_add_bytes(const Target& target, ir::Type memory) {
  // A GPU adds f32 in global memory with subnormals flushed, and in shared memory without. Retrying, which is all that
  // the hardware does in shared memory anyway, gives the first result everywhere.
  if (!target.is_gpu() || (memory.dtype == DType::f32 && !memory.is_global())) return 0;
  if (memory.dtype == DType::bf16 && target.sm < 90) return 0;
  if (memory.dtype == DType::f64) return sizeof(f64);
  return memory.is_global() && adds_vectors(target) ? vector_alignment : sizeof(u32);
}

/// The same access, as one that only moves the bits.
AtomicAccess on_bits(AtomicAccess access) {
  access.dtype = detail::integer_dtype(size_of(access.dtype) * access.lanes, false);
  access.lanes = 1;
  return access;
}

}  // namespace

Value* Lowering::atomic(const ir::Inst& inst, Value* address) {
  ir::Type memory = operand_type(inst, 0);
  memory.dtype = function_.access_type(inst).dtype;
  const auto op = inst.attr<AtomicOp>(ir::Attr::atomic);
  const auto scope = inst.attr<ir::Scope>(ir::Attr::scope);
  const bool is_arithmetic = op == AtomicOp::add || op == AtomicOp::min || op == AtomicOp::max;
  const bool computes_floats = is_arithmetic && is_float(memory.dtype);
  const usize native = computes_floats && op == AtomicOp::add ? native_add_bytes(options_.target, memory) : 0;

  const bool is_aligned = !memory.is_global() || Variant::has(variant_.aligned, function_.root_of(inst.operands[0]));
  const llvm::Align align =
      llvm::commonAlignment(llvm::Align(is_aligned ? vector_alignment : size_of(memory.dtype)), memory.bytes());
  const usize bytes = std::min<usize>(align.value(), native != 0 ? native : sizeof(u64));
  // PTX has no 16-bit exchange.
  const bool retries = computes_floats ? native == 0 : is_gpu() && op == AtomicOp::exchange && bytes == 2;

  const auto count = static_cast<unsigned>(memory.bytes() / bytes);
  auto* pieces = llvm::FixedVectorType::get(builder_.getIntNTy(static_cast<unsigned>(8 * bytes)), count);
  Value* previous = llvm::PoisonValue::get(pieces);
  for (unsigned i = 0; i < count; ++i) {
    const auto piece_of = [&](usize from_end) {
      return builder_.CreateExtractElement(
          builder_.CreateBitCast(operand(inst, inst.operands.size() - from_end), pieces), i);
    };
    const AtomicAccess access{op,
                              inst.attr<ir::Order>(ir::Attr::order),
                              scope,
                              memory.dtype,
                              field_of(address, i * bytes),
                              op == AtomicOp::load ? nullptr : piece_of(1),
                              op == AtomicOp::compare_exchange ? piece_of(2) : nullptr,
                              bytes / size_of(memory.dtype)};
    Value* piece = retries ? atomic_by_retrying(access) : machine_->atomic(is_arithmetic ? access : on_bits(access));
    if (piece != nullptr) previous = builder_.CreateInsertElement(previous, piece, i);
  }
  return op == AtomicOp::store ? nullptr : builder_.CreateBitCast(previous, type_of(inst.type));
}

Value* Lowering::atomic_by_retrying(const AtomicAccess& access) {
  const bool flushes = access.op == AtomicOp::add && access.dtype == DType::f32;
  const auto flushed = [&](Value* x) { return flushes ? flush_subnormal(x) : x; };
  const auto number = [&](Value* bits) {
    return flushed(builder_.CreateBitCast(bits, type_of(ir::Type::of(access.dtype, access.lanes))));
  };
  const DType word = on_bits(access).dtype;
  Value* first =
      machine_->atomic({AtomicOp::load, ir::Order::relaxed, access.scope, word, access.address, nullptr, nullptr});
  Value* given = number(access.value);
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  llvm::BasicBlock* attempt = new_block("atomic.attempt");
  llvm::BasicBlock* done = new_block("atomic.done");
  builder_.CreateBr(attempt);

  builder_.SetInsertPoint(attempt);
  llvm::PHINode* expected = builder_.CreatePHI(first->getType(), 2);
  const ir::Op op = access.op == AtomicOp::add ? ir::Op::add : (access.op == AtomicOp::min ? ir::Op::min : ir::Op::max);
  Value* result =
      access.op == AtomicOp::exchange ? given : flushed(arithmetic(op, access.dtype, {number(expected), given}));
  Value* found = machine_->atomic({AtomicOp::compare_exchange, access.order, access.scope, word, access.address,
                                   builder_.CreateBitCast(result, first->getType()), expected});
  expected->addIncoming(first, before);
  expected->addIncoming(found, attempt);
  builder_.CreateCondBr(builder_.CreateICmpEQ(found, expected), done, attempt);

  builder_.SetInsertPoint(done);
  return found;
}

}  // namespace ruda::codegen
