// Creation, types, views, updates in place and transfers.
#include <thread>

#include <ruda/ruda.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

TEST_CASE("tensors are made, converted and read", "[tensor]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, std::vector<f32>{1.5, -2.5, 3, 4, 5, 6}, {2, 3});
  CHECK(x.shape() == Shape{2, 3});
  CHECK(x.device().id == client.device().id);
  CHECK(x.to_vector<i32>() == std::vector{1, -2, 3, 4, 5, 6});
  CHECK(x[-1][0].item<f32>() == 4);
  CHECK(Tensor::full(client, {2}, ~u64{0}, DType::u64).to_vector<u64>() == std::vector(2, ~u64{0}));
  CHECK(Tensor::full(client, {}, true).to_vector<bool>() == std::vector{true});
  CHECK(Tensor::arange(client, 3).dtype() == DType::i64);
  CHECK(values_of(Tensor::arange(client, 1, 0, -0.25)) == Values{1, 0.75, 0.5, 0.25});
  CHECK(values_of(Tensor::zeros(client, {0, 0}) + 1).empty());
  CHECK(values_of(x.to(DType::e4m3).to(DType::f32)) == Values{1.5, -2.5, 3, 4, 5, 6});
  CHECK(to_vectors<f64>({x[0], x.transpose()[1] * 2, x.slice(0, 0, 0)}) ==
        std::vector<Values>{{1.5, -2.5, 3}, {-5, 10}, {}});

  const ComputeClient other = client.new_stream();
  const ComputeClient host = ComputeClient::open("cpu").new_stream();
  CHECK(values_of(((x.transpose() + 1).to(other) * 2).to(host).to(client)[0]) == Values{5, 10});
  CHECK_FAILS(x + x.to(other), ArgumentError, "add: ", "two streams of", "to(client)");
  if (client.device().is_gpu()) CHECK_FAILS(matmul(x, x.to(host).transpose()), ArgumentError, "cuda:0 and cpu");
}

TEST_CASE("types are promoted as in PyTorch", "[tensor]") {
  using enum DType;
  const ComputeClient client = ComputeClient::open("cpu");
  const auto vector = [&](DType dtype) { return Tensor::empty(client, {2}, dtype); };
  const auto scalar = [&](DType dtype) { return Tensor::empty(client, {}, dtype); };
  const std::vector<std::array<DType, 3>> table{{boolean, i8, i8},
                                                {u8, i8, i16},
                                                {u8, i32, i32},
                                                {u32, i16, i64},
                                                {i64, f16, f16},
                                                {f16, bf16, f32},
                                                {bf16, f64, f64},
                                                {f16, complex64, complex64},
                                                {f64, complex64, complex128},
                                                {boolean, boolean, boolean}};
  for (const auto& [a, b, both] : table) {
    CHECK((vector(a) + vector(b)).dtype() == both);
    CHECK((scalar(b) * scalar(a)).dtype() == both);
  }
  CHECK((vector(bf16) * 0.5).dtype() == bf16);
  CHECK((vector(bf16) * scalar(f64)).dtype() == bf16);
  CHECK((vector(i8) + scalar(i64)).dtype() == i8);
  CHECK((vector(i8) + scalar(f64)).dtype() == f64);
  CHECK((vector(i64) + 0.5).dtype() == f32);
  CHECK((vector(boolean) + 1).dtype() == i64);
  CHECK((vector(i32) / vector(i32)).dtype() == f32);
  CHECK((vector(f64) * ruda::complex64(0, 1)).dtype() == complex128);
  CHECK(sum(vector(u8)).dtype() == i64);
  CHECK_FAILS(vector(u64) + vector(i8), ArgumentError, "no integer holds both u64 and i8");
  CHECK_FAILS(vector(u8) + 256, ArgumentError, "add: u8 cannot hold 256");
  CHECK_FAILS(vector(e4m3) + 1, ArgumentError, "e4m3[2]", "storage format");
  CHECK_FAILS(vector(f32) & 1, ArgumentError, "and: it is not for f32");
  CHECK_FAILS(vector(complex64).to(f32), ArgumentError, "real_part");
  CHECK_FAILS(vector(i32) += 0.5, ArgumentError, "i32[2] cannot hold the result");
}

TEST_CASE("views share their elements", "[tensor]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {2, 3, 4});
  CHECK(values_of(x.slice(2, -3, 99, 2).select(1, -1)) == Values{9, 11, 21, 23});
  CHECK(values_of(x.permute({2, 0, 1})[1].flip(-1)) == Values{9, 5, 1, 21, 17, 13});
  CHECK(x.reshape({-1, 2, 2}).shape() == Shape{6, 2, 2});
  CHECK(x.unsqueeze(-1).flatten(0, 1).squeeze(2).squeeze(0).shape() == Shape{6, 4});
  CHECK(x[0][0].expand({2, 4}).strides() == Strides{0, 1});
  CHECK((x.transpose(0, 2) * 2).strides() == Strides{1, 4, 12});
  x.transpose(0, 2).reshape({2, 2, 3, 2})[1][1].fill(-1);
  // This shape needs a copy.
  x.transpose(0, 2).reshape({24}).fill(7);
  CHECK(values_of(x[1][2]) == Values{20, 21, 22, -1});

  CHECK_FAILS(x.reshape({5, -1}), ArgumentError, "[5, -1]", "f32[2, 3, 4]");
  CHECK_FAILS(x.reshape({25}), ArgumentError, "24 elements", "25");
  CHECK_FAILS(x.permute({0, 0, 1}), ArgumentError, "[0, 0, 1]");
  CHECK_FAILS(x.select(1, -4), ArgumentError, "no index -4 along axis 1");
  CHECK_FAILS(x.slice(3, 0, 1), ArgumentError, "slice: f32[2, 3, 4] has no axis 3");
  CHECK_FAILS(x.slice(0, 0, 1, -1), ArgumentError, "flip");
  CHECK_FAILS(x.expand({2, 6, 4}), ArgumentError, "cannot broadcast");
  CHECK_FAILS(x + x.transpose(), ArgumentError, "add: cannot broadcast [2, 3, 4] with [2, 4, 3]");
  CHECK_FAILS(x.reshape({1, 1, 1, 1, 1, 2, 3, 4}).unsqueeze(0), ArgumentError, "the most axes, 8");
  CHECK_FAILS(Tensor::zeros(client, {u64{1} << 31, u64{1} << 31}), ArgumentError, "63 bits");
  CHECK_FAILS(x[0][0][0].expand({u64{1} << 40, 1}) + x[0][0][0].expand({u64{1} << 40}), ArgumentError, "63 bits");
  CHECK_FAILS(x.item<f32>(), ArgumentError, "24 elements");
  CHECK_FAILS(Tensor() + 1, ArgumentError, "undefined");
}

TEST_CASE("updates in place read their operand as it was, however it overlaps", "[tensor]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {5});
  x.slice(0, 1, 5) += x.slice(0, 0, 4) * 2;
  CHECK(values_of(x) == Values{0, 1, 4, 7, 10});
  x.copy_from(x.flip(0));
  x -= x[2];
  CHECK(values_of(x) == Values{6, 3, 0, -3, -4});
  x /= max(x);
  x *= 6;
  check_near(values_of(x), {6, 3, 0, -3, -4}, 1e-6);

  const Tensor square = counting_tensor(client, {2, 2});
  square += square.transpose();
  square.copy_from(matmul(square, square) + square);
  CHECK(values_of(square) == Values{9, 21, 21, 51});
  square.copy_from(square.transpose() - sum(square, 1, true));
  CHECK(values_of(square) == Values{-21, -9, -51, -21});
  CHECK_FAILS(x.expand({2, 5}) += 1, ArgumentError, "+=: ", "expanded");
  CHECK_FAILS(x += x.expand({2, 5}), ArgumentError, "cannot broadcast f32[2, 5] to f32[5]");
}

TEST_CASE("pending work sees its inputs as they were, whoever writes to them", "[tensor]") {
  const ComputeClient client = each_device();
  const Kernel triple{"triple", [](const View<f32>& in, Array<f32>& out) { out[UNIT_POS] = in(UNIT_POS) * 3; }};
  const Buffer<f32> buffer = client.upload(std::vector<f32>{1, 2});
  const Tensor x(client, {buffer, {2}});
  const Tensor alias(client, x.device_tensor().flip(0));
  std::vector<Tensor> seen;
  const auto then = [&](const std::function<void()>& write) {
    seen.push_back(x * 2 + alias);
    write();
  };
  then([&] { x += 1; });
  then([&] { triple.launch(client, {.units = 2}, alias + 0, x); });
  then([&] { client.write(buffer, std::vector<f32>{5, 0}); });
  const Graph graph = client.capture([&] { alias.copy_from(x + 1); });
  then([&] { graph.replay(); });
  then([&] { client.fill_bytes(buffer.raw(), 0); });
  CHECK(to_vectors<f64>(seen) == std::vector<Values>{{4, 5}, {7, 8}, {24, 21}, {10, 5}, {8, 13}});
}

TEST_CASE("a captured step is replayed with its pending work on the right side", "[tensor]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::full(client, {3}, 2.0) * 2;
  const Tensor weight = Tensor::ones(client, {3}).set_requires_grad();
  Tensor loss;
  const Graph step = client.capture([&] {
    loss = sum(weight * weight * x);
    loss.backward();
    loss = loss.detach() / 3;
    const NoGrad no_history;
    weight -= weight.grad() / 16;
    weight.clear_grad();
  });
  CHECK(values_of(x * weight) == Values{4, 4, 4});
  Tensor total = Tensor::zeros(client, {});
  for (int i = 0; i < 3; ++i) {
    step.replay();
    total = total + loss;
  }
  CHECK(total.item<f32>() == 4 + 1 + 0.25);
  CHECK(values_of(weight) == Values(3, 0.125));
}

TEST_CASE("threads share tensors", "[tensor][threads]") {
  const ComputeClient client = each_device();
  const Tensor shared = counting_tensor(client, {8}) + 1;
  std::array<f64, 4> totals{};
  {
    std::vector<std::jthread> threads;
    for (f64& total : totals) {
      threads.emplace_back([&] {
        const Tensor own = Tensor::zeros(client, {8});
        for (int i = 0; i < 200; ++i) own += shared * 2;
        total = sum(own).item<f64>();
      });
    }
  }
  CHECK(std::ranges::count(totals, 36 * 400) == 4);
}

}  // namespace
}  // namespace ruda::test
