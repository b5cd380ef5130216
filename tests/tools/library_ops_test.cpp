// The command shows the kernels that the libraries would launch.

#include <set>

#include <nlohmann/json.hpp>

#include <ruda/dsl/library.hpp>
#include <ruda/ir/text.hpp>
#include <ruda/rublas/matmul.hpp>

#include "tools/command.hpp"

namespace ruda::test {
namespace {

using nlohmann::json;

std::vector<library::PlannedLaunch> plan_matmul(const char* architecture, DType dtype, usize m, usize n, usize k,
                                                bool b_transposed = false) {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor a = client.empty_tensor({m, k}, dtype);
  const DeviceTensor b =
      b_transposed ? client.empty_tensor({n, k}, dtype).transpose() : client.empty_tensor({k, n}, dtype);
  return library::plan(library::typical_device(codegen::Target::parse(architecture)),
                       [&] { blas::matmul(client, a, b); });
}

TEST_CASE("every listed op has kernels for each of its types", "[cli][blas]") {
  // The kernel that is shown for these sees only bits or indices.
  const std::set<std::string> untyped{"prim.argsort",       "prim.sort",  "prim.sort_pairs",
                                      "prim.sort_segments", "prim.top_k", "prng.categorical"};
  std::vector<std::string> names;
  for (const json& op : json::parse(ruda_output({"list", "--json"}))) {
    if (op.at("kind") != "op") continue;
    const std::string& name = names.emplace_back(op.at("name"));
    for (const std::string dtype : op.at("dtypes")) {
      CAPTURE(name, dtype);
      CHECK_THAT(ruda_output({"ir", name, "--dtype", dtype, "--arch", "sm_90a"}),
                 Mentions{untyped.contains(name) ? "kernel" : dtype});
    }
  }
  CHECK_THAT(names, Catch::Contains(std::vector<std::string>{"blas.matmul", "blas.gemm", "blas.gemv", "blas.trsm"}));
}

TEST_CASE("an op shows the kernel and the variant that the library picks", "[cli][blas]") {
  for (const auto& [architecture, instruction] : {std::pair{"sm_90a", "wgmma.mma_async"}, {"sm_80", "mma.sync"}}) {
    const auto planned = plan_matmul(architecture, DType::f16, 2048, 4096, 512, true);
    REQUIRE(planned.size() == 1);
    const std::string ptx = ruda_output({"ptx", "blas.matmul", "--dtype", "f16", "--shape", "K=512,M=2048",
                                         "--transposed", "b", "--arch", architecture});
    CHECK(ptx == planned[0].program.ptx(architecture, planned[0].variant));
    CHECK_THAT(ptx, Mentions{instruction});
  }
  CHECK_THAT(ruda_output({"ptx", "blas.matmul", "--shape", "64x64x64", "--arch", "cpu"}),
             Mentions{"ret"} && !Mentions{".target"});
  CHECK_THAT(ruda_output({"pipeline", "blas.matmul", "--summary", "--arch", "sm_90a"}), Mentions{"sm_90a (unchecked"});
}

TEST_CASE("an op with several kernels shows the main one and names the others", "[cli][blas]") {
  const auto planned = plan_matmul("sm_90a", DType::bf16, 4096, 4096, 4097);
  REQUIRE(planned.size() >= 2);
  const auto command = [](std::vector<std::string> words) {
    words.insert(words.end(), {"blas.matmul", "--shape", "K=4097", "--arch", "sm_90a"});
    return run_ruda(words);
  };
  const RunResult main = command({"ptx"});
  CHECK_THAT(output_of(main), Mentions{"wgmma.mma_async"});
  CHECK_THAT(main.err, (Mentions{planned.front().program.name(), "--kernel"}));

  usize launches = 0;
  for (const json& kernel : json::parse(output_of(command({"list", "--json"})))) {
    launches += kernel.at("launches").get<usize>();
    CHECK(Program(ir::parse(output_of(command({"ir", "--kernel", kernel.at("name")})))).hash().hex() ==
          kernel.at("hash").get<std::string>());
  }
  CHECK(launches == planned.size());
  const json stats = json::parse(output_of(command({"stats", "--json", "--kernel", planned.front().program.name()})));
  CHECK(stats.at("hash") == planned.front().program.hash().hex());
  CHECK(stats.at("groups") == planned.front().grid.groups.count());
  check_refused(command({"ptx", "--kernel", "other"}), 2, {"\"other\"", planned.back().program.name()});
}

TEST_CASE("a wrong choice for an op names the mistake", "[cli][blas]") {
  const auto refused = [](std::vector<std::string> options, const Mentions& explanation) {
    options.insert(options.begin(), {"ptx", "blas.matmul"});
    check_refused(run_ruda(options), 2, explanation);
  };
  refused({"--dtype", "u16"}, {"u16", "bf16, f16"});
  refused({"--shape", "64,64"}, {"3 sizes", "M=4096"});
  refused({"--shape", "m=64"}, {"named m", "M=4096"});
  refused({"--shape", "M=64,M=32"}, {"M twice"});
  refused({"--shape", "M=64,32"}, {"named 32"});
  for (const char* shape : {"M=", "M=0", "M=-1", "M=1.5", "M=4294967296", "N=1,M", "M=2x3"}) {
    refused({"--shape", shape}, {"positive", "M=4096"});
  }
  refused({"--transposed", "c"}, {"no matrix c", "a, b"});
  refused({"--general"}, {"ruda ir"});
  refused({"--units", "32"}, {"ruda ir"});
  check_refused(run_ruda({"ptx", "blas.mutmal"}), 2, {"blas.matmul"});
  check_refused(run_ruda({"ptx", "blas.dot", "--transposed", "x"}), 2, {"no matrix"});
  check_refused(run_ruda({"ptx", "add", "--transposed", "a"}), 2, {"library ops"});
  check_refused(run_ruda({"ir", "add", "--arch", "sm_1"}), 2, {"sm_1"});
  check_refused(run_ruda({"list", "--dtype", "f32"}), 2, {"ruda list blas.matmul"});
  check_refused(run_ruda({"ir", "blas.matmul", "--shape", "M=1000000000,K=1000000000"}), 1, {"memory"});
}

}  // namespace
}  // namespace ruda::test
