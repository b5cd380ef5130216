#include "support/devices.hpp"
#include "support/skip.hpp"
#include "tools/command.hpp"

namespace ruda::test {
namespace {

namespace fs = std::filesystem;

fs::path build_folder() { return binary_folder().parent_path(); }
bool in_build_tree() { return fs::exists(build_folder() / "CMakeCache.txt"); }

/// The command must use the library and the headers of `prefix`, and none of the build's.
void check_command_stands_alone(const fs::path& prefix) {
  const std::string ruda = prefix / "bin/ruda";
  const RunResult traced = run({ruda, "ptx", program_file("outside/main.cpp"), "--", "-H"});
  CHECK_THAT(output_of(traced), Mentions{".entry ruda_square"});
  CHECK_THAT(traced.err, Mentions{prefix / "include/ruda/ruda.hpp"});
  CHECK_THAT(output_of(run({"ldd", ruda})), Mentions{"=> " + prefix.string()} && !Mentions{"libLLVM"});
}

TEST_CASE("the README's program builds against each kind of installation", "[packaging][compiler]") {
  if (!in_build_tree()) return skip("installing needs the build tree");
  const auto [way, tool] = GENERATE(
      table<std::string, std::string>({{"prefix", "cmake"}, {"pkg-config", "pkg-config"}, {"deb", "dpkg-shlibdeps"}}));
  if (!find_tool(tool)) return skip(tool + " is not on PATH");
  output_of(run({source_root() / "tools/check-install", way}, {.environment = {{"RUDA_BUILD_DIR", build_folder()}}}));
}

TEST_CASE("a launcher that nvcc compiled matches our kernel, on our streams and in our graphs",
          "[packaging][interop][compiler]") {
  if (!find_tool("nvcc")) return skip("nvcc is not on PATH");
  const TempFolder folder;
  const fs::path prefix = in_build_tree() ? fs::canonical(folder.path()) / "moved here" : build_folder();
  if (in_build_tree()) {
    output_of(run({"cmake", "--install", build_folder(), "--prefix", folder / "installed"}));
    fs::rename(folder / "installed", prefix);
    check_command_stands_alone(prefix);
  }
  const fs::path project = folder / "project";
  output_of(run(
      {"cmake", "-S", program_file("launchers"), "-B", project, "-GNinja", "-DCMAKE_PREFIX_PATH=" + prefix.string()}));
  output_of(run({"cmake", "--build", project}));
  CHECK(output_of(run({project / "launchers"})).empty());
  gpu_or_skip();
}

TEST_CASE("a bundle is small and runs from any folder", "[packaging][compiler]") {
  if (!in_build_tree()) return skip("bundling needs the build tree");
  if (!find_tool("xz")) return skip("xz is not on PATH");
  const TempFolder folder;
  const fs::path archive = folder / "a bundle.tar.xz";
  output_of(run({source_root() / "tools/bundle", "--no-build", archive},
                {.environment = {{"RUDA_BUILD_DIR", build_folder()}}}));
  CHECK(fs::file_size(archive) < 25U << 20);

  output_of(run({"tar", "-xf", archive, "-C", folder.path()}));
  const fs::path prefix = fs::canonical(folder / "ruda");
  check_command_stands_alone(prefix);
  CHECK(fs::exists(prefix / "lib/cmake/ruda/ruda-config.cmake"));
  CHECK_THAT(output_of(run({prefix / "bin/ruda_tests", "kernels that are not global need --run"})),
             Mentions{"1 passed, 0 failed, 0 skipped"});
}

}  // namespace
}  // namespace ruda::test
