// copy_async, barriers in shared memory, and bulk copies with and without tensor maps.
#include "hardware/hardware.hpp"

namespace ruda::test {
namespace {

TEST_CASE("copy_async moves 4, 8 or 16 bytes in batches, and fills with zeros", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::async_copy})) return;
  const u32 count = GENERATE(2U, 4U, 8U);
  const usize length = 5 * 32 * count - 3;
  const auto got =
      results<u16>(client, counting<u16>(length, 1), usize{6} * 32 * count, [&](const Array<u16>& in, Array<u16>& out) {
    Shared<u16> stages(3 * 32 * count);
    const auto start = [&](const Val<u32>& round) {
      const Val<usize> first = (round * 32 + UNIT_POS) * count;
      copy_async(stages[(round % 3 * 32 + UNIT_POS) * count], in.with_cache(Cache::streaming)[first], count,
                 in.len() - min(first, in.len()));
      commit_copies();
    };
    start(0);
    start(1);
    for_<u32>(0, 6, [&](const Val<u32>& round) {
      wait_copies(1);
      sync_group();
      start(round + 2);
      for (u32 i = 0; i < count; ++i)
        out[round * 32 * count + i * 32 + UNIT_POS] = stages[round % 3 * 32 * count + i * 32 + UNIT_POS];
    });
  }, {.units = 32});
  std::vector<u16> wanted = counting<u16>(length, 1);
  wanted.resize(got.size());
  CHECK_THAT(first_difference(got, wanted), Catch::Equals(""));
}

TEST_CASE("a barrier goes through phases, and counts copies as arrivals", "[hardware][lower_targets]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::barriers})) return;
  const auto got = results<u32>(client, counting<u32>(7 * 32), 34, [](const Array<u32>& in, Array<u32>& out) {
    Shared<u32> buffer(32);
    const Barrier full(32);
    const Barrier empty(32);
    if_(UNIT_POS == 0, [&] { out.store<2>(32, {cast<u32>(empty.test(0)), cast<u32>(empty.test(1))}); });
    for_<u32>(0, 7, [&](const Val<u32>& round) {
      if_(PLANE_POS == 1, [&] {
        empty.wait(round + 1);
        copy_async(buffer[UNIT_POS_PLANE], in[round * 32 + UNIT_POS_PLANE], 1);
        full.arrive_after_copies();
      }).else_([&] {
        while_([&] { return !full.test(round); }, [] {});
        out[UNIT_POS] += buffer[31 - UNIT_POS];
        empty.arrive();
      });
    });
  }, {.units = 64});
  for (u32 i = 0; i < 32; ++i) CHECK(got[i] == 21 * 32 + 7 * (31 - i));
  CHECK(got[32] == 0);
  CHECK(got[33] == 1);
}

TEST_CASE("on the CPU device, a copy that is not waited for has not landed", "[hardware]") {
  const auto got =
      results<u32>(ComputeClient::open("cpu"), counting<u32>(8, 1), 12, [](const Array<u32>& in, Array<u32>& out) {
    Shared<u32> buffer(8);
    const Barrier landed(1);
    buffer[0] = buffer[4] = 0;
    copy_async(buffer[0], in[0], 4);
    commit_copies();
    landed.arrive_expecting(16);
    bulk_load(buffer[4], in[4], 4, landed);
    out.store<2>(0, {buffer[0], buffer[4]});
    wait_copies();
    landed.wait(0);
    out.store<2>(2, {buffer[0], buffer[4]});
    bulk_store(out[8], buffer[0], 4);
    out[4] = out[8];
    buffer[0] = 77;
  });
  CHECK(got == std::vector<u32>{~0U, ~0U, 1, 5, 0, 0, 0, 0, 77, 2, 3, 4});
}

TEST_CASE("a bulk copy within one group's shared memory is reported, and its bytes count", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  Kernel{"inward", {.cluster = 2}, [] {
    Shared<u32> buffer(8);
    const Barrier landed(1);
    if_(GROUP_POS_CLUSTER == 1, [&] {
      landed.arrive_expecting(16);
      bulk_load(buffer.of_group(1)[4], buffer[0], 4, landed.of_group(1));
      landed.wait(0);
    });
    sync_cluster();
  }}.launch(client, {.groups = 2});
  CHECK_FAILS(client.sync(), BoundsError, line(-5), "another group's, but 1 is its own");
}

TEST_CASE("bulk copies go to shared memory, to another group's, to several, and back", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const Kernel relay{"relay", {.cluster = 4}, [](const Array<u32>& in, Array<u32>& out) {
    Shared<u32> buffer(3 * 20);
    const Barriers landed(3, 1);
    const Barrier read(1);
    const Val<u32> next = (GROUP_POS_CLUSTER + 1) % 4;
    if_(UNIT_POS == 0, [&] {
      landed[0].arrive_expecting(80);
      bulk_load(buffer[0], in.with_cache(Cache::keep)[GROUP_POS * 20], 20, landed[0]);
      landed[0].wait(0);

      landed[1].of_group(next).expect(80);
      bulk_load(buffer.of_group(next)[20], buffer[0], 20, landed[1].of_group(next));
      landed[1].of_group(next).arrive();
      landed[1].wait(0);

      landed[2].arrive_expecting(select(GROUP_POS_CLUSTER == 2, 0, Val<u32>(80)));
      if_(GROUP_POS_CLUSTER == 2, [&] { bulk_multicast(buffer[40], in[0], 20, landed[2], 0b1011); });
      landed[2].wait(0);

      bulk_store(out[GROUP_POS * 60], buffer[0], select(GROUP_POS_CLUSTER == 2, 40, Val<u32>(60)));
      commit_bulk_stores();
      wait_bulk_stores();
      read.of_group(next).signal();
      read.wait(0);
    });
    sync_cluster();
  }};
  const Buffer<u32> out = client.zeros<u32>(8 * 60);
  relay.launch(client, {.groups = 8, .units = 33}, client.upload(counting<u32>(8 * 20)), out);
  std::vector<u32> wanted;
  for (u32 group = 0; group < 8; ++group) {
    for (const u32 source : {group, group / 4 * 4 + (group + 3) % 4, 0U}) {
      for (u32 i = 0; i < 20; ++i) wanted.push_back(wanted.size() % 240 / 20 == 8 ? 0 : source * 20 + i);
    }
  }
  CHECK_THAT(first_difference(client.read(out), wanted), Catch::Equals(""));
}

TEST_CASE("a box lands swizzled, with zeros outside its tensor, and is stored back clipped", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const auto [swizzle, width] = GENERATE(std::pair{Swizzle::none, 24U}, std::pair{Swizzle::bytes32, 16U},
                                         std::pair{Swizzle::bytes64, 32U}, std::pair{Swizzle::bytes128, 64U});
  const u32 size = 2 * 12 * width;
  const Kernel move{"move", [=, mode = swizzle, side = width](const View<u16>& in, View<u16>& out, Array<u16>& raw) {
    Shared<u16> box = Shared<u16>::aligned(size, 1024);
    const Barrier landed(1);
    const TensorMap from(in, {2, 12, side}, mode);
    if_(UNIT_POS == 0, [&] {
      landed.arrive_expecting(from.box_bytes());
      bulk_load(box[0], from.at({1, -2, 8}), landed);
    });
    landed.wait(0);
    for_(UNIT_POS, size, GROUP_DIM, [&](const Val<u32>& i) { raw[i] = box[i]; });
    if_(UNIT_POS == 0,
        [&] { bulk_store(TensorMap(out.with_cache(Cache::streaming), {2, 12, side}, mode).at({0, 1, 0}), box[0]); });
  }};
  const Buffer<u16> raw = client.zeros<u16>(size);
  const Buffer<u16> out = client.zeros<u16>(2 * 9 * 32);
  // The views are narrower than their rows, and what lies between must be neither read nor written.
  move.launch(client, {.units = 32},
              DeviceTensor(client.upload(counting<u16>(3 * 7 * 48, 1)), {3, 7, 48}).slice(2, 0, 45),
              DeviceTensor(out, {2, 9, 32}).slice(2, 0, 24), raw);

  std::vector<u16> wanted_raw(size);
  std::vector<u16> wanted_out(out.size());
  for (u32 i = 0; i < size; ++i) {
    const u32 plane = i / width / 12;
    const u32 row = i / width % 12;
    const u32 column = i % width;
    const bool is_inside = row >= 2 && row < 9 && column + 8 < 45;
    const auto value = static_cast<u16>(is_inside ? ((plane + 1) * 7 + row - 2) * 48 + column + 8 + 1 : 0);
    // Within each 128 bytes, pieces of 16 change places by the number of that line.
    const u32 twist = swizzle == Swizzle::none ? 0 : i / 64 % (width / 8);
    wanted_raw[i ^ (twist * 8)] = value;
    if (row + 1 < 9 && column < 24) wanted_out[(plane * 9 + row + 1) * 32 + column] = value;
  }
  CHECK_THAT(first_difference(client.read(raw), wanted_raw), Catch::Equals(""));
  CHECK_THAT(first_difference(client.read(out), wanted_out), Catch::Equals(""));
}

TEST_CASE("a box of one or five axes is multicast to a cluster", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const Kernel spread{"spread", {.cluster = 2}, [](const View<f32>& line_in, const View<f32>& five, Array<f32>& out) {
    Shared<f32> boxes = Shared<f32>::aligned(64, 128);
    const Barrier landed(1);
    landed.arrive_expecting(256);
    if_(GROUP_POS_CLUSTER == 0, [&] {
      bulk_multicast(boxes[0], TensorMap(line_in, {32}).at({4}), landed, 3);
    }).else_([&] { bulk_multicast(boxes[32], TensorMap(five, {1, 2, 2, 2, 4}).at({1, 0, 0, 0, 0}), landed, 3); });
    landed.wait(0);
    out.store<64>(GROUP_POS * 64, boxes.load<64>(0));
    sync_cluster();
  }};
  const Buffer<f32> in = client.upload(counting<f32>(64));
  const Buffer<f32> out = client.zeros<f32>(128);
  spread.launch(client, {.groups = 2}, DeviceTensor(in, {64}), DeviceTensor(in, {2, 2, 2, 2, 4}), out);
  std::vector<f32> wanted;
  for (u32 i = 0; i < 128; ++i) wanted.push_back(static_cast<f32>(i % 64 < 32 ? i % 64 + 4 : i % 64));
  CHECK_THAT(first_difference(client.read(out), wanted), Catch::Equals(""));
}

template <class T>
void check_reduction(const ComputeClient& client, BulkReduce reduce, bool mapped,
                     const std::function<f64(f64, f64)>& combine) {
  INFO(name_of(dtype_of<T>) << ", reduction " << static_cast<int>(reduce) << ", mapped " << mapped);
  constexpr u32 groups = 9;
  const std::vector<T> in = small_numbers<T>(usize{groups + 1} * 32, 3, 7);
  const Buffer<T> out = client.upload(std::vector<T>(in.end() - 32, in.end()));
  Kernel{"reduce", [=](const Array<T>& values, View<T>& total) {
    Shared<T> own = Shared<T>::aligned(32, 128);
    own[UNIT_POS] = values[ABSOLUTE_POS];
    async_fence();
    sync_group();
    if_(UNIT_POS == 0, [&] {
      mapped ? bulk_store(TensorMap(total, {32}).at({0}), own[0], reduce) : bulk_store(total(0), own[0], 32, reduce);
    });
  }}.launch(client, {.groups = groups, .units = 32}, client.upload(in), DeviceTensor(out, {32}));
  std::vector<f64> wanted = widened(in);
  for (usize i = 32; i < wanted.size(); ++i) wanted[i % 32] = combine(wanted[i % 32], wanted[i]);
  wanted.resize(32);
  CHECK(widened(client.read(out)) == wanted);
}

TEST_CASE("bulk stores of many groups reduce atomically", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const auto on_bits = [](auto op) {
    return [=](f64 a, f64 b) { return static_cast<f64>(op(static_cast<i64>(a), static_cast<i64>(b))); };
  };
  const auto least = [](f64 a, f64 b) { return std::min(a, b); };
  const auto most = [](f64 a, f64 b) { return std::max(a, b); };
  for (const bool mapped : {false, true}) {
    check_reduction<f32>(client, BulkReduce::add, mapped, std::plus{});
    check_reduction<f16>(client, BulkReduce::add, mapped, std::plus{});
    check_reduction<bf16>(client, BulkReduce::max, mapped, most);
    check_reduction<i32>(client, BulkReduce::min, mapped, least);
    check_reduction<i64>(client, BulkReduce::max, mapped, most);
    check_reduction<u64>(client, BulkReduce::add, mapped, std::plus{});
    check_reduction<u32>(client, BulkReduce::bit_xor, mapped, on_bits(std::bit_xor{}));
    check_reduction<i32>(client, BulkReduce::bit_and, mapped, on_bits(std::bit_and{}));
    check_reduction<u64>(client, BulkReduce::bit_or, mapped, on_bits(std::bit_or{}));
  }
  check_reduction<f64>(client, BulkReduce::add, false, std::plus{});
  CHECK_FAILS(traced<f32>([](Array<f32>& a) { bulk_store(a[0], Shared<f32>(4)[0], 4, BulkReduce::min); }), TraceError,
              "cannot reduce f32 with min");
}

TEST_CASE("a bulk sum of f32 keeps subnormals", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const Buffer<f32> out = client.zeros<f32>(8);
  Kernel{"tiny", [](View<f32>& total) {
    Shared<f32> own = Shared<f32>::aligned(4, 128);
    own.store<4>(0, Val<Vector<f32, 4>>(1e-40F));
    async_fence();
    bulk_store(total(0), own[0], 4, BulkReduce::add);
    bulk_store(TensorMap(total, {4}).at({4}), own[0], BulkReduce::add);
  }}.launch(client, one_unit, DeviceTensor(out, {8}));
  const std::vector<f32> got = client.read(out);
  CHECK(std::bit_cast<u32>(got[0]) == std::bit_cast<u32>(1e-40F));
  CHECK(std::bit_cast<u32>(got[4]) == std::bit_cast<u32>(1e-40F));
}

TEST_CASE("a copy that fails its check is reported, touches nothing, and hangs nobody", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const Kernel copy{"copy",
                    {.parameters = {"data", "to", "from", "count"}, .cluster = 2},
                    [](Array<u32>& data, Val<u32> to, Val<u32> from, Val<u32> count) {
    Shared<u32> buffer(8, "buffer");
    const Barriers landed(2, 1);
    landed[0].arrive_expecting(count * 4);
    bulk_load(buffer[to], data[from], count, landed[0]);
    landed[0].wait(0);
    sync_cluster();
    landed[1].arrive_expecting(count * 4);
    if_(GROUP_POS_CLUSTER == 1, [&] { bulk_multicast(buffer[to], data[from], count, landed[1], 3); });
    landed[1].wait(0);
    copy_async(buffer[to], data[from], 4);
    commit_copies();
    wait_copies();
    async_fence();
    sync_cluster();
    if_(GROUP_POS_CLUSTER == 0, [&] { bulk_store(data[from], buffer[to], count); });
  }};
  const Buffer<u32> all = client.upload(counting<u32>(32));
  const auto run = [&](u32 to, u32 from, u32 count) {
    copy.launch(client, {.groups = 2}, all.slice(0, 16), to, from, count);
    client.sync();
  };
  CHECK_FAILS(run(0, 16, 4), BoundsError, "bulk_load from data at index 16", "length of 16");
  CHECK_FAILS(run(4, 0, 8), BoundsError, "bulk_load to buffer at index 4", "length of 8");
  CHECK_FAILS(run(0, 2, 4), BoundsError, "data at index 2", "multiple of 16 bytes");
  CHECK_FAILS(run(0, 0, 3), BoundsError, "its 3 elements");
  CHECK_NOTHROW(run(4, 12, 4));
  CHECK(client.read(all) == counting<u32>(32));
}

TEST_CASE("a tensor map that the hardware cannot make or use is refused with the reason", "[hardware]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  const Kernel store{
      "store", {.parameters = {"image", "row", "column"}}, [](View<f32>& image, Val<i32> row, Val<i32> column) {
    Shared<f32> box = Shared<f32>::aligned(8, 128);
    box.store<8>(0, Val<Vector<f32, 8>>(1));
    async_fence();
    bulk_store(TensorMap(image, {2, 4}).at({row, column}), box[0]);
  }};
  const Buffer<f32> storage = client.zeros<f32>(48);
  const DeviceTensor image(storage, {6, 8});
  const auto run = [&](const DeviceTensor& view, i32 row = 0, i32 column = 0) {
    store.launch(client, one_unit, view, row, column);
    client.sync();
  };
  CHECK_FAILS(run(image.transpose()), ArgumentError, "image", "tensor map", "last axis has stride 8");
  CHECK_FAILS(run(image.reshape({8, 6})), ArgumentError, "axis 0 is 24 bytes");
  CHECK_FAILS(run(image.flip(0)), ArgumentError, "axis 0 is -32 bytes");
  CHECK_FAILS(run(image.slice(1, 1, 8)), ArgumentError, "4 bytes past a multiple of 16");
  CHECK_FAILS(run(image.slice(1, 0, 7)), ArgumentError, "rows have 28 bytes", "would write past them");
  CHECK_FAILS(run(image.slice(0, 0, 0)), ArgumentError, "axis 0 has length 0");
  CHECK_FAILS(run(image, -1, 0), BoundsError, "index -1 of axis 0", "cannot be negative");
  CHECK_FAILS(run(image, 0, 2), BoundsError, "index 2 of axis 1", "multiple of 16 bytes");
  run(image, 2'000'000'000, 0);
  CHECK(client.read(storage) == std::vector<f32>(48));
  run(DeviceTensor(storage.slice(0, 8), {1, 8}));
  run(DeviceTensor(storage.slice(8, 12), {1, 4}).expand({2, 4}), 1);
  const std::vector<f32> stored = client.read(storage);
  CHECK(std::accumulate(stored.begin(), stored.end(), 0.0) == 8);

  const auto trace = [](const std::vector<u32>& box, Swizzle swizzle, u32 alignment) {
    return Kernel{"map", [=](View<f32>& view) {
      bulk_store(TensorMap(view, box, swizzle).at({0, 0}), Shared<f32>::aligned(1024, alignment)[0]);
    }}.function();
  };
  CHECK_FAILS(trace({2, 3}, Swizzle::none, 128), TraceError, "12 bytes", "multiple of 16");
  CHECK_FAILS(trace({257, 4}, Swizzle::none, 128), TraceError, "from 1 to 256");
  CHECK_FAILS(trace({2, 4}, Swizzle::bytes64, 1024), TraceError, "swizzle needs 64");
  CHECK_FAILS(trace({2, 32}, Swizzle::bytes128, 128), TraceError, "aligned to 1024");
  CHECK_FAILS(trace({1, 2, 4}, Swizzle::none, 128), TraceError, "3 axes", "2 indices");
  CHECK_FAILS(traced([](auto& a) { prefetch(a[0] + 1); }), TraceError, "a place in memory");
}

}  // namespace
}  // namespace ruda::test
