#include <algorithm>

#include <ruda/dsl/dsl.hpp>

#include "product/staged_factor.hpp"

namespace ruda::blas {
namespace {

constexpr u32 chunk_bytes = 16;
constexpr u32 all_banks_bytes = 128;

}  // namespace

template <class T>
StagedFactor::Memory StagedFactor::allocate() const {
  const auto shared = std::make_shared<const Shared<T>>(
      Shared<T>::aligned(stages_ * shape_[0] * shape_[1], all_banks_bytes, is_a_ ? "a_stages" : "b_stages"));
  Memory memory;
  memory.copy = [shared, view = view_](const Val<usize>& to, const std::array<Val<usize>, 3>& from,
                                       const Val<u32>& readable) {
    copy_async((*shared)[to], view.as<T>()(from[0], from[1], from[2]), chunk_bytes / sizeof(T), readable);
  };
  if constexpr (sizeof(T) <= 4) {
    memory.matrices = [shared](const Val<usize>& row, bool transposes) {
      const auto words =
          bit_cast<Vector<u32, 4>>(ldmatrix<4>((*shared)[row], transposes ? Transpose::yes : Transpose::no));
      return std::vector<AnyVal>{words[0], words[1], words[2], words[3]};
    };
  }
  if constexpr (sizeof(T) >= 4) {
    memory.word = [shared](const Val<usize>& at) {
      return AnyVal(bit_cast<std::conditional_t<sizeof(T) == 4, u32, f64>>((*shared)[at]));
    };
  }
  return memory;
}

StagedFactor::StagedFactor(const TiledKernel& kernel, usize which, u32 units)
    : view_(which == 0 ? kernel.a : kernel.b),
      is_a_(which == 0),
      is_k_contiguous_(kernel.is_k_contiguous.at(which)),
      size_(static_cast<u32>(size_of(view_.dtype()))),
      uses_ldmatrix_(size_ <= (is_k_contiguous_ ? 4 : 2)),
      units_(units),
      stages_(kernel.tiling.stages),
      shape_(oriented(is_a_ ? kernel.tiling.rows : kernel.tiling.columns, kernel.tiling.depth)) {
  switch (view_.dtype()) {
    case DType::f16: memory_ = allocate<f16>(); break;
    case DType::bf16: memory_ = allocate<bf16>(); break;
    case DType::tf32: memory_ = allocate<tf32>(); break;
    case DType::e4m3: memory_ = allocate<e4m3>(); break;
    case DType::e5m2: memory_ = allocate<e5m2>(); break;
    case DType::i8: memory_ = allocate<i8>(); break;
    case DType::u8: memory_ = allocate<u8>(); break;
    default: memory_ = allocate<f64>();
  }
}

// `ldmatrix` reads 16 bytes from each of eight rows at once, and plain loads 32 bytes from each of four. The swizzle
// spreads such pieces over the banks. It repeats every 8 rows and 128 bytes, so whole periods stay a constant, which
// ends up in the instruction.
Val<usize> StagedFactor::index(const Val<u32>& stage, const std::array<Val<u32>, 2>& own,
                               std::array<u32, 2> further) const {
  const u32 piece = (uses_ldmatrix_ ? 1 : 2) * chunk_bytes / size_;
  const u32 period = all_banks_bytes / size_;
  const u32 width = std::min(shape_[1], period);
  const Val<u32> outer = own[0] + further[0] % 8;
  const Val<u32> inner = (own[1] + further[1] % period) ^ (outer / (period / width) % (width / piece) * piece);
  return cast<usize>(stage * (shape_[0] * shape_[1]) + (outer * shape_[1] + inner)) +
         (further[0] / 8 * 8 * shape_[1] + further[1] / period * period);
}

void StagedFactor::copy(const Val<u32>& stage, const Val<u32>& batch, const Val<u32>& line, const Val<u32>& k,
                        const Val<u32>& k_end) const {
  const u32 chunk = chunk_bytes / size_;
  const u32 across = shape_[1] / chunk;
  const std::array<Val<u32>, 2> own{UNIT_POS / across, UNIT_POS % across * chunk};
  const std::array corner = oriented(line, k);
  const std::array end = oriented(cast<u32>(view_.shape(is_k_contiguous_ ? 1 : 2)), k_end);
  const Val<u32> inner = corner[1] + own[1];
  const u32 step = units_ / across;
  if_((corner[0] + shape_[0] <= end[0]) & (corner[1] + shape_[1] <= end[1]), [&] {
    const Val<usize> outer = corner[0] + own[0];
    for (u32 further = 0; further < shape_[0]; further += step) {
      memory_.copy(index(stage, own, {further, 0}), {batch, outer + further, inner}, chunk);
    }
  }).else_([&] {
    // Unrolled, this would keep a register for each of its rows all the time.
    const Val<u32> rest = min(end[1] - min(inner, end[1]), chunk);
    for_(own[0], shape_[0], step, [&](const Val<u32>& row) {
      const Val<u32> outer = corner[0] + row;
      memory_.copy(index(stage, {row, own[1]}, {}), {batch, outer, inner}, select(outer < end[0], rest, 0));
    });
  });
}

// The four registers are the quarters of the slice. A takes the halves of the lines first, and B those of K.
std::vector<AnyVal> StagedFactor::fragments(const Val<u32>& stage, const Val<u32>& line, u32 further, u32 k) const {
  const Val<u32> lane = UNIT_POS_PLANE;
  const u32 half = slice_depth() / 2;
  if (uses_ldmatrix_) {
    const Val<u32> own_line = line + (is_a_ ? lane / 8 % 2 : lane / 16) * 8;
    const Val<u32> own_k = (is_a_ ? lane / 16 : lane / 8 % 2) * half;
    const std::array corner = oriented(own_line, own_k);
    return memory_.matrices(index(stage, {corner[0] + lane % 8, corner[1]}, oriented(further, k)), !is_k_contiguous_);
  }
  const std::array own = oriented<Val<u32>>(line + lane / 4, lane % 4);
  std::vector<AnyVal> words;
  for (u32 i = 0; i < 4; ++i) {
    words.push_back(memory_.word(
        index(stage, own, oriented(further + (is_a_ ? i % 2 : i / 2) * 8, k + (is_a_ ? i / 2 : i % 2) * half))));
  }
  return words;
}

}  // namespace ruda::blas
