#include <ruda/codegen/detail/footprint.hpp>

#include <algorithm>

#include <ruda/codegen/variant.hpp>
#include <ruda/ir/error.hpp>
#include <ruda/ir/hardware.hpp>
#include <ruda/ir/text.hpp>

#include "merge_groups.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using namespace codegen;
using ir::Op;

usize round_up(usize value, usize multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The prefix keeps any name clear of PTX's keywords and of libdevice.
std::string entry_name(std::string_view name) {
  constexpr usize max_length = 100;
  std::string entry = "ruda_";
  for (const char c : name.substr(0, max_length)) {
    entry += (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ? c : '_';
  }
  return entry;
}

/// Whether some unit may wait for another: at a barrier, in a plane or hardware operation, or by polling an atomic.
bool has_waits(const ir::Function& function, const ir::Region& region, bool in_loop) {
  for (const ir::Id id : region) {
    const ir::Inst& inst = function[id];
    if (inst.op == Op::sync_group || inst.op == Op::sync_plane || inst.effect() == ir::Effect::exchanges) return true;
    const bool orders_launches = inst.op == Op::wait_for_previous || inst.op == Op::allow_next;
    if (ir::info(inst.op).rule == ir::Rule::hardware && inst.effect() == ir::Effect::acts && !orders_launches)
      return true;
    if (inst.op == Op::remote) return true;
    if (inst.op == Op::atomic && in_loop) return true;
    for (const ir::Region& inner : inst.regions) {
      if (has_waits(function, inner, in_loop || inst.op == Op::loop)) return true;
    }
  }
  return false;
}

bool has_op(const ir::Function& function, Op op) { return std::ranges::count(function.insts, op, &ir::Inst::op) != 0; }

/// The most aligned arrays come first, so that little is lost between them.
void lay_out_shared(const ir::Function& function, Footprint& footprint) {
  const auto alignment = [&](ir::Id id) { return std::max(function[id].attr(ir::Attr::align), vector_alignment); };
  std::vector<ir::Id> fixed;
  std::vector<ir::Id> dynamic;
  for (ir::Id id = 0; id < function.insts.size(); ++id) {
    if (function[id].op != Op::shared && function[id].op != Op::dynamic_shared) continue;
    (function[id].op == Op::shared ? fixed : dynamic).push_back(id);
    footprint.shared_alignment = std::max(footprint.shared_alignment, alignment(id));
  }
  usize& end = footprint.shared_bytes;
  std::ranges::sort(fixed, {}, [&](ir::Id id) { return std::pair(~alignment(id), id); });
  for (const ir::Id id : fixed) {
    footprint.shared_offsets[id] = end = round_up(end, alignment(id));
    end += round_up(function[id].attr(ir::Attr::count) * function[id].type.bytes(), vector_alignment);
  }
  for (const ir::Id id : dynamic) end = round_up(end, alignment(id));
  for (const ir::Id id : dynamic) footprint.shared_offsets[id] = end;
}

}  // namespace

TensorMapUse TensorMapUse::of(const ir::Function& function, const ir::Inst& map) {
  return {function.root_of(map.operands[0]), ir::box_of(function, map), map.attr<ir::Swizzle>(ir::Attr::swizzle)};
}

bool TensorMapUse::is_stored(const ir::Function& function) const {
  return std::ranges::any_of(function.insts, [&](const ir::Inst& inst) {
    return inst.op == Op::bulk_store && function[inst.operands[0]].op == Op::tensor_map &&
           function.root_of(inst.operands[0]) == param;
  });
}

u32 registers_at_entry(const ir::LaunchBounds& bounds, u32 units) {
  constexpr u32 register_file = 65536;
  const u32 share =
      register_file / (static_cast<u32>(round_up(units, ir::team_size)) * std::max(bounds.min_groups, 1U));
  return std::min(share, bounds.max_registers != 0 ? bounds.max_registers : 256) / 8 * 8;
}

Footprint::Footprint(const ir::Function& canonical)
    : entry(entry_name(canonical.name)),
      merged_groups(choose_merged_groups(canonical)),
      cooperates(has_waits(canonical, canonical.body, false)),
      takes_dynamic_shared(has_op(canonical, Op::dynamic_shared)),
      syncs_grid(has_op(canonical, Op::sync_grid)),
      waits_for_previous(has_op(canonical, Op::wait_for_previous)) {
  constexpr usize word = sizeof(u64);
  const auto touch = [&](ir::Id memory, bool writes) {
    const ir::Id root = canonical.root_of(memory);
    if (root >= params.size()) return;
    params[root].accessed = true;
    params[root].written |= writes;
  };
  lay_out_shared(canonical, *this);
  for (ir::Id id = 0; id < canonical.insts.size(); ++id) {
    const ir::Inst& inst = canonical[id];
    const ir::Type type = inst.type;
    if (inst.op == Op::param) {
      const usize offset = round_up(argument_bytes, type.is_scalar() ? type.bytes() : word);
      params.push_back({type, offset});
      const usize words = type.kind == ir::Kind::view ? 1 + 2 * usize{type.rank} : 2;
      argument_bytes = offset + (type.is_global() ? words * word : type.bytes());
    } else if (inst.op == Op::local) {
      local_bytes += round_up(inst.attr(ir::Attr::count) * type.bytes(), vector_alignment);
    } else if (inst.is_access()) {
      touch(inst.operands[0], inst.operands.size() > 1 + canonical.indices(inst).size());
    } else if (inst.op == Op::tensor_map) {
      TensorMapUse map = TensorMapUse::of(canonical, inst);
      if (std::ranges::count(tensor_maps, map) == 0) tensor_maps.push_back(std::move(map));
    } else if (ir::info(inst.op).rule == ir::Rule::hardware) {
      for (const ir::Place& place : ir::places_of(canonical, inst)) touch(inst.operands[place.operand], place.writes);
    }
  }
  status_offset = round_up(argument_bytes, word);
  argument_bytes = status_offset + 2 * word;

  constexpr usize map_bytes = 128;
  const usize all_bytes = argument_bytes + (tensor_maps.empty() ? 0 : (tensor_maps.size() + 1) * map_bytes);
  if (all_bytes > max_argument_bytes) {
    detail::fail<CompileError>(
        "kernel {}: its arguments take {} bytes, but at most {} fit; pass large data in a buffer",
        ir::quote(canonical.name), all_bytes, max_argument_bytes);
  }
  if (local_bytes > max_local_bytes) {
    detail::fail<CompileError>("kernel {}: its Local arrays take {} bytes, but a unit has at most {}",
                               ir::quote(canonical.name), local_bytes, max_local_bytes);
  }
}

}  // namespace ruda::detail
