#pragma once

#include <ruda/rusparse/matrix.hpp>

#include "harness/bench.hpp"
#include "peers/cusparse.hpp"

namespace bench {

template <class T>
T* address(const DeviceTensor& tensor) {
  return reinterpret_cast<T*>(tensor.address());  // NOLINT(performance-no-int-to-ptr)
}

peers::Csr for_peer(const sparse::CsrMatrix& a);

/// One sparse op on square `f32` matrices with 32-bit indices. Both sides take turns with copies of the inputs, so that
/// none is found in L2.
class SparseMatch {
 public:
  /// A side's call on one of the copies.
  using Side = std::function<void(usize copy)>;

  /// Makes a call, which gives its sparse result if it has one, and gives the error.
  using Check = std::function<double(const std::function<const peers::Csr*()>&)>;

  explicit SparseMatch(const Bench& bench);

  std::vector<DeviceTensor> copies_of(const DeviceTensor& first) const;

  /// The copies of a new random operand.
  std::vector<DeviceTensor> dense(const Shape& shape);
  std::vector<sparse::CsrMatrix> matrix();

  /// Both sides must write `output`. This gives room for its reference.
  double* expect(const DeviceTensor& output);

  /// The same for a sparse result, which must give the reference when it multiplies `x`.
  double* expect_product_with(const DeviceTensor& x);

  /// Keeps `make`'s form of the peer if it is the fastest so far.
  void offer(const std::function<peers::SparseCall(usize copy)>& make);

  Result compare(Bench& bench);

  const ComputeClient client;
  usize entries;
  usize rows;
  usize width;
  usize copies;
  bool waits = false;  ///< For the size of a result, so that no graph can hold it.
  Side ours;
  Check check;

  /// Where our side leaves what it has allocated.
  std::optional<sparse::CsrMatrix> result;
  std::optional<DeviceTensor> dense_result;

 private:
  using Capture = std::function<Call(const Call&)>;

  Round round(const Side& side, cudaStream_t stream, const Capture& capture) const;
  void drop_results();
  usize our_scratch();

  std::vector<i32> offsets_;
  bool is_banded_;
  u64 seed_ = 0;
  Round peer_;
  double peer_ms_ = 0;
  usize peer_scratch_ = 0;
  bool replays_ = false;
};

}  // namespace bench
