#include "peers/attention.hpp"

#include <random>

#include <ruda/rudnn/attention.hpp>

#include "harness/bench.hpp"

namespace bench {
namespace {

void* address_of(const DeviceTensor& tensor) {
  return reinterpret_cast<void*>(tensor.address());  // NOLINT(performance-no-int-to-ptr)
}

DeviceTensor last_head(const DeviceTensor& tensor) {
  return tensor.select(0, tensor.shape()[0] - 1).select(0, tensor.shape()[1] - 1);
}

Result attention(Bench& bench, bool is_backward) {
  const ComputeClient& client = bench.client;
  const Shape shape{bench["batch"], bench["heads"], bench["length"], bench["size"]};
  const auto setting = [&](const char* name) { return static_cast<u32>(bench[name]); };
  const dnn::AttentionOptions options{
      .causal = bench["causal"] != 0,
      .deterministic = bench["deterministic"] != 0,
      .path = static_cast<blas::Path>(bench["path"]),
      .tiling = {setting("teams"), setting("block"), setting("stages"), setting("turns")}};
  std::vector<DeviceTensor> given;
  std::vector<Buffer<f64>> wanted;
  for (int i = 0; i < 4; ++i) {
    given.push_back(client.empty_tensor(shape, DType::bf16));
    wanted.push_back(client.empty<f64>(shape[2] * shape[3]));
    client.sync();
    fill_random(Element::bf16, address_of(given.back()), shape.element_count(), u64{std::random_device{}()} << 32);
  }
  const auto input = [&](usize i) { return address_of(last_head(given[i])); };
  peers::attention_reference({input(0), input(1), input(2), input(3)},
                             {pointer(wanted[0]), pointer(wanted[1]), pointer(wanted[2]), pointer(wanted[3])},
                             static_cast<int>(shape[2]), static_cast<int>(shape[3]), options.causal);

  const auto forward = [&] { return dnn::attention(client, given[0], given[1], given[2], options); };
  const dnn::AttentionResult result = forward();
  const auto backward = [&] {
    return dnn::attention_backward(client, given[3], given[0], given[1], given[2], result, options);
  };
  std::vector results{result.output};
  if (is_backward) {
    const dnn::AttentionGradients gradients = backward();
    results.insert(results.end(), {gradients.q, gradients.k, gradients.v});
  }
  client.sync();
  double error = 0;
  for (usize i = 0; i < results.size(); ++i) {
    error = std::max(
        error, relative_error(Element::bf16, address_of(last_head(results[i])), pointer(wanted[i]), wanted[i].size()));
  }
  require_within("our", error, 0.02);

  const Call call = is_backward ? Call(backward) : Call(forward);
  const Round ours = [&] {
    call();
    return client.time_milliseconds([&] { repeat(calls_per_round, call); }) / calls_per_round;
  };
  const Round peer =
      torch_peer("attention.cudnn", {shape[0], shape[1], shape[2], shape[3], bench["causal"], is_backward ? 1U : 0U});
  Result measured = alternate(client, ours, peer);
  measured.rel_error = error;
  return measured;
}

Row row(const char* id, usize size, bool is_causal, bool is_backward) {
  const Settings defaults{{"batch", 4},
                          {"heads", 2048 / size},
                          {"length", 4096},
                          {"size", size},
                          {"causal", is_causal ? 1 : 0},
                          {"deterministic", 0},
                          {"path", 0},
                          {"teams", 0},
                          {"block", 0},
                          {"stages", 0},
                          {"turns", 0}};
  return {id, "cuDNN", is_backward ? 0.8 : 0.9, is_backward ? 1.05 : 1.08, defaults, [=](Bench& bench) {
    return attention(bench, is_backward);
  }, true};
}

const std::array registered{Register(row("dnn.attention_128", 128, false, false)),
                            Register(row("dnn.attention_128_causal", 128, true, false)),
                            Register(row("dnn.attention_64_causal", 64, true, false)),
                            Register(row("dnn.attention_128_backward", 128, false, true)),
                            Register(row("dnn.attention_64_causal_backward", 64, true, true))};

}  // namespace
}  // namespace bench
