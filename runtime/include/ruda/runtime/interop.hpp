#pragma once

#include <functional>
#include <memory>

#include <ruda/runtime/client.hpp>

// `cudaStream_t` and `CUstream` are pointers to the first, and DLPack's header defines the others.
struct CUstream_st;  // NOLINT(readability-identifier-naming)
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/// Sharing streams and memory with other code in the process, with no copy. A `CUstream_st*` here is a stream of the
/// GPU's primary context, which is the CUDA runtime's, or null for the legacy default stream. The per-thread default
/// stream and a stream of another GPU are an `ArgumentError`.
namespace ruda {

namespace detail {
RawBuffer adopt_memory(const ComputeClient& client, void* pointer, WideInteger count, usize item_size,
                       std::shared_ptr<const void> owner);
void* lend_memory(const ComputeClient& client, const RawBuffer& buffer);
}  // namespace detail

/// A client on the GPU of `client` that submits its work to `stream`, which must outlive it, its graphs and its pending
/// reads. Once one of its kernels has failed or printed, its next call does all that `sync` does.
ComputeClient adopt_stream(const ComputeClient& client, CUstream_st* stream);

/// Collects what `submit` gives to `client`, under the rules of `ComputeClient::capture`, and queues it on `stream`. It
/// comes after the client's earlier work and before its later work. If other code is capturing the stream, the work
/// joins that graph, which keeps its kernels and buffers. A kernel's failure is thrown by a later call of this, or by
/// `sync`.
void submit_to_stream(const ComputeClient& client, CUstream_st* stream, const std::function<void()>& submit);

/// The client's stream, which other code may use for as long as the client lasts. Throws `ArgumentError` on the CPU
/// device, and in a capture, which would not see that work.
CUstream_st* cuda_stream(const ComputeClient& client);

/// A buffer on `count` elements of the client's device that other code allocated. The memory must last until ruda's
/// work on it has finished. `owner` can see to that: it is kept until then, and until the buffer's last handle has
/// gone.
template <class T>
Buffer<T> adopt_buffer(const ComputeClient& client, T* pointer, detail::WideInteger count,
                       std::shared_ptr<const void> owner = nullptr) {
  static_assert(!std::is_const_v<T> && !std::is_void_v<T>,
                "ruda: a Buffer is typed and writable; cast the pointer to the type of its elements, without const");
  return Buffer<T>(detail::adopt_memory(client, pointer, count, sizeof(T), std::move(owner)));
}

/// The buffer's address, for work that other code submits to `cuda_stream(client)`. Once that work has been submitted,
/// the buffer may be dropped. Throws `ArgumentError` in a capture.
template <class T>
T* device_pointer(const ComputeClient& client, const Buffer<T>& buffer) {
  return static_cast<T*>(detail::lend_memory(client, buffer.raw()));
}

/// The tensor as DLPack, which keeps its memory until the consumer calls the deleter, once, from any thread.
///
/// On a GPU, `consumer` is the stream that will use it, and must last until then. It is held back behind the client's
/// work so far, and the memory is not reused before the work that it has when the deleter is called. For the CPU device
/// and for pinned memory, which a consumer reads at once, this waits as `sync` does.
DLManagedTensor* to_dlpack(const ComputeClient& client, const DeviceTensor& tensor, CUstream_st* consumer = nullptr);
DLManagedTensorVersioned* to_dlpack_versioned(const ComputeClient& client, const DeviceTensor& tensor,
                                              CUstream_st* consumer = nullptr);

/// Takes over a DLPack tensor on the client's device. On a GPU, the client is held back behind the work that `producer`
/// has so far. The deleter is called once the last handle has gone and ruda's work on the memory has finished: at the
/// latest by the next `sync` or `read` after that. If this throws, the tensor is still the caller's.
DeviceTensor from_dlpack(const ComputeClient& client, DLManagedTensor* tensor, CUstream_st* producer = nullptr);
DeviceTensor from_dlpack(const ComputeClient& client, DLManagedTensorVersioned* tensor,
                         CUstream_st* producer = nullptr);

}  // namespace ruda
