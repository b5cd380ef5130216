#include <ruda/ruda.hpp>
#include <ruda/tensor/nn.hpp>

#include "tensor/nn_checks.hpp"

namespace ruda::test::networks {
namespace {

Tensor floats(const ComputeClient& client, const Shape& shape, unsigned seed) {
  return uniform_tensor(client, shape, seed, DType::f32);
}

Tensor integers(const ComputeClient& client, const std::vector<i32>& values) { return Tensor::from(client, values); }

/// Each query's position less each key's.
Tensor distances(const ComputeClient& client, usize queries, usize keys) {
  return Tensor::arange(client, queries).unsqueeze(1) - Tensor::arange(client, keys);
}

Tensor masked(const Tensor& is_seen, const Tensor& scores) {
  return where(is_seen, scores, -std::numeric_limits<f64>::infinity());
}

TEST_CASE("attention with a score function, a bias and a mask agrees with plain ops", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const std::vector inputs{floats(client, {2, 2, 5, 8}, 1), floats(client, {2, 1, 7, 8}, 2),
                           floats(client, {2, 1, 7, 4}, 3), floats(client, {2, 1, 7}, 4)};
  const Tensor slopes = floats(client, {2, 1, 1}, 5);
  const Tensor mask = Tensor::arange(client, 7) != 2;
  const nn::ScoreFunction capped(
      [](Val<f32> score, Val<i32>, Val<i32>, Val<i32> query, Val<i32> key, Val<f32> cap, Val<f32> slope) {
    return cap * tanh(score / cap) + slope * cast<f32>(query - key);
  });
  const auto attend = [&](Inputs in) {
    return nn::attention(in[0], in[1], in[2],
                         {.scale = 0.5, .score = capped(1.5, slopes), .bias = in[3], .mask = mask});
  };
  const Tensor scores = 1.5 * tanh(matmul(inputs[0], inputs[1].transpose()) / 3) + slopes * distances(client, 5, 7);
  check_same(attend(inputs), matmul(softmax(masked(mask, scores + inputs[3])), inputs[2]), 1e-5);
  check_gradients(attend, inputs);

  slopes.set_requires_grad();
  CHECK_FAILS(attend(inputs), ArgumentError, "attention", "no gradient for an argument of the score function");
  CHECK_FAILS(nn::attention(inputs[0], inputs[2], inputs[2]), ArgumentError, "attention", "head sizes 8 and 4");
}

TEST_CASE("attention keeps to ragged sequences, and drops the same weights in its gradient", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = floats(client, {6, 8}, 1);
  const Tensor starts = integers(client, {0, 2, 6});
  nn::AttentionOptions options{.ragged = nn::RaggedBatch{starts, starts}};
  const Tensor is_first = Tensor::arange(client, 6) < 2;
  const Tensor scores = masked(is_first == is_first.unsqueeze(1), matmul(x, x.transpose()) / std::sqrt(8));
  check_same(nn::attention(x, x, x, options), matmul(softmax(scores), x), 1e-5);

  options.dropout = 0.4;
  CHECK(values_of(nn::attention(x, x, x, options)) != values_of(nn::attention(x, x, x, options)));
  check_gradients([&](Inputs in) {
    options.generator = Generator(1);
    return checkpoint([&](Inputs same) { return nn::attention(same[0], same[0], same[0], options); }, in);
  }, {x});
}

TEST_CASE("attention on the parts of one product needs no copy either way", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  const Tensor x = uniform_tensor(client, {2, 9, 16}, 1, dtype);
  const Tensor w = uniform_tensor(client, {48, 16}, 2, dtype, -0.3, 0.3).set_requires_grad();
  const auto block = [&](const auto& attend) {
    const Tensor qkv = linear(x, w).reshape({2, 9, 3, 2, 8}).permute({2, 0, 3, 1, 4});
    w.clear_grad();
    attend(qkv[0], qkv[1], qkv[2]).transpose(1, 2).flatten(2).backward(x);
    return w.grad();
  };
  const Tensor wanted = block([&](const Tensor& q, const Tensor& k, const Tensor& v) {
    return matmul(softmax(masked(distances(client, 9, 9) >= 0, matmul(q, k.transpose()) / std::sqrt(8))), v);
  });
  const std::vector groups = fused_in([&] {
    block([](const Tensor& q, const Tensor& k, const Tensor& v) { return nn::attention(q, k, v, {.causal = true}); });
  });
  CHECK(groups == std::vector<std::string>(2, "matmul(matmul): 0 in, 1 out"));
  check_same(w.grad(), wanted, dtype == DType::f32 ? 1e-5 : 0.05);
}

TEST_CASE("a graph decodes step by step what attention gives at once", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor all = floats(client, {1, 2, 5, 8}, 1);
  const Tensor turned = nn::rotary_embedding(all);
  const Tensor wanted = nn::attention(turned, turned, all, {.causal = true});

  const nn::KeyValueCache cache{Tensor::zeros(client, {1, 2, 6, 8}), Tensor::zeros(client, {1, 2, 6, 8}),
                                integers(client, {2})};
  nn::append_to_cache(turned.slice(2, 0, 2), all.slice(2, 0, 2), cache);
  check_same(nn::decode_attention(turned.slice(2, 0, 2), cache), wanted.slice(2, 0, 2), 1e-5);
  const Tensor x = Tensor::empty(client, {1, 2, 1, 8});
  Tensor y;
  const Graph step = client.capture([&] {
    cache.lengths += 1;
    const Tensor q = nn::rotary_embedding(x, {.lengths = cache.lengths});
    y = nn::decode_attention(q, q, x, cache);
  });
  for (int i = 2; i < 5; ++i) {
    x.copy_from(all.slice(2, i, i + 1));
    step.replay();
    check_same(y, wanted.slice(2, i, i + 1), 1e-5);
  }
  CHECK_FAILS(nn::decode_attention(x.set_requires_grad(), cache), ArgumentError, "decode_attention", "NoGrad");
}

TEST_CASE("rotary embeddings turn pairs as complex numbers, and have a gradient", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {1, 2, 3, 6}, 1);
  const nn::RotaryOptions options{.size = 4,
                                  .interleaved = true,
                                  .frequencies = uniform_tensor(client, {2}, 2),
                                  .positions = integers(client, {4, 0, 9}),
                                  .offset = 1};
  const auto pairs = [](const Tensor& row) { return complex_from(row.slice(3, 0, 4, 2), row.slice(3, 1, 4, 2)); };
  const Tensor angles = (options.positions + 1).unsqueeze(1) * options.frequencies;
  const Tensor error = pairs(nn::rotary_embedding(x, options)) - pairs(x) * exp(complex_from(0, angles));
  check_near(values_of(abs(error)), Values(12, 0), 1e-12);
  check_gradients([&](Inputs in) { return nn::rotary_embedding(in[0], options); }, {x});
}

TEST_CASE("convolutions have PyTorch's values, and gradients for all three operands", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor line = Tensor::from(client, Values{1, 2, 3, 4}, {1, 4});
  const Tensor taps = Tensor::from(client, Values{1, 10}, {1, 1, 2});
  const Tensor half = Tensor::from(client, Values{0.5});
  check_same(nn::convolution(line, taps, half, {.padding = {1}, .dilation = {2}, .padding_after = {0}}),
             Tensor::from(client, Values{20.5, 31.5, 42.5}, {1, 3}));
  CHECK(values_of(nn::transposed_convolution(line, taps, {}, {.stride = {2}, .output_padding = {1}})) ==
        Values{1, 10, 2, 20, 3, 30, 4, 40, 0});

  const Tensor channels_last = uniform_tensor(client, {2, 5, 6, 4}, 1).permute({0, 3, 1, 2});
  const std::vector inputs{channels_last, uniform_tensor(client, {4, 2, 3, 2}, 2), uniform_tensor(client, {4}, 3)};
  for (const auto op : {nn::convolution, nn::transposed_convolution}) {
    const auto convolve = [&](Inputs in) {
      return op(in[0], in[1], in[2], {.stride = {2, 1}, .padding = {1}, .groups = 2});
    };
    CHECK(convolve(inputs).strides()[1] == 1);
    check_gradients(convolve, inputs);
  }
  // This gradient is one number, expanded.
  sum(nn::convolution(line, taps.set_requires_grad(), half.set_requires_grad())).backward();
  CHECK(to_vectors<f64>({taps.grad(), half.grad()}) == std::vector<Values>{{6, 9}, {3}});
  CHECK_FAILS(nn::convolution(inputs[0], inputs[1]), ArgumentError, "convolution", "[4, 2, 3, 2]");
}

TEST_CASE("pooling, resizing and sampling have PyTorch's values and gradients", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor line = Tensor::from(client, Values{1, 5, 4, 2}, {1, 1, 4});
  const auto [maxima, places] = nn::max_pool_with_indices(line, {.window = {2}});
  CHECK(places.dtype() == DType::i64);
  const Tensor points = Tensor::from(client, Values{0, -0.75}, {1, 2, 1});
  CHECK(to_vectors<f64>({maxima, places, nn::average_pool(line, {.output_size = {2}}),
                         nn::interpolate(line, {.size = {2}}), nn::grid_sample(line, points)}) ==
        std::vector<Values>{{5, 4}, {1, 2}, {3, 3}, {1, 4}, {4.5, 1}});

  const Tensor x = uniform_tensor(client, {2, 3, 5, 7}, 1);
  check_gradients([](Inputs in) { return nn::max_pool(in[0], {.window = {3}, .stride = {2}, .padding = {1}}); }, {x});
  check_gradients([](Inputs in) { return nn::average_pool(in[0], {.window = {2}, .rounds_up = true}); }, {x});
  check_gradients([](Inputs in) { return nn::interpolate(in[0], {.scale = {1.5}, .mode = nn::Interpolation::linear}); },
                  {x});
  check_gradients([](Inputs in) { return nn::grid_sample(in[0], in[1]); },
                  {x, uniform_tensor(client, {2, 4, 3, 2}, 2)});
}

TEST_CASE("a mixture of experts agrees with running every expert on every token", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const std::vector inputs{uniform_tensor(client, {11, 3}, 1), uniform_tensor(client, {11, 5}, 2),
                           uniform_tensor(client, {5, 3, 4}, 3)};
  // Every token takes expert 3, and none takes expert 1.
  const nn::RoutingOptions options{.k = 2, .bias = Tensor::from(client, Values{0, -9, 0, 9, 0})};
  const auto mixture = [&](Inputs in) {
    const nn::Routing routing = nn::route(in[1], options);
    const nn::ExpertGroups groups = nn::group_by_expert(routing.experts, 5);
    return nn::combine(nn::grouped_matmul(nn::dispatch(in[0], groups), in[2], groups.counts), routing.weights, groups);
  };
  const Tensor ranked = inputs[1] + options.bias;
  const Tensor is_chosen = sum(ranked.unsqueeze(1) > ranked.unsqueeze(2), 2) < 2;
  const Tensor shares = softmax(masked(is_chosen, inputs[1])).transpose().unsqueeze(2);
  check_same(mixture(inputs), sum(shares * matmul(inputs[0], inputs[2]), 0));
  check_gradients(mixture, inputs);

  for (const std::vector<i32>& counts : {std::vector{0, 0, 0, 0, 11}, {11, 0, 0, 0, 0}, {4, 1, 4, 1, 1}}) {
    check_gradients([&](Inputs in) { return nn::grouped_matmul(in[0], in[1], integers(client, counts)); },
                    {inputs[0], inputs[2]});
  }
}

TEST_CASE("an empty batch gives the parameters gradients of zero", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::zeros(client, {0, 2, 2}).set_requires_grad();
  const Tensor none = Tensor::zeros(client, {0, 2}, DType::i32);
  const std::vector<TensorFunction> functions{[](Inputs in) {
    return nn::layer_norm(in[0], in[1][0], in[1][1]);
  }, [](Inputs in) { return nn::batch_norm(nn::dropout(softmax(in[0])), in[1][0][0]); }, [](Inputs in) {
    return nn::convolution(in[0], in[1], in[1][0][0]);
  }, [](Inputs in) { return nn::attention(in[0], in[0], in[0], {.bias = in[1][0]}); }, [&](Inputs in) {
    return nn::cross_entropy(nn::embedding(none, in[1][0]), none, {.reduction = nn::LossReduction::sum});
  }, [&](Inputs in) { return nn::grouped_matmul(in[0].select(1, 0), in[1], integers(client, {0, 0})); }};
  for (usize i = 0; i < functions.size(); ++i) {
    INFO("function " << i);
    const Tensor parameters = Tensor::ones(client, {2, 2, 2}).set_requires_grad();
    sum(functions[i]({x, parameters})).backward();
    CHECK(values_of(parameters.grad()) == Values(8, 0));
  }
}

}  // namespace
}  // namespace ruda::test::networks
