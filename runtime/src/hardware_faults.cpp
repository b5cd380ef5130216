#include "hardware_faults.hpp"

#include <algorithm>

#include "support/format.hpp"

namespace ruda::detail {
namespace {

using abi::Fault;
using abi::FaultCode;
using ir::Op;

std::string describe_place(const ProgramState& program, const ir::Inst& inst, const abi::Failure& failure) {
  const FaultCode code = FaultCode::unpack(failure.values[2]);
  const std::vector<ir::Place> places = ir::places_of(program.function, inst);
  const auto place = std::ranges::find(places, code.operand, &ir::Place::operand);
  if (place == places.end()) return "its report is damaged";
  const ir::Inst& memory = program.function[inst.operands[code.operand]];
  const std::string where = format("{} {} at index {}{}", place->writes ? "to" : "from",
                                   program.describe(program.function.root_of(inst.operands[code.operand])),
                                   static_cast<i64>(failure.values[0]),
                                   memory.type.kind == ir::Kind::view ? format(" of axis {}", code.axis) : "");
  if (code.fault == Fault::out_of_bounds) {
    return memory.op == Op::tensor_map ? where + ", but the corner of a stored box cannot be negative"
                                       : format("{} reaches past its length of {}", where, failure.values[1]);
  }
  const bool has_size = place->count_operand && inst.op != Op::copy_async;
  return format("{} must {}start at a multiple of {} bytes{}", where,
                memory.type.kind == ir::Kind::view && memory.op != Op::tensor_map ? "be contiguous and " : "",
                place->alignment,
                has_size ? format(", and its {} elements must fill such a multiple", failure.values[1]) : "");
}

}  // namespace

std::string_view awaited(Op op) {
  switch (op) {
    case Op::barrier_wait: return "a phase of a Barrier that lacks arrivals or bytes";
    case Op::named_sync: return "units that never come to its named barrier";
    case Op::cluster_wait: return "units that never come to sync_cluster";
    case Op::sync_grid: return "groups that never come to sync_grid";
    case Op::raise_registers: return "its team, or for registers that no other team gives up";
    case Op::lower_registers:
    case Op::wgmma_wait: return "the rest of its team of 128 units";
    case Op::sync_group: return "the rest of its group";
    default: return "the rest of its plane";
  }
}

std::string describe_hardware_fault(const ProgramState& program, const ir::Inst& inst, const abi::Failure& failure) {
  const std::string_view name = ir::info(inst.op).name;
  switch (FaultCode::unpack(failure.values[2]).fault) {
    case Fault::bad_group:
      return inst.op == Op::remote
                 ? format("of_group({}), but a cluster has {} groups", failure.values[0], failure.values[1])
                 : format("a multicast to the groups {:#b}, but a cluster has {}", failure.values[0],
                          failure.values[1]);
    case Fault::own_group:
      return format("from shared memory, {} copies only to another group's, but {} is its own", name,
                    failure.values[0]);
    case Fault::deadlock: return format("deadlock: it waits for {}", awaited(inst.op));
    case Fault::partial_plane: return format("{} needs every unit of its plane or team, but some are missing", name);
    case Fault::barrier_not_made: return format("{} uses a Barrier that has not been initialised", name);
    case Fault::barrier_overflow: return format("{} takes a Barrier past its count of arrivals or bytes", name);
    case Fault::group_has_ended:
      return format("{} uses a Barrier of a group that has ended; call sync_cluster() before the kernel ends", name);
    case Fault::outside_shared: return "a descriptor of wgmma reaches outside shared memory";
    case Fault::bad_register_limit:
      return format("the unit's register limit is already {} {}", inst.op == Op::lower_registers ? "below" : "above",
                    inst.attr(ir::Attr::count));
    default: return format("{} {}", name, describe_place(program, inst, failure));
  }
}

}  // namespace ruda::detail
