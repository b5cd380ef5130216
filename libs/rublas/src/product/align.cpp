#include "product/align.hpp"

namespace ruda::blas {
namespace {

/// The copy that one factor needs.
struct AlignedCopy {
  AlignedCopy(const DeviceTensor& factor, DType dtype, bool needs_k_contiguous)
      : is_transposed(!needs_k_contiguous && !is_k_contiguous(factor)),
        source(is_transposed ? factor.transpose() : factor) {
    if (factor.dtype() == dtype && is_aligned(source)) return;
    if (source.strides()[0] == 0) source = source.slice(0, 0, 1);
    // Whole lines of the cache load faster, and cost a long row little.
    const usize row_bytes = source.shape()[2] * size_of(dtype);
    const usize multiple = row_bytes >= 4096 && source.element_count() * size_of(dtype) <= usize{128} << 20
                               ? 128
                               : (row_bytes >= 512 ? 32 : 16);
    padded = Shape{source.shape()[0], source.shape()[1], divide_up(row_bytes, multiple) * multiple / size_of(dtype)};
  }

  bool is_transposed;
  DeviceTensor source;
  std::optional<Shape> padded;
};

}  // namespace

bool is_k_contiguous(const DeviceTensor& factor) {
  const i64 across = std::abs(factor.strides().begin()[1]);
  const i64 along = std::abs(factor.strides().begin()[2]);
  return along == 1 || (across != 1 && along <= across);
}

bool is_aligned(const DeviceTensor& tensor) {
  const auto is_whole = [&](i64 stride) {
    return stride >= 0 && static_cast<u64>(stride) * size_of(tensor.dtype()) % 16 == 0;
  };
  return tensor.address() % 16 == 0 && tensor.strides().begin()[2] == 1 && is_whole(tensor.strides().begin()[0]) &&
         is_whole(tensor.strides().begin()[1]);
}

bool can_align_factors(const Product& product, bool needs_k_contiguous) {
  // With the sums of a split product, this keeps within the operands, the result and 32 MiB.
  const DeviceTensor& out = product.finish.outputs[0];
  auto room = static_cast<i64>((usize{8} << 20) + out.element_count() * size_of(out.dtype()));
  for (usize i = 0; i < 2; ++i) {
    const AlignedCopy copy(i == 0 ? product.a : product.b, product.factors.at(i), needs_k_contiguous);
    room += static_cast<i64>(copy.source.element_count() * size_of(copy.source.dtype()));
    if (copy.padded) room -= static_cast<i64>(copy.padded->element_count() * size_of(product.factors.at(i)));
  }
  return room >= 0;
}

void align_factors(const ComputeClient& client, Product& product, bool needs_k_contiguous) {
  for (usize i = 0; i < 2; ++i) {
    DeviceTensor& factor = i == 0 ? product.a : product.b;
    const AlignedCopy copy(factor, product.factors.at(i), needs_k_contiguous);
    if (!copy.padded) continue;
    const DeviceTensor whole = client.empty_tensor(*copy.padded, product.factors.at(i));
    copy_padded(client, copy.source, whole);
    const DeviceTensor used = whole.slice(2, 0, copy.source.shape()[2]);
    factor = (copy.is_transposed ? used.transpose() : used).expand(factor.shape());
  }
}

}  // namespace ruda::blas
