#pragma once

#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/dynamic.hpp>

#include "spatial/images.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::spatial {

/// One index for each spatial axis.
using Place = std::vector<Val<i32>>;

/// A run of channels of one image of a batch.
struct Channels {
  Val<usize> batch;
  Val<usize> first;
};

/// An image that `Layout::arranged` gave, within a kernel.
class Image {
 public:
  Image(const AnyView& view, const Layout& layout) : view_(view), layout_(layout) {}

  Val<usize> channels() const { return view_.shape(layout_.has_channels_last ? layout_.axes + 1 : 1); }
  Val<i32> extent(usize axis) const { return cast<i32>(view_.shape(axis + (layout_.has_channels_last ? 1 : 2))); }

  /// Where a place is among all, in row-major order.
  Val<i32> flat_index(const Place& place) const {
    Var<i32> index;
    for (usize axis = 0; axis < place.size(); ++axis) index = index * extent(axis) + place[axis];
    return index;
  }

  /// This unit's part of the image, with `runs` units for each place. A unit that has none ends here.
  std::pair<Channels, Place> own_part(const Val<usize>& runs) const {
    Var<usize> rest = ABSOLUTE_POS;
    const auto take = [&](const Val<usize>& count) {
      const Val<usize> index = rest % count;
      rest /= count;
      return index;
    };
    Var<usize> run;
    if (layout_.has_channels_last) run = take(runs);
    Place reversed;
    for (usize axis = layout_.axes; axis-- > 0;) reversed.push_back(cast<i32>(take(cast<u32>(extent(axis)))));
    if (!layout_.has_channels_last) run = take(runs);
    if_(rest >= view_.shape(0), [&] { return_(); });
    return {{rest, run * layout_.lanes}, {reversed.rbegin(), reversed.rend()}};
  }
  std::pair<Channels, Place> own_part() const { return own_part(channels() / layout_.lanes); }

  template <class T>
  std::vector<Val<T>> load(const Channels& channels, const Place& place) const {
    std::vector<Val<T>> run;
    for (u32 lane = 0; lane < layout_.lanes; ++lane)
      run.push_back(view_.load({indices(channels, lane, place), {}}).to<T>());
    return run;
  }

  template <class T>
  void store(const Channels& channels, const Place& place, const std::vector<Var<T>>& run) const {
    for (u32 lane = 0; lane < layout_.lanes; ++lane) view_.store({indices(channels, lane, place), {}}, run[lane]);
  }

  template <class T>
  void add_atomically(const Channels& channels, u32 lane, const Place& place, const Val<T>& value) const {
    view_.as<Atomic<T>>()(indices(channels, lane, place)).fetch_add(value);
  }

 private:
  std::vector<Val<usize>> indices(const Channels& channels, u32 lane, const Place& place) const {
    std::vector<Val<usize>> all{channels.batch};
    if (!layout_.has_channels_last) all.push_back(channels.first + lane);
    for (const Val<i32>& index : place) all.emplace_back(cast<u32>(index));
    if (layout_.has_channels_last) all.push_back(channels.first + lane);
    return all;
  }

  AnyView view_;
  Layout layout_;
};

/// How many neighbours an interpolation takes along an axis. The first lies `taps_before` before the floor.
constexpr i32 taps_of(Interpolation mode) {
  return mode == Interpolation::cubic ? 4 : (mode == Interpolation::linear ? 2 : 1);
}
constexpr i32 taps_before(Interpolation mode) { return mode == Interpolation::cubic ? 1 : 0; }

template <class T>
struct Weight {
  Val<T> value;
  Val<T> slope;  ///< With respect to the position.
};

/// That of a tap, for a position `fraction` past the floor. The cubic is Keys's, with PyTorch's -0.75.
template <class T>
Weight<T> weight_of(Interpolation mode, const Val<T>& fraction, i32 tap) {
  if (taps_of(mode) == 1) return {1, 0};
  const i32 offset = tap - taps_before(mode);
  const T sign = offset <= 0 ? 1 : -1;
  const Val<T> d = (fraction - offset) * sign;
  if (mode == Interpolation::linear) return {1 - d, -sign};
  constexpr T a = -0.75;
  if (offset == 0 || offset == 1)
    return {((a + 2) * d - (a + 3)) * d * d + 1, (3 * (a + 2) * d - 2 * (a + 3)) * d * sign};
  return {a * (d - 1) * (d - 2) * (d - 2), a * sign * (d - 2) * (3 * d - 4)};
}

}  // namespace ruda::dnn::spatial
#pragma GCC visibility pop
