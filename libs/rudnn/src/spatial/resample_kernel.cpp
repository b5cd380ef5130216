#include <algorithm>

#include "common/launch_order.hpp"
#include "spatial/resample.hpp"
#include "spatial/traced.hpp"

namespace ruda::dnn::spatial {
namespace {

/// An index along an axis of the image that is read. It is safe to read even if it does not count.
template <class T>
struct Tap {
  Val<i32> index;
  Val<T> weight;
  Val<bool> counts = true;
};

template <class T>
using Visit = std::function<void(const Tap<T>&)>;

/// Visits one place's taps along an axis, in rising order.
template <class T>
using Taps = std::function<void(const Visit<T>&)>;

/// A place along an axis, and the extents there.
struct Along {
  Val<i32> at;
  Val<i32> inputs;
  Val<i32> outputs;
};

/// How the outputs and the inputs along an axis belong together. Each kind declares its parameters.
template <class T>
class Axis {
 public:
  virtual ~Axis() = default;

  virtual Taps<T> inputs_of(const Along& output) const = 0;
  virtual Taps<T> outputs_of(const Along& input) const = 0;
};

template <class T>
class Windows final : public Axis<T> {
 public:
  Windows(Parameters& parameters, const std::optional<Window>& known)
      : known_(known), counts_padding_(parameters.value<bool>("counts_padding")) {
    if (known) return;
    for (const char* name : {"size", "stride", "padding", "dilation"})
      given_.push_back(parameters.value(DType::i32, name));
  }

  Taps<T> inputs_of(const Along& output) const override {
    return [this, output, share = weight(output.at, output.inputs)](const Visit<T>& visit) {
      repeat(known_ ? known_->size : 0, size(), [&](const Val<i32>& i) {
        const Val<i32> index = output.at * stride() - padding() + i * dilation();
        visit({clamp(index, 0, output.inputs - 1), share, cast<u32>(index) < cast<u32>(output.inputs)});
      });
    };
  }

  Taps<T> outputs_of(const Along& input) const override {
    const Val<i32> span = (size() - 1) * dilation();
    const Val<i32> last = min(cast<i32>(cast<u32>(input.at + padding()) / cast<u32>(stride())), input.outputs - 1);
    const Val<i32> count = known_ ? Val<i32>(known_->overlaps()) : Val<i32>(min(span / stride(), last) + 1);
    return [=, this](const Visit<T>& visit) {
      repeat(known_ ? known_->overlaps() : 0, count, [&](const Val<i32>& i) {
        const Val<i32> output = last - (count - 1) + i;
        const Val<i32> offset = input.at + padding() - output * stride();
        visit({max(output, 0), weight(max(output, 0), input.inputs),
               (output >= 0) & (offset <= span) & (offset % dilation() == 0)});
      });
    };
  }

 private:
  Val<i32> size() const { return known_ ? Val<i32>(known_->size) : given_[0].to<i32>(); }
  Val<i32> stride() const { return known_ ? Val<i32>(known_->stride) : given_[1].to<i32>(); }
  Val<i32> padding() const { return known_ ? Val<i32>(known_->padding) : given_[2].to<i32>(); }
  Val<i32> dilation() const { return known_ ? Val<i32>(known_->dilation) : given_[3].to<i32>(); }

  Val<T> weight(const Val<i32>& output, const Val<i32>& inputs) const {
    const Val<i32> start = output * stride() - padding();
    const Val<i32> margin = select(counts_padding_, padding(), 0);
    return 1 / cast<T>(min(start + size(), inputs + margin) - max(start, -margin));
  }

  void repeat(i32 unrolled, const Val<i32>& count, const std::function<void(const Val<i32>&)>& body) const {
    if (!known_) return for_(0, count, body);
    for (i32 i = 0; i < unrolled; ++i) body(i);
  }

  std::optional<Window> known_;
  Val<bool> counts_padding_;
  std::vector<AnyVal> given_;
};

template <class T>
class Adaptive final : public Axis<T> {
 public:
  Taps<T> inputs_of(const Along& output) const override {
    return
        [range = overlapping(output.at, output.outputs, output.inputs), share = weight(output)](const Visit<T>& visit) {
      for_(range.first, range.second, [&](const Val<i32>& input) { visit({input, share}); });
    };
  }

  Taps<T> outputs_of(const Along& input) const override {
    return [input, range = overlapping(input.at, input.inputs, input.outputs)](const Visit<T>& visit) {
      for_(range.first, range.second,
           [&](const Val<i32>& output) { visit({output, weight({output, input.inputs, input.outputs})}); });
    };
  }

 private:
  /// The indices among `to` whose share of the axis overlaps that of `index` among `from`.
  static std::pair<Val<i32>, Val<i32>> overlapping(const Val<i32>& index, const Val<i32>& from, const Val<i32>& to) {
    const auto wide = [](const Val<i32>& x) { return cast<u64>(cast<u32>(x)); };
    return {cast<i32>(wide(index) * wide(to) / wide(from)),
            cast<i32>((wide(index + 1) * wide(to) - 1) / wide(from)) + 1};
  }

  static Val<T> weight(const Along& output) {
    const auto [begin, end] = overlapping(output.at, output.outputs, output.inputs);
    return 1 / cast<T>(end - begin);
  }
};

/// Positions are computed in `P`.
template <class T, class P>
class Resizing final : public Axis<T> {
 public:
  Resizing(Parameters& parameters, Interpolation mode)
      : mode_(mode), scale_(parameters.value(DType::f64, "scale")), shift_(parameters.value(DType::f64, "shift")) {}

  Taps<T> inputs_of(const Along& output) const override {
    return [taps = taps_at(output.at, output.inputs)](const Visit<T>& visit) { std::ranges::for_each(taps, visit); };
  }

  Taps<T> outputs_of(const Along& along) const override {
    const auto& [input, inputs, outputs] = along;
    // The taps beyond an edge fall on it.
    const i32 after = taps_of(mode_) - 1 - taps_before(mode_);
    const Val<i32> begin = select(input == 0, 0, first_reaching(input - after, outputs));
    const Val<i32> end =
        select(input == inputs - 1, outputs, first_reaching(input + (taps_before(mode_) + 1), outputs));
    return [=, this](const Visit<T>& visit) {
      for_(begin, end, [&](const Val<i32>& output) {
        Var<T> weight;
        for (const Tap<T>& tap : taps_at(output, along.inputs)) weight += select(tap.index == along.at, tap.weight, 0);
        visit({output, taps_of(mode_) == 1 ? Val<T>(1) : Val<T>(weight)});
      });
    };
  }

 private:
  Val<P> lowering() const { return taps_of(mode_) == 1 ? Val<P>(0) : shift_.to<P>(); }

  Val<P> position(const Val<i32>& output) const {
    const Val<P> at = scale_.to<P>() * (cast<P>(output) + shift_.to<P>()) - lowering();
    return mode_ == Interpolation::linear ? max(at, 0) : at;
  }

  std::vector<Tap<T>> taps_at(const Val<i32>& output, const Val<i32>& inputs) const {
    const Val<P> at = position(output);
    std::vector<Tap<T>> taps;
    for (i32 tap = 0; tap < taps_of(mode_); ++tap) {
      taps.push_back({clamp(cast<i32>(floor(at)) + (tap - taps_before(mode_)), 0, inputs - 1),
                      weight_of(mode_, cast<T>(at - floor(at)), tap).value});
    }
    return taps;
  }

  /// The first output at or past an input. The estimate is put right by the very formula that the op uses.
  Val<i32> first_reaching(const Val<i32>& input, const Val<i32>& outputs) const {
    const auto reaches = [&](const Val<i32>& output) { return cast<i32>(floor(position(output))) >= input; };
    Var<i32> output =
        clamp(cast<i32>(ceil((cast<P>(input) + lowering()) / scale_.to<P>() - shift_.to<P>())), 0, outputs);
    while_([&] { return (output > 0) & reaches(output - 1); }, [&] { --output; });
    while_([&] { return (output < outputs) & !reaches(output); }, [&] { ++output; });
    return output;
  }

  Interpolation mode_;
  AnyVal scale_;
  AnyVal shift_;
};

template <class T>
std::unique_ptr<Axis<T>> declare_axis(Parameters& parameters, const Resampling& form, usize axis) {
  if (form.boxes == Boxes::adaptive) return std::make_unique<Adaptive<T>>();
  if (form.boxes == Boxes::windows)
    return std::make_unique<Windows<T>>(parameters,
                                        form.known.empty() ? std::nullopt : std::optional(form.known[axis]));
  // The nearest element does not depend on the type.
  if (taps_of(form.mode) == 1) return std::make_unique<Resizing<T, f32>>(parameters, form.mode);
  return std::make_unique<Resizing<T, T>>(parameters, form.mode);
}

template <class T>
using Body = std::function<void(const Place&, const Val<T>& weight, const Val<bool>& counts)>;

/// Goes through the box in row-major order.
template <class T>
void for_each_tap(std::span<const Taps<T>> axes, const Body<T>& body) {
  if (axes.empty()) return body({}, 1, true);
  for_each_tap<T>(axes.first(axes.size() - 1), [&](const Place& outer, const Val<T>& weight, const Val<bool>& counts) {
    axes.back()([&](const Tap<T>& tap) {
      Place place = outer;
      place.push_back(tap.index);
      body(place, weight * tap.weight, counts & tap.counts);
    });
  });
}

template <class T>
void trace_resampling(Parameters& parameters, const Resampling& form) {
  const Layout& layout = form.layout;
  const Image from(parameters.input(layout.dtype, "from"), layout);
  const Image to(parameters.output(layout.dtype, "to"), layout);
  std::optional<Image> indices;
  if (form.has_indices)
    indices.emplace(
        form.is_backward ? parameters.input(DType::i32, "indices") : parameters.output(DType::i32, "indices"), layout);
  std::vector<std::unique_ptr<Axis<T>>> axes;
  for (usize axis = 0; axis < layout.axes; ++axis) axes.push_back(declare_axis<T>(parameters, form, axis));
  follow_previous_launch();

  const std::pair<Channels, Place> own = to.own_part();
  std::vector<Taps<T>> taps;
  for (usize axis = 0; axis < layout.axes; ++axis) {
    taps.push_back(form.is_backward ? axes[axis]->outputs_of({own.second[axis], to.extent(axis), from.extent(axis)})
                                    : axes[axis]->inputs_of({own.second[axis], from.extent(axis), to.extent(axis)}));
  }
  if (form.takes_maxima && !form.is_backward) {
    std::vector<Var<T>> maxima(layout.lanes, -std::numeric_limits<T>::infinity());
    std::vector<Var<i32>> found(layout.lanes, -1);
    Var<bool> is_first = true;
    for_each_tap<T>(taps, [&](const Place& place, const Val<T>&, const Val<bool>& counts) {
      const std::vector<Val<T>> run = from.load<T>(own.first, place);
      for (u32 lane = 0; lane < layout.lanes; ++lane) {
        const Val<bool> wins =
            counts & ((run[lane] > maxima[lane]) | is_nan(run[lane]) | (is_first & form.has_indices));
        maxima[lane] = select(wins, run[lane], maxima[lane]);
        found[lane] = select(wins, from.flat_index(place), found[lane]);
      }
      is_first &= !counts;
    });
    to.store(own.first, own.second, maxima);
    if (indices) indices->store(own.first, own.second, found);
    return;
  }
  // Adding to -0 changes no number.
  std::vector<Var<T>> sums(layout.lanes, static_cast<T>(form.is_backward ? 0.0 : -0.0));
  for_each_tap<T>(taps, [&](const Place& place, const Val<T>& weight, const Val<bool>& counts) {
    const std::vector<Val<T>> run = from.load<T>(own.first, place);
    if (!indices) {
      for (u32 lane = 0; lane < layout.lanes; ++lane)
        sums[lane] = select(counts, weight * run[lane] + sums[lane], sums[lane]);
      return;
    }
    const std::vector<Val<i32>> chosen = indices->load<i32>(own.first, place);
    for (u32 lane = 0; lane < layout.lanes; ++lane)
      sums[lane] = select(counts & (chosen[lane] == to.flat_index(own.second)), sums[lane] + run[lane], sums[lane]);
  });
  to.store(own.first, own.second, sums);
}

}  // namespace

const Program& resample_kernel(const Resampling& form) {
  static library::Kernels<Resampling> kernels;
  return kernels.get(form, [&] {
    return trace_program(format("dnn.{}", form.name), {.max_units = units}, [&](Parameters& parameters) {
      (form.layout.dtype == DType::f64 ? trace_resampling<f64> : trace_resampling<f32>)(parameters, form);
    });
  });
}

const TracedFunction& quotient(DType dtype) {
  static const TracedFunction narrow([](const Val<f32>& x, const Val<f32>& count) { return x / count; });
  static const TracedFunction wide([](const Val<f64>& x, const Val<f64>& count) { return x / count; });
  return dtype == DType::f64 ? wide : narrow;
}

}  // namespace ruda::dnn::spatial
