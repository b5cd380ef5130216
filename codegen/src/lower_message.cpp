#include <cstddef>

#include <llvm/Support/SaveAndRestore.h>

#include "lowering.hpp"

// Failures and prints go to the client's mailbox as numbers. The host turns them into text.
namespace ruda::codegen {

using abi::Failure;
using abi::Mailbox;
using abi::Status;

/// A site carries its merged group in the bits from here up.
constexpr unsigned copy_shift = 24;
static_assert(ir::max_instructions < 1U << copy_shift);

Value* Lowering::site_of(ir::Id id) const {
  return builder_.getInt32(work_.origins.empty() ? id : work_.origins[id].site | work_.origins[id].copy << copy_shift);
}

Value* Lowering::field_of(Value* base, usize offset) {
  return offset == 0 ? base : builder_.CreateConstInBoundsGEP1_64(builder_.getInt8Ty(), base, offset);
}

Value* Lowering::mailbox_of(Value* status) {
  return builder_.CreateLoad(machine_->global_pointer(), field_of(status, offsetof(Status, mailbox)));
}

/// One function serves every site. The first unit to arrive writes the failure.
llvm::Function* Lowering::define_report() {
  const llvm::IRBuilderBase::InsertPointGuard keep(builder_);
  llvm::Type* word = builder_.getInt64Ty();
  llvm::Type* half_word = builder_.getInt32Ty();
  llvm::Function* helper =
      machine_->define_helper("report_failure", {machine_->global_pointer(), word, half_word, word, word, word});
  builder_.SetInsertPoint(llvm::BasicBlock::Create(builder_.getContext(), "entry", helper));
  builder_.SetCurrentDebugLocation({});
  const llvm::SaveAndRestore<Value*> own_tag(tag_, helper->getArg(1));
  const llvm::SaveAndRestore own_copy(copy_, builder_.CreateLShr(helper->getArg(2), copy_shift));

  Value* claimed = field_of(helper->getArg(0), offsetof(Status, failure_claimed));
  Value* was_claimed = builder_.CreateAtomicRMW(llvm::AtomicRMWInst::Or, claimed, builder_.getInt32(1), {},
                                                llvm::AtomicOrdering::Monotonic);
  when(builder_.CreateIsNull(was_claimed), [&] {
    Value* failure = field_of(mailbox_of(helper->getArg(0)), offsetof(Mailbox, failure));
    const auto store = [&](Value* value, usize offset) { builder_.CreateStore(value, field_of(failure, offset)); };
    store(builder_.CreateTrunc(tag_, half_word), offsetof(Failure, tag));
    store(builder_.CreateAnd(helper->getArg(2), (1U << copy_shift) - 1), offsetof(Failure, site));
    store(position(ir::Op::group_pos), offsetof(Failure, group));
    store(builder_.CreateZExt(position(ir::Op::unit_pos), word), offsetof(Failure, unit));
    for (unsigned i = 0; i < ir::max_fail_values; ++i) {
      store(helper->getArg(3 + i), offsetof(Failure, values) + i * sizeof(u64));
    }
    return nullptr;
  });
  builder_.CreateRetVoid();
  return helper;
}

void Lowering::report(Value* site, llvm::ArrayRef<Value*> values) {
  if (report_ == nullptr) report_ = define_report();
  std::vector<Value*> args{status_, tag_, site};
  args.insert(args.end(), values.begin(), values.end());
  args.resize(3 + ir::max_fail_values, builder_.getInt64(0));
  if (!has_probes()) return machine_->call_helper(report_, args);
  when(probe_failure(site, llvm::ArrayRef(args).take_back(ir::max_fail_values)), [&] {
    machine_->call_helper(report_, args);
    return nullptr;
  });
}

void Lowering::message(ir::Id id) {
  const ir::Inst& inst = function_[id];
  std::vector<Value*> words;
  for (const ir::Id operand : inst.operands) {
    Value* value = values_[operand];
    Value* bits = builder_.CreateBitCast(value, builder_.getIntNTy(value->getType()->getScalarSizeInBits()));
    words.push_back(builder_.CreateZExt(bits, builder_.getInt64Ty()));
  }
  if (inst.op == ir::Op::fail) return report(site_of(id), words);

  words.insert(words.begin(), builder_.CreateOr(tag_, u64{id} << 32));
  const auto count = static_cast<u32>(words.size());
  Value* cursor = field_of(status_, offsetof(Status, print_cursor));
  Value* last_start = builder_.getInt32(Mailbox::print_words - count);
  // Looking first keeps the cursor from running on until it wraps.
  Value* seen = builder_.CreateLoad(builder_.getInt32Ty(), cursor, true);
  Value* start = when(builder_.CreateICmpULE(seen, last_start), [&] {
    return builder_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, cursor, builder_.getInt32(count), {},
                                    llvm::AtomicOrdering::Monotonic);
  }, seen);
  Value* fits = builder_.CreateICmpULE(start, last_start);
  when(fits, [&] {
    Value* prints = field_of(mailbox_of(status_), offsetof(Mailbox, prints));
    Value* record = builder_.CreateGEP(builder_.getInt64Ty(), prints, start);
    for (usize i = 0; i < words.size(); ++i) builder_.CreateStore(words[i], field_of(record, i * sizeof(u64)));
    return nullptr;
  });
  when(builder_.CreateNot(fits), [&] {
    return builder_.CreateStore(builder_.getInt64(1), field_of(mailbox_of(status_), offsetof(Mailbox, prints_dropped)));
  });
}

}  // namespace ruda::codegen
