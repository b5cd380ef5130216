#include "attention/problem.hpp"

#include <algorithm>
#include <cmath>

#include <ruda/ruprim/copy.hpp>

namespace ruda::dnn::attend {
namespace {

constexpr usize max_head_size = 256;

void require_operands(const Problem& problem) {
  const auto& [op, client, options, q, k, v, dtype, scale] = problem;
  const auto fail = [&](std::string_view why) {
    refuse(problem.op, format("cannot attend with q {}, k {} and v {}: {}", to_string(problem.q), to_string(problem.k),
                              to_string(problem.v), why));
  };
  require_on(client, op, "q", q);
  require_on(client, op, "k", k);
  require_on(client, op, "v", v);
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4) fail("each is [batch, heads, length, head size]");
  if (k.dtype() != dtype || v.dtype() != dtype) fail("the types differ");
  if (dtype != DType::f16 && dtype != DType::bf16 && dtype != DType::f32) fail("the type is f16, bf16 or f32");
  const auto require_same = [&](std::string_view what, usize first, usize second) {
    if (first != second) fail(format("the {} {} and {} differ", what, first, second));
  };
  require_same("batches", q.shape()[0], k.shape()[0]);
  require_same("batches", q.shape()[0], v.shape()[0]);
  require_same("counts of heads", k.shape()[1], v.shape()[1]);
  require_same("lengths", k.shape()[2], v.shape()[2]);
  require_same("head sizes", q.shape()[3], k.shape()[3]);
  if (k.shape()[1] == 0 ? q.shape()[1] != 0 : q.shape()[1] % k.shape()[1] != 0)
    fail(format("{} heads of queries are not a multiple of {} heads of keys", q.shape()[1], k.shape()[1]));
  for (const usize size : {q.shape()[3], v.shape()[3]}) {
    if (size == 0 || size > max_head_size) fail(format("a head size is from 1 to {}, not {}", max_head_size, size));
  }
  if (std::max(q.shape()[2], k.shape()[2]) >= max_length) fail("a length is below 2^29");
}

void require_broadcast(const Problem& problem, std::string_view name, const DeviceTensor& tensor) {
  require_on(problem.client, problem.op, name, tensor);
  const Shape scores = problem.score_shape();
  bool fits = tensor.rank() <= scores.rank() && !is_complex(tensor.dtype());
  for (int axis = -1; fits && axis >= -static_cast<int>(tensor.rank()); --axis)
    fits = tensor.shape()[axis] == 1 || tensor.shape()[axis] == scores[axis];
  if (!fits) {
    refuse(problem.op, format("{} is {}, but must be real and broadcast to the scores, {}", name, to_string(tensor),
                              to_string(scores)));
  }
}

void require_score_call(const Problem& problem, const ScoreCall& call) {
  constexpr usize own_parameters = 5;
  const std::vector<DType>& parameters = call.function.parameters();
  const std::vector<DType>& results = call.function.results();
  if (parameters.size() != own_parameters + call.arguments.size()) {
    refuse(problem.op,
           format("the score function has {} parameters, but gets the score, the batch, the head, the query, "
                  "the key and {} arguments",
                  parameters.size(), call.arguments.size()));
  }
  if (parameters[0] != DType::f32 || results.size() != 1 || (results[0] != DType::f32 && results[0] != DType::boolean))
    refuse(problem.op, "the score function takes the score as f32, and gives one f32 or bool");
  for (const blas::EpilogueArgument& argument : call.arguments) {
    if (const auto* tensor = std::get_if<DeviceTensor>(&argument.value()))
      require_broadcast(problem, "an argument of the score function", *tensor);
  }
}

void require_ragged(const Problem& problem, const RaggedBatch& ragged) {
  const auto& [queries, keys] = ragged;
  require_on(problem.client, problem.op, "query_starts", queries);
  require_on(problem.client, problem.op, "key_starts", keys);
  if (queries.dtype() != DType::i32 || keys.dtype() != DType::i32 || queries.rank() != 1 ||
      queries.shape() != keys.shape() || queries.shape()[0] == 0 || queries.shape()[0] > max_length / 128) {
    refuse(problem.op,
           format("query_starts is {} and key_starts {}, but each is i32[sequences + 1], for fewer than 2^22",
                  to_string(queries), to_string(keys)));
  }
  if (problem.q.shape()[0] != 1)
    refuse(problem.op,
           format("a ragged batch lies along the lengths of a batch of 1, not of {}", to_string(problem.q)));
}

void require_options(const Problem& problem) {
  const AttentionOptions& options = problem.options;
  if (options.score) require_score_call(problem, *options.score);
  if (options.bias) require_broadcast(problem, "bias", *options.bias);
  if (options.mask) require_broadcast(problem, "mask", *options.mask);
  if (options.bias && !is_float(options.bias->dtype()))
    refuse(problem.op, format("bias is {}, but must have floats; a bool goes in mask", to_string(*options.bias)));
  if (options.mask && options.mask->dtype() != DType::boolean)
    refuse(problem.op, format("mask is {}, but must be of bool; numbers go in bias", to_string(*options.mask)));
  if (options.ragged) require_ragged(problem, *options.ragged);
  if (!(options.dropout >= 0 && options.dropout <= 1))
    refuse(problem.op, format("dropout is a probability, from 0 to 1, not {}", options.dropout));
  if (const std::optional<DeviceTensor>& base = options.random.base) {
    require_on(problem.client, problem.op, "the base", *base);
    if (base->dtype() != DType::u64 || base->shape() != Shape{2})
      refuse(problem.op, format("the base of the random state is {}, but must be u64[2]", to_string(*base)));
  }
  if (!std::isfinite(problem.scale)) refuse(problem.op, format("the scale {} is not finite", problem.scale));
}

DType choose_dtype(const Problem& problem) {
  const DeviceInfo& device = library::device_of(problem.client);
  const blas::Path path = problem.options.path;
  if (!device.target.has(ir::Feature::barriers))
    refuse(problem.op, format("it needs sm_80 or later, and {} is older", device.name));
  if (path == blas::Path::few_rows)
    refuse(problem.op, "it has no Path::few_rows; for few queries, see decode_attention");
  if (path == blas::Path::wgmma && !device.target.has(ir::Feature::wgmma))
    refuse(problem.op, "Path::wgmma needs sm_90a");
  // The CPU device's tensor cores are a slow model, for tests.
  if (path == blas::Path::registers || (path == blas::Path::automatic && !device.is_gpu())) return DType::f32;
  if (path != blas::Path::automatic && problem.dtype == DType::f32)
    refuse(problem.op, "the tensor cores would round f32, which takes Path::registers");
  return problem.dtype;
}

bool suits_bulk_copies(const DeviceTensor& tensor) {
  for (int axis = 0; axis < 3; ++axis) {
    const i64 stride = tensor.strides()[axis];
    if (stride < 0 || (stride == 0 && tensor.shape()[axis] > 1) ||
        static_cast<u64>(stride) * size_of(tensor.dtype()) % 16 != 0)
      return false;
  }
  return tensor.address() % 16 == 0 && tensor.strides()[3] == 1;
}

DeviceTensor padded_like(const Problem& problem, const DeviceTensor& tensor) {
  const Shape& shape = tensor.shape();
  const usize multiple = 16 / size_of(problem.dtype);
  return problem.client.empty_tensor({shape[0], shape[1], shape[2], divide_up(shape[3], multiple) * multiple},
                                     problem.dtype);
}

}  // namespace

Problem::Problem(std::string_view name, const ComputeClient& on, const DeviceTensor& queries, const DeviceTensor& keys,
                 const DeviceTensor& values, const AttentionOptions& given)
    : op(name), client(on), options(given), q(queries), k(keys), v(values), dtype(queries.dtype()), scale(1) {
  require_operands(*this);
  scale = static_cast<f32>(options.scale.value_or(1 / std::sqrt(static_cast<f64>(q.shape()[3]))));
  require_options(*this);
  dtype = choose_dtype(*this);
}

void Problem::prepare() {
  for (DeviceTensor* tensor : {&q, &k, &v}) *tensor = readable(*tensor);
  if (!options.ragged) return;
  check_starts(client, "query_starts", options.ragged->query_starts, q.shape()[2]);
  check_starts(client, "key_starts", options.ragged->key_starts, k.shape()[2]);
}

DeviceTensor Problem::readable(const DeviceTensor& tensor) const {
  if (tensor.dtype() == dtype && suits_bulk_copies(tensor)) return tensor;
  DeviceTensor copy = padded_like(*this, tensor).slice(3, 0, tensor.shape()[3]);
  prim::copy(client, tensor, copy);
  return copy;
}

DeviceTensor Problem::writable(const DeviceTensor& tensor) const {
  const bool has_whole_rows = tensor.shape()[3] * size_of(dtype) % 16 == 0;
  return tensor.dtype() == dtype && has_whole_rows && suits_bulk_copies(tensor) ? tensor : padded_like(*this, tensor);
}

void Problem::deliver(const DeviceTensor& written, const DeviceTensor& tensor) const {
  if (!library::is_same_view(written, tensor)) prim::copy(client, written.slice(3, 0, tensor.shape()[3]), tensor);
}

DeviceTensor empty_like(const ComputeClient& client, const DeviceTensor& model, const Shape& shape) {
  std::array order{0, 1, 2, 3};
  const auto step = [&](int axis) { return model.strides()[axis] == 0 ? INT64_MAX : std::abs(model.strides()[axis]); };
  std::ranges::sort(order.begin(), order.end() - 1, {}, [&](int axis) { return std::pair(-step(axis), axis); });
  Shape stored;
  std::array<int, 4> back{};
  for (const int axis : order) {
    back.at(axis) = static_cast<int>(stored.rank());
    stored.push_back(shape[axis]);
  }
  return client.empty_tensor(stored, model.dtype()).permute(back);
}

}  // namespace ruda::dnn::attend
