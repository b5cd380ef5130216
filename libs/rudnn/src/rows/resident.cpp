#include "rows/resident.hpp"

#include <algorithm>
#include <bit>

#include "common/argument_list.hpp"
#include "rows/pass.hpp"

namespace ruda::dnn::rows {
namespace {

constexpr usize vector_bytes = codegen::vector_alignment;
constexpr u32 max_cluster = 8;
constexpr u32 register_file = 65536;

/// A pass as a box of four axes.
struct Box {
  enum Axis : u8 { blocks, rows, segments, elements };

  usize row_count() const { return extents[blocks] * extents[rows]; }
  usize length() const { return extents[segments] * extents[elements]; }

  std::array<usize, 4> extents{1, 1, 1, 1};
  std::vector<std::array<i64, 4>> strides;  ///< Of each slot.
};

bool varies_along_rows(Role role) { return role != Role::row_input && role != Role::row_output; }

i64 stride_of(const Pass::Operand& operand, usize axis) {
  return operand.tensor && operand.tensor->shape().begin()[axis] != 1 ? operand.tensor->strides().begin()[axis] : 0;
}

/// Merges `axes` into `inner` and the one before it, if they are not more.
bool fold_axes(const Pass& pass, AxisSet axes, usize inner, Box& box) {
  std::vector<usize> order;
  for (usize axis = 0; axis < pass.shape.rank(); ++axis) {
    if (axes[axis] && pass.shape[axis] != 1) order.push_back(axis);
  }
  std::ranges::sort(order, {}, [&](usize axis) { return std::pair(stride_of(pass.operands[0], axis), ~axis); });
  usize at = inner;
  for (const usize axis : order) {
    bool continues = axis != order[0];
    for (usize i = 0; i < pass.operands.size(); ++i)
      continues &= stride_of(pass.operands[i], axis) == box.strides[i][at] * static_cast<i64>(box.extents[at]);
    if (!continues) {
      if (axis != order[0] && at-- != inner) return false;
      for (usize i = 0; i < pass.operands.size(); ++i) box.strides[i][at] = stride_of(pass.operands[i], axis);
    }
    box.extents[at] *= pass.shape[axis];
  }
  return true;
}

std::optional<Box> box_of(const Pass& pass) {
  Box box;
  for (const Slot& slot : pass.signature.slots) box.strides.push_back({0, 0, 0, varies_along_rows(slot.role) ? 1 : 0});
  if (!fold_axes(pass, ~pass.axes, Box::rows, box) || !fold_axes(pass, pass.axes, Box::elements, box)) return {};
  // Rows and their elements are counted in 32 bits.
  if (box.row_count() >> 27 != 0 || box.length() >> 27 != 0) return {};
  // Neighbours in memory that belong to other rows would be read in vain.
  if (box.extents[Box::segments] > 1 && box.extents[Box::elements] * size_of(pass.tensor(0).dtype()) < 64 &&
      box.strides[0][Box::segments] != static_cast<i64>(box.extents[Box::elements]))
    return {};
  return box;
}

/// Says how each operand lies, unless one lies in a way that the kernel cannot follow.
bool describe_accesses(const Pass& pass, const Box& box, Plan& plan) {
  for (usize i = 0; i < box.strides.size(); ++i) {
    const auto& strides = box.strides[i];
    const i64 step = strides[Box::elements];
    const Access access{step == 0, box.extents[Box::segments] > 1 &&
                                       strides[Box::segments] != step * static_cast<i64>(box.extents[Box::elements])};
    if (step > 1 || std::ranges::min(strides) < 0) return false;
    if (pass.signature.slots[i].role == Role::column_sum && access.is_segmented) return false;
    plan.accesses.push_back(access);
  }
  plan.has_blocks = box.extents[Box::blocks] > 1;
  return plan.holds(0);
}

/// A unit writes only where it has read itself.
bool overlaps_partly(const Pass& pass) {
  for (const usize output : pass.signature.with({Role::output})) {
    for (const usize input : pass.signature.with({Role::input})) {
      const DeviceTensor& written = pass.tensor(output);
      if (library::may_overlap(written, pass.tensor(input)) && !library::is_same_view(written, pass.tensor(input)))
        return true;
    }
  }
  return false;
}

u32 choose_lanes(const Pass& pass, const Box& box, const Plan& plan) {
  usize lanes = 1;
  for (usize i = 0; i < plan.accesses.size(); ++i) {
    if (plan.holds(i)) lanes = std::max(lanes, vector_bytes / size_of(pass.tensor(i).dtype()));
  }
  bool has_runs = box.extents[Box::elements] % lanes == 0;
  for (const usize i : pass.signature.with({Role::input, Role::parameter, Role::output})) {
    if (plan.accesses[i].is_repeated) continue;
    has_runs &= pass.tensor(i).address() % vector_bytes == 0;
    for (const usize axis : {Box::blocks, Box::rows, Box::segments}) has_runs &= box.strides[i][axis] % lanes == 0;
  }
  return has_runs ? static_cast<u32>(lanes) : 1;
}

/// What each element of a row takes on the chip.
struct Footprint {
  explicit Footprint(const Plan& plan) : sums(static_cast<u32>(plan.signature.with({Role::column_sum}).size())) {
    u32 values = sums == 0 ? 0 : sums + 1;  // A parameter stays for all rows.
    for (usize i = 0; i < plan.accesses.size(); ++i) {
      values += plan.holds(i) ? 1 : 0;
      bytes += plan.holds(i) ? static_cast<u32>(size_of(plan.signature.slots[i].dtype)) : 0;
    }
    registers = values * static_cast<u32>(size_of(plan.signature.arithmetic) / 4);
  }

  u32 sums;
  u32 bytes = 0;
  u32 registers = 0;
};

u32 divide_up(u32 value, u32 divisor) { return static_cast<u32>(common::divide_up(value, divisor)); }

/// Shares out rows of `runs` runs, unless they fit nowhere. The count of rows plays no part, so it changes no result.
bool choose_tiling(const DeviceInfo& device, const RowTiling& given, u32 runs, Plan& plan) {
  const Footprint each(plan);
  const u32 run_registers = plan.lanes * each.registers;
  const u32 largest_cluster = device.target.has(ir::Feature::clusters) ? max_cluster : 1;
  const auto team_for = [&](u32 registers) {
    return std::bit_ceil(divide_up(runs, std::max(registers / run_registers, 1U)));
  };

  // A plane has the row to itself if it can, because then nobody waits at a barrier.
  const u32 coalesced = std::min(std::bit_ceil(runs), plan.lanes == 1 ? plane_size : 8);
  u32 team = std::max(team_for(each.sums != 0 ? 96 : (plan.lanes == 1 ? 16 : 32)), coalesced);
  if (team > plane_size && team_for(each.sums != 0 ? 144 : (plan.lanes == 1 ? 32 : 64)) <= plane_size)
    team = plane_size;

  const bool can_share = plan.lanes > 1 && each.sums == 0 && device.target.has(ir::Feature::async_copy);
  plan.is_shared = can_share && (given.place == RowPlace::automatic ? team > 256 : given.place == RowPlace::shared);
  if (plan.is_shared) {
    const u32 parts = std::bit_ceil(divide_up(runs * plan.lanes, (32U << 10) / each.bytes));
    plan.cluster = std::min(parts, largest_cluster);
    plan.units = std::min(256 * parts / plan.cluster, 1024U);
  } else {
    plan.cluster = std::clamp(team / 512, 1U, largest_cluster);
    plan.units = std::min(team / plan.cluster, each.sums != 0 ? 512U : 1024U);
  }
  if (given.units != 0 || given.cluster != 0) plan.cluster = std::clamp(given.cluster, 1U, largest_cluster);
  if (given.units != 0) plan.units = given.units;
  if (plan.cluster > 1) plan.units = std::max(plan.units, plane_size);

  plan.runs = divide_up(runs, plan.team());
  // Rows of many lengths share a kernel.
  const u32 slack = plan.lanes == 1 && plan.runs > 4 ? 4 : 1;
  plan.runs = divide_up(plan.runs, slack) * slack;
  plan.sure_runs = plan.is_shared ? 0 : (runs == plan.runs * plan.team() ? plan.runs : plan.runs - slack);

  const u32 registers = 24 + (plan.is_shared ? 16 : std::min(plan.runs, 256U) * run_registers);
  const u32 resident_units = register_file / registers / team_size * team_size;
  plan.rows = std::max((each.sums != 0 ? std::min(resident_units, 512U) : 128) / plan.units, 1U);
  if (given.rows != 0) plan.rows = given.rows;
  // Each row of several planes has one of the named barriers.
  plan.rows = plan.cluster > 1
                  ? 1
                  : std::min(plan.rows, plan.units > plane_size ? std::min(1024 / plan.units, 15U) : 1024 / plan.units);
  if (plan.units < plane_size) plan.rows = divide_up(plan.group_units(), plane_size) * plane_size / plan.units;

  if (plan.is_shared) {
    const usize bytes = usize{plan.runs} * plan.group_units() * plan.lanes * each.bytes;
    return bytes + (8 << 10) <= device.max_shared_bytes;
  }
  if (each.sums != 0) {
    plan.min_groups = std::max(resident_units / plan.group_units(), 1U);
    if (plan.rows > 1 &&
        usize{plan.runs} * plan.group_units() * plan.lanes * size_of(plan.signature.arithmetic) + (8 << 10) >
            device.max_shared_bytes)
      return false;
  }
  return registers <= std::min(register_file / plan.group_units() + 24, 255U);
}

Buffer<std::byte> memory_of(const DeviceTensor& tensor) {
  const usize size = size_of(tensor.dtype());
  return Buffer<std::byte>(tensor.storage()).slice(tensor.reach().begin * size, tensor.reach().end * size);
}

void launch_totals(const Pass& pass, const std::vector<DeviceTensor>& partial_sums) {
  static library::Kernels<std::pair<DType, std::vector<DType>>> kernels;
  const usize length = partial_sums[0].shape()[1];
  std::vector<DType> results;
  ArgumentList arguments;
  for (const usize slot : pass.signature.with({Role::column_sum})) {
    const DeviceTensor& total = pass.tensor(slot);
    arguments.add(partial_sums[results.size()],
                  DeviceTensor(total.storage(), total.dtype(), {length}, {1}, total.offset()));
    results.push_back(total.dtype());
  }
  const DType arithmetic = pass.signature.arithmetic;
  const Program& program = kernels.get({arithmetic, results}, [&] { return trace_totals(arithmetic, results); });
  library::launch(pass.client, program, {common::divide_up(length, total_columns), total_units}, arguments);
}

void launch(const Pass& pass, const Box& box, const Plan& plan) {
  static library::Kernels<Plan> kernels;
  usize clusters = common::divide_up(box.row_count(), plan.rows);
  if (Footprint(plan).sums != 0) {
    const usize groups = usize{library::device_of(pass.client).multiprocessors} * plan.min_groups;
    clusters = std::clamp<usize>(groups / plan.cluster, 1, clusters);
  }
  std::vector<DeviceTensor> partial_sums;
  ArgumentList arguments;
  for (usize i = 0; i < plan.accesses.size(); ++i) {
    const Role role = plan.signature.slots[i].role;
    const i64 lanes = plan.accesses[i].is_repeated ? 1 : plan.lanes;
    if (role == Role::number) {
      const f64 number = pass.operands[i].number;
      plan.signature.arithmetic == DType::f64 ? arguments.add(number) : arguments.add(static_cast<f32>(number));
    } else if (role == Role::column_sum) {
      partial_sums.push_back(pass.client.empty_tensor({clusters, box.length()}, plan.signature.arithmetic));
      arguments.add(memory_of(partial_sums.back()), i64{0}, static_cast<i64>(box.length()) / lanes, i64{0});
    } else if (role != Role::position) {
      arguments.add(memory_of(pass.tensor(i)));
      for (const usize axis : {Box::blocks, Box::rows, Box::segments}) arguments.add(box.strides[i][axis] / lanes);
    }
  }
  for (const usize count :
       {box.row_count(), box.extents[Box::rows], box.length() / plan.lanes, box.extents[Box::elements] / plan.lanes})
    arguments.add(static_cast<u32>(count));
  library::launch(pass.client, kernels.get(plan, [&] { return trace_resident(plan); }),
                  {clusters * plan.cluster, plan.group_units()}, arguments);
  if (!partial_sums.empty()) launch_totals(pass, partial_sums);
}

}  // namespace

bool try_resident(const Pass& pass, const RowTiling& tiling) {
  if (pass.shape.element_count() == 0 || overlaps_partly(pass)) return false;
  const std::optional<Box> box = box_of(pass);
  Plan plan{pass.signature};
  if (!box || !describe_accesses(pass, *box, plan)) return false;
  plan.lanes = choose_lanes(pass, *box, plan);
  if (!choose_tiling(library::device_of(pass.client), tiling, static_cast<u32>(box->length() / plan.lanes), plan))
    return false;
  launch(pass, *box, plan);
  return true;
}

}  // namespace ruda::dnn::rows
