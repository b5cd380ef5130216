#include "rudnn/layers_reference.hpp"

#include <cmath>
#include <random>

namespace ruda::test::layers {
namespace {

Values uniform_values(usize count, unsigned seed, f64 reach) {
  std::mt19937 engine(seed);
  Values values(count);
  for (f64& value : values) value = std::uniform_real_distribution<f64>(-reach, reach)(engine);
  return values;
}

f64 dot(const Values& a, const Values& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

}  // namespace

DeviceTensor tensor_of(const ComputeClient& client, const Values& values, const Shape& shape, DType dtype) {
  const auto upload = [&]<class T>(T) { return client.upload(std::vector<T>(values.begin(), values.end()), shape); };
  switch (dtype) {
    case DType::f16: return upload(f16{});
    case DType::bf16: return upload(bf16{});
    case DType::f32: return upload(f32{});
    case DType::i32: return upload(i32{});
    case DType::i64: return upload(i64{});
    default: return upload(f64{});
  }
}

DeviceTensor uniform_tensor(const ComputeClient& client, DType dtype, const Shape& shape, unsigned seed, f64 reach,
                            const std::vector<int>& order) {
  const Values values = uniform_values(shape.element_count(), seed, reach);
  if (order.empty()) return tensor_of(client, values, shape, dtype);
  Shape stored;
  std::vector<int> back(order.size());
  for (const int axis : order) {
    back[axis] = static_cast<int>(stored.rank());
    stored.push_back(shape[axis]);
  }
  return tensor_of(client, values, stored, dtype).permute(back);
}

f64 tolerance_of(DType dtype) {
  return dtype == DType::f64 ? 1e-12 : (dtype == DType::f32 ? 4e-6 : (dtype == DType::f16 ? 5e-4 : 4e-3));
}

void check_close(const ComputeClient& client, const DeviceTensor& got, const Values& wanted, f64 floor, f64 tolerance) {
  const Values values = values_of(client, got);
  REQUIRE(values.size() == wanted.size());
  if (tolerance == 0) tolerance = tolerance_of(got.dtype());
  const auto [bad, good] = std::ranges::mismatch(values, wanted, [&](f64 a, f64 b) {
    if (!std::isfinite(b)) return std::isnan(b) ? std::isnan(a) : a == b;
    return std::abs(a - b) <= tolerance * std::max(std::abs(b), floor);
  });
  if (bad != values.end())
    UNSCOPED_INFO("element " << bad - values.begin() << " of " << to_string(got) << " is " << *bad << ", not "
                             << *good);
  CHECK((bad == values.end()));
}

void check_gradient(const ComputeClient& client, const std::function<DeviceTensor(const DeviceTensor&)>& function,
                    const DeviceTensor& x, const DeviceTensor& output_gradient, const DeviceTensor& gradient) {
  REQUIRE(gradient.shape() == x.shape());
  constexpr f64 step = 1e-7;
  for (const unsigned seed : {91U, 92U}) {
    const Values direction = uniform_values(x.element_count(), seed, 1);
    const auto loss = [&](f64 distance) {
      Values moved = values_of(client, x);
      for (usize i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
      return dot(values_of(client, function(client.upload(moved, x.shape()))), values_of(client, output_gradient));
    };
    CHECK(dot(values_of(client, gradient), direction) == Approx((loss(step) - loss(-step)) / (2 * step)).margin(1e-6));
  }
}

void run_checked(const ComputeClient& client, const std::function<void()>& body) {
  client.device().is_gpu() ? body() : library::with_checks(body);
}

}  // namespace ruda::test::layers
