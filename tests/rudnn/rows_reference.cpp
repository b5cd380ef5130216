#include "rudnn/rows_reference.hpp"

namespace ruda::test::rows {

DeviceTensor tensor_of(const ComputeClient& client, DType dtype, const Shape& shape, const Numbers& numbers) {
  const auto upload = [&]<class T>(T) {
    std::vector<T> rounded;
    for (const f64 number : numbers) rounded.push_back(static_cast<T>(number));
    return client.upload(rounded, shape);
  };
  switch (dtype) {
    case DType::f16: return upload(f16{});
    case DType::bf16: return upload(bf16{});
    case DType::f32: return upload(f32{});
    case DType::i32: return upload(i32{});
    case DType::i64: return upload(i64{});
    default: return upload(f64{});
  }
}

Numbers random_numbers(usize count, unsigned seed, f64 radius, f64 center) {
  std::mt19937 engine(seed);
  Numbers numbers(count);
  for (f64& number : numbers) number = center + radius * std::uniform_real_distribution<f64>(-1, 1)(engine);
  return numbers;
}

std::vector<std::vector<usize>> rows_along(const Shape& shape, int axis) {
  const auto step = static_cast<usize>(shape.contiguous_strides()[axis]);
  const usize length = shape[axis];
  std::vector<std::vector<usize>> rows(length == 0 ? 0 : shape.element_count() / length);
  for (usize i = 0; i < shape.element_count(); ++i) rows[i / (step * length) * step + i % step].push_back(i);
  return rows;
}

void check_close(const ComputeClient& client, const char* name, const DeviceTensor& got, const Numbers& wanted,
                 std::optional<f64> floor, f64 slack) {
  const Numbers values = values_of(client, got);
  REQUIRE(values.size() == wanted.size());
  f64 largest = 0;
  for (const f64 value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const DType dtype = got.dtype();
  const f64 rounding = dtype == DType::bf16 ? 0x1p-8 : (dtype == DType::f16 ? 0x1p-11 : 0);
  const f64 arithmetic = slack * (dtype == DType::f64 ? 0x1p-53 : 0x1p-24);
  const f64 least = arithmetic * floor.value_or(largest) + (dtype == DType::f16 ? 0x1p-25 : 0x1p-126);
  const auto [bad, good] = std::ranges::mismatch(values, wanted, [&](f64 a, f64 b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= (rounding + arithmetic) * std::abs(b) + least;
  });
  if (bad != values.end())
    FAIL_CHECK(name << "[" << bad - values.begin() << "] is " << *bad << ", not " << *good << ", off by "
                    << *bad - *good);
}

void check_slopes(const Numbers& gradient, const Numbers& point, const std::function<f64(const Numbers&)>& function) {
  constexpr f64 step = 1e-6;
  REQUIRE(gradient.size() == point.size());
  for (usize i = 0; i < point.size(); ++i) {
    Numbers above = point;
    Numbers below = point;
    above[i] += step;
    below[i] -= step;
    INFO("element " << i);
    CHECK(gradient[i] == Approx((function(above) - function(below)) / (2 * step)).margin(1e-7).epsilon(1e-6));
  }
}

f64 dot(const Numbers& a, const Numbers& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void run_checked(const ComputeClient& client, const std::function<void()>& calls) {
  library::with_checks(calls);
  if (client.device().is_gpu()) calls();
}

std::vector<std::string> kernels_of(const char* target, const std::function<void()>& calls) {
  std::vector<std::string> names;
  for (const auto& launch : library::plan(library::typical_device(codegen::Target::parse(target)), calls)) {
    if (!launch.program.name().starts_with("prim.")) CHECK_NOTHROW(launch.program.ptx(target, launch.variant));
    names.push_back(launch.program.name());
  }
  return names;
}

}  // namespace ruda::test::rows
