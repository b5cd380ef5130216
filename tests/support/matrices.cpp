#include "support/matrices.hpp"

#include <cmath>
#include <random>

namespace ruda::test {
namespace {

template <class Use>
auto with_type(DType dtype, const Use& use) {
  switch (dtype) {
    case DType::f16: return use(f16{});
    case DType::bf16: return use(bf16{});
    case DType::tf32: return use(tf32{});
    case DType::f32: return use(f32{});
    case DType::e4m3: return use(e4m3{});
    case DType::e5m2: return use(e5m2{});
    case DType::i8: return use(i8{});
    case DType::u8: return use(u8{});
    case DType::i32: return use(i32{});
    default: return use(f64{});
  }
}

/// Half the distance from 1 to the next number.
f64 rounding_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
    case DType::tf32: return 0x1p-11;
    case DType::bf16: return 0x1p-8;
    case DType::f32: return 0x1p-24;
    case DType::f64: return 0x1p-53;
    case DType::e4m3: return 0x1p-4;
    default: return 0;
  }
}

}  // namespace

DeviceTensor random_tensor(const ComputeClient& client, DType dtype, const Shape& shape, unsigned seed, Layout layout) {
  std::vector<usize> stored(shape.begin(), shape.end());
  if (layout == Layout::columns) std::swap(stored.end()[-1], stored.end()[-2]);
  if (layout == Layout::padded) stored.back() = (stored.back() / 16 + 1) * 16;
  if (layout == Layout::strided) stored.back() = 2 * stored.back() + 1;
  const Shape whole(stored);
  std::mt19937 engine(seed);
  const DeviceTensor storage = with_type(dtype, [&]<class T>(T) {
    std::vector<T> choices;
    for (int i = 0; i < 509; ++i) {
      const f64 real = std::uniform_real_distribution<f64>(-1, 1)(engine);
      choices.push_back(
          static_cast<T>(is_integer(dtype) ? std::round((dtype == DType::u8 ? std::abs(2 * real) : real) * 90) : real));
    }
    std::vector<T> values(whole.element_count(), static_cast<T>(99));
    for (usize i = 0; i < values.size(); ++i) {
      const usize column = i % stored.back();
      const bool is_gap = layout == Layout::padded ? column >= shape[-1] : layout == Layout::strided && column % 2 == 0;
      if (!is_gap) values[i] = choices[engine() % choices.size()];
    }
    return client.upload(values, whole);
  });
  if (layout == Layout::columns) return storage.transpose();
  if (layout == Layout::strided) return storage.slice(-1, 1, stored.back(), 2).flip(-2);
  return layout == Layout::padded ? storage.slice(-1, 0, shape[-1]) : storage;
}

std::vector<f64> values_of(const ComputeClient& client, const DeviceTensor& tensor) {
  const auto read = [&]<class T>(T) {
    const std::vector<T> values = client.read<T>(tensor);
    return std::vector<f64>(values.begin(), values.end());
  };
  if (tensor.dtype() == DType::boolean) return read(bool{});
  return tensor.dtype() == DType::i64 ? read(i64{}) : with_type(tensor.dtype(), read);
}

DeviceTensor storage_of(const DeviceTensor& tensor) {
  return {tensor.storage(), tensor.dtype(), {tensor.storage().size_bytes() / size_of(tensor.dtype())}};
}

Sums reference_product(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b) {
  const usize m = a.shape()[-2];
  const usize k = a.shape()[-1];
  const usize n = b.shape()[-1];
  usize count = m * n;
  for (usize axis = 0; axis + 2 < a.rank(); ++axis) count *= a.shape()[axis];
  const std::vector<f64> rows = values_of(client, a);
  const std::vector<f64> columns = values_of(client, b.transpose());
  Sums sums{std::vector<f64>(count, NAN), std::vector<f64>(count)};
  // Random steps reach every place within a tile.
  const usize spacing = count * k / 4'000'000;
  std::minstd_rand engine(1);
  for (usize i = 0; i < count; i += 1 + (spacing == 0 ? 0 : engine() % (2 * spacing))) {
    const f64* row = rows.data() + i / n * k;
    const f64* column = columns.data() + (i / n / m * n + i % n) * k;
    long double total = 0;
    for (usize j = 0; j < k; ++j) {
      total += static_cast<long double>(row[j]) * column[j];
      sums.magnitudes[i] += std::abs(row[j] * column[j]);
    }
    sums.values[i] = static_cast<f64>(total);
  }
  return sums;
}

void check_sums(const ComputeClient& client, const DeviceTensor& out, const Sums& wanted, usize k, DType sum,
                DType factor) {
  const std::vector<f64> got = values_of(client, out);
  REQUIRE(got.size() == wanted.values.size());
  // Tensor cores truncate where they should round, and keep fewer bits of a short sum of 8-bit floats.
  const f64 relative =
      2 * static_cast<f64>(k + 2) * rounding_of(sum) + (size_of(factor) == 1 && !is_integer(factor) ? 0x1p-11 : 0);
  usize wrong = 0;
  for (usize i = 0; i < got.size(); ++i) {
    const f64 want = wanted.values[i];
    const f64 tolerance = relative * wanted.magnitudes[i] + rounding_of(out.dtype()) * (std::abs(want) + 0x1p-6);
    if (std::isnan(want) ? std::isfinite(got[i]) : std::abs(got[i] - want) <= 1.01 * tolerance) continue;
    if (wrong++ == 0) UNSCOPED_INFO("element " << i << " is " << got[i] << ", not " << want << " within " << tolerance);
  }
  CHECK(wrong == 0);
}

bool has_path(const ComputeClient& client, blas::Path path, DType dtype) {
  const codegen::Target& target = client.device().target;
  if (path != blas::Path::wgmma && path != blas::Path::mma_sync) return true;
  if (dtype == DType::f32 || dtype == DType::i32) return false;
  if (path == blas::Path::wgmma) return target.has(Feature::wgmma) && dtype != DType::f64;
  return target.has(dtype == DType::e4m3 || dtype == DType::e5m2 ? Feature::mma_fp8 : Feature::mma);
}

}  // namespace ruda::test
