
#include "lowering.hpp"

namespace ruda::codegen {
namespace {

using ir::Combine;
using ir::Op;
using ir::Shuffle;

bool is_full(const Value* mask) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  return constant != nullptr && constant->isAllOnesValue();
}

Op op_of(Combine with) {
  return std::array{Op::add, Op::mul, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor}.at(
      static_cast<usize>(with));
}

/// The instruction that reduces 32-bit integers in one step, from sm_80 on.
llvm::Intrinsic::ID redux_of(Combine with, bool is_signed) {
  using namespace llvm::Intrinsic;
  const std::array<ID, 7> ids{nvvm_redux_sync_add,
                              not_intrinsic,
                              is_signed ? nvvm_redux_sync_min : nvvm_redux_sync_umin,
                              is_signed ? nvvm_redux_sync_max : nvvm_redux_sync_umax,
                              nvvm_redux_sync_and,
                              nvvm_redux_sync_or,
                              nvvm_redux_sync_xor};
  return ids.at(static_cast<usize>(with));
}

}  // namespace

/// The lanes that exist in this plane.
Value* Lowering::all_lanes() {
  Value* all = builder_.getInt32(~u32{0});
  if (known_units() != 0 && known_units() % abi::plane_size == 0) return all;
  Value* first = builder_.CreateMul(position(Op::plane_pos), builder_.getInt32(abi::plane_size));
  return builder_.CreateNot(shift(Op::shl, false, all, builder_.CreateSub(position(Op::group_dim), first)));
}

Value* Lowering::plane_op(const ir::Inst& inst) {
  if (inst.op == Op::plane_ballot) {
    // A kernel asks so which lanes take part. Where all do, its code for any other case folds away.
    return is_full(mask_) && is_full(operand(inst, 0)) ? mask_ : machine_->ballot(mask_, operand(inst, 0));
  }
  if (inst.op != Op::plane_shuffle) return combine(inst);
  return shuffle(inst.attr<Shuffle>(ir::Attr::shuffle), operand(inst, 0), operand(inst, 1));
}

/// Applies `move` to each 32 bits of a value of any type.
Value* Lowering::shuffle_words(Value* x, llvm::function_ref<Value*(Value*)> move) {
  llvm::Type* type = x->getType();
  llvm::Type* word = builder_.getInt32Ty();
  const auto bits = static_cast<unsigned>(type->getPrimitiveSizeInBits());
  const auto move_lane = [&](llvm::ArrayRef<Value*> lane) { return shuffle_words(lane[0], move); };
  if (type == word) return move(x);
  if (bits % 32 == 0 && !type->isIntOrIntVectorTy(1)) {
    Value* words = builder_.CreateBitCast(x, bits == 32 ? word : llvm::FixedVectorType::get(word, bits / 32));
    return builder_.CreateBitCast(for_each_lane(words, move_lane), type);
  }
  return type->isVectorTy() ? for_each_lane(x, move_lane)
                            : builder_.CreateTrunc(move(builder_.CreateZExt(x, word)), type);
}

Value* Lowering::shuffle(Shuffle mode, Value* x, Value* operand) {
  Value* own = position(Op::unit_pos_plane);
  Value* size = builder_.getInt32(abi::plane_size);
  // The hardware looks at five bits, so a greater distance must become one that stays in this lane.
  operand = mode == Shuffle::index
                ? builder_.CreateURem(operand, size)
                : builder_.CreateSelect(builder_.CreateICmpULT(operand, size), operand, builder_.getInt32(0));
  Value* source = operand;
  if (mode == Shuffle::butterfly) source = builder_.CreateXor(own, operand);
  if (mode == Shuffle::up) source = builder_.CreateSub(own, operand);
  if (mode == Shuffle::down) source = builder_.CreateAdd(own, operand);
  Value* takes_part = builder_.CreateTrunc(shift(Op::shr, false, mask_, source), builder_.getInt1Ty());
  source = builder_.CreateSelect(takes_part, source, own);
  const bool is_regular = is_full(mask_);
  return shuffle_words(x, [&](Value* bits) {
    return machine_->shuffle(is_regular ? mode : Shuffle::index, mask_, bits, is_regular ? operand : source, source);
  });
}

Value* Lowering::identity(Combine with, ir::Type type) {
  const DType wide = is_float(type.dtype) ? DType::f32 : type.dtype;
  llvm::Type* lanes = type_of(ir::Type::of(wide, type.lanes));
  if (is_float(wide)) {
    Value* value = with == Combine::min || with == Combine::max
                       ? llvm::ConstantFP::getInfinity(lanes, with == Combine::max)
                       : llvm::ConstantFP::get(lanes, with == Combine::mul ? 1 : 0);
    return convert(value, wide, type.dtype);
  }
  const unsigned width = lanes->getScalarSizeInBits();
  const llvm::APInt highest =
      is_signed_integer(wide) ? llvm::APInt::getSignedMaxValue(width) : llvm::APInt::getMaxValue(width);
  switch (with) {
    case Combine::min: return llvm::ConstantInt::get(lanes, highest);
    case Combine::max: return llvm::ConstantInt::get(lanes, ~highest);
    case Combine::bit_and: return llvm::Constant::getAllOnesValue(lanes);
    default: return llvm::ConstantInt::get(lanes, with == Combine::mul ? 1 : 0);
  }
}

/// Doubles a block of lanes five times. Each lane holds its block's total and takes the neighbouring block's from any
/// lane there, so missing lanes change neither the method nor the order.
Value* Lowering::combine(const ir::Inst& inst) {
  const auto with = inst.attr<Combine>(ir::Attr::combine);
  const DType dtype = inst.type.dtype;
  const bool scans = inst.op == Op::plane_scan;
  Value* total = operand(inst, 0);
  const auto redux = redux_of(with, is_signed_integer(dtype));
  if (!scans && options_.target.sm >= 80 && total->getType()->isIntegerTy(32) &&
      redux != llvm::Intrinsic::not_intrinsic) {
    return builder_.CreateIntrinsic(redux, {total, mask_});
  }

  Value* own = position(Op::unit_pos_plane);
  Value* prefix = inst.attr<ir::Scan>(ir::Attr::scan) == ir::Scan::exclusive ? identity(with, inst.type) : total;
  for (u32 block = 1; block < abi::plane_size; block *= 2) {
    Value* exists = builder_.getTrue();
    Value* neighbour = nullptr;
    if (is_full(mask_)) {
      neighbour = shuffle(Shuffle::butterfly, total, builder_.getInt32(block));
    } else {
      Value* start = builder_.CreateAnd(builder_.CreateXor(own, block), ~(block - 1));
      Value* lanes = builder_.CreateAnd(mask_, builder_.CreateShl(builder_.getInt32((1U << block) - 1), start));
      exists = builder_.CreateIsNotNull(lanes);
      neighbour = shuffle(Shuffle::index, total, integer_arithmetic(Op::countr_zero, false, lanes));
    }
    if (scans) {
      Value* precedes = builder_.CreateAnd(exists, builder_.CreateIsNotNull(builder_.CreateAnd(own, block)));
      prefix = builder_.CreateSelect(precedes, arithmetic(op_of(with), dtype, {neighbour, prefix}), prefix);
    }
    total = builder_.CreateSelect(exists, arithmetic(op_of(with), dtype, {neighbour, total}), total);
  }
  return scans ? prefix : total;
}

}  // namespace ruda::codegen
