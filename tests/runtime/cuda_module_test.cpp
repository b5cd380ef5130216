#include <ruda/runtime/cuda_module.hpp>

#include "gate.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

const std::string ptx_header = ".version 7.0\n.target sm_75\n.address_size 64\n";

// add(data, amount, count) adds to the first `count` elements. reverse(data, count) goes through dynamic shared memory.
const std::string handwritten = ptx_header + R"(
.extern .shared .align 4 .b8 staging[];

.visible .entry add(.param .u64 data, .param .s32 amount, .param .u64 count) {
  .reg .pred %p;
  .reg .b32 %r<4>;
  .reg .b64 %d<4>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.u32 %r0, %r0, %r1, %r2;
  cvt.u64.u32 %d0, %r0;
  ld.param.u64 %d1, [count];
  setp.ge.u64 %p, %d0, %d1;
  @%p ret;
  ld.param.u64 %d2, [data];
  mad.lo.u64 %d2, %d0, 4, %d2;
  ld.param.s32 %r1, [amount];
  ld.s32 %r2, [%d2];
  add.s32 %r2, %r2, %r1;
  st.s32 [%d2], %r2;
  ret;
}

.visible .entry reverse(.param .u64 data, .param .u32 count) {
  .reg .pred %p;
  .reg .b32 %r<4>;
  .reg .b64 %d<2>;
  ld.param.u64 %d0, [data];
  ld.param.u32 %r0, [count];
  mov.u32 %r1, staging;
  mov.u32 %r2, %r0;
  mov.u64 %d1, %d0;
STAGE:
  ld.s32 %r3, [%d1];
  st.shared.s32 [%r1], %r3;
  add.u64 %d1, %d1, 4;
  add.u32 %r1, %r1, 4;
  sub.u32 %r2, %r2, 1;
  setp.ne.u32 %p, %r2, 0;
  @%p bra STAGE;
BACK:
  sub.u32 %r1, %r1, 4;
  ld.shared.s32 %r3, [%r1];
  st.s32 [%d0], %r3;
  add.u64 %d0, %d0, 4;
  sub.u32 %r0, %r0, 1;
  setp.ne.u32 %p, %r0, 0;
  @%p bra BACK;
  ret;
}

.visible .entry nothing() { ret; }
)";

std::string architecture() {
  const DeviceInfo first = list_devices().front();
  return "sm_" + std::to_string(first.is_gpu() ? first.compute_capability : 90);
}

/// What nvcc makes of outside_kernels.cu, given "ptx", "cubin" or "fatbin".
const std::string& compiled(const std::string& kind) {
  static std::map<std::string, std::string> images;
  if (!images.contains(kind)) {
    const TempFolder folder;
    const RunResult result = run({"nvcc", "-" + kind, "-arch=" + architecture(), "-o", folder / "image",
                                  source_root() / "tests/runtime/programs/outside_kernels.cu"});
    INFO(result.describe());
    REQUIRE(result.ok());
    images[kind] = read_file(folder / "image");
  }
  return images[kind];
}

TEST_CASE("ptxas takes the tests' own PTX, and its cubin loads from a file", "[runtime][module]") {
  if (!find_tool("ptxas")) return skip("ptxas is not on PATH");
  const TempFolder folder;
  write_file(folder / "in.ptx", handwritten);
  const RunResult result = run({"ptxas", "-arch=" + architecture(), "-o", folder / "a b.cubin", folder / "in.ptx"});
  INFO(result.describe());
  REQUIRE(result.ok());
  const auto client = gpu_or_skip();
  if (!client) return;
  const Buffer<i32> data = client->upload(std::vector<i32>{1, 2});
  CudaModule::load_file(*client, folder / "a b.cubin")
      .function("add")
      .launch(*client, Grid::cover(2), data, 5, usize{2});
  CHECK(client->read(data) == std::vector<i32>{6, 7});
}

TEST_CASE("an outside kernel runs in order with ours", "[runtime][module]") {
  const auto client = gpu_or_skip();
  if (!client) return;
  const CudaModule module = CudaModule::load(*client, handwritten);
  CHECK(module.function_names() == std::vector<std::string>{"add", "nothing", "reverse"});
  const CudaFunction outside = module.function("add");
  CHECK(outside.name() == "add");
  CHECK(outside.parameter_sizes() == std::vector<usize>{8, 4, 8});

  const Buffer<i32> data = client->upload(counting<i32>(1001));
  outside.launch(*client, Grid::cover(data.size()), data, 10, data.size());
  add(*client, data, 100);
  outside.launch(*client, Grid::cover(1), DeviceTensor(data, {1001}).slice(0, 1000, 1001), 7, usize{1});
  outside.launch(*client, Grid::cover(0), data, 1, data.size());
  module.function("nothing").launch(*client, one_unit);
  std::vector<i32> expected = counting<i32>(1001, 110);
  expected.back() += 7;
  CHECK(client->read(data) == expected);
}

TEST_CASE("what nvcc makes loads, in each of its three forms", "[runtime][module][compiler]") {
  if (!find_tool("nvcc")) return skip("nvcc is not on PATH");
  const auto client = gpu_or_skip();
  if (!client) return;
  const std::string kind = GENERATE("ptx", "cubin", "fatbin");
  CAPTURE(kind);
  const CudaModule module = CudaModule::load(*client, compiled(kind));
  CHECK(module.function_names() == std::vector<std::string>{"_Z7mangledPi", "mixed", "rotate", "stack"});
  CHECK_FAILS(module.function("mangled"), ArgumentError, "no kernel \"mangled\"", "_Z7mangledPi");

  struct Mixed {
    char tag;
    double scale;
    i16 shift;
  };
  const Buffer<f64> out = client->empty<f64>(3);
  const CudaFunction mixed = module.function("mixed");
  mixed.launch(*client, {.units = 3}, i8{1}, Mixed{20, 0.5, 300}, client->upload(std::vector<f32>{1, 2, 3}), i16{4000},
               out);
  CHECK(client->read(out) == std::vector<f64>{4323.5, 4325, 4327.5});

  const FunctionAttributes rotate = module.function("rotate").attributes();
  CHECK(rotate.static_shared_bytes == 96 * 4);
  CHECK(rotate.max_units == 96);
  CHECK(rotate.local_bytes == 0);
  CHECK(rotate.registers >= 4);
  CHECK(rotate.registers <= 32);
  CHECK(rotate.ptx_version == client->device().compute_capability);
  CHECK(rotate.binary_version == client->device().compute_capability);
  CHECK_FALSE(rotate.caches_loads_in_l1);
  CHECK(mixed.attributes().constant_bytes >= 5 * 4);
  CHECK(module.function("stack").attributes().local_bytes >= 100 * 4);
  CHECK_FAILS(module.function("rotate").launch(*client, {.units = 97}, out), ArgumentError, "rotate", "97", "96");
}

TEST_CASE("an outside kernel's dynamic shared memory has a limit that can be raised", "[runtime][module]") {
  const auto client = gpu_or_skip();
  if (!client) return;
  const CudaModule module = CudaModule::load(*client, handwritten);
  const CudaFunction reverse = module.function("reverse");
  constexpr u32 count = 15001;
  const Grid grid{.shared_bytes = usize{count} * 4};
  const Buffer<i32> data = client->upload(counting<i32>(count));
  CHECK(reverse.attributes().max_dynamic_shared_bytes == 48 * 1024);
  CHECK_FAILS(reverse.launch(*client, grid, data, count), ArgumentError, "60004", "set_max_dynamic_shared_bytes");
  CHECK_FAILS(reverse.set_max_dynamic_shared_bytes(usize{1} << 32), ArgumentError, "4294967296");

  module.function("reverse").set_max_dynamic_shared_bytes(count * 4);
  CHECK(reverse.attributes().max_dynamic_shared_bytes == count * 4);
  reverse.launch(*client, grid, data, count);
  std::vector<i32> expected = counting<i32>(count);
  std::ranges::reverse(expected);
  CHECK(client->read(data) == expected);

  CHECK_FALSE(reverse.attributes().shared_carveout);
  reverse.set_shared_carveout(50);
  CHECK(reverse.attributes().shared_carveout == 50U);
  CHECK_FAILS(reverse.set_shared_carveout(101), ArgumentError, "101");
  reverse.set_shared_carveout(std::nullopt);
  CHECK_FALSE(reverse.attributes().shared_carveout);

  const Occupancy light = reverse.occupancy(256);
  CHECK(light.planes == light.groups * 8);
  CHECK(light.fraction() == 1);
  const Occupancy heavy = reverse.occupancy(33, count * 4);
  CHECK(heavy.groups >= 1);
  CHECK(heavy.groups <= client->device().max_shared_bytes / (count * 4));
  CHECK(heavy.planes == heavy.groups * 2);
  CHECK_FAILS(reverse.occupancy(0), ArgumentError, "impossible");
  CHECK_FAILS(reverse.occupancy({32, 33}), ArgumentError, "impossible");
  const Grid full = reverse.fullest_grid(1024);
  CHECK(full.groups.x == reverse.occupancy(full.units, 1024).groups * client->device().multiprocessors);
  CHECK(full.shared_bytes == 1024);
}

TEST_CASE("a launch that does not suit an outside kernel is refused", "[runtime][module]") {
  const auto client = gpu_or_skip();
  if (!client) return;
  const CudaModule module = CudaModule::load(*client, handwritten);
  const CudaFunction outside = module.function("add");
  const ComputeClient cpu = ComputeClient::open("cpu");
  const Buffer<i32> data = client->zeros<i32>(1);
  const usize one = 1;
  CHECK_FAILS(outside.launch(*client, one_unit, data, 1), ArgumentError, "\"add\"", "takes 3 arguments, not 2");
  CHECK_FAILS(outside.launch(*client, one_unit, data, 1, one, 1), ArgumentError, "takes 3 arguments, not 4");
  CHECK_FAILS(outside.launch(*client, one_unit, data, 1, 1), ArgumentError, "argument 2", "8 bytes", "i32");
  CHECK_FAILS(outside.launch(*client, one_unit, data, data, one), ArgumentError, "argument 1", "4 bytes", "address");
  CHECK_FAILS(outside.launch(*client, one_unit, cpu.zeros<i32>(1), 1, one), ArgumentError, "argument 0 is on cpu");
  CHECK_FAILS(outside.launch(cpu, one_unit, data, 1, one), ArgumentError, "loaded on cuda", "client is on cpu");
  CHECK_FAILS(outside.launch(*client, {.units = 1025}, data, 1, one), ArgumentError, "1025");
  CHECK_FAILS(outside.launch(*client, {.groups = {1, 65536}}, data, 1, one), ArgumentError, "65536");
  CHECK_FAILS(module.function("sub"), ArgumentError, "\"sub\"", "add, nothing, reverse");
  CHECK_FAILS(module.function(std::string("add\0", 4)), ArgumentError, "no kernel");
  CHECK(client->read(data) == std::vector<i32>{0});
}

TEST_CASE("a rejected module's error carries the driver's log", "[runtime][module]") {
  const auto client = gpu_or_skip();
  if (!client) return;
  CHECK_FAILS(CudaModule::load(*client, ptx_header + ".visible .entry bad() {\n  frobnicate.u32 1;\n}\n"), CompileError,
              "line 5", "frobnicate");
  CHECK_FAILS(CudaModule::load(*client, handwritten.substr(0, 400)), CompileError, "the driver rejects it");
  CHECK_FAILS(CudaModule::load(*client, ".version 99.0\n.target sm_75\n.address_size 64\n"), CompileError, "version");
  CHECK(CudaModule::load(*client, handwritten + '\0').function("nothing").parameter_sizes().empty());
}

TEST_CASE("queued launches and graphs keep a module and its buffers", "[runtime][module]") {
  const auto client = gpu_or_skip();
  if (!client) return;
  const Buffer<i32> result = client->zeros<i32>(3);
  const Gate gate(*client);
  std::optional<CudaFunction> outside = CudaModule::load(*client, handwritten).function("add");
  outside->launch(*client, Grid::cover(3), result, 0, usize{3});
  client->sync();

  SECTION("a launch") {
    const Event held = gate.hold(*client);
    outside->launch(*client, Grid::cover(3), result, 10, usize{3});
    outside.reset();
    CHECK_FALSE(held.is_done());
    gate.open();
  }
  SECTION("a graph") {
    const Graph graph = client->capture([&] {
      const Buffer<i32> partial = client->empty<i32>(3);
      client->copy(result, partial);
      outside->launch(*client, Grid::cover(3), partial, 5, usize{3});
      client->copy(partial, result);
    });
    outside.reset();
    CHECK(client->read(result) == std::vector<i32>(3, 0));
    const Buffer<i32> bystander = client->zeros<i32>(3);
    graph.replay();
    graph.replay();
    CHECK(client->read(bystander) == std::vector<i32>(3, 0));
  }
  CHECK(client->read(result) == std::vector<i32>(3, 10));
}

TEST_CASE("garbage is not a module, and the CPU device takes none", "[runtime][module]") {
  const ComputeClient client = each_device();
  std::mt19937 random(7);
  std::string noise(4096, '\0');
  std::ranges::generate(noise, [&] { return static_cast<char>(random()); });
  CHECK_FAILS(CudaModule::load(client, ""), CompileError, "empty");
  CHECK_FAILS(CudaModule::load(client, "kernels.ptx"), CompileError, "not a cubin, a fatbin, or PTX");
  CHECK_FAILS(CudaModule::load(client, noise + ".version"), CompileError, "not a cubin, a fatbin, or PTX");
  CHECK_FAILS(CudaModule::load(client, "\177ELF" + noise), CompileError, "not a 64-bit cubin");
  CHECK_FAILS(CudaModule::load(client, "\x50\xED\x55\xBA" + noise), CompileError, "fatbin is truncated or damaged");
  CHECK_FAILS(CudaModule::load_file(client, "/bin/sh"), CompileError, "\"/bin/sh\"", "nvcc -cubin");
  const TempFolder folder;
  CHECK_FAILS(CudaModule::load_file(client, folder / "missing.ptx"), FileError, "missing.ptx", "no readable file");
  CHECK_FAILS(CudaModule::load_file(client, folder.path()), FileError, "no readable file");
  if (!client.device().is_gpu()) CHECK_FAILS(CudaModule::load(client, handwritten), ArgumentError, "needs a GPU");
}

TEST_CASE("a cubin or fatbin that is cut short anywhere is refused", "[runtime][module][compiler]") {
  if (!find_tool("nvcc")) return skip("nvcc is not on PATH");
  const ComputeClient cpu = ComputeClient::open("cpu");
  const std::string kind = GENERATE("cubin", "fatbin");
  const std::string_view image = compiled(kind);
  CHECK_FAILS(CudaModule::load(cpu, image), ArgumentError, "needs a GPU");
  for (usize cut = 1; cut <= image.size() - 4; cut += 1 + cut / 16) {
    CAPTURE(kind, cut);
    CHECK_FAILS(CudaModule::load(cpu, image.substr(0, image.size() - cut)), CompileError, kind + " is truncated");
    CHECK_FAILS(CudaModule::load(cpu, image.substr(0, cut + 3)), CompileError, kind + " is truncated");
  }
}

TEST_CASE("our own kernels have attributes and occupancy", "[runtime][module]") {
  const ComputeClient client = each_device();
  const auto with_tile = [](usize count) {
    return Kernel{"tile", {.max_units = 128}, [=](Array<f32>& data) {
      Shared<f32> tile(count);
      tile[UNIT_POS] = data[UNIT_POS];
      sync_group();
      data[UNIT_POS] = tile[cast<u32>(data[0])];
    }};
  };
  const Buffer<f32> data = client.zeros<f32>(128);
  const Grid grid{.units = 128};
  if (!client.device().is_gpu()) {
    CHECK_FAILS(attributes_of(with_tile(128), client, grid, {data}), ArgumentError, "attributes_of", "needs a GPU");
    CHECK_FAILS(occupancy_of(with_tile(128), client, grid, {data}), ArgumentError, "occupancy_of", "needs a GPU");
    return;
  }
  const FunctionAttributes small = attributes_of(with_tile(128), client, grid, {data});
  CHECK(small.static_shared_bytes >= 512);
  CHECK(small.registers > 0);
  CHECK(small.binary_version == client.device().compute_capability);
  const Occupancy large = occupancy_of(with_tile(15000), client, grid, {data}, Checks::off);
  CHECK(large.groups >= 1);
  CHECK(large.groups <= client.device().max_shared_bytes / 60000);
  CHECK(occupancy_of(with_tile(128), client, grid, {data}).groups > large.groups);
  CHECK_FAILS(attributes_of(with_tile(128), client, grid, {}), ArgumentError, "takes 1 arguments, not 0");
}

}  // namespace
}  // namespace ruda::test
