#include <cstddef>
#include <set>

#include "lowering.hpp"

// The calls through which host code tells the checker what it does. Without `Options::probes`, nothing is emitted.
namespace ruda::codegen {
namespace {

using abi::HostProbes;
using ir::Op;

ir::Id id_of(const ir::Function& function, const ir::Inst& inst) {
  return static_cast<ir::Id>(&inst - function.insts.data());
}

void find_assigned(const ir::Function& function, const ir::Region& region, std::set<ir::Id>& vars) {
  for (const ir::Id id : region) {
    if (function[id].op == Op::set) vars.insert(function[id].operands[0]);
    for (const ir::Region& inner : function[id].regions) find_assigned(function, inner, vars);
  }
}

bool can_make_nan(const ir::Inst& inst) {
  using enum ir::Rule;
  const ir::Rule rule = ir::info(inst.op).rule;
  return rule == number2 || rule == float1 || rule == float2 || rule == float3 || rule == combine;
}

}  // namespace

Value* Lowering::probe(usize offset, Value* site, std::vector<Value*> args, llvm::Type* result) {
  args.insert(args.begin(), site);
  return call_host_group(builder_, offsetof(abi::HostGroup, probes) + offset,
                         result != nullptr ? result : builder_.getVoidTy(), std::move(args));
}

Value* Lowering::bits_of(Value* x) {
  return builder_.CreateBitCast(x, builder_.getIntNTy(static_cast<unsigned>(x->getType()->getPrimitiveSizeInBits())));
}

void Lowering::probe_reach(ir::Id id) {
  const Op op = function_[id].op;
  if (has_probes() && (divergence_.uses_plane(id) || op == Op::sync_group || op == Op::return_ || op == Op::local)) {
    probe(offsetof(HostProbes, reach), site_of(id), {});
  }
}

/// Tells of each use of a variable that some `wgmma` has.
void Lowering::probe_variable(ir::Id id) {
  const ir::Inst& inst = function_[id];
  if (has_probes() && matrix_vars_.contains(inst.op == Op::get || inst.op == Op::set ? inst.operands[0] : id)) {
    probe(offsetof(HostProbes, reach), site_of(id), {});
  }
}

Value* Lowering::probed_access(const ir::Inst& inst, Value* address) {
  const ir::Id root = function_.root_of(inst.operands[0]);
  if (function_[root].type.kind == ir::Kind::record) return access_at(inst, address);
  llvm::Type* word = builder_.getInt64Ty();
  Value* site = site_of(id_of(function_, inst));
  Value* place = builder_.CreatePtrToInt(address, word);
  Value* base = builder_.CreatePtrToInt(memories_.at(root).base, word);
  if (inst.op != Op::atomic) {
    probe(offsetof(HostProbes, access), site, {place, base});
    Value* result = access_at(inst, address);
    if (function_[root].type.is_global()) probe_nan(inst, inst.op == Op::load ? result : values_[inst.operands.back()]);
    return result;
  }
  const auto op = inst.attr<ir::AtomicOp>(ir::Attr::atomic);
  const auto content = [&] {
    return builder_.CreateAlignedLoad(type_of(function_.access_type(inst)), address, llvm::Align(1));
  };
  Value* overwritten = op == ir::AtomicOp::store ? content() : nullptr;
  Value* result = access_at(inst, address);
  Value* found = result != nullptr ? result : overwritten;
  Value* expected = op == ir::AtomicOp::compare_exchange ? operand(inst, inst.operands.size() - 2) : found;
  const auto first_word = [&](Value* x) { return builder_.CreateZExtOrTrunc(bits_of(x), word); };
  probe(offsetof(HostProbes, atomic), site, {place, base, first_word(found), first_word(expected)});
  probe_nan(inst, content());
  return result;
}

/// The present bits of the variables that a `loop` carries from one iteration to the next.
std::vector<Value*> Lowering::probed_variables(ir::Id loop) {
  std::vector<Value*> values;
  if (!has_probes() || function_[loop].op != Op::loop) return values;
  std::set<ir::Id> vars;
  find_assigned(function_, function_[loop].regions[0], vars);
  for (const ir::Id var : vars) {
    if (var < loop) values.push_back(bits_of(builder_.CreateLoad(type_of(function_[var].type), values_[var])));
  }
  return values;
}

void Lowering::probe_repeat(ir::Id loop, llvm::ArrayRef<Value*> before, Value* repeats) {
  if (!has_probes() || function_[loop].op != Op::loop) return;
  // A unit that is leaving has changed something too: where it is.
  Value* changed = builder_.CreateNot(repeats);
  const std::vector<Value*> after = probed_variables(loop);
  for (usize i = 0; i < after.size(); ++i) {
    changed = builder_.CreateOr(changed, builder_.CreateICmpNE(before[i], after[i]));
  }
  probe(offsetof(HostProbes, repeat), site_of(loop), {builder_.CreateZExt(changed, builder_.getInt32Ty())});
}

/// Whether the client should hear of the failure.
Value* Lowering::probe_failure(Value* site, llvm::ArrayRef<Value*> values) {
  return builder_.CreateIsNotNull(probe(offsetof(HostProbes, failure), site, values, builder_.getInt32Ty()));
}

Value* Lowering::has_nan(Value* x, DType dtype) {
  if (!x->getType()->isFPOrFPVectorTy()) x = convert(x, dtype, DType::f32);
  return builder_.CreateIsNotNull(bits_of(builder_.CreateFCmpUNO(x, x)));
}

/// The `result` of an access is what its memory then holds.
void Lowering::probe_nan(const ir::Inst& inst, Value* result) {
  if (options_.probes != Probes::nans || (!inst.is_access() && !can_make_nan(inst))) return;
  const DType dtype = inst.is_access() ? function_.access_type(inst).dtype : inst.type.dtype;
  if (!is_float(dtype) && !is_storage_format(dtype)) return;
  Value* is_new = has_nan(result, dtype);
  for (usize i = 0; !inst.is_access() && i < inst.operands.size(); ++i) {
    is_new = builder_.CreateAnd(is_new, builder_.CreateNot(has_nan(operand(inst, i), operand_type(inst, i).dtype)));
  }
  when(is_new, [&] { return probe(offsetof(HostProbes, nan), site_of(id_of(function_, inst)), {}); });
}

}  // namespace ruda::codegen
