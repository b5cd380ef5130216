// The kernels of snake.py, behind C functions that Python calls. They need neither PyTorch's headers nor CUDA's.

#include <map>

#include <ruda/dsl/dsl.hpp>
#include <ruda/runtime/interop.hpp>

using namespace ruda;

namespace {

// x + sin(a * x)^2 / a, the "snake" activation, and its gradient.
const Kernel forward{"snake", [](Val<f32> a, const Array<f32>& x, Array<f32>& y) {
  if_(ABSOLUTE_POS < y.len(), [&] {
    const Val<f32> sine = sin(a * x[ABSOLUTE_POS]);
    y[ABSOLUTE_POS] = x[ABSOLUTE_POS] + sine * sine / a;
  });
}};

const Kernel backward{"snake_backward", [](Val<f32> a, const Array<f32>& x, const Array<f32>& dy, Array<f32>& dx) {
  if_(ABSOLUTE_POS < dx.len(), [&] { dx[ABSOLUTE_POS] = dy[ABSOLUTE_POS] * (1 + sin(2 * a * x[ABSOLUTE_POS])); });
}};

/// Runs a kernel on PyTorch's memory and stream. Gives null, or what went wrong.
template <class K, class... Pointers>
const char* run(const K& kernel, const char* device, CUstream_st* stream, usize count, f32 a, Pointers... data) try {
  // A client is worth keeping, and each thread may as well have its own.
  thread_local std::map<std::string, ComputeClient> clients;
  if (!clients.contains(device)) clients.emplace(device, ComputeClient::open(device));
  const ComputeClient& client = clients.at(device);

  const auto launch = [&] { kernel.launch(client, Grid::cover(count), a, adopt_buffer(client, data, count)...); };
  if (client.device().is_gpu()) {
    submit_to_stream(client, stream, launch);  // which PyTorch may be capturing
  } else {
    launch();
    client.sync();
  }
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::string message;
  return (message = error.what()).c_str();
}

}  // namespace

extern "C" const char* snake_forward(const char* device, CUstream_st* stream, usize count, f32 a, f32* x, f32* y) {
  return run(forward, device, stream, count, a, x, y);
}

extern "C" const char* snake_backward(const char* device, CUstream_st* stream, usize count, f32 a, f32* x, f32* dy,
                                      f32* dx) {
  return run(backward, device, stream, count, a, x, dy, dx);
}
