#include "check/kernel.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include <ruda/ir/hardware.hpp>

#include "support/format.hpp"

namespace ruda::detail::check {
namespace {

using ir::Op;

struct Uses {
  bool whole = false;
  std::set<u64> lanes;
};

std::vector<Uses> find_uses(const ir::Function& function) {
  std::vector<Uses> uses(function.insts.size());
  for (const ir::Inst& inst : function.insts) {
    if (inst.op == Op::extract) {
      uses[inst.operands[0]].lanes.insert(inst.attr(ir::Attr::lane));
    } else {
      for (const ir::Id operand : inst.operands) uses[operand].whole = true;
    }
  }
  return uses;
}

AccessSite study(const ir::Function& function, const ir::Inst& access, const Uses& uses) {
  AccessSite site;
  site.root = function.root_of(access.operands[0]);
  site.space = function[site.root].type.kind;
  const auto atomic = access.attr<ir::AtomicOp>(ir::Attr::atomic);
  const bool is_used = uses.whole || !uses.lanes.empty();
  const bool only_overwrites = atomic == ir::AtomicOp::store || (atomic == ir::AtomicOp::exchange && !is_used);
  site.needs_value = access.op != Op::store && !only_overwrites;
  site.is_atomic = access.op == Op::atomic;
  if (site.is_atomic) site.reach = reach_of(access.attr<ir::Scope>(ir::Attr::scope));
  const ir::Type moved = function.access_type(access);
  if (access.op != Op::load || uses.whole || uses.lanes.empty()) {
    site.bytes.push_back({0, moved.bytes()});
  } else {
    for (const u64 lane : uses.lanes) site.bytes.push_back({lane * size_of(moved.dtype), size_of(moved.dtype)});
  }
  return site;
}

bool moves_data(Op op) {
  return op == Op::copy_async || op == Op::bulk_load || op == Op::bulk_store || op == Op::ldmatrix ||
         op == Op::stmatrix;
}

/// The model tells which bytes these touch.
AccessSite study(const ir::Function& function, const ir::Inst& inst, const ir::Place& place) {
  AccessSite site;
  site.root = function.root_of(inst.operands[place.operand]);
  site.space = function[site.root].type.kind;
  site.is_atomic = place.writes && inst.attr<ir::Reduce>(ir::Attr::reduce) != ir::Reduce::none;
  site.needs_value = !place.writes || site.is_atomic;
  site.needs_fence = !place.writes && site.space == ir::Kind::shared && inst.op != Op::ldmatrix;
  return site;
}

std::string verb_of(const ir::Inst& inst, bool writes) {
  if (inst.op == Op::atomic) return "atomic access to";
  const std::string verb = writes ? "write to" : "read of";
  return inst.is_access() ? verb : format("{}'s {}", ir::info(inst.op).name, verb);
}

}  // namespace

CheckedKernel::CheckedKernel(ProgramState source, const codegen::Variant& launched)
    : program(std::move(source)),
      variant(launched),
      accesses(program.function.insts.size()),
      needs_fibers(program.footprint.cooperates) {
  const ir::Function& function = program.function;
  const std::vector<Uses> uses = find_uses(function);
  // `steps` has the bits of all sizes and offsets, beside those of the memory's elements, at which the access may lie.
  const auto admit = [&](AccessSite site, u64 steps) {
    const ir::Type memory = function[site.root].type;
    site.can_race = memory.is_global() ? program.footprint.params[site.root].written || !variant.disjoint
                                       : memory.kind == ir::Kind::shared;
    if (site.can_race) {
      piece_shift = std::min(piece_shift, static_cast<unsigned>(std::countr_zero(steps | size_of(memory.dtype))));
    }
    return site;
  };
  for (ir::Id id = 0; id < function.insts.size(); ++id) {
    const ir::Inst& inst = function[id];
    // Any loop may be waiting for another unit, if only through a race.
    if (inst.op == Op::loop) needs_fibers = true;
    if (inst.op == Op::wait_for_previous || inst.op == Op::allow_next) needs_fibers = true;
    if (inst.op == Op::fence) has_fences = true;
    if (inst.op == Op::local) {
      local_offsets[id] = local_bytes;
      local_bytes += inst.attr(ir::Attr::count) * inst.type.bytes();
    }
    if (inst.is_access()) {
      const u64 steps = size_of(function.access_type(inst).dtype) | inst.attr(ir::Attr::offset);
      accesses[id].fill(admit(study(function, inst, uses[id]), steps));
    } else if (moves_data(inst.op)) {
      const std::vector<ir::Place> places = ir::places_of(function, inst);
      // A third place is the barrier.
      for (const ir::Place& place : std::span(places).first(std::min<usize>(places.size(), 2))) {
        accesses[id][place.writes ? 1 : 0] = admit(study(function, inst, place), 0);
      }
    } else if (inst.op == Op::wgmma) {
      accesses[id][0] = {
          .space = ir::Kind::shared, .needs_value = true, .can_race = true, .needs_fence = true, .bytes = {}};
    }
  }
}

std::string CheckedKernel::line_of(ir::Id site) const {
  const std::string line = program.function.describe(program.function[site].location);
  return line.empty() ? format("%{}", site) : line;
}

std::string CheckedKernel::describe_access(MemoryUse use) const {
  return format("{} {}", verb_of(program.function[use.site], use.writes), program.describe(use.root));
}

std::string CheckedKernel::describe_access(MemoryUse use, i64 offset) const {
  const ir::Inst& root = program.function[use.root];
  const i64 index = offset / static_cast<i64>(root.type.bytes());
  if (root.type.kind == ir::Kind::view) return format("{} at offset {}", describe_access(use), index);
  if (root.text.empty()) return format("{} at index {}", describe_access(use), index);
  return format("{}[{}]", describe_access(use), index);
}

ir::Id CheckedKernel::shared_array_at(usize offset) const {
  // For an array that starts later, the distance wraps.
  const auto distance = [offset](const auto& array) { return offset - array.second; };
  return std::ranges::min_element(program.footprint.shared_offsets, {}, distance)->first;
}

}  // namespace ruda::detail::check
