#include "convolution/geometry.hpp"

namespace ruda::dnn::conv {

Divisor::Divisor(Parameters& parameters, std::string_view name)
    : value(parameters.value<u32>(name)),
      multiplier_(parameters.value<u32>("multiplier")),
      shift_(parameters.value<u32>("shift")) {}

std::array<Val<u32>, 2> Divisor::divide(const Val<u32>& number) const {
  // The mask changes nothing, but spares the test for a shift that is too long.
  const Val<u32> quotient = (mul_hi(number, multiplier_) + number) >> (shift_ & 31);
  return {quotient, number - quotient * value};
}

Geometry::Geometry(Parameters& parameters, usize rank) {
  const auto number = [&](std::string_view name) { return parameters.value<u32>(name); };
  while (axes_.size() < rank) {
    axes_.push_back({{parameters, "positions"},
                     {parameters, "taps"},
                     number("first"),
                     number("stride"),
                     number("dilation"),
                     number("extent"),
                     number("first_target"),
                     number("target_step"),
                     number("targets")});
  }
}

Point Geometry::unravel(const Val<u32>& number, Divisor TracedAxis::* extent) const {
  std::vector<Val<u32>> reversed;
  Var<u32> rest = number;
  for (usize axis = rank(); axis-- > 0;) {
    const auto [quotient, remainder] = (axes_[axis].*extent).divide(rest);
    reversed.push_back(remainder);
    rest = quotient;
  }
  return {rest, {reversed.rbegin(), reversed.rend()}};
}

Val<u32> Geometry::source(usize axis, const Val<u32>& position, const Val<u32>& tap) const {
  const TracedAxis& along = axes_[axis];
  const Val<u32> start = position * along.stride + along.first;
  const Val<u32> reach = tap * along.dilation;
  return start + reach;
}

Val<u32> Geometry::target(std::span<const Val<u32>> position) const {
  Var<u32> pixel = 0;
  for (usize axis = 0; axis < rank(); ++axis) {
    const TracedAxis& along = axes_[axis];
    pixel = pixel * along.extent + along.first_target + position[axis] * along.target_step;
  }
  return pixel;
}

detail::Indices join_indices(std::initializer_list<detail::Index> before, std::span<const Val<u32>> spatial,
                             std::initializer_list<detail::Index> after) {
  detail::Indices indices(before);
  for (const Val<u32>& index : spatial) indices.handles.push_back(detail::Index(index).handle);
  for (const detail::Index& index : after) indices.handles.push_back(index.handle);
  return indices;
}

}  // namespace ruda::dnn::conv
