#include <cmath>

#include <ruda/ruprim/copy.hpp>

#include "hardware/hardware.hpp"
#include "rudnn/attention_reference.hpp"

namespace ruda::test {
namespace {

using blas::Path;
using dnn::AttentionOptions;
constexpr f32 infinity = std::numeric_limits<f32>::infinity();

struct Sizes {
  usize batch;
  usize heads;
  usize key_heads;
  usize queries;
  usize keys;
  usize size;
  usize value_size = size;
};

/// q, k, v and the output's gradient.
using Operands = std::array<DeviceTensor, 4>;

Operands operands(const ComputeClient& client, DType dtype, const Sizes& sizes, Layout layout = Layout::rows) {
  const auto [batch, heads, key_heads, queries, keys, size, value_size] = sizes;
  return {random_tensor(client, dtype, {batch, queries, heads, size}, 1, layout).transpose(1, 2),
          random_tensor(client, dtype, {batch, key_heads, keys, size}, 2, layout),
          random_tensor(client, dtype, {batch, key_heads, keys, value_size}, 3, layout),
          random_tensor(client, dtype, {batch, heads, queries, value_size}, 4, layout)};
}

template <class T>
DeviceTensor tensor_of(const ComputeClient& client, const std::vector<T>& values, const Shape& shape) {
  return {client.upload(values), shape};
}

/// Sums of rounded weights cancel, so an error counts against the largest element.
void check_close(const char* name, const std::vector<f64>& got, const std::vector<f64>& wanted, f64 tolerance) {
  REQUIRE(got.size() == wanted.size());
  f64 largest = 0.1;
  for (const f64 value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const auto [bad, good] = std::ranges::mismatch(
      got, wanted, [&](f64 a, f64 b) { return a == b || std::abs(a - b) <= tolerance * largest; });
  if (bad != got.end()) FAIL_CHECK(name << "[" << bad - got.begin() << "] is " << *bad << ", not " << *good);
}

f64 tolerance_of(DType dtype) { return dtype == DType::f32 ? 1e-5 : (dtype == DType::f16 ? 2e-3 : 1.6e-2); }

void check_attention(const ComputeClient& client, const Operands& given, const AttentionOptions& options,
                     const HostScoreFunction& function = {},
                     const std::function<f64(const ScorePlace&)>& dropout = {}) {
  INFO("q " << to_string(given[0]) << ", v " << to_string(given[2]) << ", path " << static_cast<int>(options.path));
  const AttentionReference wanted(client, given, options, function, dropout);
  const f64 tolerance = tolerance_of(given[0].dtype());
  const auto run = [&] {
    const dnn::AttentionResult result = dnn::attention(client, given[0], given[1], given[2], options);
    const dnn::AttentionGradients gradients =
        dnn::attention_backward(client, given[3], given[0], given[1], given[2], result, options);
    check_close("output", values_of(client, result.output), wanted.output, tolerance);
    check_close("log_sums", values_of(client, result.log_sums), wanted.log_sums, 1e-5);
    check_close("q's gradient", values_of(client, gradients.q), wanted.q, tolerance);
    check_close("k's gradient", values_of(client, gradients.k), wanted.k, tolerance);
    check_close("v's gradient", values_of(client, gradients.v), wanted.v, tolerance);
    REQUIRE(gradients.bias.has_value() == options.bias.has_value());
    if (gradients.bias) check_close("bias's gradient", values_of(client, *gradients.bias), wanted.bias, tolerance);
  };
  client.device().is_gpu() ? run() : library::with_checks(run);
}

/// The CPU device takes the tensor cores only if it is told to.
Path fastest(const ComputeClient& client) { return client.device().is_gpu() ? Path::automatic : Path::wgmma; }

/// The CPU device compiles short blocks sooner.
dnn::AttentionTiling tiling_for(const ComputeClient& client) { return {.block = client.device().is_gpu() ? 0U : 16U}; }

bool can_attend(const ComputeClient& client) { return has_or_skip(client, {Feature::barriers}); }

TEST_CASE("attention follows its windows on any lengths, with grouped queries", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  const auto check = [&](const Sizes& sizes, AttentionOptions options) {
    options.path = fastest(client);
    options.tiling = tiling_for(client);
    check_attention(client, operands(client, DType::bf16, sizes), options);
  };
  check({1, 2, 1, 70, 83, 16}, {.scale = 2});
  check({1, 1, 1, 270, 270, 8}, {.scale = 3, .causal = true});
  check({2, 1, 1, 66, 150, 24}, {.scale = 1, .causal = true, .window_before = 37, .aligns_ends = true});
  // The first queries see no key.
  check({1, 1, 1, 140, 67, 8}, {.window_before = 3, .window_after = 5, .aligns_ends = true});
  if (!client.device().is_gpu()) return;
  check({2, 34, 17, 300, 300, 8}, {.scale = 3, .causal = true});
  check({1, 2, 2, 411, 533, 128}, {.scale = 1});
  check({1, 2, 1, 400, 400, 64}, {.scale = 1, .window_before = 200, .window_after = 131});
}

TEST_CASE("attention over many queries with small heads takes three teams", "[dnn][attention]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client || !can_attend(*client)) return;
  check_attention(*client, operands(*client, DType::bf16, {1, 1, 1, 2051, 203, 40}), {.scale = 1});
  const Operands given = operands(*client, DType::f16, {1, 2, 1, 2100, 2150, 8});
  AttentionOptions options{.scale = 3, .causal = true, .window_before = 101, .aligns_ends = true};
  check_attention(*client, given, options);
  options.ragged = dnn::RaggedBatch{tensor_of<i32>(*client, {0, 1, 194, 2100}, {4}),
                                    tensor_of<i32>(*client, {0, 97, 200, 2150}, {4})};
  check_attention(*client, given, options);
}

TEST_CASE("attention takes each type, path, head size and layout", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  const AttentionOptions usual{.scale = 0.7, .tiling = tiling_for(client)};
  const auto with = [&](Path path) {
    AttentionOptions options = usual;
    options.path = path;
    return options;
  };
  check_attention(client, operands(client, DType::f32, {2, 2, 2, 5, 37, 13, 3}, Layout::strided), usual);
  check_attention(client, operands(client, DType::f32, {1, 1, 1, 1, 1, 1}), usual);
  check_attention(client, operands(client, DType::f16, {1, 1, 1, 9, 20, 7}, Layout::columns), with(Path::registers));
  check_attention(client, operands(client, DType::f16, {1, 2, 1, 20, 35, 24, 40}, Layout::padded),
                  with(Path::mma_sync));
  check_attention(client, operands(client, DType::bf16, {1, 1, 1, 3, 17, 250, 8}), with(fastest(client)));
  if (!client.device().is_gpu()) return;
  for (const usize size : {96, 256})
    check_attention(client, operands(client, DType::f16, {1, 2, 1, 150, 210, size}), usual);
  check_attention(client, operands(client, DType::bf16, {1, 2, 1, 150, 210, 128}), with(Path::mma_sync));
  check_attention(client, operands(client, DType::f32, {1, 2, 1, 150, 90, 64}), usual);
}

TEST_CASE("attention stays right with large, rising and infinite scores", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  constexpr usize keys = 70;
  Operands given = operands(client, DType::f32, {1, 1, 1, 4, keys, 2});
  std::vector<f32> rising;
  for (usize key = 0; key < keys; ++key) rising.insert(rising.end(), {static_cast<f32>(key), 1});
  given[1] = tensor_of(client, rising, {1, 1, keys, 2});
  given[0] = tensor_of<f32>(client, {1, -3e4, 0.25, 0, 1e28, 0, -1e28, 1e30}, {1, 1, 4, 2});
  AttentionOptions options{.scale = 1, .tiling = tiling_for(client)};
  check_close("output", values_of(client, dnn::attention(client, given[0], given[1], given[2], options).output),
              AttentionReference(client, given, options).output, 1e-5);

  std::vector<f32> bias(4 * keys, -infinity);
  std::fill_n(&bias[keys], 40, std::numeric_limits<f32>::lowest());
  bias[2 * keys - 1] = bias[2 * keys + 3] = bias[3 * keys + 20] = bias[3 * keys + 50] = 1;
  options.bias = tensor_of(client, bias, {4, keys});
  check_attention(client, operands(client, DType::f32, {1, 1, 1, 4, keys, 2}), options);

  given[0] = tensor_of<f32>(client, {0, 0, 0, 0, NAN, 0, 0, 0}, {1, 1, 4, 2});
  options.bias.reset();
  const std::vector<f64> output =
      values_of(client, dnn::attention(client, given[0], given[1], given[2], options).output);
  for (usize i = 0; i < output.size(); ++i) CHECK(std::isnan(output[i]) == (i / 2 == 2));
}

TEST_CASE("attention fuses a score function, a bias and a mask, and differentiates them", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  const bool is_gpu = client.device().is_gpu();
  const Sizes sizes{2, 2, 1, is_gpu ? 150U : 11U, is_gpu ? 170U : 21U, 8};
  const Operands given = operands(client, is_gpu ? DType::f16 : DType::f32, sizes);
  const dnn::ScoreFunction capped(
      [](Val<f32> score, Val<i32> batch, Val<i32> head, Val<i32> query, Val<i32> key, Val<f32> cap, Val<f32> slope) {
    return cap * tanh(score / cap) + slope * cast<f32>((key - query) % 5 + batch * (key % 2) + head * (key % 3));
  });
  const std::vector<f32> slopes{0.5, -0.25};
  AttentionOptions options{
      .scale = -1.5,
      .aligns_ends = true,
      .score = capped(2, tensor_of(client, slopes, {2, 1, 1})),
      .bias = random_tensor(client, DType::f32, {2, 1, sizes.keys}, 5),
      .mask = prim::convert(client, random_tensor(client, DType::i8, {sizes.queries, sizes.keys}, 6), DType::boolean),
      .tiling = tiling_for(client)};
  const HostScoreFunction on_host = [&](f64 score, const ScorePlace& at) {
    const i64 steps =
        (at.key_position - at.query_position) % 5 + static_cast<i64>(at.batch * (at.key % 2) + at.head * (at.key % 3));
    return 2 * std::tanh(score / 2) + slopes[at.head] * static_cast<f64>(steps);
  };
  check_attention(client, given, options, on_host);
  options.deterministic = true;
  check_attention(client, given, options, on_host);

  const dnn::ScoreFunction striped(
      [](Val<f32>, Val<i32>, Val<i32>, Val<i32> query, Val<i32> key) { return (query + key) % 3 == 0; });
  check_attention(client, given, {.score = striped(), .tiling = tiling_for(client)},
                  [](f64 score, const ScorePlace& at) { return (at.query + at.key) % 3 == 0 ? score : -infinity; });
}

TEST_CASE("the sequences of a ragged batch never see each other", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  const auto starts = [&](const std::vector<i32>& values) { return tensor_of(client, values, {values.size()}); };
  Operands given = operands(client, DType::f16, {1, 2, 1, 160, 175, 8});
  AttentionOptions options{
      .scale = 2,
      .causal = true,
      .aligns_ends = true,
      .ragged = dnn::RaggedBatch{starts({0, 3, 3, 140, 145, 160}), starts({0, 9, 14, 155, 155, 175})},
      .path = fastest(client),
      .tiling = tiling_for(client)};
  // The second sequence has no queries.
  for (const usize i : {1, 2}) prim::fill(client, given.at(i).slice(2, 9, 14), NAN);
  const auto forward = [&] { return dnn::attention(client, given[0], given[1], given[2], options); };
  check_close("output", values_of(client, forward().output), AttentionReference(client, given, options).output, 2e-3);
  for (const usize i : {1, 2}) prim::fill(client, given.at(i).slice(2, 9, 14), 1);
  check_attention(client, given, options);

  options.ragged->key_starts = starts({0, 9, 900, -5, 155, 175});
  library::with_checks(forward);
  CHECK_FAILS(client.sync(), AssertionError, "key_starts[3] is -5", "175");
}

TEST_CASE("attention drops the same weights forward and backward, whatever the tiling", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  constexpr usize keys = 32;
  constexpr usize queries = 40;
  const Operands given = operands(client, DType::f32, {2, 2, 2, queries, keys, keys});
  std::vector<f32> identity(keys * keys);
  for (usize i = 0; i < keys; ++i) identity[i * keys + i] = 1;
  // With equal scores and these values, the output is the factors.
  const auto factors = [&](const prng::State& random) {
    const DeviceTensor v = tensor_of(client, identity, {keys, keys}).expand(given[2].shape());
    return values_of(client, dnn::attention(client, prim::full(client, given[0].shape(), 0, DType::f32), given[1], v,
                                            {.dropout = 0.25, .random = random, .tiling = {.block = 32}})
                                 .output);
  };
  const std::vector<f64> drawn = factors({7, 3});
  CHECK(std::abs(static_cast<f64>(std::ranges::count(drawn, 0)) / static_cast<f64>(drawn.size()) - 0.25) < 0.025);
  CHECK(std::ranges::max(drawn) == Approx(4.0 / 3 / keys));
  CHECK_FALSE(std::equal(drawn.begin(), drawn.begin() + queries * keys, drawn.begin() + queries * keys));
  CHECK(drawn != factors({7, 4}));
  CHECK(drawn == factors({5, 2, tensor_of<u64>(client, {2, 1}, {2})}));
  check_attention(client, given, {.dropout = 0.25, .random = {7, 3}, .tiling = {.block = 16}}, {},
                  [&](const ScorePlace& at) {
    return drawn[((at.batch * 2 + at.head) * queries + at.query) * keys + at.key] * keys;
  });
}

TEST_CASE("attention's gradients are those of finite differences", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  const Operands given = operands(client, DType::f32, {1, 2, 1, 6, 7, 4});
  const AttentionOptions options{.scale = 1, .causal = true, .tiling = tiling_for(client)};
  // The three gradients are parts of one tensor.
  const DeviceTensor packed = client.empty_tensor({1, 7, 4, 4}, DType::f32).transpose(1, 2);
  const std::array parts{packed.slice(1, 0, 2).slice(2, 0, 6), packed.slice(1, 2, 3), packed.slice(1, 3, 4)};
  dnn::attention_backward_into(client, given[3], given[0], given[1], given[2],
                               dnn::attention(client, given[0], given[1], given[2], options),
                               {parts[0], parts[1], parts[2]}, options);
  const auto inner = [](const std::vector<f64>& a, const std::vector<f64>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  for (usize i = 0; i < parts.size(); ++i) {
    const std::vector<f64> direction = values_of(client, random_tensor(client, DType::f32, given.at(i).shape(), 9));
    const auto loss = [&](f64 step) {
      Operands moved = given;
      std::vector<f64> values = values_of(client, given.at(i));
      for (usize j = 0; j < values.size(); ++j) values[j] += step * direction[j];
      moved.at(i) = prim::convert(client, tensor_of(client, values, given.at(i).shape()), DType::f32);
      return inner(values_of(client, dnn::attention(client, moved[0], moved[1], moved[2], options).output),
                   values_of(client, given[3]));
    };
    CHECK(inner(values_of(client, parts.at(i)), direction) == Approx((loss(0.01) - loss(-0.01)) / 0.02).margin(1e-3));
  }
}

TEST_CASE("attention takes empty tensors, and names what does not match", "[dnn][attention]") {
  const ComputeClient client = each_device();
  if (!can_attend(client)) return;
  for (const Sizes& sizes : {Sizes{0, 2, 1, 3, 4, 8}, Sizes{1, 2, 1, 0, 4, 8}, Sizes{1, 2, 1, 3, 0, 8}})
    check_attention(client, operands(client, DType::f16, sizes), {});

  const auto empty = [&](const Shape& shape, DType dtype = DType::f16) { return client.empty_tensor(shape, dtype); };
  const DeviceTensor x = empty({1, 4, 5, 8});
  const auto attend = [&](const DeviceTensor& kv, const AttentionOptions& options = {}) {
    return dnn::attention(client, x, kv, kv, options);
  };
  CHECK_FAILS(attend(empty({1, 3, 5, 8})), ArgumentError, "attention: ", "f16[1, 3, 5, 8]", "4 heads of queries",
              "of 3");
  CHECK_FAILS(attend(empty({1, 4, 5, 16})), ArgumentError, "head sizes 8 and 16 differ");
  CHECK_FAILS(attend(empty({1, 4, 5, 8}, DType::bf16)), ArgumentError, "types differ");
  CHECK_FAILS(attend(empty({4, 5, 8})), ArgumentError, "[batch, heads, length, head size]");
  CHECK_FAILS(dnn::attention(client, x, x, empty({1, 4, 5, 257})), ArgumentError, "to 256, not 257");
  CHECK_FAILS(attend(x, {.bias = empty({5, 6})}), ArgumentError, "bias is f16[5, 6]", "[1, 4, 5, 5]");
  CHECK_FAILS(attend(x, {.mask = empty({5})}), ArgumentError, "mask is f16[5]", "bool");
  CHECK_FAILS(attend(x, {.dropout = 1.5}), ArgumentError, "not 1.5");
  CHECK_FAILS(attend(x, {.tiling = {.block = 24}}), ArgumentError, "blocks of 24");
  CHECK_FAILS(attend(x, {.score = dnn::ScoreFunction([](Val<f32> score) { return score; })()}), ArgumentError,
              "has 1 parameters");
  CHECK_FAILS(attend(x, {.ragged = dnn::RaggedBatch{empty({2}, DType::i32), empty({3}, DType::i32)}}), ArgumentError,
              "i32[2]", "i32[3]");
  const dnn::AttentionResult result{x, empty({1, 4, 5}, DType::f32)};
  CHECK_FAILS(dnn::attention_backward(client, empty({1, 4, 6, 8}), x, x, x, result), ArgumentError,
              "attention_backward: ", "f16[1, 4, 6, 8]");
  CHECK_FAILS(dnn::attention_backward_into(client, x, x, x, x, result, {x, x, x}), ArgumentError, "the gradient of q",
              "overlap");
}

TEST_CASE("attention in f32 has no instruction of the tensor cores", "[dnn][attention]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor x = client.empty_tensor({1, 1, 8, 8}, DType::f32);
  const library::PlannedLaunch launch = library::plan(library::typical_device(codegen::Target::parse("sm_90a")), [&] {
    dnn::attention(client, x, x, x, {.tiling = {.block = 16}});
  }).at(0);
  CHECK(launch.program.ptx("sm_90a", launch.variant).find("mma") == std::string::npos);
}

TEST_CASE("attention refuses heads of f32 that do not fit shared memory", "[dnn][attention]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor x = client.empty_tensor({1, 1, 8, 256}, DType::f32);
  const dnn::AttentionResult result{x, client.empty_tensor({1, 1, 8}, DType::f32)};
  CHECK_FAILS(library::plan(library::typical_device(codegen::Target::parse("sm_86")),
                            [&] { dnn::attention_backward(client, x, x, x, x, result); }),
              ArgumentError, "attention_backward: ", "head sizes of 256 and 256 in f32", "shared memory");
}

TEST_CASE("attention over 65,536 tokens takes memory only for its results", "[dnn][attention]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client || !can_attend(*client)) return;
  constexpr usize length = 65536;
  const Operands given = operands(*client, DType::bf16, {1, 1, 1, length, length, 16});
  const AttentionOptions options{.scale = 2, .causal = true};
  const usize peak = client->memory_usage().peak_used_bytes;
  const dnn::AttentionResult result = dnn::attention(*client, given[0], given[1], given[2], options);
  const dnn::AttentionGradients gradients =
      dnn::attention_backward(*client, given[3], given[0], given[1], given[2], result, options);
  CHECK(client->memory_usage().peak_used_bytes - peak < usize{32} << 20);
  const auto last = [&](const DeviceTensor& tensor) { return tensor.slice(2, length - 3, length); };
  const AttentionReference wanted(*client, {last(given[0]), given[1], given[2], last(given[3])},
                                  {.scale = 2, .causal = true, .aligns_ends = true});
  check_close("output", values_of(*client, last(result.output)), wanted.output, 5e-3);
  check_close("q's gradient", values_of(*client, last(gradients.q)), wanted.q, 5e-3);
}

}  // namespace
}  // namespace ruda::test
