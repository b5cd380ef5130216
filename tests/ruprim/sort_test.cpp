#include <ruda/ruprim/sort.hpp>

#include <ruda/ruda.hpp>
#include <ruda/ruprim/copy.hpp>

#include "rublas/placed.hpp"

namespace ruda::test {
namespace {

using Indices = std::vector<usize>;
using Engine = std::mt19937_64;

DType word_of(DType dtype) { return detail::integer_dtype(size_of(dtype), false); }

Real key_value(DType dtype, u64 bits) {
  switch (dtype) {
    case DType::e4m3: return static_cast<f32>(std::bit_cast<e4m3>(static_cast<u8>(bits)));
    case DType::e5m2: return static_cast<f32>(std::bit_cast<e5m2>(static_cast<u8>(bits)));
    case DType::e2m1: return static_cast<f32>(std::bit_cast<e2m1>(static_cast<u8>(bits)));
    case DType::boolean: return bits;
    default: return value_of({dtype, bits});
  }
}

/// Any bits, but many are edge values or repeats.
Reals random_bits(DType dtype, usize count, Engine& random) {
  const int width = dtype == DType::boolean ? 1 : (dtype == DType::e2m1 ? 4 : 8 * static_cast<int>(size_of(dtype)));
  const u64 sign = u64{1} << (width - 1);
  const Numbers edges = edge_values(size_of(dtype) == 1 ? DType::u8 : dtype);
  Reals bits(count);
  for (usize i = 0; i < count; ++i) {
    const u64 choice = random() % 8;
    const u64 edge = edges[random() % edges.size()].bits ^ (random() & sign);
    bits[i] = choice == 0 && i != 0 ? bits[random() % i] : (choice == 1 ? edge : random()) & (2 * sign - 1);
  }
  return bits;
}

/// Elements of any type, placed and compared by their bits.
struct Column : Placed {
  Column(const ComputeClient& client, DType dtype, const Shape& shape, Reals bits, Placing placing = Placing::aligned)
      : Placed(client, word_of(dtype), shape, std::move(bits), placing),
        typed(tensor.storage(), dtype, shape, tensor.strides(), tensor.offset()) {}

  Column(const ComputeClient& client, DType dtype, const Shape& shape, Engine& random,
         Placing placing = Placing::aligned)
      : Column(client, dtype, shape, random_bits(dtype, shape.element_count(), random), placing) {}

  Reals at(const Indices& order) const {
    Reals bits;
    for (const usize i : order) bits.push_back(values[i]);
    return bits;
  }

  DeviceTensor typed;
};

/// For each place in the result, counted in row-major order, the place that its element comes from.
Indices reference_order(const Column& keys, const prim::SortOptions& options, const Indices& offsets = {},
                        const std::function<Real(Real)>& rank_of = {}) {
  const Shape& shape = keys.typed.shape();
  const usize length = shape[options.axis];
  const auto step = static_cast<usize>(shape.contiguous_strides()[options.axis]);
  Indices order(keys.values.size());
  const auto sort_list = [&](usize first, usize count) {
    std::vector<std::pair<Real, usize>> list;
    for (usize i = first; list.size() < count; i += step) {
      const Real value = key_value(keys.typed.dtype(), static_cast<u64>(keys.values[i]));
      const Real rank = std::isnan(value) ? 1e4001L : std::clamp(rank_of ? rank_of(value) : value, -1e4000L, 1e4000L);
      list.emplace_back(options.descending ? -rank : rank, i);
    }
    std::sort(list.data(), list.data() + count);
    for (usize i = 0; i < count; ++i) order[first + i * step] = list[i].second;
  };
  for (usize i = 1; i < offsets.size(); ++i) sort_list(offsets[i - 1], offsets[i] - offsets[i - 1]);
  for (usize first = 0; offsets.empty() && first < order.size(); ++first) {
    if (first / step % length == 0) sort_list(first, length);
  }
  return order;
}

Reals along_axis(const Indices& order, const Shape& shape, int axis) {
  const auto step = static_cast<usize>(shape.contiguous_strides()[axis]);
  Reals indices;
  for (const usize i : order) indices.push_back(i / step % shape[axis]);
  return indices;
}

enum Op : u8 { keys_only = 1, pairs = 2, indices = 4, in_place = 8, all_ops = 15 };

/// Runs each of `ops`, with outputs that are placed as `placing`. Sorting in place comes last.
void check_sorts(const ComputeClient& client, const Column& keys, const prim::SortOptions& options, int ops,
                 const Indices& order, Placing placing = Placing::aligned, DType value_dtype = DType::f32) {
  const Shape& shape = keys.typed.shape();
  CAPTURE(to_string(keys.typed), options.axis, options.descending, placing);
  Engine random(7);
  const auto blank = [&](DType dtype) { return Column(client, dtype, shape, Reals(order.size(), 1), placing); };
  const Reals expected = keys.at(order);
  if ((ops & keys_only) != 0) {
    const Column sorted = blank(keys.typed.dtype());
    prim::sort_into(client, keys.typed, sorted.typed, options);
    CHECK(sorted.difference(expected) == no_difference);
  }
  if ((ops & pairs) != 0) {
    const Column values(client, value_dtype, shape, random, placing);
    const Column sorted_keys = blank(keys.typed.dtype());
    const Column sorted_values = blank(value_dtype);
    prim::sort_pairs_into(client, keys.typed, values.typed, sorted_keys.typed, sorted_values.typed, options);
    CHECK(sorted_keys.difference(expected) == no_difference);
    CHECK(sorted_values.difference(values.at(order)) == no_difference);
  }
  if ((ops & indices) != 0) {
    const Column found = blank(DType::i64);
    prim::argsort_into(client, keys.typed, found.typed, options);
    CHECK(found.difference(along_axis(order, shape, options.axis)) == no_difference);
  }
  CHECK(keys.difference(keys.values) == no_difference);
  if ((ops & in_place) != 0) {
    const Column found = blank(DType::i32);
    prim::sort_with_indices_into(client, keys.typed, keys.typed, found.typed, options);
    CHECK(keys.difference(expected) == no_difference);
    CHECK(found.difference(along_axis(order, shape, options.axis)) == no_difference);
  }
}

void check_random(const ComputeClient& client, DType dtype, const Shape& shape, const prim::SortOptions& options,
                  int ops, Placing placing = Placing::aligned) {
  Engine random(shape.element_count());
  const Column keys(client, dtype, shape, random, placing);
  check_sorts(client, keys, options, ops, reference_order(keys, options), placing);
}

/// Compiling takes most of the time, so only a GPU also runs the kernels as users do.
void on_each_device(const std::function<void(const ComputeClient&)>& body) {
  const ComputeClient client = each_device();
  library::with_checks([&] { body(client); });
  if (client.device().is_gpu()) body(client);
}

TEST_CASE("keys of every type sort in both directions", "[sort][sort_types]") {
  on_each_device([](const ComputeClient& client) {
    std::vector dtypes{DType::e4m3, DType::e5m2, DType::e2m1};
    dtypes.insert(dtypes.end(), all_dtypes.begin(), all_dtypes.end());
    for (const DType dtype : dtypes) {
      // On the CPU device, one kernel for short lists stands for all.
      const bool has_short = client.device().is_gpu() || dtype == DType::f64 || size_of(dtype) == 4;
      for (const bool descending : {false, true}) {
        check_random(client, dtype, {4700}, {.descending = descending}, keys_only);
        if (has_short) check_random(client, dtype, {300}, {.descending = descending}, keys_only);
      }
    }
  });
}

TEST_CASE("sorts are stable at every length", "[sort][sort_lengths]") {
  on_each_device([](const ComputeClient& client) {
    for (const usize length : {0, 1, 2, 10, 2304, 2305, 6144})
      check_random(client, DType::f32, {length}, {.descending = length % 2 == 1}, all_ops);
    if (!client.device().is_gpu()) return;
    for (const usize length : {4608, 4609, 65536}) check_random(client, DType::f32, {length}, {}, all_ops);
  });
}

TEST_CASE("a GPU sorts in large tiles", "[sort][sort_tiles]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  const usize length = usize{client->device().multiprocessors} * 12288 + 77;
  check_random(*client, DType::i32, {length}, {}, keys_only | pairs);
  check_random(*client, DType::f64, {length / 17'000 + 1, 17'000}, {.descending = true}, indices);
}

TEST_CASE("any tiling gives the same order", "[sort][sort_lengths]") {
  on_each_device([](const ComputeClient& client) {
    check_random(client, DType::i16, {9001}, {.tiling = {.units = 288, .items = 1, .window = 3}}, keys_only);
    check_random(client, DType::u16, {2, 4999}, {.tiling = {.units = 512, .items = 10, .window = 1}}, keys_only);

    // Tiles this large are written run by run. The high digit has two long runs, and many empty ones between them.
    Engine random(1);
    Reals bits(2 * 16384 + 99);
    for (Real& key : bits) key = random() & 0x80ff;
    const Column keys(client, DType::u16, {bits.size()}, bits);
    const prim::SortOptions large{.tiling = {.units = 1024, .items = 16, .min_groups = 1}};
    check_sorts(client, keys, large, pairs, reference_order(keys, large), Placing::aligned, DType::u16);
  });
}

TEST_CASE("sorts run along any axis of any layout", "[sort][sort_axes]") {
  on_each_device([](const ComputeClient& client) {
    check_random(client, DType::f32, {700, 1}, {}, all_ops);
    check_random(client, DType::f32, {3, 0, 4}, {}, all_ops);
    check_random(client, DType::f32, {50, 112}, {}, all_ops);
    check_random(client, DType::f32, {2, 4624}, {}, all_ops);
    check_random(client, DType::f32, {4613, 2}, {.axis = 0, .descending = true}, in_place, Placing::reversed);
    check_random(client, DType::f32, {5, 37, 9}, {.axis = -2}, in_place, Placing::spread);
    check_random(client, DType::f32, {4701}, {}, keys_only, Placing::offset);
    const DeviceTensor repeated = client.upload(std::vector<f32>{3, 1, 2}, {3}).expand({2, 3});
    CHECK(client.read<f32>(prim::sort(client, repeated)) == std::vector<f32>{1, 2, 3, 1, 2, 3});
  });
}

TEST_CASE("random shapes sort, however few their distinct keys", "[sort][sort_axes]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(2);
    for (usize round = 0; round < (client.device().is_gpu() ? 16 : 4); ++round) {
      const Shape shape{1 + random() % 3, 1 + random() % (round % 2 == 0 ? 9000 : 500)};
      const Reals choices = random_bits(DType::f32, usize{1} << round * 3 % 10, random);
      Reals bits(shape.element_count());
      for (Real& key : bits) key = choices[random() % choices.size()];
      const Column keys(client, DType::f32, shape, bits);
      const prim::SortOptions options{.descending = random() % 2 == 0};
      check_sorts(client, keys, options, pairs | in_place, reference_order(keys, options));
    }
  });
}

TEST_CASE("a graph sorts whatever its input holds at each replay", "[sort][sort_axes]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(10);
    const Column input(client, DType::f32, {6000}, random);
    const Column sorted(client, DType::f32, {6000}, random);
    const Graph graph = client.capture([&] { prim::sort_into(client, input.typed, sorted.typed); });
    for (int replay = 0; replay < 2; ++replay) {
      const Column keys(client, DType::f32, {6000}, random);
      prim::copy(client, keys.tensor, input.tensor);
      graph.replay();
      CHECK(sorted.difference(keys.at(reference_order(keys, {}))) == no_difference);
    }
  });
}

TEST_CASE("outputs may overlap the inputs in any way", "[sort][sort_axes]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(3);
    for (const usize length : {100, 4800}) {
      const Column first(client, DType::f32, {length}, random);
      const Column second(client, DType::f32, {length}, random);
      const Indices order = reference_order(first, {});
      prim::sort_pairs_into(client, first.typed, second.typed, second.typed, first.typed);
      CHECK(second.difference(first.at(order)) == no_difference);
      CHECK(first.difference(second.at(order)) == no_difference);

      const Column both(client, DType::f32, {length}, first.values);
      prim::sort_into(client, both.typed, both.typed.flip(0));
      CHECK(both.difference(first.at({order.rbegin(), order.rend()})) == no_difference);
    }
  });
}

TEST_CASE("a range of bits decides the order", "[sort][sort_bits]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(4);
    for (const auto& [begin, end] : {std::pair{0U, 5U}, {3U, 20U}, {21U, 32U}, {32U, 32U}}) {
      for (const usize length : {50, 4700}) {
        CAPTURE(begin, end);
        const Column keys(client, DType::i32, {length}, random);
        const prim::SortOptions options{.descending = begin == 3, .begin_bit = begin, .end_bit = end};
        const auto bits_of = [&](Real key) {
          return (static_cast<i64>(key) + (i64{1} << 31)) % (i64{1} << *options.end_bit) >> options.begin_bit;
        };
        check_sorts(client, keys, options, indices | in_place, reference_order(keys, options, {}, bits_of));
      }
    }
  });
}

/// Empty, tiny, around each size at which the method changes, and of several tiles.
Indices awkward_offsets(Engine& random) {
  Indices offsets{0, 0};
  for (const usize length : {1152, 1153, 0, 4609, 2304, 2305, 1}) {
    offsets.push_back(offsets.back() + length);
    for (usize tiny = random() % 2 * 70; tiny != 0; --tiny) offsets.push_back(offsets.back() + random() % 20);
  }
  offsets.push_back(offsets.back());
  return offsets;
}

DeviceTensor upload_offsets(const ComputeClient& client, const Indices& offsets) {
  return client.upload(std::vector<i32>(offsets.begin(), offsets.end()), {offsets.size()});
}

TEST_CASE("segments are sorted each by itself", "[sort][sort_segments]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(5);
    for (const Indices& offsets : {awkward_offsets(random), Indices{0, 3, 3, 40}, Indices{0, 6144}}) {
      const Column keys(client, DType::f16, {offsets.back()}, random);
      const prim::SortOptions options{.descending = true, .segments = upload_offsets(client, offsets)};
      check_sorts(client, keys, options, indices | in_place, reference_order(keys, options, offsets));
    }
  });
}

TEST_CASE("bad offsets are reported, and nothing is moved", "[sort][sort_segments]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(6);
    const Column keys(client, DType::f16, {5000}, random);
    const DeviceTensor found = client.empty_tensor({5000}, DType::i32);
    const std::vector<std::pair<std::vector<i32>, std::string>> cases{
        {{1, 5000}, "offset 0 is 1"},
        {{0, 4999}, "offset 1 is 4999"},
        {{0, -3, 5000}, "offset 1 is -3"},
        {{0, 9000, 5000}, "offset 1 is 9000"},
        {{0}, "offset 0 is 0"},
        {{0, 4900, 10, 4900, 10, 4900, 10, 5000}, "fall from 4900 to 10"}};
    for (const auto& [offsets, message] : cases) {
      const prim::SortOptions options{.segments = client.upload(offsets, {offsets.size()})};
      prim::sort_with_indices_into(client, keys.typed, keys.typed, found, options);
      CHECK_FAILS(client.sync(), AssertionError, "sort:", message);
    }
    CHECK(keys.difference(keys.values) == no_difference);
  });
}

TEST_CASE("a user's order sorts rows and segments", "[sort][sort_less]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(7);
    const auto remainder = [](Real key) { return static_cast<u32>(key) % 1000; };
    prim::SortOptions options{.less = [](Val<u32> a, Val<u32> b) { return a % 1000 < b % 1000; }};
    for (const Shape& shape : {Shape{9, 48}, Shape{2305}, Shape{2, 2 * 2304 + 16}}) {
      const Column keys(client, DType::u32, shape, random);
      check_sorts(client, keys, options, keys_only | in_place, reference_order(keys, options, {}, remainder));
    }
    const Indices offsets = awkward_offsets(random);
    options.segments = upload_offsets(client, offsets);
    options.descending = true;
    const Column keys(client, DType::u32, {offsets.back()}, random);
    check_sorts(client, keys, options, keys_only | indices, reference_order(keys, options, offsets, remainder));
  });
}

TEST_CASE("an order that contradicts itself stays within bounds", "[sort][sort_less]") {
  const ComputeClient client = each_device();
  std::vector<u32> keys(7000);
  std::iota(keys.begin(), keys.end(), 100);
  const prim::SortOptions options{
      .less = [](Val<u32> a, Val<u32> b) { return ((a * 0x9e3779b9U ^ b * 77777U) >> 31) == 0; }};
  library::with_checks([&] { keys = client.read(prim::sort(client, client.upload(keys), options)); });
  CHECK(std::ranges::all_of(keys, [](u32 key) { return key >= 100 && key < 7100; }));
}

struct Runner {
  BOOST_HANA_DEFINE_STRUCT(Runner, (u8, age), (f64, time), (u32, number));

  friend bool operator==(const Runner&, const Runner&) = default;
};

TEST_CASE("structs are keys and values", "[sort][sort_structs]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(8);
    std::vector<Runner> runners;
    std::vector<u8> ages;
    for (u32 number = 0; number < 5000; ++number) {
      runners.push_back({static_cast<u8>(random() % 60), static_cast<f64>(random() % 50), number});
      ages.push_back(runners.back().age);
    }
    const Buffer<Runner> entered = client.upload(runners);

    std::ranges::sort(runners, {}, [](const Runner& r) { return std::pair(r.age, r.number); });
    CHECK((client.read(prim::sort_pairs(client, client.upload(ages), entered).values) == runners));

    const auto by_time_then_age = [](const Val<Runner>& a, const Val<Runner>& b) {
      return a[&Runner::time] < b[&Runner::time] ||
             (a[&Runner::time] == b[&Runner::time] && a[&Runner::age] < b[&Runner::age]);
    };
    std::ranges::sort(runners, {}, [](const Runner& r) { return std::tuple(r.time, r.age, r.number); });
    CHECK((client.read(prim::sort(client, entered, {.less = by_time_then_age})) == runners));
  });
}

TEST_CASE("top-k gives the start of a stable sort", "[sort][top_k]") {
  on_each_device([](const ComputeClient& client) {
    Engine random(9);
    const auto check = [&](const Column& keys, int axis, bool largest, std::initializer_list<usize> counts) {
      const Shape& shape = keys.typed.shape();
      const Indices order = reference_order(keys, {.axis = axis, .descending = largest});
      const Reals places = along_axis([&] {
        Indices all(order.size());
        std::iota(all.begin(), all.end(), 0);
        return all;
      }(), shape, axis);
      for (const usize k : counts) {
        CAPTURE(to_string(keys.typed), k, largest);
        Indices kept;
        for (usize i = 0; i < order.size(); ++i) {
          if (places[i] < k) kept.push_back(order[i]);
        }
        const auto [found, indices] = prim::top_k(client, keys.typed, k, {axis, largest});
        CHECK(found.shape() == keys.typed.slice(axis, 0, k).shape());
        const DeviceTensor bits(found.storage(), keys.tensor.dtype(), found.shape());
        CHECK((read_reals(client, bits) == keys.at(kept)));
        CHECK((read_reals(client, indices) == along_axis(kept, shape, axis)));
      }
    };
    check(Column(client, DType::f32, {40, 64}, random), 1, true, {0, 1, 8, 64});
    check(Column(client, DType::f32, {2, 9008}, random), 1, true, {1, 50, 700, 5000, 9008});
    check(Column(client, DType::f32, {5001, 2}, random), 0, false, {3, 2000});
    check(Column(client, DType::f32, {9000}, Reals(9000, 0)), 0, true, {1, 2001});
    if (!client.device().is_gpu()) return;
    for (const DType dtype : {DType::bf16, DType::i64})
      check(Column(client, dtype, {200'003}, random), 0, true, {5, 9000});
  });
}

TEST_CASE("sorts refuse bad input", "[sort][sort_errors]") {
  const ComputeClient client = each_device();
  const DeviceTensor keys = client.empty_tensor({2, 3}, DType::i32);
  const DeviceTensor floats = client.empty_tensor({2, 3}, DType::f32);
  const DeviceTensor row = keys.select(0, 0);
  const DeviceTensor complex = client.empty_tensor({3}, DType::complex64);
  CHECK_FAILS(prim::sort(client, keys, {.axis = 2}), ArgumentError, "sort:", "i32[2, 3]", "no axis 2");
  CHECK_FAILS(prim::sort(client, row.select(0, 0)), ArgumentError, "sort:", "no axis -1");
  CHECK_FAILS(prim::sort(client, complex), ArgumentError, "sort:", "complex64[3]", "less");
  CHECK_FAILS(prim::sort(client, keys, {.end_bit = 33}), ArgumentError, "sort:", "from 0 up to 33");
  CHECK_FAILS(prim::sort(client, keys, {.begin_bit = 9, .end_bit = 8}), ArgumentError, "from 9 up to 8");
  CHECK_FAILS(prim::sort(client, floats, {.begin_bit = 8}), ArgumentError, "sort:", "must be integers");
  CHECK_FAILS(prim::sort(client, keys, {.tiling = {.units = 100}}), ArgumentError, "sort:", "100 units");
  CHECK_FAILS(prim::sort(client, keys, {.segments = row}), ArgumentError, "sort:", "i32[2, 3]", "one axis");
  CHECK_FAILS(prim::sort(client, row, {.segments = floats.select(0, 0)}), ArgumentError, "sort:", "offsets, f32[3]");
  CHECK_FAILS(prim::sort_into(client, row, row, {.segments = row}), ArgumentError, "sort:", "overlaps the segments");
  CHECK_FAILS(prim::sort_into(client, keys, floats), ArgumentError, "sort:", "f32[2, 3]", "must be i32[2, 3]");
  CHECK_FAILS(prim::sort_into(client, keys, row.expand({2, 3})), ArgumentError, "sort:", "share an address");
  CHECK_FAILS(prim::sort_pairs(client, keys, row), ArgumentError, "sort_pairs:", "the values are i32[3]");
  CHECK_FAILS(prim::sort_pairs_into(client, keys, keys, keys, keys), ArgumentError, "sort_pairs:", "overlaps");
  CHECK_FAILS(prim::argsort_into(client, keys, floats), ArgumentError, "argsort:", "f32[2, 3]", "must be integers");
  const prim::SortOptions by_floats{.less = [](Val<f32> a, Val<f32> b) { return a < b; }};
  CHECK_FAILS(prim::argsort(client, keys, by_floats), ArgumentError, "argsort:", "less must take two i32");
  CHECK_FAILS(prim::top_k(client, keys, 4), ArgumentError, "top_k:", "k is 4", "i32[2, 3]");
  CHECK_FAILS(prim::top_k(client, keys, 1, {.axis = -3}), ArgumentError, "top_k:", "no axis -3");
  CHECK_FAILS(prim::top_k(client, complex, 1), ArgumentError, "top_k:", "no order");
}

TEST_CASE("sorts reach past 2^32 elements", "[.large][sort_large]") {
  const ComputeClient client = each_device();
  constexpr usize length = (usize{1} << 32) + 20001;
  const Buffer<u8> bytes = client.empty<u8>(length);
  client.fill_bytes(bytes.raw(), 5);
  client.write(bytes.slice(7, 9), std::vector<u8>{9, 1});
  client.write(bytes.slice(length - 3, length), std::vector<u8>{2, 8, 9});
  const DeviceTensor keys(bytes, {length});
  CHECK(client.read<i64>(prim::top_k(client, keys, 4).indices) == std::vector<i64>{7, length - 1, length - 2, 0});
  const Buffer<u8> sorted = prim::sort(client, bytes);
  CHECK(client.read(sorted.slice(0, 3)) == std::vector<u8>{1, 2, 5});
  CHECK(client.read(sorted.slice(length - 4, length)) == std::vector<u8>{5, 8, 9, 9});

  // The last of these rows starts past 2^32.
  for (const usize row_length : {10, 10'000}) {
    const usize rows = length / row_length;
    const DeviceTensor matrix = keys.slice(0, length - rows * row_length, length).reshape({rows, row_length});
    const DeviceTensor last = prim::sort(client, matrix).select(0, rows - 1);
    CHECK(client.read<u8>(last.slice(0, 0, 2)) == std::vector<u8>{2, 5});
  }
}

}  // namespace
}  // namespace ruda::test
