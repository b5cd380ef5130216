// A CUDA runtime program that runs ruda's kernels on its own streams and memory. It names each check that fails.
#include <cstdio>

#include <ruda/ruda.hpp>
#include <ruda/runtime/interop.hpp>

namespace {

constexpr int count = 1000;
int failures = 0;

#define EXPECT(condition) ((condition) ? 0 : (++failures, std::printf("line %d: %s\n", __LINE__, #condition)))
#define CUDA(call) EXPECT((call) == cudaSuccess)

/// Slow, so that work which is wrongly left unordered overtakes it.
__global__ void add_slowly(int* data, int amount) {
  for (const long long start = clock64(); clock64() - start < 100'000'000;) {
  }
  data[threadIdx.x] += amount;
}

const ruda::Kernel triple{"triple", [](ruda::Array<int>& data) { data[ruda::UNIT_POS] *= 3; }};

bool all_are(const int* data, int value) {
  std::vector<int> host(count);
  CUDA(cudaMemcpy(host.data(), data, count * sizeof(int), cudaMemcpyDefault));
  return host == std::vector<int>(count, value);
}

template <class Exception, class Call>
bool throws(const Call& call, const char* text) {
  try {
    call();
  } catch (const Exception& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos) return true;
    std::puts(error.what());
  }
  return false;
}

void run_between_kernels(const ruda::ComputeClient& gpu, cudaStream_t stream, int* data) {
  const ruda::ComputeClient client = ruda::adopt_stream(gpu, stream);
  EXPECT(ruda::cuda_stream(client) == stream);
  const ruda::Buffer<int> buffer = ruda::adopt_buffer(client, data, count);
  EXPECT(ruda::device_pointer(client, buffer) == data);
  triple.prepare(client, {.units = count}, buffer);
  CUDA(cudaMemsetAsync(data, 0, count * sizeof(int), stream));
  add_slowly<<<1, count, 0, stream>>>(data, 2);
  triple.launch(client, {.units = count}, buffer);
  add_slowly<<<1, count, 0, stream>>>(data, 1);
  CUDA(cudaStreamSynchronize(stream));
  EXPECT(all_are(data, 7));

  triple.launch(client, {.units = count + 1}, buffer);
  CUDA(cudaStreamSynchronize(stream));
  EXPECT(throws<ruda::BoundsError>([&] { triple.launch(client, {.units = count}, buffer); }, "triple"));
  client.sync();
  EXPECT(all_are(data, 21));
}

/// With a temporary of ours, between slow kernels of theirs.
void submit_between_kernels(const ruda::ComputeClient& gpu, cudaStream_t stream, int* data) {
  add_slowly<<<1, count, 0, stream>>>(data, 2);
  ruda::submit_to_stream(gpu, stream, [&] {
    const ruda::Buffer<int> theirs = ruda::adopt_buffer(gpu, data, count);
    const ruda::Buffer<int> temporary = gpu.empty<int>(count);
    gpu.copy(theirs, temporary);
    triple.launch(gpu, {.units = count}, temporary);
    gpu.copy(temporary, theirs);
  });
  add_slowly<<<1, count, 0, stream>>>(data, 1);
}

void be_a_guest(const ruda::ComputeClient& gpu, cudaStream_t stream, int* data) {
  CUDA(cudaMemsetAsync(data, 0, count * sizeof(int), stream));
  submit_between_kernels(gpu, stream, data);
  CUDA(cudaStreamSynchronize(stream));
  EXPECT(all_are(data, 7));

  // With nothing to spare, the pool must allocate during the capture.
  gpu.sync();
  gpu.trim_memory();
  const std::size_t buffers = gpu.memory_usage().buffers;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  submit_between_kernels(gpu, stream, data);
  const auto draw = [&] { ruda::default_generator().uniform(gpu, {4}).evaluate(); };
  EXPECT(throws<ruda::ArgumentError>([&] { ruda::submit_to_stream(gpu, stream, draw); }, "Generator"));
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  CUDA(cudaGraphDestroy(graph));
  for (int i = 0; i < 2; ++i) CUDA(cudaGraphLaunch(executable, stream));
  CUDA(cudaStreamSynchronize(stream));
  EXPECT(all_are(data, 91));
  gpu.sync();
  EXPECT(gpu.memory_usage().buffers > buffers);
  CUDA(cudaGraphExecDestroy(executable));

  const auto too_far = [&] { triple.launch(gpu, {.units = count + 1}, ruda::adopt_buffer(gpu, data, count)); };
  ruda::submit_to_stream(gpu, stream, too_far);
  CUDA(cudaStreamSynchronize(stream));
  EXPECT(throws<ruda::BoundsError>([&] { ruda::submit_to_stream(gpu, stream, too_far); }, "triple"));
}

void hand_ours_out(const ruda::ComputeClient& client) {
  const ruda::Buffer<int> ours = client.upload(std::vector<int>(count, 1));
  add_slowly<<<1, count, 0, ruda::cuda_stream(client)>>>(ruda::device_pointer(client, ours), 4);
  triple.launch(client, {.units = count}, ours);
  EXPECT(client.read(ours) == std::vector<int>(count, 15));
}

/// The stream goes while its work is queued, on a buffer that has gone too.
void outlive_the_stream(const ruda::ComputeClient& gpu) {
  cudaStream_t stream = nullptr;
  CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  {
    const ruda::ComputeClient client = ruda::adopt_stream(gpu, stream);
    add_slowly<<<1, count, 0, stream>>>(ruda::device_pointer(client, gpu.empty<int>(count)), 9);
  }
  CUDA(cudaStreamDestroy(stream));
  const ruda::Buffer<int> next = gpu.zeros<int>(count);
  gpu.trim_memory();
  CUDA(cudaDeviceSynchronize());
  EXPECT(gpu.read(next) == std::vector<int>(count, 0));
}

void adopt_other_memory(const ruda::ComputeClient& gpu) {
  int* pinned = nullptr;
  int* ordered = nullptr;
  CUDA(cudaMallocHost(&pinned, count * sizeof(int)));
  CUDA(cudaMallocAsync(&ordered, count * sizeof(int), ruda::cuda_stream(gpu)));
  for (int* data : {pinned, ordered}) {
    const ruda::Buffer<int> buffer = ruda::adopt_buffer(gpu, data, count);
    gpu.write(buffer, std::vector<int>(count, 2));
    triple.launch(gpu, {.units = count}, buffer);
    gpu.sync();
    EXPECT(all_are(data, 6));
  }
}

}  // namespace

int main() {
  cudaStream_t stream = nullptr;
  int* data = nullptr;
  CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CUDA(cudaMalloc(&data, count * sizeof(int)));
  const ruda::ComputeClient gpu = ruda::ComputeClient::open("cuda:0");
  for (const cudaStream_t adopted : {stream, cudaStream_t{}, cudaStreamLegacy}) run_between_kernels(gpu, adopted, data);
  be_a_guest(gpu, stream, data);
  hand_ours_out(gpu);
  outlive_the_stream(gpu);
  adopt_other_memory(gpu);

  EXPECT(throws<ruda::ArgumentError>([&] { ruda::adopt_stream(gpu, cudaStreamPerThread); }, "per-thread"));
  EXPECT(throws<ruda::ArgumentError>([&] { ruda::adopt_buffer(gpu, data, 1 << 28); }, "the allocation ends"));
  CUDA(cudaFree(data));
  EXPECT(throws<ruda::ArgumentError>([&] { ruda::adopt_buffer(gpu, data, count); }, "not memory that CUDA"));
  CUDA(cudaGetLastError());
  return failures == 0 ? 0 : 1;
}
