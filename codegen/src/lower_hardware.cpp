#include <limits>

#include "lowering.hpp"

// What the hardware's instructions share on both devices: finding their places and checking them. One that fails its
// check is left out, but never so that a unit which waits for it would hang.
namespace ruda::codegen {
namespace {

using abi::Fault;
using abi::FaultCode;
using ir::Op;

/// These need their whole plane, so a lane cannot stay away.
bool is_collective(Op op) { return op == Op::ldmatrix || op == Op::stmatrix || op == Op::descriptor; }

}  // namespace

/// Reports the group or the mask `given` unless it `is_valid`, which it returns.
Value* Lowering::check_group(ir::Id id, Value* is_valid, Value* given, Fault fault) {
  when(builder_.CreateNot(is_valid), [&] {
    report(site_of(id),
           {builder_.CreateZExt(given, builder_.getInt64Ty()), builder_.getInt64(function_.bounds.cluster_size()),
            builder_.getInt64(FaultCode{fault}.pack())});
    return nullptr;
  });
  return is_valid;
}

void Lowering::derive_memory(ir::Id id) {
  const ir::Inst& inst = function_[id];
  Memory memory = memories_.at(inst.operands[0]);
  if (inst.op == Op::remote) {
    Value* group = operand(inst, 1);
    if (variant_.checked) {
      Value* exists = check_group(id, builder_.CreateICmpULT(group, position(Op::cluster_dim)), group);
      group = builder_.CreateSelect(exists, group, position(Op::group_pos_cluster));
      memory.extents[0] = builder_.CreateSelect(exists, memory.extents[0], builder_.getInt64(0));
    }
    memory.base = machine_->remote(memory.base, group);
  }
  memories_[id] = std::move(memory);
}

/// Reports the first thing that is wrong with a place, and returns whether nothing is.
Value* Lowering::check_place(const HardwareCall& call, const ir::Place& place) {
  const ir::Inst& declared = function_[call.inst.operands[place.operand]];
  const Memory& memory = memories_.at(call.inst.operands[place.operand]);
  const usize last = declared.type.rank - 1U;
  const auto index = [&](usize axis) { return operand(call.inst, place.operand + 1 + axis); };
  Value* element_bytes = builder_.getInt64(declared.type.bytes());
  const auto is_multiple = [&](Value* bytes) {
    return builder_.CreateIsNull(builder_.CreateAnd(bytes, place.alignment - 1));
  };

  Value* is_valid = builder_.getTrue();
  std::array<Value*, 3> failure{};
  // A later demand takes precedence in the report.
  const auto demand = [&](Value* holds, Fault fault, usize axis, Value* length) {
    const std::array<Value*, 3> own{index(axis), length,
                                    builder_.getInt64(FaultCode{fault, place.operand, axis}.pack())};
    for (usize i = 0; i < own.size(); ++i) {
      failure[i] = failure[i] == nullptr ? own[i] : builder_.CreateSelect(holds, failure[i], own[i]);
    }
    is_valid = builder_.CreateAnd(holds, is_valid);
  };

  if (declared.op == Op::tensor_map) {
    demand(is_multiple(builder_.CreateMul(index(last), element_bytes)), Fault::misaligned, last, element_bytes);
    for (usize axis = 0; place.writes && axis <= last; ++axis) {
      demand(builder_.CreateIsNotNeg(index(axis)), Fault::out_of_bounds, axis, memory.extents[axis]);
    }
  } else {
    Value* count = place.count_operand ? call.operands[*place.count_operand] : builder_.getInt64(place.elements);
    Value* is_empty = builder_.CreateIsNull(count);
    Value* is_aligned = is_multiple(builder_.CreatePtrToInt(call.operands[place.operand], builder_.getInt64Ty()));
    if (place.count_operand && call.inst.op != Op::copy_async) {
      is_aligned = builder_.CreateAnd(is_aligned, is_multiple(builder_.CreateMul(count, element_bytes)));
    }
    if (!memory.strides.empty()) {
      Value* is_dense = builder_.CreateOr(builder_.CreateICmpEQ(memory.strides[last], builder_.getInt64(1)),
                                          builder_.CreateICmpULE(count, builder_.getInt64(1)));
      is_aligned = builder_.CreateAnd(is_aligned, is_dense);
    }
    if (call.inst.op == Op::copy_async) is_aligned = builder_.CreateOr(is_aligned, is_empty);
    demand(is_aligned, Fault::misaligned, last, count);
    for (usize axis = last + 1; axis-- > 0;) {
      Value* further = axis == last ? builder_.CreateSub(count, builder_.getInt64(1)) : builder_.getInt64(0);
      Value* room = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, memory.extents[axis], further);
      demand(builder_.CreateOr(builder_.CreateICmpULT(index(axis), room), is_empty), Fault::out_of_bounds, axis,
             memory.extents[axis]);
    }
  }
  when(builder_.CreateNot(is_valid), [&] {
    report(site_of(call.id), failure);
    return nullptr;
  });
  return is_valid;
}

Value* Lowering::checked_call(HardwareCall& call) {
  const ir::Inst& inst = call.inst;
  Value* all_valid = builder_.getTrue();
  Value* last_valid = nullptr;
  for (const ir::Place& place : call.places) {
    last_valid = check_place(call, place);
    all_valid = builder_.CreateAnd(last_valid, all_valid);
  }
  if (is_collective(inst.op)) {
    Value* start = memories_.at(function_.root_of(inst.operands[0])).base;
    call.operands[0] = builder_.CreateSelect(all_valid, call.operands[0], start);
    return machine_->hardware(call);
  }
  if (inst.op == Op::bulk_load) {
    Value*& mask = call.operands.back();
    Value* existing = builder_.CreateAnd(mask, (1U << function_.bounds.cluster_size()) - 1);
    check_group(call.id, builder_.CreateICmpEQ(existing, mask), mask);
    mask = existing;
    if (!function_[inst.operands[call.places[1].operand]].type.is_global()) {
      Value* group = operand(*ir::find_derivation(function_, inst.operands[0], Op::remote), 1);
      Value* is_another = builder_.CreateICmpNE(group, position(Op::group_pos_cluster));
      all_valid = builder_.CreateAnd(all_valid, check_group(call.id, is_another, group, Fault::own_group));
    }
    when(builder_.CreateAnd(builder_.CreateNot(all_valid), last_valid), [&] {
      HardwareCall dropped = call;
      dropped.is_dropped = true;
      return machine_->hardware(dropped);
    });
  }
  return when(all_valid, [&] { return machine_->hardware(call); },
              inst.op == Op::barrier_test ? builder_.getTrue() : nullptr);
}

/// A `wgmma` uses its variables until it is waited for, but to LLVM it is over at once.
void Lowering::pin_matrix_vars() {
  for (const ir::Id var : visible_matrix_vars_) machine_->pin(llvm::cast<llvm::AllocaInst>(values_[var]));
}

Value* Lowering::hardware(ir::Id id) {
  const ir::Inst& inst = function_[id];
  if (inst.op == Op::target_has)
    return builder_.getInt1(options_.target.has(inst.attr<ir::Feature>(ir::Attr::feature)));
  // On the CPU, launches never overlap, and only the checker cares where they might.
  const bool orders_launches = inst.op == Op::wait_for_previous || inst.op == Op::allow_next;
  if (orders_launches && !options_.target.is_gpu() && options_.probes == Probes::none) return nullptr;

  HardwareCall call{id, inst, ir::places_of(function_, inst), {}, inst.type.is_value() ? type_of(inst.type) : nullptr};
  for (const ir::Id operand : inst.operands) call.operands.push_back(values_[operand]);
  for (const ir::Place& place : call.places) {
    const ir::Id memory = inst.operands[place.operand];
    const auto indices = std::span(inst.operands).subspan(place.operand + 1, function_[memory].type.rank);
    Value*& address = call.operands[place.operand];
    address = memories_.at(memory).base;
    if (function_[memory].op != Op::tensor_map) {
      address = address_of(memory, indices);
      // The place may lie outside its memory, which `address_of` rules out for LLVM.
      if (auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(address)) step->dropPoisonGeneratingFlags();
      continue;
    }
    // No tensor reaches as far as the coordinates do, so a box that is moved to their limit stays outside.
    constexpr i64 limit = std::numeric_limits<i32>::max() - 1023;
    for (Value*& index : std::span(call.operands).subspan(place.operand + 1, indices.size())) {
      index = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, index, builder_.getInt64(limit));
      index = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, index, builder_.getInt64(static_cast<u64>(-limit)));
      index = builder_.CreateTrunc(index, builder_.getInt32Ty());
    }
  }
  if (inst.op == Op::address) {
    return builder_.CreatePtrToInt(builder_.CreateAddrSpaceCast(call.operands[0], builder_.getPtrTy()), call.result);
  }
  if (inst.op == Op::copy_async) {
    Value*& count = call.operands.back();
    count = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, count, builder_.getInt64(inst.attr(ir::Attr::count)));
  }

  if (inst.op == Op::wgmma_fence) pin_matrix_vars();
  // In a kernel with no products, ptxas takes these for a serialised pipeline.
  const bool is_batching = options_.target.is_gpu() && (inst.op == Op::wgmma_commit || inst.op == Op::wgmma_wait);
  if (is_batching && std::ranges::count(function_.insts, Op::wgmma, &ir::Inst::op) == 0) return nullptr;
  const bool checks = variant_.checked && !call.places.empty() && inst.op != Op::prefetch;
  Value* result = checks ? checked_call(call) : machine_->hardware(call);
  if (inst.op == Op::wgmma_wait) pin_matrix_vars();
  return result;
}

}  // namespace ruda::codegen
