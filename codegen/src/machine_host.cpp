#include <array>
#include <cstddef>

#include "machine.hpp"

namespace ruda::codegen {
namespace {

using abi::HostGroup;
using llvm::Value;

Value* trailing_argument(const llvm::IRBuilder<>& builder, unsigned from_end) {
  const llvm::Function* function = builder.GetInsertBlock()->getParent();
  return function->getArg(static_cast<unsigned>(function->arg_size()) - from_end);
}

/// Something that stays the same while the entry runs.
llvm::LoadInst* field(llvm::IRBuilder<>& builder, Value* base, usize offset, llvm::Type* type) {
  llvm::LoadInst* load = builder.CreateLoad(type, builder.CreateConstGEP1_64(builder.getInt8Ty(), base, offset));
  load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(builder.getContext(), {}));
  return load;
}

/// Every function ends with two more arguments here: the `abi::HostGroup` and the unit's flat position in it.
class HostMachine final : public Machine {
 public:
  using Machine::Machine;

  llvm::Function* define_unit(llvm::ArrayRef<ArgumentSlot> slots) override {
    std::vector<llvm::Type*> types;
    for (const ArgumentSlot& slot : slots) types.push_back(slot.type);
    llvm::Function* unit = define_helper(work_.options.line_info ? work_.footprint.entry : "unit", types);
    // The entry has no source lines, and what is inlined into it would lose its own.
    unit->addFnAttr(work_.options.line_info ? llvm::Attribute::NoInline : llvm::Attribute::AlwaysInline);
    define_entry(unit, slots);
    return unit;
  }

  llvm::Function* define_helper(llvm::StringRef name, llvm::ArrayRef<llvm::Type*> params) override {
    std::vector<llvm::Type*> types(params.begin(), params.end());
    types.insert(types.end(), {builder_.getPtrTy(), builder_.getInt32Ty()});
    return define(name, types, llvm::Function::InternalLinkage);
  }

  void call_helper(llvm::Function* helper, llvm::ArrayRef<Value*> args) override {
    std::vector<Value*> all(args.begin(), args.end());
    all.insert(all.end(), {group(), unit()});
    builder_.CreateCall(helper, all);
  }

  llvm::PointerType* global_pointer() const override { return builder_.getPtrTy(); }

  Value* shared_base() override { return field(builder_, group(), offsetof(HostGroup, shared), builder_.getPtrTy()); }

  Value* dynamic_shared_bytes() override {
    return field(builder_, group(), offsetof(HostGroup, dynamic_shared_bytes), builder_.getInt32Ty());
  }

  Value* remote(Value* address, Value* peer) override {
    llvm::Type* word = builder_.getInt64Ty();
    Value* offset = field(builder_, builder_.CreateGEP(word, group(), peer), offsetof(HostGroup, peer_offsets), word);
    return builder_.CreateIntToPtr(builder_.CreateAdd(builder_.CreatePtrToInt(address, word), offset),
                                   builder_.getPtrTy());
  }

  // The model writes to the slot itself.
  void pin(llvm::AllocaInst*) override {}
  void finish_unit() override {}

  Value* hardware(const HardwareCall& call) override {
    llvm::BasicBlock& entry = builder_.GetInsertBlock()->getParent()->getEntryBlock();
    const auto new_slot = [&](llvm::Type* type) { return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type); };
    llvm::Type* word = builder_.getInt64Ty();
    std::vector<Value*> all = call.operands;
    if (call.result != nullptr) all.push_back(new_slot(call.result));
    Value* words = new_slot(llvm::ArrayType::get(word, all.size()));
    for (usize i = 0; i < all.size(); ++i) {
      Value* value = all[i];
      if (value->getType()->isVectorTy()) {
        value = new_slot(value->getType());
        builder_.CreateStore(all[i], value);
      }
      const unsigned width = value->getType()->isPointerTy() ? 64 : value->getType()->getScalarSizeInBits();
      Value* bits = builder_.CreateBitOrPointerCast(value, builder_.getIntNTy(width));
      builder_.CreateStore(builder_.CreateZExt(bits, word), builder_.CreateConstGEP1_64(word, words, i));
    }
    call_host_group(builder_, offsetof(HostGroup, hardware), builder_.getVoidTy(),
                    {builder_.getInt32(call.id), words, builder_.getInt32(call.is_dropped ? 1 : 0)});
    return call.result != nullptr ? builder_.CreateLoad(call.result, all.back()) : nullptr;
  }

  Value* coordinate(ir::Op op, unsigned axis, u32 limit) override {
    if (op == ir::Op::unit_pos) {
      Value* rest = unit();
      for (unsigned inner = 0; inner < axis; ++inner) rest = builder_.CreateUDiv(rest, group_dim(inner));
      return builder_.CreateURem(rest, group_dim(axis));
    }
    const usize array = op == ir::Op::group_dim   ? offsetof(HostGroup, group_dim)
                        : op == ir::Op::group_pos ? offsetof(HostGroup, group_pos)
                                                  : offsetof(HostGroup, group_count);
    llvm::LoadInst* value = field(builder_, group(), array + axis * sizeof(u32), builder_.getInt32Ty());
    value->setMetadata(llvm::LLVMContext::MD_range,
                       llvm::MDBuilder(builder_.getContext()).createRange(llvm::APInt(32, 0), llvm::APInt(32, limit)));
    return value;
  }

  void sync_group() override { call_host_group(builder_, offsetof(HostGroup, sync_group), builder_.getVoidTy(), {}); }

  void sync_plane(Value* mask) override { exchange(mask, builder_.getInt32(0), builder_.getInt32(0)); }

  Value* ballot(Value* mask, Value* condition) override {
    Value* both = exchange(mask, builder_.CreateZExt(condition, builder_.getInt32Ty()), builder_.getInt32(0));
    return builder_.CreateTrunc(builder_.CreateLShr(both, 32), builder_.getInt32Ty());
  }

  Value* shuffle(ir::Shuffle, Value* mask, Value* bits, Value*, Value* source) override {
    return builder_.CreateTrunc(exchange(mask, bits, source), builder_.getInt32Ty());
  }

  void yield() override { call_host_group(builder_, offsetof(HostGroup, yield), builder_.getVoidTy(), {}); }

  Value* atomic(const AtomicAccess& access) override {
    using enum llvm::AtomicOrdering;
    using Rmw = llvm::AtomicRMWInst;
    const auto order = std::array{Monotonic, Acquire, Release, AcquireRelease, SequentiallyConsistent}.at(
        static_cast<usize>(access.order));
    const llvm::Align align(size_of(access.dtype));
    const auto modify = [&](Rmw::BinOp op) {
      return builder_.CreateAtomicRMW(op, access.address, access.value, align, order);
    };
    const bool is_signed = is_signed_integer(access.dtype);
    switch (access.op) {
      case ir::AtomicOp::load: {
        auto* type = builder_.getIntNTy(static_cast<unsigned>(8 * align.value()));
        llvm::LoadInst* load = builder_.CreateAlignedLoad(type, access.address, align);
        load->setAtomic(order);
        return load;
      }
      case ir::AtomicOp::store:
        builder_.CreateAlignedStore(access.value, access.address, align)->setAtomic(order);
        return nullptr;
      case ir::AtomicOp::compare_exchange:
        return builder_.CreateExtractValue(
            builder_.CreateAtomicCmpXchg(access.address, access.expected, access.value, align, order,
                                         llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(order)),
            0);
      case ir::AtomicOp::exchange: return modify(Rmw::Xchg);
      case ir::AtomicOp::add: return modify(Rmw::Add);
      case ir::AtomicOp::min: return modify(is_signed ? Rmw::Min : Rmw::UMin);
      case ir::AtomicOp::max: return modify(is_signed ? Rmw::Max : Rmw::UMax);
      case ir::AtomicOp::bit_and: return modify(Rmw::And);
      case ir::AtomicOp::bit_or: return modify(Rmw::Or);
      default: return modify(Rmw::Xor);
    }
  }

 private:
  llvm::Function* define(llvm::StringRef name, llvm::ArrayRef<llvm::Type*> params,
                         llvm::Function::LinkageTypes linkage) {
    auto* type = llvm::FunctionType::get(builder_.getVoidTy(), params, false);
    llvm::Function* function = llvm::Function::Create(type, linkage, name, work_.module);
    function->setDoesNotThrow();
    // A frame larger than the guard page must not jump over it.
    function->addFnAttr("probe-stack", "inline-asm");
    return function;
  }

  /// The `abi::HostEntry`: unpacks the arguments and loops over the units.
  void define_entry(llvm::Function* unit, llvm::ArrayRef<ArgumentSlot> slots) {
    llvm::Type* position = builder_.getInt32Ty();
    llvm::Function* entry =
        define(host_entry_name, {builder_.getPtrTy(), position, position}, llvm::Function::ExternalLinkage);
    auto* start = llvm::BasicBlock::Create(builder_.getContext(), "start", entry);
    auto* loop = llvm::BasicBlock::Create(builder_.getContext(), "unit", entry);
    auto* done = llvm::BasicBlock::Create(builder_.getContext(), "done", entry);

    builder_.SetInsertPoint(start);
    Value* bytes = field(builder_, entry->getArg(0), offsetof(HostGroup, arguments), builder_.getPtrTy());
    std::vector<Value*> args;
    for (const ArgumentSlot& slot : slots) {
      args.push_back(slot.record_bytes != 0 ? builder_.CreateConstGEP1_64(builder_.getInt8Ty(), bytes, slot.offset)
                                            : field(builder_, bytes, slot.offset, slot.type));
    }
    builder_.CreateBr(loop);

    builder_.SetInsertPoint(loop);
    llvm::PHINode* current = builder_.CreatePHI(position, 2);
    args.insert(args.end(), {entry->getArg(0), current});
    builder_.CreateCall(unit, args);
    Value* next = builder_.CreateNUWAdd(current, builder_.getInt32(1));
    current->addIncoming(entry->getArg(1), start);
    current->addIncoming(next, loop);
    builder_.CreateCondBr(builder_.CreateICmpULT(next, entry->getArg(2)), loop, done);

    builder_.SetInsertPoint(done);
    builder_.CreateRetVoid();
  }

  Value* group() const { return trailing_argument(builder_, 2); }
  Value* unit() const { return trailing_argument(builder_, 1); }

  Value* group_dim(unsigned axis) {
    const u32 known = work_.options.variant.units.at(axis);
    return known != 0 ? builder_.getInt32(known) : coordinate(ir::Op::group_dim, axis, 1025);
  }

  Value* exchange(Value* mask, Value* bits, Value* source) {
    return call_host_group(builder_, offsetof(HostGroup, exchange), builder_.getInt64Ty(), {mask, bits, source});
  }
};

}  // namespace

Value* call_host_group(llvm::IRBuilder<>& builder, usize offset, llvm::Type* result, std::vector<Value*> args) {
  Value* group = trailing_argument(builder, 2);
  args.insert(args.begin(), group);
  std::vector<llvm::Type*> types;
  for (const Value* arg : args) types.push_back(arg->getType());
  return builder.CreateCall(llvm::FunctionType::get(result, types, false),
                            field(builder, group, offset, builder.getPtrTy()), args);
}

std::unique_ptr<Machine> make_host_machine(const Workspace& workspace) {
  return std::make_unique<HostMachine>(workspace);
}

}  // namespace ruda::codegen
