#include "rows/resident.hpp"

#include <algorithm>

#include "common/argument_list.hpp"
#include "rows/pass.hpp"

namespace ruda::dnn::rows {
namespace {

constexpr usize vector_bytes = codegen::vector_alignment;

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

/// Whether an operand starts at a multiple of 16 bytes, and each of its rows and segments as far into a run as those
/// with the strides of `model`.
bool keeps_step(const Pass& pass, const Box& box, usize slot, const std::array<i64, 4>& model, i64 lanes) {
  const auto agrees = [&](usize axis) { return (box.strides[slot][axis] - model[axis]) % lanes == 0; };
  return pass.tensor(slot).address() % vector_bytes == 0 && agrees(Box::blocks) && agrees(Box::rows) &&
         agrees(Box::segments);
}

/// Takes the longest runs that all operands of the whole shape allow.
void choose_runs(const Pass& pass, const Box& box, const RowTiling& tiling, Plan& plan) {
  std::vector<usize> whole = plan.signature.with({Role::output});
  for (usize i = 0; i < plan.accesses.size(); ++i) {
    if (!plan.holds(i)) continue;
    whole.push_back(i);
    plan.lanes = std::max(plan.lanes, static_cast<u32>(vector_bytes / size_of(pass.tensor(i).dtype())));
  }
  const auto all_keep_step = [&](const std::array<i64, 4>& model) {
    return std::ranges::all_of(whole, [&](usize slot) { return keeps_step(pass, box, slot, model, plan.lanes); });
  };
  const auto has_whole_runs = [&] { return box.extents[Box::elements] % plan.lanes == 0 && all_keep_step({}); };

  const auto length = static_cast<u32>(box.length());
  plan.is_shared = can_share(library::device_of(pass.client), plan) && prefers_shared(plan, tiling, length);
  if (!has_whole_runs()) {
    plan.has_edges =
        plan.is_shared && box.extents[Box::segments] == 1 && length >= 2 * plan.lanes && all_keep_step(box.strides[0]);
    plan.is_shared = plan.has_edges;
  }
  while (!plan.has_edges && plan.lanes > 1 && !has_whole_runs()) plan.lanes /= 2;

  for (const usize i : plan.signature.with({Role::input, Role::parameter, Role::output, Role::column_sum})) {
    const bool fits = plan.signature.slots[i].role != Role::parameter ||
                      (!plan.has_edges && keeps_step(pass, box, i, {}, plan.lanes));
    plan.accesses[i].moves_runs = plan.lanes > 1 && !plan.accesses[i].is_repeated && fits;
  }
}

/// From its first element to its last, in whole pieces of that many bytes.
Buffer<std::byte> memory_of(const DeviceTensor& tensor, usize piece = 1) {
  const usize size = size_of(tensor.dtype());
  const auto [begin, end] = tensor.reach();
  return Buffer<std::byte>(tensor.storage()).slice(begin * size, begin * size + (end - begin) * size / piece * piece);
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
  library::launch(pass.client, program, {divide_up(length, total_columns), total_units}, arguments);
}

void launch(const Pass& pass, const Box& box, const Plan& plan) {
  static library::Kernels<Plan> kernels;
  usize clusters = divide_up(box.row_count(), plan.rows);
  if (!plan.signature.with({Role::column_sum}).empty()) {
    const usize groups = usize{library::device_of(pass.client).multiprocessors} * plan.min_groups;
    clusters = std::clamp<usize>(groups / plan.cluster, 1, clusters);
  }
  std::vector<DeviceTensor> partial_sums;
  ArgumentList arguments;
  for (usize i = 0; i < plan.accesses.size(); ++i) {
    const Role role = plan.signature.slots[i].role;
    if (role == Role::number) {
      const f64 number = pass.operands[i].number;
      plan.signature.arithmetic == DType::f64 ? arguments.add(number) : arguments.add(static_cast<f32>(number));
    } else if (role == Role::column_sum) {
      partial_sums.push_back(pass.client.empty_tensor({clusters, box.length()}, plan.signature.arithmetic));
      arguments.add(memory_of(partial_sums.back()), i64{0}, static_cast<i64>(box.length()), i64{0});
    } else if (role != Role::position) {
      if (plan.takes_words(i)) arguments.add(memory_of(pass.tensor(i), sizeof(u32)));
      if (plan.takes_elements(i)) arguments.add(memory_of(pass.tensor(i)));
      for (const usize axis : {Box::blocks, Box::rows, Box::segments}) arguments.add(box.strides[i][axis]);
    }
  }
  for (const usize count : {box.row_count(), box.extents[Box::rows], box.length(), box.extents[Box::elements]})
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
  choose_runs(pass, *box, tiling, plan);
  if (!choose_tiling(library::device_of(pass.client), tiling, static_cast<u32>(box->length()), plan)) return false;
  launch(pass, *box, plan);
  return true;
}

}  // namespace ruda::dnn::rows
