#include <ruda/runtime/detail/deferral.hpp>
#include <ruda/rusparse/combine.hpp>
#include <ruda/rusparse/convert.hpp>
#include <ruda/rusparse/product.hpp>
#include <ruda/tensor/arrange.hpp>
#include <ruda/tensor/csr.hpp>
#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/sorting.hpp>

#include "autodiff/step.hpp"
#include "ops/indexing.hpp"
#include "ops/types.hpp"

namespace ruda {

using namespace tensors;

/// Valid places, which nothing outside can change. So a gradient may hold them without saving them.
class detail::CsrPattern : public std::enable_shared_from_this<CsrPattern> {
 public:
  using Pointer = std::shared_ptr<const CsrPattern>;

  CsrPattern(const Shape& extents, Tensor row_offsets, Tensor column_indices)
      : shape(extents), offsets(std::move(row_offsets)), columns(std::move(column_indices)) {}

  static const Pointer& of(const CsrTensor& matrix) { return matrix.pattern_; }

  /// From a matrix whose vectors nothing else holds.
  static CsrTensor adopt(const ComputeClient& client, const sparse::CsrMatrix& matrix) {
    const auto pattern = std::make_shared<CsrPattern>(matrix.shape(), Tensor(client, matrix.row_offsets()),
                                                      Tensor(client, matrix.column_indices()));
    return pattern->with({client, matrix.values()});
  }

  CsrTensor with(Tensor values) const { return {shared_from_this(), std::move(values)}; }

  sparse::CsrMatrix matrix(const Tensor& values) const {
    return {shape, offsets.device_tensor(), columns.device_tensor(), values.device_tensor()};
  }

  Tensor rows() const { return {columns.client(), sparse::to_coo(columns.client(), matrix(columns)).row_indices()}; }

  /// For `gather_nd`.
  Tensor points() const { return stack({rows(), columns}, 1); }

  /// The transposed pattern, with where each of its entries is in this one as values.
  CsrTensor transposed() const {
    const std::scoped_lock lock(mutex_);
    if (transposed_) return *transposed_;
    const ComputeClient& client = columns.client();
    const Tensor entries = Tensor::arange(client, columns.element_count(), offsets.dtype());
    CsrTensor result = adopt(client, sparse::transpose(client, matrix(entries)));
    // A graph has computed nothing until it is replayed.
    if (capture_of(client) == nullptr) transposed_ = result;
    return result;
  }

  const Shape shape;
  const Tensor offsets;
  const Tensor columns;

 private:
  mutable std::mutex mutex_;
  mutable std::optional<CsrTensor> transposed_;
};

namespace {

using Pattern = detail::CsrPattern;

sparse::CsrMatrix matrix_of(const CsrTensor& a) { return Pattern::of(a)->matrix(a.values()); }

/// The row-major indices of places.
Tensor places_of(const Shape& shape, const Tensor& rows, const Tensor& columns) {
  return rows.to(DType::i64) * shape[1] + columns;
}

Tensor places_of(const Pattern& pattern) { return places_of(pattern.shape, pattern.rows(), pattern.columns); }

/// What a matrix that is sorted and has no repeats holds at some places.
Tensor values_at(const CsrTensor& sorted, const Tensor& places) {
  if (sorted.entry_count() == 0) return Tensor::zeros(sorted.client(), places.shape(), sorted.dtype());
  const Tensor own = places_of(*Pattern::of(sorted));
  const Tensor entries = search_sorted(own.slice(0, 0, -1), places);
  return where(index_select(own, 0, entries) == places, index_select(sorted.values(), 0, entries), 0);
}

/// Gives the values of a new matrix a history. `gradient(g, backward)` has theirs as the matrix `g`.
template <class Gradient>
CsrTensor with_sparse_gradient(const char* op, const CsrTensor& result, const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& saved, Gradient gradient) {
  return result.with_values(with_gradient(op, result.values(), inputs, saved,
                                          [pattern = Pattern::of(result), gradient](const Backward& backward) {
    return gradient(pattern->with(backward.gradient()), backward);
  }));
}

/// Each factor of a product is needed only for the other's gradient, which has its own position.
std::vector<Tensor> saved_factors(const Tensor& a, const Tensor& b) {
  return {a.requires_grad() ? b : Tensor(), b.requires_grad() ? a : Tensor()};
}

std::string text_of(const Tensor& dense) { return describe(dense); }
std::string text_of(const CsrTensor& matrix) { return to_string(matrix); }

template <class A, class B>
void require_factors(std::string_view op, const A& a, const B& b) {
  const auto refuse_factors = [&](const std::string& why) {
    refuse(op, format("cannot multiply {} by {}: {}", text_of(a), text_of(b), why));
  };
  for (const usize rank : {a.shape().rank(), b.shape().rank()}) {
    if (rank != 1 && rank != 2) refuse_factors("a factor is a vector or a matrix");
  }
  if (a.shape()[-1] != b.shape()[0])
    refuse_factors(format("the inner sizes {} and {} differ", a.shape()[-1], b.shape()[0]));
  if (a.dtype() != b.dtype()) refuse_factors("their types differ; convert one with to");
}

void require_broadcasts(std::string_view op, const Tensor& dense, const CsrTensor& matrix) {
  require_together(op, matrix.values(), dense);
  if (!broadcasts_to(dense.shape(), matrix.shape()))
    refuse(op, format("cannot broadcast {} to {}", describe(dense), to_string(matrix)));
}

}  // namespace

CsrTensor::CsrTensor(std::shared_ptr<const Pattern> pattern, Tensor values)
    : pattern_(std::move(pattern)), values_(std::move(values)) {
  require_together("CsrTensor", pattern_->columns, values_);
  require_arithmetic("CsrTensor", values_);
  const bool is_real = is_float(values_.dtype()) || is_integer(values_.dtype());
  if (!is_real || values_.shape() != pattern_->columns.shape()) {
    refuse("CsrTensor", format("the values are {}, but must be a float or an integer for each of the columns {}",
                               describe(values_), describe(pattern_->columns)));
  }
}

CsrTensor::CsrTensor(const Shape& shape, const Tensor& row_offsets, const Tensor& column_indices, Tensor values)
    : CsrTensor(std::make_shared<Pattern>(shape, row_offsets.clone(), column_indices.clone()), std::move(values)) {
  require_together("CsrTensor", row_offsets, column_indices);
  sparse::validate(client(), pattern_->matrix(pattern_->columns));
}

CsrTensor::CsrTensor(const ComputeClient& client, const sparse::CsrMatrix& matrix)
    : CsrTensor(matrix.shape(), {client, matrix.row_offsets()}, {client, matrix.column_indices()},
                {client, matrix.values()}) {}

CsrTensor CsrTensor::from_dense(const Tensor& dense) {
  const CsrTensor result = Pattern::adopt(dense.client(), sparse::to_csr(dense.client(), dense.device_tensor()));
  return needs_gradient({dense}) ? result.gather(dense) : result;
}

CsrTensor CsrTensor::from_coordinates(const Shape& shape, const Tensor& rows, const Tensor& columns,
                                      const Tensor& values) {
  constexpr const char* op = "from_coordinates";
  require_together(op, rows, columns);
  require_together(op, rows, values);
  const sparse::CooMatrix entries(shape, rows.device_tensor(), columns.device_tensor(), values.device_tensor());
  const CsrTensor result = Pattern::adopt(values.client(), sparse::to_csr(values.client(), entries));
  return with_sparse_gradient(op, result, {values}, {rows, columns}, [](const CsrTensor& g, const Backward& backward) {
    return std::vector{values_at(g, places_of(g.shape(), backward.saved[0], backward.saved[1]))};
  });
}

const Shape& CsrTensor::shape() const { return pattern_->shape; }

Tensor CsrTensor::row_offsets() const { return pattern_->offsets.clone(); }

Tensor CsrTensor::row_indices() const { return pattern_->rows(); }

Tensor CsrTensor::column_indices() const { return pattern_->columns.clone(); }

sparse::CsrMatrix CsrTensor::device_matrix() const {
  return {shape(), row_offsets().device_tensor(), column_indices().device_tensor(), values_.device_tensor()};
}

CsrTensor CsrTensor::with_values(Tensor values) const { return {pattern_, std::move(values)}; }

CsrTensor CsrTensor::to(const ComputeClient& client) const {
  if (detail::stream_of(client) == detail::stream_of(this->client())) return *this;
  return {std::make_shared<Pattern>(shape(), pattern_->offsets.to(client), pattern_->columns.to(client)),
          values_.to(client)};
}

Tensor CsrTensor::to_dense() const {
  const Tensor dense(client(), sparse::to_dense(client(), matrix_of(*this)));
  return with_gradient("to_dense", dense, {values_}, {}, [pattern = pattern_](const Backward& backward) {
    return std::vector{gather_nd(backward.gradient(), pattern->points())};
  });
}

CsrTensor CsrTensor::transpose() const {
  const CsrTensor order = pattern_->transposed();
  return order.with_values(index_select(values_, 0, order.values()));
}

CsrTensor CsrTensor::sum_duplicates() const {
  return from_coordinates(shape(), pattern_->rows(), pattern_->columns, values_);
}

CsrTensor CsrTensor::select_rows(const Tensor& index) const {
  require_together("select_rows", values_, index);
  if (index.rank() != 1 || !is_integer(index.dtype()))
    refuse("select_rows", format("the index is {}, but must be a vector of integers", describe(index)));
  const Tensor& offsets = pattern_->offsets;
  const Tensor begins = index_select(offsets.slice(0, 0, -1), 0, index);
  const Tensor ends = index_select(offsets.slice(0, 1, shape()[0] + 1), 0, index);
  const Tensor new_ends = cumsum(ends - begins, 0);
  const Tensor moves = repeat_interleave(ends - new_ends, ends - begins, 0);
  const Tensor entries = Tensor::arange(client(), moves.element_count()) + moves;
  return {Shape{index.element_count(), shape()[1]}, prim::pad(new_ends, {{1, 0}}),
          index_select(pattern_->columns, 0, entries), index_select(values_, 0, entries)};
}

CsrTensor CsrTensor::gather(const Tensor& dense) const {
  require_broadcasts("gather", dense, *this);
  // An axis that broadcasts is read at zero, so that no gradient needs the whole shape.
  const Tensor matrix = dense.reshape(broadcast(dense.shape(), {1, 1}).value());
  const Tensor rows = matrix.shape()[0] == 1 ? pattern_->columns * 0 : pattern_->rows();
  const Tensor columns = matrix.shape()[1] == 1 ? pattern_->columns * 0 : pattern_->columns;
  return with_values(gather_nd(matrix, stack({rows, columns}, 1)));
}

Tensor CsrTensor::scatter_add(const Tensor& dense) const {
  require_broadcasts("scatter_add", dense, *this);
  require_arithmetic("scatter_add", dense);
  const Tensor whole = dense.to(promoted("scatter_add", dense.dtype(), dtype())).expand(shape());
  return scatter_nd_add(whole, pattern_->points(), values_);
}

CsrTensor operator+(const CsrTensor& a, const CsrTensor& b) {
  if (a.pattern_ == b.pattern_) return a.with_values(a.values_ + b.values_);
  require_together("add", a.values_, b.values_);
  const DType dtype = promoted("add", a.dtype(), b.dtype());
  const CsrTensor result =
      Pattern::adopt(a.client(), sparse::add(a.client(), matrix_of(a.to(dtype)), matrix_of(b.to(dtype))));
  const auto gradient = [patterns = std::array{a.pattern_, b.pattern_}](const CsrTensor& g, const Backward& backward) {
    return std::vector{backward.needs[0] ? values_at(g, places_of(*patterns[0])) : Tensor(),
                       backward.needs[1] ? values_at(g, places_of(*patterns[1])) : Tensor()};
  };
  return with_sparse_gradient("add", result, {a.values_, b.values_}, {}, gradient);
}

Tensor matmul(const CsrTensor& a, const Tensor& b) {
  require_together("matmul", a.values(), b);
  require_factors("matmul", a, b);
  const ComputeClient& client = a.client();
  const DeviceTensor dense = b.detach().contiguous().device_tensor();
  const Tensor result(
      client, b.rank() == 1 ? sparse::spmv(client, matrix_of(a), dense) : sparse::spmm(client, matrix_of(a), dense));
  return with_gradient("matmul", result, {a.values(), b}, saved_factors(a.values(), b),
                       [pattern = Pattern::of(a)](const Backward& backward) {
    const auto as_matrix = [](const Tensor& x) { return x.rank() == 1 ? x.unsqueeze(1) : x; };
    const Tensor& g = backward.gradient();
    std::vector<Tensor> gradients(2);
    if (backward.needs[0]) {
      const CsrTensor places = pattern->with(pattern->columns);
      gradients[0] = sampled_matmul(as_matrix(g), as_matrix(backward.saved[0]).transpose(), places).values();
    }
    if (backward.needs[1]) gradients[1] = matmul(pattern->with(backward.saved[1]).transpose(), g);
    return gradients;
  });
}

Tensor matmul(const Tensor& a, const CsrTensor& b) {
  require_together("matmul", a, b.values());
  require_factors("matmul", a, b);
  return matmul(b.transpose(), a.transpose(0, -1)).transpose(0, -1);
}

CsrTensor matmul(const CsrTensor& a, const CsrTensor& b) {
  require_together("matmul", a.values(), b.values());
  require_factors("matmul", a, b);
  const CsrTensor result = Pattern::adopt(a.client(), sparse::spgemm(a.client(), matrix_of(a), matrix_of(b)));
  const auto gradient = [left = Pattern::of(a), right = Pattern::of(b)](const CsrTensor& g, const Backward& backward) {
    std::vector<Tensor> gradients(2);
    if (backward.needs[0])
      gradients[0] = values_at(matmul(g, right->with(backward.saved[0]).transpose()), places_of(*left));
    if (backward.needs[1])
      gradients[1] = values_at(matmul(left->with(backward.saved[1]).transpose(), g), places_of(*right));
    return gradients;
  };
  return with_sparse_gradient("matmul", result, {a.values(), b.values()}, saved_factors(a.values(), b.values()),
                              gradient);
}

CsrTensor sampled_matmul(const Tensor& a, const Tensor& b, const CsrTensor& pattern) {
  constexpr const char* op = "sampled_matmul";
  require_together(op, a, b);
  require_together(op, a, pattern.values());
  require_factors(op, a, b);
  if (a.rank() != 2 || b.rank() != 2 || pattern.shape() != Shape{a.shape()[0], b.shape()[1]}) {
    refuse(op, format("the product of {} and {} does not have the shape of {}", describe(a), describe(b),
                      to_string(pattern)));
  }
  const Pattern& places = *Pattern::of(pattern);
  const DeviceTensor rows = a.detach().contiguous().device_tensor();
  const DeviceTensor columns = b.detach().transpose().contiguous().device_tensor().transpose();
  const Tensor values(a.client(), sparse::sddmm(a.client(), rows, columns, places.matrix(places.columns)).values());
  return with_sparse_gradient(op, places.with(values), {a, b}, saved_factors(a, b),
                              [](const CsrTensor& g, const Backward& backward) {
    return std::vector{backward.needs[0] ? matmul(g, backward.saved[0].transpose()) : Tensor(),
                       backward.needs[1] ? matmul(backward.saved[1].transpose(), g) : Tensor()};
  });
}

std::string to_string(const CsrTensor& matrix) {
  return format("{}{} with {} entries", name_of(matrix.dtype()), to_string(matrix.shape()), matrix.entry_count());
}

}  // namespace ruda
