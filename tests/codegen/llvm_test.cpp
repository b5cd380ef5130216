// The LLVM inside the library: its known miscompilations, and its isolation from any other LLVM in the process.

#include <dlfcn.h>

#include <ruda/codegen/compile.hpp>
#include <ruda/ruda.hpp>

#include "support/devices.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

std::optional<std::filesystem::path> find_system_llvm() {
  for (const char* folder : {"/usr/lib/x86_64-linux-gnu", "/usr/lib64"}) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      if (entry.path().filename().string().starts_with("libLLVM") && entry.is_regular_file()) return entry.path();
    }
  }
  return std::nullopt;
}

codegen::Variant unchecked() {
  codegen::Variant variant = codegen::Variant::typical();
  variant.checked = false;
  return variant;
}

void compile_and_run(i32 addend) {
  const Kernel add{"add", [&](Array<i32>& x) { x[0] += addend; }};
  CHECK_THAT(add.ptx("sm_80"), Catch::Contains(".entry"));
  const ComputeClient client = ComputeClient::open("cpu");
  const Buffer<i32> x = client.upload(std::vector{1});
  add.launch(client, Grid{}, x);
  CHECK(client.read(x)[0] == 1 + addend);
}

}  // namespace

TEST_CASE("a guarded load keeps the value from before a store to its address", "[codegen][llvm]") {
  const ComputeClient client = each_device();
  // A vectoriser would turn the guarded loads into llvm.masked.load, whose only use is after the store.
  const Kernel take{"take", [](const Array<i32>& wanted, Array<i32>& x, Array<i32>& out) {
    for_(0, out.len(), [&](Val<usize> i) {
      Var<i32> before = 0;
      if_(wanted[i] != 0, [&] { before = x[i]; });
      x[i] = -1;
      out[i] = select(wanted[i] != 0, before, wanted[i] + cast<i32>(i));
    });
  }};
  constexpr i32 count = 301;
  std::vector<i32> wanted;
  std::vector<i32> x;
  std::vector<i32> want;
  for (i32 i = 0; i < count; ++i) {
    wanted.push_back(i % 3);
    x.push_back(1000 + i);
    want.push_back(i % 3 != 0 ? 1000 + i : i);
  }
  const Buffer<i32> out = client.empty<i32>(count);
  take.launch(client, Grid{}, client.upload(wanted), client.upload(x), out);
  CHECK(client.read(out) == want);
  take.launch_unchecked(client, Grid{}, client.upload(wanted), client.upload(x), out);
  CHECK(client.read(out) == want);
  // Whether such a load is then moved depends on its surroundings, so there must be none.
  const auto stages = codegen::compile(take.function(), {.variant = unchecked(), .keep_stages = true}).stages;
  CHECK(std::ranges::find(stages, "optimize", &codegen::Stage::name)->text.find("masked.load") == std::string::npos);
}

TEST_CASE("a choice of -1 or 0 keeps its sign as a float", "[codegen][llvm]") {
  const ComputeClient client = each_device();
  using Pair = Vector<bf16, 2>;
  const Kernel choose{"choose", [](const Array<i32>& x, Array<bf16>& brain, Array<Pair>& pairs, Array<f16>& half) {
    const Val<i32> sign = select(x[UNIT_POS] > 0, -1, 0);
    brain[UNIT_POS] = cast<bf16>(cast<i8>(sign));
    brain[UNIT_POS + 2] = cast<bf16>(sign);
    pairs[UNIT_POS] = cast<bf16>(-cast<i16>(x.load<2>(0) > 0));
    half[UNIT_POS] = cast<f16>(sign);
  }};
  const Buffer<bf16> brain = client.empty<bf16>(8);
  const Buffer<f16> half = client.empty<f16>(2);
  choose.launch(client, Grid{.units = 2}, client.upload(std::vector{5, -5}), brain.slice(0, 4),
                brain.slice(4, 8).as<Pair>(), half);
  const std::vector<bf16> brains = client.read(brain);
  const std::vector<f16> halves = client.read(half);
  CHECK(std::vector<f32>(brains.begin(), brains.end()) == std::vector<f32>{-1, 0, -1, 0, -1, 0, -1, 0});
  CHECK(std::vector<f32>(halves.begin(), halves.end()) == std::vector<f32>{-1, 0});
  // The fault is in the GPU's back end, and shows in the PTX as a conversion where there should be a choice of
  // constants.
  // It needs a condition that is more than one comparison.
  const Kernel both{
      "both", [](Val<i32> a, Val<i32> b, Array<bf16>& out) { out[0] = cast<bf16>(-cast<i8>((a > 0) & (b > 9))); }};
  both.launch(client, Grid{}, 1, 10, brain.slice(1, 2));
  CHECK(client.read(brain)[1] == -1.0f);
  CHECK_THAT(both.ptx("sm_90", unchecked()), !Catch::Contains("cvt.rn.bf16"));
}

TEST_CASE("ptxas may not unroll a loop whose step it would overflow", "[codegen][llvm]") {
  const auto with_step = [](u32 step) {
    return Kernel{"strides", [&](Array<u32>& out) {
      // LLVM leaves a loop with a barrier as it is.
      for_(out[0], out[1], step, [&] { sync_group(); });
    }}.ptx("sm_90", unchecked());
  };
  CHECK_THAT(with_step((1U << 30) + 1), Catch::Contains("nounroll"));
  CHECK_THAT(with_step(1001), !Catch::Contains("nounroll"));
}

TEST_CASE("ptxas gets no product's high half that it would take for a product", "[codegen][llvm]") {
  constexpr u64 factor = 0x9e3779b97f4a7c15;
  const Kernel hash{"hash", [&](const Array<u64>& keys, Val<u32> scale, Array<u32>& out) {
    for_(0, keys.len(), [&](Val<usize> i) { out[i] = cast<u32>(keys[i] * factor >> 32) * scale; });
  }};
  const std::vector<u64> keys{1, 77, ~u64{0}, u64{5} << 40, 123456789};
  std::vector<u32> expected;
  for (const u64 key : keys) expected.push_back(static_cast<u32>(key * factor >> 32) * 1001);
  const ComputeClient client = each_device();
  const Buffer<u32> out = client.zeros<u32>(keys.size());
  hash.launch_unchecked(client, {}, client.upload(keys), 1001, out);
  CHECK(client.read(out) == expected);
  for (const char* target : {"sm_75", "sm_90"})
    CHECK_THAT(hash.ptx(target, unchecked()),
               Catch::Contains("shr.u64 shifted") && !Catch::Contains("mov.b64 {") && !Catch::Contains("{_,"));
}

TEST_CASE("inline PTX that unpacks a product stays as it is", "[codegen][llvm]") {
  const Kernel halves{"halves", [](Val<u64> a, Val<u64> b, Array<u32>& out) {
    out[0] = inline_ptx<u32>("{ .reg .b32 low;\n\tmov.b64 {low, %0}, %1; }", a * b);
  }};
  CHECK_THAT(halves.ptx("sm_90"), Catch::Contains("mov.b64 {low, ") && !Catch::Contains("shifted"));
}

TEST_CASE("ptxas gets no unused ballot", "[codegen][llvm]") {
  const Kernel idle{"idle", [](Array<f32>& x) {
    x[0] /= x[1];
    if_(UNIT_POS < 5, [&] { x[UNIT_POS] = cast<f32>(plane_ballot(x[3] > 0) * 0); });
  }};
  CHECK_THAT(idle.ptx("sm_90", unchecked()), !Catch::Contains("vote"));
}

TEST_CASE("a float that becomes a single bit is not inverted", "[codegen][llvm]") {
  const ComputeClient client = each_device();
  const Kernel narrow{"narrow", [](const Array<f32>& x, Array<bool>& out) {
    const Val<f32> value = x[UNIT_POS];
    const Val<u32> at = UNIT_POS * 4;
    out[at] = cast<bool>(value);
    out[at + 1] = (cast<u32>(value) & 1) != 0;
    out[at + 2] = min(cast<u8>(value), 1) != 0;
    out[at + 3] = cast<bool>(cast<u32>(cast<f32>(value > 0)));
  }};
  const Buffer<bool> out = client.empty<bool>(8);
  narrow.launch(client, Grid{.units = 2}, client.upload(std::vector<f32>{0, 1}), out);
  CHECK(client.read(out.as<u8>()) == std::vector<u8>{0, 0, 0, 0, 1, 1, 1, 1});
}

TEST_CASE("min and max ignore a NaN beside an operand that cannot be one", "[codegen][llvm]") {
  const ComputeClient client = each_device();
  const Kernel extremes{"extremes", [](Val<bool> flag, Val<f32> x, Array<f32>& out) {
    const Val<f32> known = cast<f32>(flag);
    out[0] = max(known, x);
    out[1] = max(x, known);
    out[2] = min(known, x);
    out[3] = min(x, known);
  }};
  const Buffer<f32> out = client.empty<f32>(4);
  for (const f32 nan : {NAN, -NAN}) {
    extremes.launch(client, Grid{}, true, nan, out);
    CHECK(client.read(out) == std::vector<f32>(4, 1));
  }
}

TEST_CASE("the library exports no LLVM symbol", "[codegen][llvm][faults]") {
  const auto nm = find_tool("nm");
  if (!nm) return skip("nm is not on PATH");
  const RunResult symbols = run({*nm, "--dynamic", "--demangle", library_folder() / "libruda.so"});
  REQUIRE(symbols.ok());
  REQUIRE(symbols.out.find("ruda::codegen::compile") != std::string::npos);
  std::istringstream lines(symbols.out);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("llvm::") != std::string::npos || line.find(" LLVM") != std::string::npos) FAIL(line);
  }
}

TEST_CASE("child: beside another LLVM", "[.child]") {
  compile_and_run(2);
  void* other = dlopen(find_system_llvm().value().c_str(), RTLD_NOW | RTLD_GLOBAL);
  REQUIRE(other != nullptr);
  auto* create = reinterpret_cast<void* (*)()>(dlsym(other, "LLVMContextCreate"));
  auto* dispose = reinterpret_cast<void (*)(void*)>(dlsym(other, "LLVMContextDispose"));
  REQUIRE((create && dispose));
  void* context = create();
  compile_and_run(3);
  dispose(context);
}

TEST_CASE("another LLVM may be loaded before or after ours", "[codegen][llvm][faults]") {
  const auto other = find_system_llvm();
  if (!other) return skip("no libLLVM is installed");
  const bool before = GENERATE(true, false);
  const TempFolder cache;
  RunOptions options{.environment = {{"RUDA_CACHE_DIR", cache.path()}}};
  if (before) options.environment["LD_PRELOAD"] = *other;
  const RunResult result = run_child_test("child: beside another LLVM", options);
  INFO(result.describe());
  CHECK(result.ok());
}

}  // namespace ruda::test
