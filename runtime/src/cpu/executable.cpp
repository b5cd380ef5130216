#include "cpu/executable.hpp"

#include <algorithm>
#include <cstring>

namespace ruda::detail::cpu {
namespace {

/// Room for the Local arrays, for every value to be spilled twice, for the operands of the model, and for the C
/// library.
usize stack_bytes_for(const ir::Function& function, const Footprint& footprint) {
  constexpr usize page = 4096;
  usize bytes = footprint.local_bytes + 16 * page;
  for (const ir::Inst& inst : function.insts)
    bytes += 8 * std::max<usize>(inst.type.lanes, 4) * 2 + 8 * inst.operands.size();
  // Stacks a whole number of pages apart would all compete for the same cache sets.
  return bytes / page * page + 256;
}

}  // namespace

CpuExecutable::CpuExecutable(const std::string& object_code, const ir::Function& function, const Footprint& footprint)
    : module_(object_code), kernel_(function, footprint), stack_bytes_(stack_bytes_for(function, footprint)) {}

std::function<void()> CpuExecutable::task(Workers& workers, const Grid& grid, std::vector<std::byte> arguments) const {
  return [this, &workers, grid, bytes = std::move(arguments)] { run(workers, grid, bytes.data()); };
}

u64 CpuExecutable::resident_groups(const Grid& grid) const {
  const u64 cluster = kernel_.bounds.cluster_size();
  return max_resident_units / std::max<u64>(grid.units.count(), abi::plane_size) / cluster * cluster;
}

void CpuExecutable::run(Workers& workers, const Grid& grid, const std::byte* arguments) const {
  constexpr u64 chunks_per_thread = 16;
  const u64 gangs = grid.groups.count() / gang_size(kernel_, grid);
  workers.run(gangs, std::max<u64>(gangs / (workers.size() * chunks_per_thread), 1), [&](u64 begin, u64 end) {
    thread_local ResidentGroups resident;
    for (u64 gang = begin; gang < end; ++gang) {
      if (const auto failure = resident.run(kernel_, entry(), stack_bytes_, grid, arguments, gang)) {
        report(arguments, *failure);
      }
    }
  });
}

void CpuExecutable::report(const std::byte* arguments, abi::Failure failure) const {
  std::array<u64, 2> status_and_tag{};
  std::memcpy(status_and_tag.data(), arguments + kernel_.footprint.status_offset, sizeof status_and_tag);
  auto& status = *static_cast<abi::Status*>(to_pointer(status_and_tag[0]));
  if (std::atomic_ref(status.failure_claimed).exchange(1) != 0) return;
  failure.tag = static_cast<u32>(status_and_tag[1]);
  static_cast<abi::Mailbox*>(to_pointer(status.mailbox))->failure = failure;
}

}  // namespace ruda::detail::cpu
