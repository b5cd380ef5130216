#include <cmath>

#include <ruda/dataset/dataset.hpp>
#include <ruda/ir/error.hpp>

#include "dataset/permutation.hpp"
#include "support/format.hpp"

namespace ruda::dataset {
namespace {

using detail::fail;

HostArray widened(const HostArray& tokens) {
  const usize width = size_of(tokens.dtype());
  const usize spare_bits = is_signed_integer(tokens.dtype()) ? 64 - 8 * width : 0;
  std::vector<i64> values(tokens.shape()[0]);
  for (usize i = 0; i < values.size(); ++i) {
    std::memcpy(&values[i], &tokens.bytes()[i * width], width);
    values[i] = values[i] << spare_bits >> spare_bits;
  }
  return HostArray::from(std::move(values));
}

}  // namespace

Dataset::Dataset(usize size, std::function<Sample(usize)> sample)
    : size_(size), sample_(std::make_shared<const std::function<Sample(usize)>>(std::move(sample))) {
  if (!*sample_) throw ArgumentError("Dataset: the function is empty");
}

Sample Dataset::operator[](usize index) const {
  if (index >= size_) fail<ArgumentError>("Dataset: there is no sample {} among {}", index, size_);
  return (*sample_)(index);
}

Dataset Dataset::map(std::function<Sample(Sample)> function) const {
  if (!function) throw ArgumentError("map: the function is empty");
  return {size_, [all = *this, function = std::move(function)](usize index) { return function(all[index]); }};
}

Dataset Dataset::shuffled(u64 seed) const {
  // A loader's epochs count from 0, so one with the same seed does not apply the same order again.
  return {size_, [all = *this, order = Permutation(size_, seed, ~u64{0})](usize index) { return all[order(index)]; }};
}

Dataset Dataset::slice(usize begin, usize end) const {
  if (begin > end || end > size_)
    fail<ArgumentError>("slice: there are no samples from {} up to {} among {}", begin, end, size_);
  return {end - begin, [all = *this, begin](usize index) { return all[begin + index]; }};
}

std::pair<Dataset, Dataset> Dataset::split(f64 fraction) const {
  if (!(fraction >= 0 && fraction <= 1)) fail<ArgumentError>("split: the fraction {} is not from 0 to 1", fraction);
  const auto count = static_cast<usize>(std::round(static_cast<long double>(size_) * fraction));
  return {slice(0, count), slice(count, size_)};
}

Dataset from_arrays(std::vector<HostArray> arrays) {
  if (arrays.empty()) throw ArgumentError("from_arrays: there is no array");
  for (const HostArray& array : arrays) {
    if (array.shape().empty()) fail<ArgumentError>("from_arrays: {} has no rows", to_string(array));
    if (array.shape()[0] != arrays[0].shape()[0])
      fail<ArgumentError>("from_arrays: {} and {} differ in their rows", to_string(arrays[0]), to_string(array));
  }
  const usize size = arrays[0].shape()[0];
  return {size, [arrays = std::move(arrays)](usize index) {
    Sample sample;
    sample.reserve(arrays.size());
    for (const HostArray& array : arrays) sample.push_back(array[index]);
    return sample;
  }};
}

Dataset windows(const HostArray& tokens, usize length, std::optional<usize> stride) {
  const usize step = stride.value_or(length);
  if (tokens.shape().rank() != 1 || !is_integer(tokens.dtype()))
    fail<ArgumentError>("windows: {} is not one row of integers", to_string(tokens));
  if (length == 0 || step == 0)
    fail<ArgumentError>("windows: the length {} and the stride {} must be positive", length, step);
  const usize count = tokens.shape()[0];
  if (count <= length)
    fail<ArgumentError>("windows: {} tokens are too few for a window of {} and one more", count, length);
  return {(count - length - 1) / step + 1, [=](usize index) {
    const HostArray window = widened(tokens.slice(index * step, index * step + length + 1));
    return Sample{window.slice(0, length), window.slice(1, length + 1)};
  }};
}

}  // namespace ruda::dataset
