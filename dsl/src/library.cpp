#include <ruda/dsl/library.hpp>

#include <algorithm>
#include <utility>

namespace ruda::library {
namespace {

struct Mode {
  Checks checks = Checks::off;
  const DeviceInfo* device = nullptr;
  std::vector<PlannedLaunch>* planned = nullptr;
};

thread_local Mode mode;

void call_in(const Mode& changed, const std::function<void()>& calls) {
  const Mode before = std::exchange(mode, changed);
  try {
    calls();
  } catch (...) {
    mode = before;
    throw;
  }
  mode = before;
}

/// A tensor's axes that have more than one element, as steps in bytes from its lowest address.
struct Layout {
  explicit Layout(const DeviceTensor& tensor)
      : element(size_of(tensor.dtype())),
        begin(tensor.storage().address() + tensor.reach().begin * element),
        end(tensor.storage().address() + tensor.reach().end * element) {
    for (usize axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.shape()[axis] > 1)
        axes.at(count++) = {static_cast<u64>(std::abs(tensor.strides()[axis])) * element, tensor.shape()[axis]};
    }
  }

  std::span<const std::pair<u64, u64>> steps() const { return std::span(axes).first(count); }

  /// The bytes that it spans when addresses are taken modulo `period`.
  u64 width_within(u64 period) const {
    u64 width = element;
    for (const auto& [step, extent] : steps()) width += step % period * (extent - 1);
    return width;
  }

  u64 element;
  u64 begin;
  u64 end;
  std::array<std::pair<u64, u64>, ir::max_rank> axes{};
  usize count = 0;
};

}  // namespace

void launch(const ComputeClient& client, const Program& program, const Grid& grid,
            std::span<const Argument> arguments) {
  if (mode.planned == nullptr) return program.launch(client, grid, arguments, mode.checks);
  mode.planned->push_back({program, grid, program.variant_for(client, grid, arguments, mode.checks)});
}

const DeviceInfo& device_of(const ComputeClient& client) {
  return mode.device != nullptr ? *mode.device : client.device();
}

void with_checks(const std::function<void()>& calls) { call_in({Checks::on, mode.device, mode.planned}, calls); }

std::vector<PlannedLaunch> plan(const DeviceInfo& device, const std::function<void()>& calls) {
  std::vector<PlannedLaunch> planned;
  call_in({mode.checks, &device, &planned}, calls);
  return planned;
}

DeviceInfo typical_device(const codegen::Target& target) {
  const unsigned sm = target.sm;
  const bool is_large = sm == 0 || (sm >= 90 && sm < 120);
  DeviceInfo device;
  device.id = device.name = target.name();
  device.target = target;
  device.compute_capability = sm;
  device.multiprocessors = is_large ? 132 : (sm == 75 ? 40 : 108);
  device.max_units = 1024;
  device.max_shared_bytes = usize{1024} * (is_large ? 227 : (sm == 80 || sm == 87 ? 163 : (sm == 75 ? 64 : 99)));
  device.l2_cache_bytes = usize{is_large || sm == 80 ? 40U : 4U} << 20;
  return device;
}

bool may_overlap(const DeviceTensor& a, const DeviceTensor& b) {
  if (a.reach().begin == a.reach().end || b.reach().begin == b.reach().end) return false;
  const auto is_before = [](const RawBuffer& x, const RawBuffer& y) {
    return x.address() + x.size_bytes() <= y.address();
  };
  if (is_before(a.storage(), b.storage()) || is_before(b.storage(), a.storage())) return false;
  const Layout first(a);
  const Layout second(b);
  if (first.begin >= second.end || second.begin >= first.end) return false;
  // Blocks of columns interleave, but are apart within each row.
  const auto is_apart_within = [&](const std::pair<u64, u64>& axis) {
    const u64 period = axis.first;
    if (period == 0) return false;
    const u64 gap = (second.begin % period + period - first.begin % period) % period;
    return first.width_within(period) <= gap && gap + second.width_within(period) <= period;
  };
  return std::ranges::none_of(first.steps(), is_apart_within) && std::ranges::none_of(second.steps(), is_apart_within);
}

bool may_overlap_itself(const DeviceTensor& tensor) {
  if (tensor.element_count() == 0) return false;
  Layout layout(tensor);
  std::ranges::make_heap(std::span(layout.axes).first(layout.count));
  std::ranges::sort_heap(std::span(layout.axes).first(layout.count));
  u64 covered = layout.element;
  for (const auto& [step, extent] : layout.steps()) {
    if (step < covered) return true;
    covered += step * (extent - 1);
  }
  return false;
}

bool is_same_view(const DeviceTensor& a, const DeviceTensor& b) {
  if (a.address() != b.address() || a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  for (usize axis = 0; axis < a.rank(); ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

}  // namespace ruda::library
