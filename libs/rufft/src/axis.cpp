// A transform that is too long for a group is the four-step method, with any number of steps. Its index has one digit
// for each pass, and pass `d` transforms along digit `d`. The first pass writes the digits in reverse order, which is
// that of the spectrum, so all later passes are in place, and the output can be the only other memory.

#include "axis.hpp"

#include <algorithm>

#include "common/checks.hpp"
#include "plan/route.hpp"
#include "scratch.hpp"

namespace ruda::fft {
namespace {

bool is_strided(const DeviceTensor& tensor, usize axis) {
  for (usize other = 0; other < tensor.rank(); ++other) {
    const i64 stride = std::abs(tensor.strides()[other]);
    if (tensor.shape()[other] > 1 && stride != 0 && stride < std::abs(tensor.strides()[axis])) return true;
  }
  return false;
}

i64 stride_in_reals(const DeviceTensor& tensor, usize axis) {
  return tensor.strides()[axis] * (is_complex(tensor.dtype()) ? 2 : 1);
}

/// The points along an axis, which with `as_pairs` are pairs of neighbouring reals.
Place place_of(const DeviceTensor& tensor, usize axis, bool as_pairs) {
  const DType real = real_dtype(tensor.dtype());
  const usize parts = is_complex(tensor.dtype()) ? 2 : 1;
  const usize lanes = codegen::vector_alignment / size_of(real);
  const usize begin = tensor.reach().begin * parts / lanes * lanes;  // As aligned as the storage.
  const DeviceTensor memory(tensor.storage(), real, {tensor.reach().end * parts - begin}, {1}, begin);
  const auto offset = static_cast<i64>(tensor.offset() * parts - begin);
  const i64 stride = stride_in_reals(tensor, axis);
  const u64 count = tensor.shape()[axis];
  if (as_pairs) return {memory, offset, 2 * stride, 2 * stride, stride, divide_up(count, 2), count / 2};
  return {memory, offset, stride, stride, parts == 2 ? std::optional<i64>(1) : std::nullopt, count, count};
}

class Passes {
 public:
  Passes(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out, const AxisTransform& transform)
      : launcher_(launcher),
        transform_(transform),
        real_(real_dtype(in.dtype())),
        is_packed_((transform.kind == Kind::rfft || transform.kind == Kind::irfft) && transform.length % 2 == 0),
        points_(is_packed_ ? transform.length / 2 : transform.length) {
    const Batch batch{real_, points_, out.element_count() / out.shape()[transform.axis],
                      is_strided(in, transform.axis) || is_strided(out, transform.axis)};
    route_ = choose_route(batch, launcher.tiling, library::device_of(launcher.client));
    if (route_.convolved != 0) chirp_ = chirp_for(launcher.client, real_, route_.convolved);
  }

  void run(const DeviceTensor& in, const DeviceTensor& out) const {
    const bool output_has_room =
        !convolves_all() && (is_packed_ || (transform_.kind != Kind::rfft && is_complex(out.dtype())));
    if (route_.digits.size() == 1 || (output_has_room && !library::may_overlap(in, out))) return run(in, out, out);
    launcher_.flush();
    in_parts_with_scratch(launcher_.client, in, out, AxisSet().set(transform_.axis),
                          with_extent(out.shape(), transform_.axis, route_.size), complex_of(real_),
                          [&](const auto&... part) {
      run(part...);
      launcher_.flush();
    });
  }

 private:
  void run(const DeviceTensor& in, const DeviceTensor& out, const DeviceTensor& work) const {
    const usize last = route_.digits.size() - 1;
    const usize count = convolves_all() ? 2 * last + 1 : last + 1;
    for (usize i = 0; i < count; ++i) {
      const bool is_first = i == 0;
      const bool is_last = i + 1 == count;
      Launch launch = between(is_first ? in : work, is_last ? out : work);
      add_digits(launch, i <= last ? i : 2 * last - i, i > last, is_first, is_last && convolves_all());
      launch.pass.convolves = convolves_all() && i == last;
      if (convolves_all()) launch.chirp = chirp_;
      if (is_first && chirp_ && !convolves_all()) convolve_digit(launch);
      if (is_first) begin(launch);
      if (is_last) end(launch);
      launcher_.add(std::move(launch));
    }
    if (transform_.kind == Kind::rfft && is_packed_ && last != 0) untangle(out);
  }

  /// A launch with only the batch's axes.
  Launch between(const DeviceTensor& from, const DeviceTensor& to) const {
    const auto place = [&](const DeviceTensor& tensor) {
      return place_of(tensor, transform_.axis, is_packed_ && !is_complex(tensor.dtype()));
    };
    Launch launch{.pass = {.real = real_, .is_whole = route_.digits.size() == 1},
                  .in = place(from),
                  .out = place(to),
                  .axes = {},
                  .points = points_};
    for (usize axis = 0; axis < to.rank(); ++axis) {
      if (axis != transform_.axis)
        launch.axes.push_back({to.shape()[axis], stride_in_reals(from, axis), stride_in_reals(to, axis), 0, axis});
    }
    return launch;
  }

  /// Makes `along` the digit of a line's points, and the others axes. A convolution's way back takes them in reverse.
  void add_digits(Launch& launch, usize along, bool is_way_back, bool reads_signal, bool writes_signal) const {
    launch.pass.length = route_.digits[along];
    launch.pass.is_twiddled = !reads_signal;
    u64 in_spectrum = 1;
    for (usize digit = 0; digit < route_.digits.size(); in_spectrum *= route_.digits[digit++]) {
      const u64 in_signal = route_.size / in_spectrum / route_.digits[digit];
      const i64 in = launch.in.unit * static_cast<i64>(reads_signal ? in_signal : in_spectrum);
      const i64 out = launch.out.unit * static_cast<i64>(writes_signal ? in_signal : in_spectrum);
      // After the first pass, an index is that of the result so far, to which digits still to do add nothing.
      const bool counts = reads_signal || (is_way_back ? digit >= along : digit <= along);
      const u64 weight = !counts ? 0 : (reads_signal || is_way_back ? in_signal : in_spectrum);
      if (digit != along) {
        launch.axes.push_back({route_.digits[digit], in, out, weight});
        continue;
      }
      launch.in.step = in;
      launch.out.step = out;
      launch.point_weight = weight;
      launch.twiddle_length = weight * route_.digits[digit];
    }
  }

  /// Makes the first pass a convolution of each line, which keeps as many results as the digit has values.
  void convolve_digit(Launch& launch) const {
    launch.chirp = chirp_;
    launch.pass.length = static_cast<u32>(convolution_length(route_.convolved));
    launch.pass.convolves = launch.pass.chirps_output = true;
    launch.pass.writing = Writing::cropped;
    launch.out.count = points_;
  }

  bool convolves_all() const { return route_.convolved == points_; }
  bool is_inverse() const { return transform_.kind == Kind::ifft || transform_.kind == Kind::irfft; }

  void begin(Launch& launch) const {
    Pass& pass = launch.pass;
    const bool is_half = transform_.kind == Kind::irfft;
    if (is_half) pass.reading = is_packed_ ? Reading::tangled : Reading::mirrored;
    pass.chirps_input = chirp_.has_value();
    pass.is_folded = transform_.is_folded;
    const u64 wanted = is_half && !pass.is_folded ? transform_.length / 2 + 1 : points_;
    pass.is_padded = chirp_ || launch.in.imaginary_count < wanted;
    launch.sign = is_inverse() ? -1 : 1;
  }

  void end(Launch& launch) const {
    Pass& pass = launch.pass;
    const bool is_half = transform_.kind == Kind::rfft;
    pass.chirps_output = convolves_all();
    if (is_half && is_packed_ && pass.is_whole) {
      pass.writing = Writing::untangled;
    } else if (convolves_all() || (is_half && !is_packed_)) {
      pass.writing = Writing::cropped;
      launch.out.count = std::min(launch.out.count, points_);
    }
    launch.real_scale = is_half && is_packed_ ? transform_.scale / 2 : transform_.scale;
    launch.imaginary_scale = is_inverse() ? -launch.real_scale : launch.real_scale;
  }

  void untangle(const DeviceTensor& out) const {
    Launch launch = between(out, out);
    launch.axes.push_back({points_ / 2 + 1, launch.out.unit, launch.out.unit, 1});
    launcher_.untangle(std::move(launch));
  }

  Launcher& launcher_;
  const AxisTransform& transform_;
  DType real_;
  bool is_packed_;  ///< An even number of reals is transformed as half as many complex points.
  u64 points_;
  Route route_;
  std::optional<Chirp> chirp_;
};

}  // namespace

void transform_axis(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out,
                    const AxisTransform& transform) {
  Passes(launcher, in, out, transform).run(in, out);
}

}  // namespace ruda::fft
