// Steps after the first are in place. The exception is `irfft`, whose real axis comes last: until then there is half a
// spectrum, which is one element longer than the output has room for, and the input must survive.

#include "axes.hpp"

#include "scratch.hpp"

namespace ruda::fft {
namespace {

using Steps = std::span<const AxisTransform>;

/// Up to here, scratch costs less than the further launches that would save it.
constexpr usize small_scratch_bytes = usize{1} << 20;

constexpr usize cached_bytes = usize{18} << 20;

/// The first step fills as much of `out` as `in` covers along the other axes, and later ones extend that in place.
/// Returns what has been filled, or with no steps `in`.
DeviceTensor run_steps(Launcher& launcher, DeviceTensor in, const DeviceTensor& out, Steps steps) {
  for (const AxisTransform& step : steps) {
    const DeviceTensor to(out.storage(), out.dtype(), with_extent(in.shape(), step.axis, out.shape()[step.axis]),
                          out.strides(), out.offset());
    transform_axis(launcher, in, to, step);
    in = to;
  }
  return in;
}

/// Each two neighbours along `axis` as one complex number, if they lie as one would.
std::optional<DeviceTensor> as_pairs(const DeviceTensor& reals, usize axis) {
  const DType dtype = complex_of(reals.dtype());
  if (reals.shape()[axis] % 2 != 0 || reals.offset() % 2 != 0 || reals.address() % size_of(dtype) != 0) return {};
  Strides strides;
  for (usize i = 0; i < reals.rank(); ++i) {
    const i64 stride = reals.strides()[i];
    if (i == axis ? stride != 1 : stride % 2 != 0) return {};
    strides.push_back(i == axis ? 1 : stride / 2);
  }
  const Shape shape = with_extent(reals.shape(), axis, reals.shape()[axis] / 2);
  return DeviceTensor(reals.storage(), dtype, shape, strides, reals.offset() / 2);
}

/// Keeps the spectrum in `pairs`, which is `out` and has at least three elements along the real axis. Only the real
/// parts of the spectrum's two ends count, so those can share an element.
void through_output(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out, const DeviceTensor& pairs,
                    Steps complex_steps, AxisTransform real_step) {
  const auto axis = static_cast<int>(real_step.axis);
  const usize half = real_step.length / 2;
  if (in.shape()[real_step.axis] <= half)
    return transform_axis(launcher, run_steps(launcher, in, pairs, complex_steps), out, real_step);

  Strides strides;
  for (usize i = 0; i < in.rank(); ++i)
    strides.push_back(in.strides()[i] * static_cast<i64>(i == real_step.axis ? half : 1));
  const DeviceTensor ends(in.storage(), in.dtype(), with_extent(in.shape(), real_step.axis, 2), strides, in.offset());
  // Until their last step the ends are complex, and borrow the room of their neighbours.
  const Steps all_but_last = complex_steps.first(complex_steps.size() - 1);
  transform_axis(launcher, run_steps(launcher, ends, pairs.slice(axis, 1, 3), all_but_last), out.slice(axis, 0, 2),
                 complex_steps.back());
  launcher.flush();

  run_steps(launcher, in.slice(axis, 1, half), pairs.slice(axis, 1, half), complex_steps);
  real_step.is_folded = true;
  transform_axis(launcher, pairs, out, real_step);
}

void to_reals(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out, Steps steps) {
  const Steps complex_steps = steps.first(steps.size() - 1);
  const AxisTransform& real_step = steps.back();
  const Shape shape = with_extent(out.shape(), real_step.axis, in.shape()[real_step.axis]);
  AxisSet axes;
  usize item = 1;
  for (const AxisTransform& step : steps) {
    axes.set(step.axis);
    item *= shape[step.axis];
  }

  const std::optional<DeviceTensor> pairs = as_pairs(out, real_step.axis);
  if (pairs && real_step.length >= 6 && shape.element_count() * size_of(in.dtype()) > small_scratch_bytes) {
    // The ends of short lines touch most of memory, so they should bring it into the cache for the steps that follow.
    const usize cached = launcher.tiling.slab != 0 ? launcher.tiling.slab * item : cached_bytes / size_of(in.dtype());
    const Parts parts(out, axes, shape, real_step.length < 64 ? cached : shape.element_count());
    for (usize i = 0; i < parts.count(); ++i) {
      through_output(launcher, parts.part_of(in, i), parts.part_of(out, i), parts.part_of(*pairs, i), complex_steps,
                     real_step);
      launcher.flush();
    }
    return;
  }
  in_parts_with_scratch(launcher.client, in, out, axes, shape, in.dtype(),
                        [&](const DeviceTensor& from, const DeviceTensor& to, const DeviceTensor& scratch) {
    transform_axis(launcher, run_steps(launcher, from, scratch, complex_steps), to, real_step);
    launcher.flush();
  });
}

}  // namespace

void transform_axes(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out, Steps steps) {
  if (steps.size() > 1 && steps.back().kind == Kind::irfft) {
    to_reals(launcher, in, out, steps);
  } else {
    run_steps(launcher, in, out, steps);
  }
  launcher.flush();
}

}  // namespace ruda::fft
