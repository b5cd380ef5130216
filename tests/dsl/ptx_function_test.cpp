#include <cmath>

#include <ruda/ir/text.hpp>

#include "support/kernels.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

std::string compiled_by_nvcc(const std::string& option) {
  const TempFolder folder;
  const RunResult built = run({"nvcc", "-ptx", "-rdc=true", "-arch=sm_75", option, "-o", folder / "functions.ptx",
                               source_root() / "tests/dsl/programs/device_functions.cu"});
  INFO(built.describe());
  REQUIRE(built.ok());
  return read_file(folder / "functions.ptx");
}

template <class Signature, class... Arguments>
const ir::Function& trace_call(const std::string& ptx, const std::string& name, Arguments... arguments) {
  static std::optional<Program> program;
  return program.emplace(Kernel{"caller", [&] { PtxFunction<Signature>(ptx, name)(arguments...); }}).function();
}

TEST_CASE("a kernel calls device functions that nvcc compiled", "[dsl][interop][compiler]") {
  if (!find_tool("nvcc")) return skip("nvcc is not on PATH");
  const std::string ptx = compiled_by_nvcc(GENERATE("-lineinfo", "-G"));
  const PtxFunction<i32(i8, bool, u16)> add(ptx, "add");
  const PtxFunction<f64(f64)> sine(ptx, "sine");
  const PtxFunction<Vector<f32, 4>(Vector<f32, 2>, f16)> turn(ptx, "turn");
  const PtxFunction<bool(i64)> is_odd(ptx, "is_odd");
  const PtxFunction<void(u64)> count(ptx, "count");
  const Kernel caller{"add", [&](Array<f64>& out, Array<u32>& counter) {
    const Val<u32> unit = UNIT_POS;
    out[unit] = cast<f64>(add(-20, unit % 2 == 1, cast<u16>(unit)) + add(1, false, 0));
    out[5 + unit] = sine(cast<f64>(unit) * 1e9);
    const Val<Vector<f32, 4>> turned = turn({cast<f32>(unit), 7}, 0.5);
    out[10 + unit] = cast<f64>(turned[0] + 10 * turned[1] + 100 * turned[2] + 1000 * turned[3]);
    if_(is_odd(cast<i64>(unit) - 8), [&] { count(address_of(counter[0])); });
  }};
  CHECK(Program(ir::parse(caller.ir())).hash() == caller.hash());
  CHECK_THAT(caller.ptx("sm_90"), !Mentions{"unrelated"} && !Mentions{"elsewhere"});

  const TempFolder folder;
  write_file(folder / "caller.ptx", caller.ptx("sm_90"));
  const RunResult assembled = run({"ptxas", "-arch=sm_90", "-o", folder / "caller.cubin", folder / "caller.ptx"});
  INFO(assembled.describe());
  CHECK(assembled.ok());

  const auto gpu = gpu_or_skip();
  if (!gpu) return;
  const Buffer<f64> out = gpu->zeros<f64>(15);
  const Buffer<u32> counter = gpu->zeros<u32>(1);
  caller.launch(*gpu, {.groups = 1, .units = 5}, out, counter);
  const std::vector<f64> got = gpu->read(out);
  constexpr std::array primes{2, 3, 5, 7, 11};
  for (int unit = 0; unit < 5; ++unit) {
    CHECK(got[unit] == (1 + unit % 2) * (primes.at(unit) - 20) + unit * (unit + 1) * 0.5 + 3);
    CHECK(got[5 + unit] == Approx(std::sin(unit * 1e9)).margin(1e-14));
    CHECK(got[10 + unit] == 57 - 990 * unit);
  }
  CHECK(gpu->read(counter)[0] == 2);
}

TEST_CASE("a device function that does not suit its call is refused", "[dsl][interop][compiler]") {
  if (!find_tool("nvcc")) return skip("nvcc is not on PATH");
  const std::string ptx = compiled_by_nvcc("-O3");
  CHECK_FAILS(trace_call<void()>(ptx, "cosine"), TraceError, "ptx_function_test.cpp", "\"cosine\"", "\"sine\"", "-rdc");
  CHECK_FAILS(trace_call<void()>(ptx, "unrelated"), TraceError, "no such device function");
  CHECK_FAILS(trace_call<f64()>(ptx, "sine"), TraceError, "takes 1 arguments, not 0");
  CHECK_FAILS(trace_call<f64(f32)>(ptx, "sine", 1), TraceError, "argument 0 has 8 bytes", "f32");
  CHECK_FAILS(trace_call<f32(f64)>(ptx, "sine", 1), TraceError, "the result has 8 bytes");
  CHECK_FAILS(trace_call<void(f64)>(ptx, "sine", 1), TraceError, "it gives a result");
  CHECK_FAILS(trace_call<i32()>(ptx, "incomplete"), TraceError, "elsewhere", "does not define");
  CHECK_FAILS(trace_call<i32()>(ptx, "greedy"), TraceError, "dynamic shared memory");
  CHECK_FAILS(trace_call<void()>("functions.ptx", "sine"), TraceError, "not PTX");
  CHECK_FAILS(trace_call<void()>(ptx.substr(0, ptx.rfind("ret;")), "sine"), TraceError, "ends within");

  const ComputeClient cpu = ComputeClient::open("cpu");
  CHECK_FAILS(Program(trace_call<f64(f64)>(ptx, "sine", 1)).launch(cpu, {}, {}), CompileError, "needs a GPU");
}

}  // namespace
}  // namespace ruda::test
