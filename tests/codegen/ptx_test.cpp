#include <ruda/codegen/compile.hpp>
#include <ruda/ruda.hpp>

#include "support/errors.hpp"
#include "support/format.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"

namespace ruda::test {
namespace {

using Catch::Contains;
using codegen::Target;
using codegen::Variant;

/// Without checks, whose slow path repeats the kernel's instructions.
std::string ptx_of(const Program& program, const Target& target = Target::parse("sm_90")) {
  Variant variant = Variant::typical();
  variant.checked = false;
  return codegen::compile(program.function(), {.target = target, .variant = variant}).code;
}

/// How many lines hold every one of `parts`.
int lines_with(const std::string& text, std::initializer_list<std::string> parts) {
  std::istringstream lines(text);
  int count = 0;
  for (std::string line; std::getline(lines, line);) count += Mentions(parts).match(line) ? 1 : 0;
  return count;
}

unsigned version_of(const std::string& ptx) {
  const std::string directive = ".version ";
  return static_cast<unsigned>(std::lround(10 * std::stod(ptx.substr(ptx.find(directive) + directive.size(), 4))));
}

constexpr int line_of_increment = __LINE__ + 1;
void increment(Array<f32>& x) { x[ABSOLUTE_POS] += 1; }

void sine(Array<f32>& x) { x[0] = sin(x[0]); }

void check_in_child(const std::string& name, const std::filesystem::path& libdevice) {
  const RunResult result = run_child_test(name, {.environment = {{"RUDA_LIBDEVICE", libdevice}}});
  INFO(result.describe());
  CHECK(result.ok());
}

}  // namespace

TEST_CASE("PTX has the lowest version that its target allows", "[codegen][ptx]") {
  const Kernel kernel{"increment", increment};
  for (const Target& target : Target::all_gpus()) {
    const std::string ptx = ptx_of(kernel, target);
    CHECK_THAT(ptx, Contains(".target " + target.name() + "\n"));
    CHECK(version_of(ptx) == target.min_ptx());
  }
  const std::map<std::string, unsigned> first_versions{{"sm_80", 70},  {"sm_86", 71},  {"sm_89", 78}, {"sm_90", 78},
                                                       {"sm_90a", 80}, {"sm_100", 86}, {"sm_120", 87}};
  for (const auto& [name, version] : first_versions) CHECK(Target::parse(name).min_ptx() == version);
}

TEST_CASE("PTX is never newer than the driver", "[codegen][ptx][faults]") {
  const Kernel kernel{"mixed", [](Array<bf16>& x, Array<Atomic<u64>>& cell) {
    x[0] = plane_sum(fast::tanh(x[0]) * x[1] + cast<bf16>(cell[0].load(MemoryOrder::seq_cst)));
  }};
  for (const auto& [driver, newest] : std::map<int, unsigned>{{11080, 78}, {12040, 84}, {12060, 85}}) {
    for (const unsigned capability : {75, 80, 86, 89, 90}) {
      INFO("compute capability " << capability << " under driver " << driver);
      CHECK(version_of(ptx_of(kernel, Target::for_gpu(capability, driver))) <= newest);
    }
  }
}

TEST_CASE("launch bounds reach the PTX", "[codegen][ptx]") {
  CHECK(lines_with(ptx_of(Kernel{"free", increment}), {".maxnreg"}) == 0);
  const std::string bounded = ptx_of(Kernel{"bounded", {.max_units = 192, .min_groups = 3}, increment});
  CHECK_THAT(bounded, Contains(".maxntid 192") && Contains(".minnctapersm 3"));
  CHECK_THAT(ptx_of(Kernel{"frugal", {.max_registers = 40}, increment}), Contains(".maxnreg 40"));
}

TEST_CASE("line info names the user's file and line, and only on request", "[codegen][ptx]") {
  const Kernel kernel{"increment", increment};
  CHECK(lines_with(ptx_of(kernel), {".loc\t"}) + lines_with(ptx_of(kernel), {".file"}) == 0);
  const std::string ptx = Kernel{"increment", {.line_info = true}, increment}.ptx("sm_90");
  CHECK(lines_with(ptx, {".file", "ptx_test.cpp"}) == 1);
  CHECK(lines_with(ptx, {".loc", detail::format(" {} ", line_of_increment)}) > 0);
  // A debug target would make the driver turn optimisation off.
  CHECK(lines_with(ptx, {".target", "debug"}) == 0);
}

TEST_CASE("vectors move 16 bytes at once only where the launch proves alignment", "[codegen][ptx]") {
  using Halves = Vector<f16, 8>;
  const std::vector<Program> kernels{
      Kernel{"elements", [](const Array<Halves>& in, Array<Halves>& out) { out[ABSOLUTE_POS] = in[ABSOLUTE_POS]; }},
      Kernel{"lanes", [](const Array<f32>& in, Array<f32>& out) {
    out.store<4>(4 * ABSOLUTE_POS, in.load<4>(4 * ABSOLUTE_POS) * 2);
  }}};
  const auto wide = [](const std::string& ptx, const std::string& access) {
    return lines_with(ptx, {access, ".v4.b32"}) + lines_with(ptx, {access, ".v2.b64"});
  };
  for (const Program& kernel : kernels) {
    for (const u64 aligned : {0, 1, 2, 3}) {
      Variant variant = Variant::typical();
      variant.checked = false;
      variant.aligned = aligned;
      const std::string ptx = kernel.ptx("sm_90", variant);
      INFO(ptx);
      CHECK(wide(ptx, "ld.global") == (Variant::has(aligned, 0) ? 1 : 0));
      CHECK(wide(ptx, "st.global") == (Variant::has(aligned, 1) ? 1 : 0));
    }
  }
  const Kernel anywhere{"anywhere",
                        [](const Array<f32>& in, Array<f32>& out) { out[0] = in.load<4>(ABSOLUTE_POS).sum(); }};
  CHECK(wide(ptx_of(anywhere), "ld.global") == 0);
}

TEST_CASE("neighbours in a view's row move together from an index that is visibly aligned", "[codegen][ptx]") {
  const auto wide_loads = [](u32 step, const Variant& variant) {
    const Kernel kernel{"rows", [&](const View<f32>& in, Val<u32> line, Array<f32>& out) {
      for_(min(UNIT_POS * 8, line * 4), line, step, [&](Val<u32> k) {
        for (const u32 row : {0, 1}) {
          const auto at = [&](u32 i) { return in(GROUP_POS, line * row + UNIT_POS, cast<usize>(k + line * 16) + i); };
          out[row] += at(0) + at(1) + at(2) + at(3);
        }
      });
    }};
    return lines_with(kernel.ptx("sm_90", variant), {"ld.global", ".v4.b32"});
  };
  Variant variant = Variant::typical();
  variant.checked = false;
  CHECK(wide_loads(4, variant) >= 2);
  CHECK(wide_loads(6, variant) == 0);
  variant.aligned = 0;
  CHECK(wide_loads(4, variant) == 0);
}

TEST_CASE("a product is fused only within its expression", "[codegen][ptx]") {
  const std::string fused = ptx_of(Kernel{"fused", [](Array<f32>& x) { x[0] = x[0] * x[1] + x[2]; }});
  CHECK(lines_with(fused, {"fma.rn.f32"}) == 1);
  CHECK(lines_with(fused, {"mul.", ".f32"}) + lines_with(fused, {"add.", ".f32"}) == 0);

  const std::string named = ptx_of(Kernel{"named", [](Array<f32>& x) {
    const auto product = x[0] * x[1];
    x[0] = product + x[2];
  }});
  // Without its explicit rounding, the assembler would be free to fuse the pair after all.
  CHECK(lines_with(named, {"fma."}) == 0);
  CHECK(lines_with(named, {"mul.rn.f32"}) == 1);
  CHECK(lines_with(named, {"add.rn.f32"}) == 1);
}

TEST_CASE("child: without libdevice", "[.child]") {
  const auto everyday = [](auto& x) {
    x[0] = exp(x[0]) + exp2(x[1]) + expm1(x[2]) + log(x[3]) + log2(x[4]) + log10(x[5]) + log1p(x[6]) + tanh(x[7]) +
           erf(x[8]) + sqrt(x[9]) + rsqrt(x[10]) + round(x[11]) + fast::sin(x[12]) + fast::exp(x[13]);
  };
  CHECK_THAT(ptx_of(Kernel<void(Array<f32>&)>{"singles", everyday}), Contains("fma.rn.f32") && !Contains("call"));
  CHECK_THAT(ptx_of(Kernel<void(Array<bf16>&)>{"halves", everyday}), Contains("fma.rn.f32") && !Contains("call"));
  CHECK_FAILS(ptx_of(Kernel{"needy", sine}), CompileError, "sin", "libdevice", "RUDA_LIBDEVICE",
              "Install the CUDA toolkit");
}

TEST_CASE("everyday f32 math needs no libdevice, and the rest says how to get it", "[codegen][ptx]") {
  const TempFolder folder;
  check_in_child("child: without libdevice", folder / "missing.bc");
}

TEST_CASE("child: with a damaged libdevice", "[.child]") {
  CHECK_FAILS(ptx_of(Kernel{"needy", sine}), CompileError, "damaged.bc");
  CHECK_THAT(ptx_of(Kernel{"increment", increment}), Contains("add.rn.f32"));
}

TEST_CASE("an error inside LLVM is a CompileError, and the next kernel compiles", "[codegen][ptx]") {
  const TempFolder folder;
  const std::string bitcode_magic = "BC\xc0\xde";
  for (const std::string& contents :
       {std::string(), std::string("not bitcode"), bitcode_magic + std::string(60, 'x')}) {
    write_file(folder / "damaged.bc", contents);
    check_in_child("child: with a damaged libdevice", folder / "damaged.bc");
  }
}

}  // namespace ruda::test
