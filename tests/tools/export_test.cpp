#include "support/devices.hpp"
#include "support/skip.hpp"
#include "tools/command.hpp"

namespace ruda::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("exported kernels run from C with the driver alone", "[cli][export][compiler]") {
  const auto nvcc = find_tool("nvcc");
  if (!nvcc) return skip("nvcc is not on PATH");
  const TempFolder folder;
  const auto export_with = [&](std::vector<std::string> options) {
    options.insert(options.begin(), {"export", program_file("exported.cpp"), "-o", folder.path()});
    return ruda_output(options);
  };
  CHECK_THAT(export_with({"--kernel", "affine */ \"?\?/\n", "--name", "affine", "--arch", "sm_90,sm_75"}),
             (Mentions{"affine.h", "affine.sm_75.ptx", "affine.sm_90.typical.ptx"}));
  export_with({"--kernel", "reverse_rows", "--cubin", "--arch", "sm_80,sm_90,sm_100,sm_120", "--units", "64"});
  export_with({"--kernel", "gemm", "--cubin", "--arch", "sm_90a"});
  CHECK(read_file(folder / "gemm.sm_90a.cubin").starts_with("\177ELF"));
  check_refused(run_ruda({"export", program_file("exported.cpp"), "--kernel", "talkative"}), 1, Mentions{"print_"});

  const fs::path toolkit = fs::canonical(*nvcc).parent_path().parent_path();
  const std::string program = folder / "program";
  for (const auto& [language, standard] : {std::pair("c++", "-std=c++11"), std::pair("c", "-std=c11")}) {
    output_of(run({"cc", standard, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-isystem", toolkit / "include", "-I",
                   folder.path(), "-x", language, program_file("exported_user.c"), "-o", program, "-L",
                   toolkit / "lib64/stubs", "-lcuda"}));
  }
  CHECK_THAT(output_of(run({"ldd", program})), Mentions{"libcuda"} && !Mentions{"libruda"});
  if (gpu_or_skip()) output_of(run({program}, {.timeout = std::chrono::seconds(60)}));
}

TEST_CASE("export refuses what it cannot write, and writes nothing then", "[cli][export]") {
  const TempFolder folder;
  const auto refused = [&](std::vector<std::string> options, int status, const Mentions& explanation) {
    options.insert(options.begin(), {"export", "-o", folder / "out"});
    check_refused(run_ruda(options), status, explanation);
    CHECK_FALSE(fs::exists(folder / "out"));
  };
  refused({"blas.matmul"}, 2, {"cannot be exported"});
  refused({"add", "--arch", "sm_90,cpu"}, 2, {"for GPUs"});
  refused({"add", "--arch", "sm_90,sm_1"}, 2, {"sm_1"});
  refused({"add", "--name", "../add"}, 2, {"C identifier"});
  write_file(folder / "file", "");
  check_refused(run_ruda({"export", "add", "-o", folder / "file"}), 1, {"add.sm_"});
}

}  // namespace
}  // namespace ruda::test
