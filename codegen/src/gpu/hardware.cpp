#include "hardware.hpp"

#include <algorithm>

#include "../features.hpp"
#include "support/format.hpp"

namespace ruda::codegen::gpu {
namespace {

using detail::format;
using ir::Op;

std::string fence_text(const ir::Inst& fence) {
  const auto scope = fence.attr<ir::Scope>(ir::Attr::scope);
  return format("fence.{}.{};", fence.attr<ir::Order>(ir::Attr::order) == ir::Order::seq_cst ? "sc" : "acq_rel",
                scope == ir::Scope::device   ? "gpu"
                : scope == ir::Scope::group  ? "cta"
                : scope == ir::Scope::system ? "sys"
                                             : "cluster");
}

/// The driver gives each cooperative launch a counter, 4 bytes after the address in two environment registers. One unit
/// of each group adds to it, so that the sum of a round is 2^31, and waits for the top bit to flip.
void sync_grid(llvm::IRBuilder<>& builder) {
  using namespace llvm::Intrinsic;
  const auto read = [&](ID special) { return builder.CreateIntrinsic(special, {}); };
  const auto is_first = [&](ID x, ID y, ID z) {
    return builder.CreateIsNull(builder.CreateOr({read(x), read(y), read(z)}));
  };
  Value* groups =
      builder.CreateMul(builder.CreateMul(read(nvvm_read_ptx_sreg_nctaid_x), read(nvvm_read_ptx_sreg_nctaid_y)),
                        read(nvvm_read_ptx_sreg_nctaid_z));
  Value* share =
      builder.CreateSelect(is_first(nvvm_read_ptx_sreg_ctaid_x, nvvm_read_ptx_sreg_ctaid_y, nvvm_read_ptx_sreg_ctaid_z),
                           builder.CreateSub(builder.getInt32((1U << 31) + 1), groups), builder.getInt32(1));
  Assembly code(builder);
  const std::string leads =
      code.in(is_first(nvvm_read_ptx_sreg_tid_x, nvvm_read_ptx_sreg_tid_y, nvvm_read_ptx_sreg_tid_z));
  builder.CreateIntrinsic(nvvm_barrier_cta_sync_aligned_all, {builder.getInt32(0)});
  code.emit(
      format("{{ .reg .b64 place; .reg .b32 low, high, before, now; .reg .pred waits;\n"
             "\t@!{} bra passed;\n"
             "\tmov.u32 high, %envreg1; mov.u32 low, %envreg2; mov.b64 place, {{low, high}};\n"
             "\tatom.add.release.gpu.u32 before, [place+4], {};\n"
             "again:\n"
             "\tld.acquire.gpu.u32 now, [place+4]; xor.b32 now, now, before; setp.ge.s32 waits, now, 0;\n"
             "\t@waits bra again;\n"
             "passed: }}",
             leads, code.in(share)));
  builder.CreateIntrinsic(nvvm_barrier_cta_sync_aligned_all, {builder.getInt32(0)});
}

}  // namespace

std::string ptx_name(DType dtype) {
  return is_signed_integer(dtype) ? format("s{}", 8 * size_of(dtype)) : std::string(name_of(dtype));
}

Value* emit(const Workspace& work, const HardwareCall& call) {
  Assembly code(work.builder);
  const u64 count = call.inst.attr(ir::Attr::count);
  std::string text;
  switch (call.inst.op) {
    case Op::ptx: return emit_inline_ptx(work, call);
    case Op::ptx_module: return emit_ptx_module(work, call);
    case Op::barrier_init:
    case Op::barrier_arrive:
    case Op::barrier_expect:
    case Op::barrier_arrive_copies:
    case Op::barrier_test:
    case Op::barrier_wait: return emit_barrier(work, call);
    case Op::mma:
    case Op::ldmatrix:
    case Op::stmatrix:
    case Op::descriptor:
    case Op::wgmma: return emit_matrix(work, call);
    case Op::sync_grid: sync_grid(work.builder); return nullptr;
    case Op::fence: text = fence_text(call.inst); break;
    case Op::fence_async:
      text = call.inst.attr<ir::Scope>(ir::Attr::scope) == ir::Scope::group ? "fence.proxy.async.shared::cta;"
                                                                            : "fence.proxy.async;";
      break;
    case Op::named_sync:
    case Op::named_arrive:
      text = format("barrier.{} {}, {};", call.inst.op == Op::named_sync ? "sync" : "arrive", code.in(call.operands[0]),
                    work.function[call.inst.operands[1]].attr(ir::Attr::bits));
      break;
    case Op::cluster_arrive:
      text = call.inst.attr<ir::Scope>(ir::Attr::scope) == ir::Scope::group
                 ? "fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;"
                 : "barrier.cluster.arrive.release;";
      break;
    case Op::cluster_wait: text = "barrier.cluster.wait.acquire;"; break;
    case Op::wait_for_previous: text = "griddepcontrol.wait;"; break;
    case Op::allow_next: text = "griddepcontrol.launch_dependents;"; break;
    case Op::lower_registers: text = format("setmaxnreg.dec.sync.aligned.u32 {};", count); break;
    case Op::raise_registers: text = format("setmaxnreg.inc.sync.aligned.u32 {};", count); break;
    case Op::prefetch: {
      const ir::Inst* hint = ir::find_derivation(work.function, call.inst.operands[0], Op::hinted);
      const bool skips_l1 = hint != nullptr && hint->attr<ir::Cache>(ir::Attr::cache) == ir::Cache::l2_only;
      text = format("prefetch.global.{} [{}];", skips_l1 ? "L2" : "L1", code.in(call.operands[0]));
      break;
    }
    case Op::copy_commit: text = "cp.async.commit_group;"; break;
    case Op::copy_wait: text = format("cp.async.wait_group {};", count); break;
    case Op::bulk_commit: text = "cp.async.bulk.commit_group;"; break;
    case Op::bulk_wait:
      text = format("cp.async.bulk.wait_group{} {};",
                    call.inst.attr<ir::Until>(ir::Attr::until) == ir::Until::done ? "" : ".read", count);
      break;
    case Op::wgmma_fence: text = "wgmma.fence.sync.aligned;"; break;
    case Op::wgmma_commit: text = "wgmma.commit_group.sync.aligned;"; break;
    case Op::wgmma_wait: text = format("wgmma.wait_group.sync.aligned {};", count); break;
    default: emit_copy(work, call); return nullptr;
  }
  code.emit(text);
  return nullptr;
}

/// Shared memory must outlive the copies that use it, and a launch must not end before the one that it follows.
void finish_unit(const Workspace& work) {
  const std::vector<ir::Id> compiled = compiled_for(work.function, work.options.target);
  const auto uses = [&](Op op) {
    return std::ranges::any_of(compiled, [&](ir::Id id) { return work.function[id].op == op; });
  };
  if (uses(Op::copy_async)) Assembly(work.builder).emit("cp.async.wait_all;");
  if (uses(Op::bulk_store)) Assembly(work.builder).emit("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
  if (work.footprint.waits_for_previous && work.options.target.has(ir::Feature::dependent_launch)) {
    Assembly(work.builder).emit("griddepcontrol.wait;");
  }
}

}  // namespace ruda::codegen::gpu
