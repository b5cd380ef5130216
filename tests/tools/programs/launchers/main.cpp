// Holds one kernel that nvcc compiled against the same in the DSL. It prints what it finds wrong.
#include <cmath>
#include <iostream>

#include <ruda/dsl/dsl.hpp>
#include <ruda/runtime/cuda_launcher.hpp>

#include "blend.h"

using namespace ruda;

namespace {

const CudaLauncher theirs{"blend", launch_blend};
const CudaLauncher describe{"describe", launch_describe};

const Kernel ours{"blend", [](Val<f32> a, const Array<f32>& x, Array<f32>& y) {
  if_(ABSOLUTE_POS < y.len(), [&] {
    const Val<f32> square = y[ABSOLUTE_POS] * y[ABSOLUTE_POS];
    y[ABSOLUTE_POS] = a * x[ABSOLUTE_POS] + square;
  });
}};

template <class Exception>
void expect_error(const char* words, const std::function<void()>& call) try {
  call();
  std::cout << "nothing was thrown for: " << words << '\n';
} catch (const Exception& error) {
  if (std::string_view(error.what()).find(words) == std::string_view::npos) std::cout << error.what() << '\n';
}

void check_on(const ComputeClient& client) {
  std::vector<f32> values(100003);
  for (usize i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<f32>(i)) / 2;
  const Grid grid = Grid::cover(values.size());
  const Buffer<f32> x = client.upload(values);
  const Buffer<f32> mixed = client.upload(values);
  const Buffer<f32> wanted = client.upload(values);
  for (int i = 0; i < 7; ++i) ours.launch(client, grid, 0.3, x, wanted);

  theirs.launch(client, grid, 0.3F, client.upload(values), mixed);
  const Graph graph = client.capture([&] {
    theirs.launch(client, grid, 0.3F, client.upload(values), mixed);
    ours.launch(client, grid, 0.3, x, mixed);
  });
  for (int i = 0; i < 3; ++i) graph.replay();
  expect_error<DeviceError>("CUDA error 1", [&] { theirs.launch(client, grid, 1, x.slice(0, 1), mixed); });
  expect_error<DeviceError>("\"blend\"",
                            [&] { client.capture([&] { theirs.launch(client, grid, 1, x, x.slice(0, 1)); }); });
  expect_error<ArgumentError>(
      "is on cpu", [&] { theirs.launch(client, grid, 1, ComputeClient::open("cpu").upload(values), mixed); });
  theirs.launch(client, {.groups = 0, .units = 1}, 1, x, mixed);
  if (client.read(mixed) != client.read(wanted)) std::cout << "the two kernels differ\n";

  const Buffer<u64> facts = client.zeros<u64>(5);
  describe.launch(client, {.groups = {1, 1, 2}, .units = {1, 1, 3}, .shared_bytes = 48}, client.zeros<i16>(7), facts);
  if (client.read(facts) != std::vector<u64>{7, 5, 2, 3, 48}) std::cout << "the launcher was told something else\n";
}

}  // namespace

int main() {
  const ComputeClient cpu = ComputeClient::open("cpu");
  expect_error<ArgumentError>("needs a GPU", [&] { theirs.launch(cpu, {}, 1, cpu.zeros<f32>(1), cpu.zeros<f32>(1)); });
  expect_error<ArgumentError>("impossible",
                              [&] { theirs.launch(cpu, {.units = 2000}, 1, Buffer<f32>(), Buffer<f32>()); });
  if (list_devices().front().is_gpu()) check_on(ComputeClient::open("cuda:0").new_stream());
}
