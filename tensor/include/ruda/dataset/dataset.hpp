#pragma once

#include <functional>
#include <utility>

#include <ruda/tensor/host_array.hpp>

/// Data on the host, on its way to a model.
namespace ruda::dataset {

/// The fields of one sample, such as an image and its label.
using Sample = std::vector<HostArray>;

/// Samples by index, made when they are asked for. It never changes, and copying it is cheap. Its functions are called
/// on a `Loader`'s threads, several at once.
class Dataset {
 public:
  Dataset(usize size, std::function<Sample(usize)> sample);

  // Moving copies, so that no dataset is ever empty of its function.
  Dataset(const Dataset&) = default;
  Dataset& operator=(const Dataset&) = default;
  ~Dataset() = default;

  usize size() const { return size_; }
  Sample operator[](usize index) const;

  Dataset map(std::function<Sample(Sample)> function) const;

  /// In an order that only the seed and the size decide. It needs no memory for that.
  Dataset shuffled(u64 seed) const;

  Dataset slice(usize begin, usize end) const;

  /// The first `fraction` of the samples, rounded to the nearest, and the rest.
  std::pair<Dataset, Dataset> split(f64 fraction) const;

 private:
  usize size_;
  std::shared_ptr<const std::function<Sample(usize)>> sample_;
};

/// Sample `i` has row `i` of each array.
Dataset from_arrays(std::vector<HostArray> arrays);

/// For a language model. A sample has `length` tokens and the `length` that follow each of them, both as `i64`. Samples
/// start `stride` tokens apart, by default `length`.
Dataset windows(const HostArray& tokens, usize length, std::optional<usize> stride = {});

}  // namespace ruda::dataset
