#include <thread>

#include <ruda/codegen/detail/footprint.hpp>
#include <ruda/dsl/library.hpp>
#include <ruda/ir/error.hpp>

#include "rufft/reference.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace ruda::test::fourier {
namespace {

constexpr std::array transforms{fft::fft, fft::ifft, fft::rfft, fft::irfft};
constexpr std::array transforms_into{fft::fft_into, fft::ifft_into, fft::rfft_into, fft::irfft_into};

/// Makes a length of a few hundred take two passes, and one of a few thousand three.
constexpr fft::Tiling short_passes{.points = 64};

DType complex_of(DType real) { return real == DType::f32 ? DType::complex64 : DType::complex128; }

/// The bound of docs/fft.md.
Real tolerance(DType dtype) { return real_dtype(dtype) == DType::f32 ? 5 * 0x1p-23 : 5 * 0x1p-52; }

/// Tables hold device memory, which other tests count.
struct ClearsPlans {
  ~ClearsPlans() { fft::clear_plans(); }
};

struct Case {
  Kind kind;
  Shape shape;  ///< Of the signal, or of the input if the options name lengths.
  fft::Options options{};
  DType real = DType::f32;
  Layout in = Layout::dense;
  Layout out = Layout::dense;
  bool is_in_place = false;
  bool has_real_input = false;
};

/// Compares one call, with every access checked, with the host's result. The input and all gaps must survive.
void check(const ComputeClient& client, Case test) {
  fft::Options complete = test.options;
  std::vector<usize> shape(test.shape.begin(), test.shape.end());
  if (complete.lengths.empty()) {
    for (const int axis : complete.axes) complete.lengths.push_back(test.shape[axis]);
    if (test.kind == Kind::irfft)
      shape[(complete.axes.back() + shape.size()) % shape.size()] = complete.lengths.back() / 2 + 1;
  }
  CAPTURE(test.kind, shape, complete.axes, complete.lengths, name_of(test.real), test.in, test.out, test.is_in_place,
          complete.tiling.points);

  std::mt19937 random(1);
  const DType dtype = test.kind == Kind::rfft || test.has_real_input ? test.real : complex_of(test.real);
  const Table table = random_table(Shape(shape), dtype, random);
  const Table wanted = expected(test.kind, table, complete);
  const DeviceTensor x = placed(client, table, dtype, test.in);
  const DType result = test.kind == Kind::irfft ? test.real : complex_of(test.real);
  const DeviceTensor out = test.is_in_place ? x : poisoned(client, Shape(wanted.shape), result, test.out);
  const auto call = [&] { transforms_into.at(static_cast<usize>(test.kind))(client, x, out, test.options); };
  library::with_checks(call);
  CHECK(relative_error(elements_of(client, out), wanted.values) <= tolerance(dtype));
  if (test.is_in_place) return;
  CHECK(relative_error(elements_of(client, x), table.values) == 0);
  if (!client.device().is_gpu()) return;
  // What users run is other code, since it has no checks.
  client.fill_bytes(out.storage(), 0xff);
  call();
  CHECK(relative_error(elements_of(client, out), wanted.values) <= tolerance(dtype));
}

TEST_CASE("a transform has NumPy's signs, order and scales", "[fft][fft_meaning]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.upload(std::vector<f32>{1, 2, 3, 4}, {4});
  const auto reals = [&](const DeviceTensor& tensor) { return client.read(Buffer<f32>(tensor.storage())); };
  const DeviceTensor spectrum = fft::fft(client, x);
  CHECK(to_string(spectrum) == "complex64[4]");
  CHECK(reals(spectrum) == std::vector<f32>{10, 0, -2, 2, -2, 0, -2, -2});
  CHECK(reals(fft::fft(client, x, {.norm = fft::Norm::ortho})) == std::vector<f32>{5, 0, -1, 1, -1, 0, -1, -1});
  CHECK(reals(fft::ifft(client, spectrum)) == std::vector<f32>{1, 0, 2, 0, 3, 0, 4, 0});
  CHECK(reals(fft::ifft(client, spectrum, {.norm = fft::Norm::forward})) == std::vector<f32>{4, 0, 8, 0, 12, 0, 16, 0});

  const DeviceTensor half = fft::rfft(client, x);
  CHECK_THAT(reals(half), Catch::Approx(std::vector<f32>{10, 0, -2, 2, -2, 0}).margin(1e-6));
  CHECK_THAT(reals(fft::irfft(client, half)), Catch::Approx(std::vector<f32>{1, 2, 3, 4}));
  CHECK(to_string(fft::irfft(client, half, {.lengths = {5}})) == "f32[5]");

  for (const Kind kind : kinds) {
    for (const fft::Norm norm : {fft::Norm::backward, fft::Norm::ortho, fft::Norm::forward})
      check(client, {kind, {3, 4}, {.axes = {0, 1}, .norm = norm}});
  }
}

TEST_CASE("complex transforms of every kind of length match the definition", "[fft][fft_lengths]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  // Small and large primes, prime powers, uneven radices, and Bluestein's three families of convolutions.
  for (const usize n : {1, 2, 3, 7, 16, 27, 31, 34, 67, 89, 105, 127, 143, 1000, 1024}) {
    for (const Kind kind : {Kind::fft, Kind::ifft}) check(client, {kind, {n < 200 ? 67 : 3, n}});
  }
  // A GPU would rather convolve so small a batch.
  check(client, {Kind::fft, {5, 31 * 3}, {.tiling = {.radix = 16}}});
  for (const usize n : {5, 47, 360, 4096}) check(client, {Kind::fft, {2, n}, {}, DType::f64});
  check(client, {.kind = Kind::ifft, .shape = {5, 96}, .has_real_input = true});
}

TEST_CASE("real transforms of even and odd lengths match the definition", "[fft][fft_real]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  for (const Kind kind : {Kind::rfft, Kind::irfft}) {
    for (const usize n : {1, 2, 6, 9, 67, 134, 135, 512}) check(client, {kind, {35, n}});
    check(client, {kind, {3, 250}, {}, DType::f64});
  }
}

TEST_CASE("transforms in several passes match the definition", "[fft][fft_passes]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  for (const Kind kind : kinds) {
    for (const usize n : {240, 105, 134, 67}) check(client, {kind, {3, n}, {.tiling = short_passes}});
    // Only the first pass is a convolution.
    for (const usize n : {67 * 3, 67 * 10}) check(client, {kind, {2, n}, {.tiling = {.points = 256}}});
  }
  check(client, {Kind::ifft, {2, 16 * 18 * 15}, {.tiling = short_passes}, DType::f64});
  check(client, {Kind::fft, {2, 67 * 30}, {.tiling = short_passes}});
  check(client, {.kind = Kind::fft, .shape = {3, 240}, .options = {.tiling = short_passes}, .is_in_place = true});
  check(client, {Kind::rfft, {240, 5}, {.axes = {0}, .tiling = short_passes}});
}

TEST_CASE("two passes that share a launch match the definition", "[fft][fft_fused]") {
  const ComputeClient client = each_device();
  for (const Kind kind : {Kind::fft, Kind::rfft, Kind::irfft}) {
    check(client, {kind, {11, 240}, {.tiling = {.points = 64, .slab = 2}}});
    check(client, {kind, {2, 7, 40, 12}, {.axes = {-2, -1}, .tiling = {.slab = 3}}});
  }
  check(client, {.kind = Kind::ifft,
                 .shape = {6, 20, 72},
                 .options = {.axes = {0, 1, 2}, .tiling = {.lines = 3, .slab = 1}},
                 .real = DType::f64,
                 .is_in_place = true});

  const DeviceTensor x = client.empty_tensor({11, 240}, DType::complex64);
  CHECK(library::plan(client.device(), [&] { fft::fft(client, x, {.tiling = {.points = 64, .slab = 2}}); }).size() ==
        1);
}

TEST_CASE("long transforms match the definition", "[fft][fft_long]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  const ClearsPlans clears;
  const usize n = GENERATE(61 * 9, 4099, 16384, 67 * 256, 1 << 17);
  check(*client, {Kind::fft, {2, n}});
  check(*client, {n % 3 == 0 ? Kind::rfft : Kind::irfft, {n}, {}, DType::f64});
}

TEST_CASE("tensors may have any strides, and any axis may be transformed", "[fft][fft_layouts]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  using enum Layout;
  for (const Kind kind : {Kind::fft, Kind::rfft, Kind::irfft}) {
    check(client, {kind, {2, 3, 20}, {}, DType::f32, offset, offset});
    check(client, {kind, {9, 36}, {}, DType::f32, spread, column_major});
    check(client, {kind, {2, 36, 9}, {.axes = {-2}}, DType::f32, reversed, reversed});
  }
  check(client, {Kind::fft, {67, 5}, {.axes = {0}}, DType::f32, column_major, spread});
  check(client, {.kind = Kind::fft, .shape = {2, 2, 1, 2, 3, 2, 2, 2}, .options = {.axes = {4}}, .in = offset});
  for (const usize n : {1, 8, 67, 144}) {
    check(client, {.kind = Kind::ifft, .shape = {37, n}, .is_in_place = true});
  }

  // Overlapping frames of one signal, as a spectrogram takes them, and a line that is broadcast.
  std::mt19937 random(2);
  const Table signal = random_table({64}, DType::f32, random);
  const DeviceTensor stored = placed(client, signal, DType::f32);
  for (const usize hop : {0, 7}) {
    Table frames{{5, 20}, {}};
    for (usize i = 0; i < 100; ++i) frames.values.push_back(signal.values[i / 20 * hop + i % 20]);
    const DeviceTensor got = fft::rfft(client, {stored.storage(), DType::f32, {5, 20}, {hop, 1}, stored.offset()});
    CHECK(relative_error(elements_of(client, got), frames.transformed(Kind::rfft, 1, 20).values) <=
          tolerance(DType::f32));
  }
}

TEST_CASE("transforms over several axes match the definition", "[fft][fft_axes]") {
  const ComputeClient client = each_device();
  for (const Kind kind : kinds) {
    check(client, {kind, {2, 12, 40}, {.axes = {-2, -1}}});
    check(client, {kind, {4, 5, 6}, {.axes = {2, 0, 1}}, DType::f64});
  }
  check(client, {.kind = Kind::fft, .shape = {2, 12, 40}, .options = {.axes = {1, 2}}, .is_in_place = true});
}

TEST_CASE("a large irfft over several axes works in its output", "[fft][fft_folded]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  check(client, {Kind::irfft, {5, 128, 512}, {.axes = {1, 2}}});
  check(client, {Kind::irfft, {5, 128, 256}, {.axes = {1, 2}, .tiling = short_passes}, DType::f64});
  check(client, {Kind::irfft,
                 {7, 40, 50, 4},
                 {.axes = {1, 2, 3}, .lengths = {48, 50, 6}, .tiling = {.slab = 3}},
                 DType::f64,
                 Layout::spread});
  check(client, {Kind::irfft, {256, 4, 134}, {.axes = {1, 2}, .tiling = {.slab = 50}}, DType::f64, Layout::reversed});
  check(client, {Kind::irfft, {700, 100}, {.axes = {0, 1}, .lengths = {700, 200}}, DType::f64});

  const DeviceTensor x = client.empty_tensor({5, 128, 257}, DType::complex64);
  const DeviceTensor out = client.empty_tensor({5, 128, 512}, DType::f32);
  const usize before = client.memory_usage().used_bytes;
  const Graph graph = client.capture([&] { fft::irfft_into(client, x, out, {.axes = {1, 2}}); });
  CHECK(client.memory_usage().used_bytes == before);
}

TEST_CASE("lengths cut the input short or continue it with zeros", "[fft][fft_padding]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  for (const Kind kind : {Kind::fft, Kind::rfft, Kind::irfft}) {
    for (const usize given : {0, 1, 6, 7, 30}) check(client, {kind, {3, given}, {.lengths = {20}}});
    check(client, {kind, {3, 9}, {.lengths = {67}}});
    check(client, {kind, {3, 41}, {.lengths = {240}, .tiling = short_passes}});
    check(client, {kind, {3, 9, 2}, {.axes = {0, 1, 2}, .lengths = {4, 3, 5}}});
  }
}

TEST_CASE("random transforms match the definition", "[fft][fft_random]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  std::mt19937 random(7);
  const auto below = [&](usize end) { return random() % end; };
  for (int round = 0; round < 16; ++round) {
    Case test{kinds.at(below(4)), {}, {.axes = {}, .norm = static_cast<fft::Norm>(below(3))}};
    const usize rank = 1 + below(3);
    const usize longest = below(rank);
    for (usize axis = 0; axis < rank; ++axis) {
      const usize extent = 1 + below(axis == longest ? 700 : 6);
      test.shape.push_back(extent);
      if (axis != longest && below(2) == 0) continue;
      const auto at = static_cast<i64>(below(test.options.axes.size() + 1));
      test.options.axes.insert(test.options.axes.begin() + at, static_cast<int>(axis));
      test.options.lengths.insert(test.options.lengths.begin() + at, below(3) == 0 ? 1 + below(2 * extent) : extent);
    }
    test.options.tiling = {.points = std::array{0U, 64U, 256U}.at(below(3)), .slab = static_cast<u32>(below(3))};
    test.real = below(4) == 0 ? DType::f64 : DType::f32;
    test.in = static_cast<Layout>(below(5));
    test.out = static_cast<Layout>(below(5));
    check(client, test);
  }
}

TEST_CASE("an empty batch does nothing", "[fft][fft_meaning]") {
  const ComputeClient client = each_device();
  for (const Kind kind : kinds) {
    const DeviceTensor x = client.empty_tensor({0, 6}, kind == Kind::rfft ? DType::f32 : DType::complex64);
    const usize extent = kind == Kind::rfft ? 4 : (kind == Kind::irfft ? 10 : 6);
    CHECK(transforms.at(static_cast<usize>(kind))(client, x, {}).shape() == Shape{0, extent});
  }
  client.sync();
}

TEST_CASE("a NaN stays in its own line, and is ignored where a real signal has no phase", "[fft][fft_meaning]") {
  const ComputeClient client = each_device();
  const ClearsPlans clears;
  const usize n = GENERATE(6, 9, 67, 134);
  std::mt19937 random(3);
  const usize half = n / 2 + 1;
  Table table = random_table({3, half}, DType::complex64, random);
  const Table wanted = expected(Kind::irfft, table, {.lengths = {n}});
  table.values[0].im = table.values[half + 1].re = std::numeric_limits<Real>::quiet_NaN();
  if (n % 2 == 0) table.values[half - 1].im = std::numeric_limits<Real>::infinity();
  Numbers got;
  library::with_checks([&] {
    got = elements_of(client, fft::irfft(client, placed(client, table, DType::complex64), {.lengths = {n}}));
  });
  CHECK(std::isnan(got[n].re));
  std::copy_n(&wanted.values[n], n, &got[n]);
  CHECK(relative_error(got, wanted.values) <= tolerance(DType::f32));
}

TEST_CASE("a plan's first use may be in a capture, on another stream or in a dry run", "[fft][fft_plans]") {
  const ComputeClient client = each_device();
  fft::clear_plans();
  std::mt19937 random(4);
  const Table table = random_table({2, 71}, DType::complex64, random);
  const Numbers wanted = table.transformed(Kind::fft, 1, 71).values;
  const DeviceTensor x = placed(client, table, DType::complex64);
  const DeviceTensor out = poisoned(client, x.shape(), x.dtype(), Layout::dense);
  const auto is_right = [&](const DeviceTensor& got) {
    return relative_error(elements_of(client, got), wanted) <= tolerance(DType::f32);
  };
  const usize before = client.memory_usage().buffers;

  CHECK_FALSE(
      library::plan(library::typical_device(codegen::Target::parse("sm_80")), [&] { fft::fft(client, x); }).empty());
  {
    const Graph graph = client.capture([&] { fft::fft_into(client, x, out); });
    CHECK(graph.size() == 1);
    std::optional<DeviceTensor> beside;
    std::jthread([&] {
      const ComputeClient stream = client.new_stream();
      beside = fft::fft(stream, x);
      stream.sync();
    }).join();
    CHECK(is_right(*beside));
    fft::clear_plans();
    graph.replay();
    CHECK(is_right(out));
  }
  CHECK(client.memory_usage().buffers == before);
}

TEST_CASE("a transform takes few passes, and tiles fit every GPU", "[fft][fft_plans]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor one = client.empty_tensor({1}, DType::complex64);
  const auto count_passes = [&](const char* target, usize n) {
    const DeviceInfo device = library::typical_device(codegen::Target::parse(target));
    const auto launches = library::plan(device, [&] { fft::fft(client, one.expand({n})); });
    for (const library::PlannedLaunch& launch : launches)
      CHECK(detail::Footprint(launch.program.function()).shared_bytes <= device.max_shared_bytes);
    return launches.size();
  };
  CHECK(count_passes("sm_90", 16384) == 1);
  CHECK(count_passes("sm_86", 16384) == 2);
  CHECK(count_passes("sm_75", 1 << 18) == 2);
  CHECK(count_passes("sm_90", 1 << 20) == 2);
}

TEST_CASE("a GPU convolves a large prime factor only in a small batch", "[fft][fft_plans]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor one = client.empty_tensor({1}, DType::complex64);
  const auto last_kernel = [&](const Shape& shape) {
    const DeviceInfo device = library::typical_device(codegen::Target::parse("sm_90"));
    return library::plan(device, [&] { fft::fft(client, one.expand(shape)); }).back().program.function().name;
  };
  CHECK(last_kernel({100, 29}) == "fft.convolve_rows_64");
  CHECK(last_kernel({20'000, 29}) == "fft.rows_29");
}

TEST_CASE("the next fast length has only small factors", "[fft][fft_plans]") {
  usize wanted = 2048;
  for (usize length = wanted; length > 0; --length) {
    usize rest = length;
    for (const usize prime : {2, 3, 5, 7}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) wanted = length;
    REQUIRE(fft::next_fast_length(length) == wanted);
  }
  CHECK(fft::next_fast_length(0) == 1);
  CHECK_FAILS(fft::next_fast_length(~usize{0}), ArgumentError, "next_fast_length", "2^60");
}

TEST_CASE("a bad transform is refused with nothing written", "[fft][fft_meaning]") {
  const ComputeClient client = each_device();
  const DeviceTensor z = poisoned(client, {4, 6}, DType::complex64, Layout::dense);
  const DeviceTensor r = client.empty_tensor({4, 6}, DType::f32);
  CHECK_FAILS(fft::fft(client, z, {.axes = {2}}), ArgumentError, "fft: complex64[4, 6] has no axis 2");
  CHECK_FAILS(fft::fft(client, z.select(0, 0).select(0, 0)), ArgumentError, "no axis -1");
  CHECK_FAILS(fft::ifft(client, z, {.axes = {1, -1}}), ArgumentError, "ifft: axis 1", "twice");
  CHECK_FAILS(fft::fft(client, z, {.axes = {}}), ArgumentError, "no axis of complex64[4, 6]");
  CHECK_FAILS(fft::fft(client, z, {.lengths = {4, 6}}), ArgumentError, "2 lengths for 1 axes");
  CHECK_FAILS(fft::fft(client, z, {.lengths = {0}}), ArgumentError, "0 points along axis 1");
  CHECK_FAILS(fft::fft(client, z, {.lengths = {~usize{0}}}), ArgumentError, "2^38");
  CHECK_FAILS(fft::rfft(client, r.slice(1, 0, 0)), ArgumentError, "rfft: cannot transform 0 points");
  CHECK_FAILS(fft::irfft(client, z.slice(1, 0, 1)), ArgumentError, "irfft: cannot transform 0 points");
  CHECK_FAILS(fft::rfft(client, z), ArgumentError, "rfft: x is complex64[4, 6]", "f32 or f64");
  CHECK_FAILS(fft::irfft(client, r), ArgumentError, "irfft: x is f32[4, 6]", "complex64 or complex128");
  CHECK_FAILS(fft::fft(client, client.empty_tensor({4}, DType::f16)), ArgumentError, "f16[4]");
  CHECK_FAILS(fft::fft(client, z, {.tiling = {.radix = 1}}), ArgumentError, "tiling.radix is 1");
  CHECK_FAILS(fft::fft(client, z, {.tiling = {.points = 8}}), ArgumentError, "tiling.points is 8");
  CHECK_FAILS(fft::rfft_into(client, r, z), ArgumentError, "is complex64[4, 4], but out is complex64[4, 6]");
  CHECK_FAILS(fft::irfft_into(client, z, r), ArgumentError, "is f32[4, 10], but out is f32[4, 6]");
  CHECK_FAILS(fft::fft_into(client, z, r), ArgumentError, "but out is f32[4, 6]");
  CHECK_FAILS(fft::fft_into(client, z.slice(0, 0, 3), z.slice(0, 1, 4)), ArgumentError, "overlaps x");
  CHECK_FAILS(fft::fft_into(client, r, z.slice(0, 0, 1).expand({4, 6})), ArgumentError, "share an address");
  if (client.device().is_gpu()) CHECK_FAILS(fft::fft(ComputeClient::open("cpu"), z), ArgumentError, "is on cuda");
  const std::vector<u8> bytes = client.read(Buffer<u8>(z.storage()));
  CHECK(bytes == std::vector<u8>(bytes.size(), 0xff));
}

TEST_CASE("a large batch shares bounded scratch", "[fft][fft_large]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  // Batch axes that cannot be joined, of which the inner one is cut into unequal parts.
  const Shape shape{2, 701, 1 << 15};
  std::mt19937 random(5);
  const Table line = random_table({shape[2]}, DType::complex64, random);
  const DeviceTensor x = poisoned(*client, shape, DType::complex64, Layout::offset);
  fft::ifft_into(*client, placed(*client, line, x.dtype()).expand(shape), x);
  const usize before = client->memory_usage().used_bytes;
  const Graph in_place = client->capture([&] { fft::fft_into(*client, x, x); });
  CHECK(client->memory_usage().used_bytes - before <= usize{128} << 20);
  in_place.replay();
  for (const usize row : {0, 350, 351, 700, 701, 1401}) {
    Numbers got;
    for (const complex64& z : client->read<complex64>(x.select(0, row / 701).select(0, row % 701)))
      got.push_back({z.real(), z.imag()});
    CHECK(relative_error(got, line.values) <= 2 * tolerance(DType::f32));
  }
}

TEST_CASE("a transform may have more than 2^32 points, or a batch so many", "[.large][fft_huge]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  std::mt19937 random(6);
  const Table start = random_table({1024}, DType::complex64, random);
  const DeviceTensor x = placed(*client, start, DType::complex64);
  const usize n = (usize{1} << 32) + (usize{1} << 28);
  const DeviceTensor out = client->empty_tensor({n}, DType::complex64);
  const auto read = [&](usize k) {
    const complex64 z = client->read<complex64>(out.select(0, k))[0];
    return Number{z.real(), z.imag()};
  };
  for (const usize length : {n, usize{1024}}) {
    fft::fft_into(*client, x.expand({n / length, 1024}), out.reshape({n / length, length}), {.lengths = {length}});
    Numbers got;
    Numbers wanted;
    for (usize k = n - 1; k > n / 60; k -= n / 60 + 1) {
      got.push_back(read(k));
      Number& sum = wanted.emplace_back();
      for (usize j = 0; j < 1024; ++j) {
        const Real angle =
            -2 * std::numbers::pi_v<Real> * static_cast<Real>(j * k % length) / static_cast<Real>(length);
        const auto [re, im] = start.values[j];
        sum = {sum.re + re * std::cos(angle) - im * std::sin(angle),
               sum.im + re * std::sin(angle) + im * std::cos(angle)};
      }
    }
    CHECK(relative_error(got, wanted) <= tolerance(DType::f32));
  }
}

}  // namespace
}  // namespace ruda::test::fourier
