// Reductions and scans inside a user's kernel.
#include <ruda/ruprim/collectives.hpp>

#include "ruprim/affine.hpp"
#include "support/devices.hpp"

namespace ruda::test {
namespace {

constexpr Affine initial{3, 5};

/// For each value that takes part: the exclusive scan from `initial`, the inclusive scan, and the total of its team.
std::vector<Affine> expected_scans(const std::vector<Affine>& values, const std::vector<bool>& takes_part, usize team) {
  std::vector<Affine> results(3 * values.size());
  for (usize first = 0; first < values.size(); first += team) {
    const usize last = std::min(first + team, values.size());
    Affine running{1, 0};
    for (usize i = first; i < last; ++i) {
      if (!takes_part[i]) continue;
      results[3 * i] = compose(initial, running);
      results[3 * i + 1] = running = compose(running, values[i]);
    }
    for (usize i = first; i < last; ++i) results[3 * i + 2] = takes_part[i] ? running : Affine{};
  }
  return results;
}

TEST_CASE("a plane scans and reduces with any operator, among the lanes that take part", "[prim][collectives]") {
  const ComputeClient client = each_device();
  const Kernel scans{"scans", [](const Array<Affine>& in, const Array<bool>& takes_part, Array<Affine>& out) {
    if_(takes_part[UNIT_POS], [&] {
      out[3 * UNIT_POS] = prim::plane_exclusive_scan(in[UNIT_POS], initial, compose_traced);
      out[3 * UNIT_POS + 1] = prim::plane_inclusive_scan(in[UNIT_POS], compose_traced);
      out[3 * UNIT_POS + 2] = prim::plane_reduce(in[UNIT_POS], compose_traced);
    });
  }};
  const std::vector<Affine> values = random_affines(150);
  std::vector<bool> takes_part;
  for (usize i = 0; i < values.size(); ++i)
    takes_part.push_back(i < 32 || i == 45 || (i >= 64 && values[i].shift % 3 != 0));
  const Buffer<Affine> out = client.zeros<Affine>(3 * values.size());
  scans.launch(client, {.units = values.size()}, client.upload(values), client.upload(takes_part), out);
  CHECK(client.read(out) == expected_scans(values, takes_part, plane_size));
}

TEST_CASE("a group of any size scans and reduces with any operator, in a loop", "[prim][collectives]") {
  const ComputeClient client = each_device();
  const Kernel scans{"scans", [](const Array<Affine>& in, Array<Affine>& out) {
    for_(UNIT_POS, in.len(), GROUP_DIM, [&](const Val<usize>& i) {
      out[3 * i] = prim::group_exclusive_scan(in[i], initial, compose_traced);
      out[3 * i + 1] = prim::group_inclusive_scan(in[i], compose_traced);
      out[3 * i + 2] = prim::group_reduce(in[i], compose_traced);
    });
  }};
  for (const usize units : std::array<usize, 4>{5, 96, 97, 1024}) {
    CAPTURE(units);
    const std::vector<Affine> values = random_affines(2 * units);
    const Buffer<Affine> out = client.empty<Affine>(3 * values.size());
    scans.launch(client, {.units = units}, client.upload(values), out);
    CHECK(client.read(out) == expected_scans(values, std::vector(values.size(), true), units));
  }
}

TEST_CASE("a scan carries its total from one round to the next", "[prim][collectives]") {
  const ComputeClient client = each_device();
  const Kernel offsets{"offsets", [](Array<u32>& counts) {
    Var<u32> before = 7;
    for_(UNIT_POS, counts.len(), GROUP_DIM, [&](const Val<usize>& i) {
      const auto scanned = prim::group_scan(counts[i], before, [](const auto& a, const auto& b) { return a + b; });
      counts[i] = scanned.exclusive;
      before = scanned.total;
    });
  }};
  std::vector<u32> counts(192);
  std::iota(counts.begin(), counts.end(), 1);
  const Buffer<u32> buffer = client.upload(counts);
  offsets.launch(client, {.units = 64}, buffer);
  std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), 7U);
  CHECK(client.read(buffer) == counts);
}

}  // namespace
}  // namespace ruda::test
