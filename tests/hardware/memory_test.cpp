// Dynamic and aligned shared memory, cache hints, inline PTX, and targets that lack a feature.
#include <ruda/ir/text.hpp>

#include "codegen/ptx_text.hpp"
#include "hardware/hardware.hpp"

namespace ruda::test {
namespace {

TEST_CASE("dynamic shared memory has the launch's size, beside fixed arrays", "[hardware]") {
  const ComputeClient client = each_device();
  const Kernel reverse{"reverse", [](Array<u32>& out) {
    Shared<u8> fixed(5);
    Array<u32> dynamic = Shared<u32>::dynamic(128);
    if_(UNIT_POS < 5, [&] { fixed[UNIT_POS] = 9; });
    for_(UNIT_POS, dynamic.len(), GROUP_DIM, [&](const Val<usize>& i) { dynamic[i] = cast<u32>(i); });
    sync_group();
    for_(UNIT_POS, out.len(), GROUP_DIM,
         [&](const Val<usize>& i) { out[i] = dynamic[dynamic.len() - 1 - i] + fixed[i % 5]; });
  }};
  const usize most = client.device().max_shared_bytes - 128;
  for (const usize bytes : {usize{4}, usize{1003}, most}) {
    const Buffer<u32> out = client.zeros<u32>(bytes / 4);
    reverse.launch(client, {.groups = 1, .units = 70, .shared_bytes = bytes}, out);
    std::vector<u32> wanted = counting<u32>(bytes / 4, 9);
    std::ranges::reverse(wanted);
    CHECK_THAT(first_difference(client.read(out), wanted), Catch::Equals(""));
  }
  const Buffer<u32> out = client.zeros<u32>(1);
  reverse.launch(client, {.units = 5}, out);
  CHECK_FAILS(client.sync(), BoundsError, "Shared array", "its length is 0");
  CHECK_FAILS(reverse.launch(client, {.shared_bytes = most + 1}, out), ArgumentError, "128 + ", "at most");
  CHECK_FAILS(reverse.launch(client, {.shared_bytes = ~usize{0}}, out), ArgumentError, "at most");
  CHECK_FAILS(Kernel("plain", [] {}).launch(client, {.shared_bytes = 4}), ArgumentError, "no Shared<T>::dynamic()");
}

TEST_CASE("shared arrays start where they are asked to", "[hardware]") {
  const usize big = GENERATE(100, 60'000);
  const auto got = results<u64>(each_device(), 3, [&](Array<u64>& out) {
    Shared<u8> first(3);
    Shared<u8> second = Shared<u8>::aligned(big, 1024);
    Shared<u8> third = Shared<u8>::aligned(1, 256);
    out[0] = address_of(first[0]) % 16;
    out[1] = address_of(second[5]) % 1024;
    out[2] = address_of(third[0]) % 256;
  });
  CHECK(got == std::vector<u64>{0, 5, 0});
  CHECK_FAILS(traced([](auto&) { Shared<u8>::aligned(1, 48); }), TraceError, "power of two");
}

TEST_CASE("cache hints change instructions and no results", "[hardware][lower_targets]") {
  const ComputeClient client = each_device();
  const auto [cache, spelling] = GENERATE(std::pair{Cache::streaming, ".cs."}, std::pair{Cache::l2_only, ".cg."},
                                          std::pair{Cache::keep, ".L2::cache_hint."});
  const Kernel copy{"copy",
                    [hint = cache](const Array<u8>& in, const View<f16>& view, Array<u8>& out, Array<f16>& picked) {
    const Array<u8> from = in.with_cache(hint);
    Array<u8> to = out.with_cache(hint);
    prefetch(from[in.len() + 100]);
    to.store<16>(UNIT_POS * 32, from.load<16>(UNIT_POS * 32));
    to.store<15>(UNIT_POS * 32 + 17, from.slice(1, in.len()).load<15>(UNIT_POS * 32 + 16));
    picked[UNIT_POS] = view.with_cache(hint)(UNIT_POS, 1);
  }};
  for (const usize skipped : {0, 1}) {
    const Buffer<u8> out = client.zeros<u8>(96);
    const Buffer<f16> picked = client.zeros<f16>(3);
    copy.launch(client, {.units = 3}, client.upload(counting<u8>(97)).slice(skipped, 96 + skipped),
                DeviceTensor(client.upload(std::vector<f16>{1, 2, 3, 4, 5, 6}), {3, 2}), out, picked);
    std::vector<u8> wanted = counting<u8>(96, static_cast<u8>(skipped));
    wanted[16] = wanted[48] = wanted[80] = 0;
    CHECK(client.read(out) == wanted);
    CHECK(widened(client.read(picked)) == std::vector<f64>{2, 4, 6});
  }
  const PtxText ptx(copy, "sm_80");
  CHECK(ptx.count({"ld.global", spelling, "v4.b32"}) == 1);
  CHECK(ptx.count({"st.global", spelling, "v4.b32"}) == 1);
  CHECK(ptx.count({"ld.global", spelling, "b16"}) == 1);
  CHECK(ptx.count({cache == Cache::l2_only ? "prefetch.global.L2" : "prefetch.global.L1"}) == 1);
  CHECK(PtxText(copy, "sm_75").count({"cache_hint"}) == 0);
}

TEST_CASE("inline PTX takes and gives each kind of register, and other targets take another way", "[hardware]") {
  const auto got = results<f64>(each_device(), 6, [](Array<f64>& out) {
    const Val<u32> x = UNIT_POS + 0x11223344;
    if_target(Feature::inline_ptx, [&] {
      out[0] = cast<f64>(inline_ptx<u32>("prmt.b32 %0, %1, 0, 0x0123;", x));
      const auto halves = inline_ptx<Vector<u16, 2>>("mov.b32 {%0, %1}, %2;", x);
      out[1] = cast<f64>(halves[0] - halves[1]);
      out[2] =
          inline_ptx<f64>(".reg .f32 $t; add.f32 $t, %1, %1; cvt.f64.f32 %0, $t; @%2 neg.f64 %0, %0;", 1.5F, x > 0);
      out[3] = cast<f64>(inline_ptx<bool>(".reg .u32 $t; mov.u32 $t, %%laneid; setp.eq.u32 %0, $t, 0; // %"));
      out[4] = 1;
      inline_ptx("st.f64 [%0], %1;", address_of(out[4]), 2.25);
      out[5] = out[4] * 2;
    }).else_([&] {
      out[0] = cast<f64>(byteswap(x));
      out[1] = cast<f64>((x & 0xffff) - (x >> 16));
      out.store<4>(2, {-3, 1, 2.25, 4.5});
    });
  });
  CHECK(got == std::vector<f64>{0x44332211, 0x2222, -3, 1, 2.25, 4.5});
}

TEST_CASE("inline PTX is part of the key, and its mistakes are clear", "[hardware]") {
  const auto with = [](const std::string& text) {
    return Kernel{"invalid", [=](Array<u32>& out) { out[0] = inline_ptx<u32>(text, out[1]); }};
  };
  CHECK(with("not.b32 %0, %1;").hash() != with("brev.b32 %0, %1;").hash());
  CHECK(Program(ir::parse(with("not.b32 %0, %1;\n").ir())).hash() == with("not.b32 %0, %1;\n").hash());
  CHECK_FAILS(with("mov.b32 %0, %2;").function(), TraceError, "%2", "only 2 registers");
  CHECK_FAILS(with("mov.b32 %0, %99999999999999999999999;").function(), TraceError, "only 2 registers");
  CHECK_FAILS(traced([](auto&) { inline_ptx<u8>(""); }), TraceError, "cannot hold u8");
  const ComputeClient client = each_device();
  CHECK_FAILS(with("juggle.b32 %0, %1;").launch(client, one_unit, client.zeros<u32>(2)), CompileError,
              client.device().is_gpu() ? "juggle" : "inline PTX needs a GPU");
  CHECK_NOTHROW(client.sync());
}

TEST_CASE("a target without a feature names it, the target that has it, and the line", "[hardware]") {
  const auto ptx_of = [](std::string_view target, auto body) {
    return Kernel<void(Array<u32>&)>{"new", body}.ptx(target);
  };
  const auto copies = [](Array<u32>& a) { copy_async(Shared<u32>(4)[0], a[0], 4); };
  const std::string place = line(-1);
  CHECK_FAILS(ptx_of("sm_75", copies), CompileError, "for sm_75", place, "cp.async", "needs sm_80 or newer",
              "Feature::async_copy");
  CHECK_FAILS(ptx_of("sm_75", [](auto&) { Barrier(1).arrive(); }), CompileError, "mbarrier", "sm_80");
  CHECK_FAILS(ptx_of("sm_89", [](auto&) { Barrier(1).expect(16); }), CompileError, "bulk copy", "sm_90");
  CHECK_FAILS(ptx_of("sm_89", [](auto&) { sync_cluster(); }), CompileError, "cluster", "sm_90");
  CHECK_FAILS(Kernel("pair", {.cluster = 2}, [] {}).ptx("sm_86"), CompileError, "cluster", "sm_90");
  CHECK_FAILS(ptx_of("sm_80", [](auto&) { allow_next_launch(); }), CompileError, "dependent launch", "sm_90");
  CHECK_FAILS(ptx_of("sm_80", [](auto& a) { stmatrix(Shared<u32>(32)[0], a[0]); }), CompileError, "stmatrix", "sm_90");
  for (const char* target : {"sm_90", "sm_100", "sm_120"}) {
    CHECK_FAILS(ptx_of(target, [](auto&) { wgmma_fence(); }), CompileError, "wgmma needs sm_90a");
    CHECK_FAILS(ptx_of(target, [](auto&) { lower_register_limit(24); }), CompileError, "setmaxnreg", "sm_90a");
  }
}

TEST_CASE("if_target compiles one side, which can be denied, and asks only for that side's PTX", "[hardware]") {
  const auto choose = [](const KernelOptions& options) {
    return Kernel{"choose", options, [](Array<u32>& out) {
      if_target(Feature::bulk_copy, [&] {
        async_fence();
        out[0] = 1;
      }).else_([&] { out[0] = 2; });
    }};
  };
  CHECK(PtxText(choose({}), "sm_90").count({".version 8.0"}) == 1);
  CHECK(PtxText(choose({}), "sm_90", 78).count({"fence.proxy"}) == 0);
  CHECK(PtxText(choose({}), "sm_75").count({".version 6.3"}) == 1);
  const ComputeClient client = each_device();
  const Buffer<u32> out = client.zeros<u32>(2);
  choose({}).launch(client, one_unit, out);
  choose({.without = {Feature::bulk_copy}}).launch(client, one_unit, out.slice(1, 2));
  CHECK(client.read(out) == std::vector<u32>{client.device().target.has(Feature::bulk_copy) ? 1U : 2U, 2});
}

}  // namespace
}  // namespace ruda::test
