// RUDA_TEST_KERNELS sets how many kernels run, and RUDA_TEST_FIRST_KERNEL the seed of the first.

#include <ruda/codegen/detail/footprint.hpp>
#include <ruda/ir/canonical.hpp>
#include <ruda/ir/text.hpp>

#include "codegen/random_kernel/generator.hpp"
#include "codegen/random_kernel/model.hpp"
#include "codegen/random_kernel/tracer.hpp"
#include "support/devices.hpp"
#include "support/format.hpp"
#include "support/process.hpp"

namespace ruda::test::random_kernel {
namespace {

u64 setting(const char* variable, u64 otherwise) {
  const char* text = std::getenv(variable);
  return text ? std::stoull(text) : otherwise;
}

template <class T>
std::string first_difference(const std::vector<T>& got, const std::vector<T>& want) {
  const auto [mine, theirs] = std::ranges::mismatch(got, want);
  if (mine == got.end()) return "none";
  return detail::format("element {} is {}, not {}", mine - got.begin(), *mine, *theirs);
}

bool reports_bounds(const ComputeClient& client) {
  try {
    client.sync();
    return false;
  } catch (const BoundsError&) {
    return true;
  }
}

void check_text_round_trips(const Program& program) {
  const ir::Function reread = ir::parse(program.ir());
  const bool same_text = ir::print(reread) == program.ir();
  REQUIRE(same_text);
  REQUIRE(ir::hash(reread).hex() == program.hash().hex());
  REQUIRE(Program(reread).hash().hex() == program.hash().hex());
}

/// Returns whether the kernel's groups can be merged.
bool check_sample(const ComputeClient& client, const Sample& sample) {
  const Kernel kernel{"random", [&](Array<i32>& first, Array<i32>& second, const Array<i32>& constant,
                                    Array<u64>& checksums, Val<usize> scalar0, Val<usize> scalar1) {
    Tracer(first, second, constant, checksums).trace(sample, scalar0, scalar1);
  }};
  check_text_round_trips(kernel);

  std::vector<Buffer<i32>> buffers;
  for (const std::vector<i32>& contents : sample.buffers) buffers.push_back(client.upload(contents));
  const auto argument = [&](usize i) {
    return buffers[sample.buffer_of[i]].slice(sample.shift_of[i], sample.shift_of[i] + sample.unit_count() * window);
  };
  const Buffer<u64> checksums = client.zeros<u64>(sample.unit_count());
  const Grid grid{.groups = sample.groups, .units = sample.units};
  const auto [scalar0, scalar1] = sample.scalars;
  if (sample.checked) {
    kernel.launch(client, grid, argument(0), argument(1), argument(2), checksums, scalar0, scalar1);
  } else {
    kernel.launch_unchecked(client, grid, argument(0), argument(1), argument(2), checksums, scalar0, scalar1);
  }

  const Model model(sample);
  const bool reported = reports_bounds(client);
  // A read whose value is unused is dropped with its check, so a bad read alone may go either way.
  if (model.wrote_outside || !model.read_outside) REQUIRE(reported == model.wrote_outside);
  REQUIRE(first_difference(client.read(checksums), model.checksums) == "none");
  for (usize i = 0; i < argument_count; ++i) {
    INFO("buffer " << i);
    REQUIRE(first_difference(client.read(buffers[i]), model.buffers[i]) == "none");
  }
  return detail::Footprint(kernel.function()).merged_groups != 0;
}

/// Returns the share of the kernels whose groups can be merged.
double check_samples(const ComputeClient& client, bool are_short) {
  const u64 first = setting("RUDA_TEST_FIRST_KERNEL", 0);
  const u64 count = setting("RUDA_TEST_KERNELS", 60);
  double mergeable = 0;
  for (u64 seed = first; seed < first + count; ++seed) {
    INFO("to see this kernel, set RUDA_TEST_FIRST_KERNEL=" << seed << " RUDA_TEST_KERNELS=1 and RUDA_DUMP");
    mergeable += check_sample(client, Generator(seed, are_short).sample()) ? 1 : 0;
  }
  return mergeable / static_cast<double>(count);
}

}  // namespace

TEST_CASE("random kernels do what a host evaluation does", "[codegen][random]") { check_samples(each_device(), false); }

TEST_CASE("child: short random kernels", "[.child]") { CHECK(check_samples(each_device(), true) > 0.5); }

TEST_CASE("short random kernels do the same with their groups merged", "[codegen][random]") {
  // Of their own accord, only launches of millions of units merge.
  const RunResult result = run_child_test("child: short random kernels", {.environment = {{"RUDA_MERGE_GROUPS", "3"}}});
  INFO(result.describe());
  CHECK(result.ok());
}

}  // namespace ruda::test::random_kernel
