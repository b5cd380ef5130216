#pragma once

#include <ruda/runtime/interop.hpp>

#include "client_state.hpp"
#include "cuda/stream.hpp"

// Checks on what other code hands us. Each throws `ArgumentError`, in the name of `call`.
namespace ruda::detail {

/// The client's stream, which must be a GPU's.
cuda::CudaStream& gpu_queue(std::string_view call, const ClientState& client);

/// Throws `DeviceError` unless the driver has every function that ruda knows.
void require_recent_driver(std::string_view call, const DeviceInfo& device);

/// For a launch of outside code.
void check_grid(const ProgramState& stand_in, const Device& device, const Grid& grid);

int ordinal_of(const ClientState& gpu_client);

/// `stream`, which must suit the GPU of `queue`.
cuda::Stream checked_stream(std::string_view call, const cuda::CudaStream& queue, CUstream_st* stream);

/// The kind of memory that the bytes are, which the client's device must reach. The CPU device can tell only a null
/// address.
MemoryKind check_memory(std::string_view call, const ClientState& client, u64 address, usize size);

void check_buffer(std::string_view call, const ClientState& client, const RawBuffer& buffer);

/// Comes before the buffer's address goes to other code, which will use it on the client's stream.
void note_lent(const ClientState& client, const RawBuffer& buffer);

}  // namespace ruda::detail
