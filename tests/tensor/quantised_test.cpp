#include <ruda/ir/error.hpp>
#include <ruda/tensor/quantised.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using quant::Code;

TEST_CASE("a quantised tensor has the views of a plain one", "[tensor][quant][quant_tensor]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {6, 20}, 1, DType::f32);
  const QuantisedTensor q = quant::quantise(x * 2, {Code::i4, {8}, DType::f32, true});
  const Tensor plain = quant::dequantise(q);
  check_near(values_of(plain), values_of(x * 2), 2.0 / 15);
  CHECK(q.codes().shape() == Shape{6, 10});
  const auto check = [&](const auto& view) { CHECK(view(q).to_vector() == view(plain).template to_vector<f32>()); };
  check([](const auto& each) { return each.slice(1, -15, 100, 2).slice(0, 1, -1); });
  check([](const auto& each) { return each.reshape({2, -1, 20}).permute({2, 0, 1}); });
  check([](const auto& each) { return each.slice(0, 4, 2); });
  check([](const auto& each) { return each.transpose().to(ComputeClient::open("cpu")); });

  const Tensor rows = Tensor::from(client, std::vector<i64>{5, 1});
  CHECK(quant::index_select(q, 0, rows).to_vector() == plain.slice(0, 1, 6, 4).flip(0).to_vector<f32>());
  CHECK(quant::gather(q, 1, rows.unsqueeze(0)).to_vector() == plain[0].slice(0, 1, 6, 4).flip(0).to_vector<f32>());
  CHECK(quant::quantise(plain, q.scheme(), q.scales(), q.zero_points()).codes().to_vector<u8>() ==
        q.codes().to_vector<u8>());

  const Values doubled = values_of(plain * 2);
  q.scales() *= 2;
  CHECK(values_of(quant::dequantise(q)) == doubled);
}

TEST_CASE("products with quantised weights have gradients for the activations", "[tensor][quant][quant_tensor]") {
  const ComputeClient client = each_device();
  const QuantisedTensor w = quant::quantise(uniform_tensor(client, {6, 32}, 1), {Code::i4, {32}});
  const Tensor x = uniform_tensor(client, {2, 3, 32}, 2);
  const Tensor bias = uniform_tensor(client, {6}, 3);
  const Values wanted = values_of(linear(x, quant::dequantise(w, DType::f64), bias));
  check_near(values_of(linear(x, w, bias)), wanted, 1e-12);
  check_near(values_of(linear(x.to(DType::f32), w, bias)), wanted, 1e-5);

  const auto layer = [&](const std::vector<Tensor>& in) { return linear(in[0], w, in[1]); };
  check_gradients(layer, {x, bias});
  check_gradients(layer, {x.to(DType::f32), bias.to(DType::f32)});
  for (const QuantisedTensor& b : {w.reshape({2, 3, 32}).transpose(), w.slice(0, 0, 1).reshape({32})}) {
    for (const Tensor& a : {x, x[0][0]})
      check_gradients([&](const std::vector<Tensor>& in) { return matmul(in[0], b); }, {a});
  }

  const Tensor y = sum(linear(x.clone().set_requires_grad(), w));
  w.scales() *= 2;
  CHECK_FAILS(y.backward(), Error, "linear");
}

TEST_CASE("quantised tensors refuse what is missing or does not match", "[tensor][quant][quant_tensor]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::ones(client, {4, 8});
  const QuantisedTensor q = quant::quantise(x, {});
  CHECK_FAILS(QuantisedTensor().shape(), ArgumentError, "undefined");
  CHECK_FAILS(QuantisedTensor(client, x.device_tensor()), ArgumentError, "no quantisation parameters");
  CHECK_FAILS(Tensor(client, q.device_tensor()), ArgumentError, "quantised i8[4, 8]");
  CHECK_FAILS(QuantisedTensor::from_parts({4, 8}, {}, q.codes(), {}), ArgumentError, "the scales are missing");
  CHECK_FAILS(quant::quantise(x, {}, Tensor::ones(client, {}).set_requires_grad()), ArgumentError, "detach");
  CHECK_FAILS(linear(x, q.transpose()), ArgumentError, "linear", "quantised i8[8, 4]", "f32[4, 8]");
  CHECK_FAILS(linear(x, q, x), ArgumentError, "linear", "the bias f32[4, 8]");
  CHECK_FAILS(linear(x.to(client.new_stream()), q), ArgumentError, "linear", "to(client)");
}

}  // namespace
}  // namespace ruda::test
