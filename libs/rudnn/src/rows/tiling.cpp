#include <algorithm>
#include <bit>

#include "rows/resident.hpp"

namespace ruda::dnn::rows {
namespace {

constexpr u32 max_units = 1024;
constexpr u32 max_cluster = 8;
constexpr u32 named_barriers = 15;
constexpr u32 register_file = 65536;

/// For what a kernel keeps there besides rows.
constexpr usize spare_shared_bytes = 8 << 10;

constexpr u32 parts_of(u32 count, u32 part) { return (count + part - 1) / part; }

/// What each element of a row takes on the chip.
struct Footprint {
  explicit Footprint(const Plan& plan) {
    const auto sums = static_cast<u32>(plan.signature.with({Role::column_sum}).size());
    has_sums = sums != 0;
    u32 values = has_sums ? sums + 1 : 0;  // A parameter stays for all rows.
    for (usize i = 0; i < plan.accesses.size(); ++i) {
      if (!plan.holds(i)) continue;
      ++values;
      bytes += static_cast<u32>(size_of(plan.signature.slots[i].dtype));
    }
    registers = values * static_cast<u32>(size_of(plan.signature.arithmetic) / 4);
  }

  bool has_sums;
  u32 bytes = 0;
  u32 registers = 0;
};

/// The units among whose registers a row of `runs` runs is best spread.
u32 team_in_registers(const Plan& plan, u32 runs) {
  const Footprint each(plan);
  const auto team_for = [&](u32 registers) {
    return std::bit_ceil(parts_of(runs, std::max(registers / (plan.lanes * each.registers), 1U)));
  };
  const u32 usual = each.has_sums ? 96 : (plan.lanes == 1 ? 16 : 32);
  // A plane takes more than usual if it then has the row to itself, because nobody waits at a barrier.
  if (team_for(usual) > plane_size && team_for(each.has_sums ? 144 : 2 * usual) <= plane_size) return plane_size;
  return std::max(team_for(usual), std::min(std::bit_ceil(runs), 8U));
}

/// Several groups fit a multiprocessor, so that some always load while the others compute.
void spread_over_shared(u32 bytes, u32 largest_cluster, Plan& plan) {
  plan.cluster = std::min(std::bit_ceil(parts_of(bytes, 56 << 10)), largest_cluster);
  plan.units = std::clamp(std::bit_ceil(bytes / plan.cluster / 160), 2 * plane_size, max_units);
}

void spread_over_registers(u32 runs, u32 largest_cluster, Plan& plan) {
  const u32 team = team_in_registers(plan, runs);
  plan.cluster = std::clamp(team / 512, 1U, largest_cluster);
  plan.units = std::min(team / plan.cluster, Footprint(plan).has_sums ? 512 : max_units);
}

/// As near to `wanted` as makes a group of whole planes.
u32 rows_for(const Plan& plan, u32 wanted) {
  if (plan.cluster > 1) return 1;
  const u32 rows = std::clamp(wanted, 1U, max_units / plan.units);
  if (plan.units > plane_size) return std::min(rows, named_barriers);
  return parts_of(rows * plan.units, plane_size) * plane_size / plan.units;
}

}  // namespace

bool can_share(const DeviceInfo& device, const Plan& plan) {
  return !Footprint(plan).has_sums && device.target.has(ir::Feature::async_copy);
}

bool prefers_shared(const Plan& plan, const RowTiling& given, u32 length) {
  if (given.place != RowPlace::automatic) return given.place == RowPlace::shared;
  // Registers hold a row without whole runs only in short pieces.
  return team_in_registers(plan, parts_of(length, plan.lanes)) > (length % plan.lanes == 0 ? 256U : 64U);
}

bool choose_tiling(const DeviceInfo& device, const RowTiling& given, u32 length, Plan& plan) {
  const Footprint each(plan);
  const u32 runs = length / plan.lanes;
  const u32 largest_cluster = device.target.has(ir::Feature::clusters) ? max_cluster : 1;
  if (usize{length} * each.bytes > max_cluster * std::max(device.max_shared_bytes, usize{4} * register_file))
    return false;
  plan.is_shared ? spread_over_shared(length * each.bytes, largest_cluster, plan)
                 : spread_over_registers(runs, largest_cluster, plan);
  if (given.units != 0 || given.cluster != 0) plan.cluster = std::clamp(given.cluster, 1U, largest_cluster);
  if (given.units != 0) plan.units = given.units;
  if (plan.cluster > 1 || plan.has_edges) plan.units = std::max(plan.units, plane_size);

  // Rows of many lengths share a kernel.
  const u32 slack = plan.lanes == 1 && runs > 4 * plan.team() ? 4 : 1;
  plan.runs = parts_of(runs, slack * plan.team()) * slack;
  const usize unit_elements = usize{plan.runs} * plan.lanes;
  const auto fits_shared = [&](usize element_bytes) {
    return unit_elements * plan.group_units() * element_bytes + spare_shared_bytes <= device.max_shared_bytes;
  };
  plan.rows = rows_for(plan, given.rows != 0 ? given.rows : 128 / plan.units);
  if (plan.is_shared) return fits_shared(each.bytes);

  plan.sure_runs = runs == plan.runs * plan.team() ? plan.runs : plan.runs - slack;
  const usize registers = 24 + unit_elements * each.registers;
  if (each.has_sums) {
    // Few, large groups stay for all rows, so that there are few partial sums.
    const auto resident_units = static_cast<u32>(register_file / registers / team_size * team_size);
    if (given.rows == 0) plan.rows = rows_for(plan, std::min(resident_units, 512U) / plan.units);
    plan.min_groups = std::max(std::min(resident_units, max_units) / plan.group_units(), 1U);
    if (plan.rows > 1 && !fits_shared(size_of(plan.signature.arithmetic))) return false;
  }
  return registers <= std::min(register_file / plan.group_units() + 24, 255U);
}

}  // namespace ruda::dnn::rows
