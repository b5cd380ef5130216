#include <ruda/rudnn/decoding.hpp>
#include <ruda/rudnn/embedding.hpp>
#include <ruda/rudnn/rotary.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/map.hpp>

#include "rudnn/layers_reference.hpp"

namespace ruda::test::layers {
namespace {

using blas::Path;
using dnn::DecodeOptions;

struct Case {
  DType dtype;
  std::vector<i32> lengths;
  usize heads;
  usize key_heads;
  usize queries;
  usize size;
  usize value_size = size;
  usize page_size = 0;
  bool appends = false;
  bool is_transposed = false;
};

/// The keys or values of every sequence, and a cache of them in which all else is NaN.
class Stored {
 public:
  Stored(const ComputeClient& client, const Case& given, usize size, unsigned seed)
      : case_(given),
        size_(size),
        page_size_(given.page_size != 0 ? given.page_size : std::ranges::max(given.lengths) + 3),
        pages_each_(std::ranges::max(given.lengths) / page_size_ + 1),
        pages_(given.lengths.size() * pages_each_),
        all_(values_of(client, uniform_tensor(client, given.dtype, shape(), seed))) {
    std::iota(pages_.begin(), pages_.end(), 0);
    if (given.page_size != 0) std::ranges::shuffle(pages_, std::mt19937(1));
  }

  Shape shape() const { return {pages_.size(), case_.key_heads, page_size_, size_}; }

  usize start(usize batch, usize head, usize position) const {
    const usize page = pages_[batch * pages_each_ + position / page_size_];
    return ((page * case_.key_heads + head) * page_size_ + position % page_size_) * size_;
  }

  const f64* row(usize batch, usize head, usize position) const { return &all_[start(batch, head, position)]; }

  /// Without each sequence's last `missing` positions.
  Values cached(i32 missing) const {
    Values values(all_.size(), NAN);
    for (usize batch = 0; batch < case_.lengths.size(); ++batch) {
      for (usize head = 0; head < case_.key_heads; ++head) {
        for (i32 at = 0; at < case_.lengths[batch] - missing; ++at)
          std::copy_n(row(batch, head, at), size_, &values[start(batch, head, at)]);
      }
    }
    return values;
  }

  DeviceTensor cache(const ComputeClient& client) const {
    DeviceTensor rows =
        tensor_of(client, cached(case_.appends ? static_cast<i32>(case_.queries) : 0), shape(), case_.dtype);
    return case_.is_transposed ? prim::contiguous(client, rows.transpose()).transpose() : rows;
  }

  DeviceTensor newest(const ComputeClient& client) const {
    Values values;
    for (usize i = 0; i < case_.lengths.size() * case_.key_heads * case_.queries; ++i) {
      const usize batch = i / case_.queries / case_.key_heads;
      const i32 at = case_.lengths[batch] - static_cast<i32>(case_.queries - i % case_.queries);
      for (usize d = 0; d < size_; ++d)
        values.push_back(at < 0 ? 7 : row(batch, i / case_.queries % case_.key_heads, at)[d]);
    }
    return tensor_of(client, values, {case_.lengths.size(), case_.key_heads, case_.queries, size_}, case_.dtype);
  }

  /// Pages that no query sees are -1.
  std::optional<DeviceTensor> table(const ComputeClient& client, std::optional<usize> window) const {
    if (case_.page_size == 0) return {};
    std::vector<i32> used = pages_;
    for (usize i = 0; i < used.size(); ++i) {
      const auto length = static_cast<usize>(case_.lengths[i / pages_each_]);
      const usize first = i % pages_each_ * page_size_;
      if (first >= length || (window && first + page_size_ + *window + case_.queries <= length)) used[i] = -1;
    }
    return client.upload(used, {case_.lengths.size(), pages_each_});
  }

 private:
  Case case_;
  usize size_;
  usize page_size_;
  usize pages_each_;
  std::vector<i32> pages_;
  Values all_;
};

Values attend_on_host(const Case& given, const Values& q, const Stored& keys, const Stored& values,
                      const DecodeOptions& options) {
  Values out;
  for (usize row = 0; row < q.size() / given.size; ++row) {
    const usize batch = row / given.queries / given.heads;
    const usize head = row / given.queries % given.heads / (given.heads / given.key_heads);
    const i64 position = given.lengths[batch] - static_cast<i64>(given.queries - row % given.queries);
    Values sums(given.value_size);
    f64 total = 0;
    for (i64 key = 0; key < given.lengths[batch]; ++key) {
      if (options.causal && key > position) continue;
      if (options.window_before && key < position - static_cast<i64>(*options.window_before)) continue;
      const f64* query = &q[row * given.size];
      const f64 product = std::inner_product(query, query + given.size, keys.row(batch, head, key), 0.0);
      const f64 weight = std::exp(product * options.scale.value_or(1 / std::sqrt(given.size)));
      total += weight;
      for (usize d = 0; d < sums.size(); ++d) sums[d] += weight * values.row(batch, head, key)[d];
    }
    for (const f64 sum : sums) out.push_back(total == 0 ? 0 : sum / total);
  }
  return out;
}

void check_decoding(const ComputeClient& client, const Case& given, const DecodeOptions& options) {
  CAPTURE(name_of(given.dtype), given.lengths, given.heads, given.queries, given.size, given.page_size, given.appends);
  const Stored keys(client, given, given.size, 1);
  const Stored values(client, given, given.value_size, 2);
  const usize batch = given.lengths.size();
  const DeviceTensor q =
      uniform_tensor(client, given.dtype, {batch, given.heads, given.queries, given.size}, 3, 3, {0, 2, 1, 3});
  const dnn::KeyValueCache cache{keys.cache(client), values.cache(client), client.upload(given.lengths, {batch}),
                                 keys.table(client, options.window_before)};
  run_checked(client, [&] {
    const DeviceTensor out =
        given.appends ? dnn::decode_attention(client, q, keys.newest(client), values.newest(client), cache, options)
                      : dnn::decode_attention(client, q, cache, options);
    CHECK(out.transpose(1, 2).is_contiguous());
    check_close(client, out, attend_on_host(given, values_of(client, q), keys, values, options), 0.5,
                3 * tolerance_of(given.dtype));
  });
  check_close(client, cache.keys, keys.cached(0), 0, 1e-30);
  check_close(client, cache.values, values.cached(0), 0, 1e-30);
}

Path fastest(const ComputeClient& client) {
  return client.device().target.has(Feature::mma) ? Path::mma_sync : Path::registers;
}

TEST_CASE("decoding follows each sequence's length, window and pages", "[dnn][decode]") {
  const ComputeClient client = each_device();
  using enum DType;
  check_decoding(client, {f32, {37, 0, 1}, 2, 2, 1, 64}, {.tiling = {.planes = 2}});
  check_decoding(client, {f32, {2, 45}, 6, 2, 3, 13, 70, 5, true, true}, {.scale = -1, .window_before = 11});
  check_decoding(client, {f16, {30, 9}, 2, 1, 2, 8, 8, 16, true},
                 {.causal = false, .path = Path::registers, .tiling = {2, 4, 3, 1}});
  const Path path = fastest(client);
  check_decoding(client, {bf16, {70, 1, 16}, 4, 1, 2, 40, 72, 0, true}, {.path = path, .tiling = {.planes = 2}});
  check_decoding(client, {f16, {77, 20}, 7, 1, 3, 13, 5, 3},
                 {.window_before = 30, .path = path, .tiling = {.block = 32}});
  check_decoding(client, {bf16, {200}, 2, 2, 1, 32, 32, 32},
                 {.window_before = 0, .path = path, .tiling = {1, 0, 19, 1}});
  if (!client.device().target.has(Feature::clusters)) return;
  check_decoding(client, {bf16, {100, 5}, 3, 1, 1, 24, 24, 0, true}, {.path = path, .tiling = {2, 0, 5, 2}});
}

TEST_CASE("a short sequence leaves some splits of a long cache idle", "[dnn][decode]") {
  const ComputeClient client = each_device();
  // With so many heads, fewer splits than the longest sequence takes fill the device.
  const usize heads = client.device().is_gpu() ? 10 : 1;
  const DecodeOptions options{.path = client.device().is_gpu() ? Path::automatic : Path::registers};
  check_decoding(client, {DType::bf16, {1025, 9300, 0, 7}, 2 * heads, heads, 2, 8, 8, 0, true}, options);
  check_decoding(client, {DType::f32, {2100, 9300, 1, 1024}, heads, heads, 1, 4, 4, 16}, {.window_before = 8500});
}

TEST_CASE("decoding takes real models' sizes", "[dnn][decode]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  using enum DType;
  check_decoding(*client, {bf16, {512}, 12, 12, 1, 64, 64, 0, true}, {});
  check_decoding(*client, {f32, {513}, 12, 12, 1, 64, 64, 0, true}, {});
  check_decoding(*client, {f16, {2500, 1234, 3}, 8, 2, 4, 128, 128, 16, true}, {});
  check_decoding(*client, {bf16, {9000}, 8, 1, 1, 64}, {.window_before = 7000});
  check_decoding(*client, {bf16, {700, 300}, 32, 1, 2, 256, 256, 1, true}, {});
  check_decoding(*client, {f32, {700, 300}, 8, 2, 1, 256, 80, 64}, {});
}

TEST_CASE("decoding stays right with scores far beyond what exp can take", "[dnn][decode]") {
  const ComputeClient client = each_device();
  constexpr usize count = 50;
  Values rising(count);
  std::iota(rising.begin(), rising.end(), 0);
  const DeviceTensor keys = tensor_of(client, rising, {1, 1, count, 1}, DType::f32);
  const dnn::KeyValueCache cache{keys, keys, tensor_of(client, {count}, {1}, DType::i32)};
  const DeviceTensor q = tensor_of(client, {1e4, -1e4, 0, NAN}, {1, 4, 1, 1}, DType::f32);
  check_close(client, dnn::decode_attention(client, q, cache, {.tiling = {2, 0, 3, 1}}), {49, 0, 24.5, NAN});
}

TEST_CASE("a captured decoding step is replayed as the cache grows", "[dnn][decode]") {
  const ComputeClient client = each_device();
  const Shape shape{1, 1, 9, 4};
  const dnn::KeyValueCache cache{prim::full(client, shape, NAN, DType::f32), prim::full(client, shape, NAN, DType::f32),
                                 prim::full(client, {1}, 0, DType::i32)};
  const DeviceTensor ones = prim::full(client, {1, 1, 1, 4}, 1, DType::f32);
  const DeviceTensor v = client.empty_tensor(ones.shape(), DType::f32);
  const DeviceTensor out = client.empty_tensor(ones.shape(), DType::f32);
  const Graph step = client.capture([&] {
    prim::map_into(client, [](Val<i32> length) { return length + 1; }, {cache.lengths}, {cache.lengths});
    prim::copy(client, cache.lengths, v);
    prim::copy(client, dnn::decode_attention(client, ones, ones, v, cache), out);
  });
  for (int length = 1; length <= 9; ++length) {
    step.replay();
    check_close(client, out, Values(4, (length + 1) / 2.0));
  }
  step.replay();
  CHECK_FAILS(client.sync(), AssertionError, "decode_attention", "length 10", "to 9 positions");
  check_close(client, cache.values.select(-1, 0), {1, 2, 3, 4, 5, 6, 7, 8, 9});
}

TEST_CASE("decoding refuses what does not fit the cache", "[dnn][decode]") {
  const ComputeClient client = each_device();
  const auto zeros = [&](const Shape& shape, DType dtype = DType::f32) { return prim::full(client, shape, 0, dtype); };
  dnn::KeyValueCache cache{zeros({3, 2, 4, 8}), zeros({3, 2, 4, 8}), tensor_of(client, {6}, {1}, DType::i32)};
  const DeviceTensor q = prim::full(client, {1, 2, 1, 8}, 1, DType::f32);
  CHECK_FAILS(dnn::decode_attention(client, q, cache), ArgumentError, "decode_attention", "lengths", "i32[3]");
  for (const f64 page : {3, -1}) {
    cache.pages = tensor_of(client, {2, page}, {1, 2}, DType::i32);
    const std::string named = "page " + std::to_string(static_cast<int>(page));
    dnn::decode_attention(client, q, cache);
    CHECK_FAILS(client.sync(), AssertionError, "decode_attention", named, "3 pages");
    dnn::append_to_cache(client, q, q, cache);
    CHECK_FAILS(client.sync(), AssertionError, "append_to_cache", named);
  }
  CHECK(values_of(client, cache.keys) == Values(cache.keys.element_count(), 0));
  CHECK_FAILS(dnn::decode_attention(client, zeros({1, 3, 1, 8}), cache), ArgumentError, "3 heads", "2 heads");
  CHECK_FAILS(dnn::decode_attention(client, zeros({1, 2, 1, 8}, DType::f16), cache), ArgumentError, "f16[1, 2, 1, 8]");
  CHECK_FAILS(dnn::decode_attention(client, q, cache, {.path = Path::mma_sync}), ArgumentError, "Path::registers");
  CHECK_FAILS(dnn::decode_attention(client, q, cache, {.tiling = {.splits = 500}}), ArgumentError, "500 splits");
  CHECK_FAILS(dnn::append_to_cache(client, q, zeros({1, 2, 2, 8}), cache), ArgumentError, "v is f32[1, 2, 2, 8]");
  CHECK_FAILS(dnn::append_to_cache(client, cache.keys.slice(0, 0, 1).slice(2, 0, 1), q, cache), ArgumentError,
              "overlaps k");
  CHECK(dnn::decode_attention(client, zeros({1, 2, 0, 8}), cache).shape() == Shape{1, 2, 0, 8});
  const dnn::KeyValueCache empty{zeros({0, 2, 4, 8}), zeros({0, 2, 4, 8}), zeros({0}, DType::i32)};
  CHECK(dnn::decode_attention(client, zeros({0, 2, 1, 8}), empty).element_count() == 0);
}

TEST_CASE("decoding and embeddings reach beyond 2^32 elements", "[.large][layers_large]") {
  const ComputeClient client = each_device();
  constexpr usize pages = (usize{1} << 18) + 1;
  const DeviceTensor pool = client.empty_tensor({pages, 2, 4, 16, 128}, DType::bf16);
  const DeviceTensor last = tensor_of(client, {pages - 1}, {1, 1}, DType::i32);
  const dnn::KeyValueCache cache{pool.select(1, 0), pool.select(1, 1), tensor_of(client, {1}, {1}, DType::i32), last};
  const DeviceTensor q = uniform_tensor(client, DType::bf16, {1, 4, 1, 128}, 1);
  const DeviceTensor v = uniform_tensor(client, DType::bf16, q.shape(), 2);
  const Values wanted = values_of(client, v);
  check_close(client, dnn::decode_attention(client, q, q, v, cache), wanted);
  check_close(client, pool.select(0, pages - 1).select(0, 1).select(1, 0), wanted);
  const DeviceTensor table = cache.values.select(1, 0).select(1, 0);
  check_close(client, dnn::embedding(client, last, table), Values(wanted.begin(), wanted.begin() + 128));
}

Values rotated(const Values& x, const Shape& shape, const dnn::RotaryOptions& options,
               const std::function<f64(usize batch, usize row)>& position, const Values& frequencies = {}) {
  const usize pairs = options.size.value_or(shape[3]) / 2;
  Values out = x;
  for (usize row = 0; row < x.size() / shape[3]; ++row) {
    for (usize pair = 0; pair < pairs; ++pair) {
      const f64 frequency = frequencies.empty()
                                ? std::pow(options.base, -static_cast<f64>(pair) / static_cast<f64>(pairs))
                                : frequencies[pair];
      const usize a = row * shape[3] + (options.interleaved ? 2 * pair : pair);
      const usize b = a + (options.interleaved ? 1 : pairs);
      const f64 angle = position(row / shape[2] / shape[1], row % shape[2]) * frequency;
      out[a] = x[a] * std::cos(angle) - x[b] * std::sin(angle);
      out[b] = x[a] * std::sin(angle) + x[b] * std::cos(angle);
    }
  }
  return out;
}

TEST_CASE("rotary embeddings turn each pair by its position", "[dnn][rotary]") {
  const ComputeClient client = each_device();
  const auto check = [&](DType dtype, const Shape& shape, const dnn::RotaryOptions& options,
                         const std::function<f64(usize, usize)>& position, const Values& frequencies = {}) {
    const DeviceTensor x = uniform_tensor(client, dtype, shape, 1, 1, {0, 2, 1, 3});
    const Values given = values_of(client, x);
    const auto backwards = [&](usize batch, usize row) { return -position(batch, row); };
    run_checked(client, [&] {
      check_close(client, dnn::rotary_embedding_backward(client, x, options),
                  rotated(given, shape, options, backwards, frequencies));
      dnn::rotary_embedding_into(client, x, x, options);
      check_close(client, x, rotated(given, shape, options, position, frequencies));
    });
  };
  check(DType::bf16, {2, 6, 200, 64}, {}, [](usize, usize row) { return row; });
  check(DType::f16, {1, 8, 700, 40}, {.size = 24, .interleaved = true}, [](usize, usize row) { return row; });
  check(DType::f32, {2, 3, 2, 9}, {.size = 6, .base = 5e5, .offset = 10'000'000},
        [](usize, usize row) { return row + 1e7; });
  check(DType::f32, {2, 1, 3, 4}, {.lengths = tensor_of(client, {3, 10}, {2}, DType::i32)},
        [](usize batch, usize row) { return 7 * batch + row; });
  const dnn::RotaryOptions given{.interleaved = true,
                                 .frequencies = tensor_of(client, {2, 0.25}, {2}, DType::f32),
                                 .positions = tensor_of(client, {5, 3, 1}, {3}, DType::i64),
                                 .offset = -2};
  check(DType::f64, {2, 1, 3, 4}, given, [](usize, usize row) { return 3 - 2.0 * static_cast<f64>(row); }, {2, 0.25});

  const DeviceTensor x = uniform_tensor(client, DType::f64, {2, 1, 3, 4}, 2);
  const DeviceTensor gradient = uniform_tensor(client, DType::f64, x.shape(), 3);
  check_gradient(client, [&](const DeviceTensor& at) { return dnn::rotary_embedding(client, at, given); }, x, gradient,
                 dnn::rotary_embedding_backward(client, gradient, given));
  CHECK(dnn::rotary_embedding(client, x.slice(0, 0, 0)).element_count() == 0);
  CHECK_FAILS(dnn::rotary_embedding(client, x, {.size = 3}), ArgumentError, "rotary_embedding", "3 elements");
  CHECK_FAILS(dnn::rotary_embedding(client, x.slice(2, 0, 2), given), ArgumentError, "i64[3]", "[2, 2]");
}

}  // namespace
}  // namespace ruda::test::layers
