#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

// The part of NCCL's interface that ruda uses. A test holds these declarations against nccl.h.
namespace ruda::distributed::nccl {

struct UniqueId {
  std::array<char, 128> bytes;
};

// X(our name, NCCL's name, value)
#define RUDA_NCCL_CONSTANTS(X) \
  X(uint8, ncclUint8, 1)       \
  X(int32, ncclInt32, 2)       \
  X(int64, ncclInt64, 4)       \
  X(float16, ncclFloat16, 6)   \
  X(float32, ncclFloat32, 7)   \
  X(float64, ncclFloat64, 8)   \
  X(bfloat16, ncclBfloat16, 9) \
  X(sum, ncclSum, 0)           \
  X(average, ncclAvg, 4)

// X(our name, the symbol, its type). A communicator is a `void*`.
#define RUDA_NCCL_FUNCTIONS(X)                                                                          \
  X(error_text, ncclGetErrorString, const char* (*)(int))                                               \
  X(last_error, ncclGetLastError, const char* (*)(void*))                                               \
  X(unique_id, ncclGetUniqueId, int (*)(UniqueId*))                                                     \
  X(join, ncclCommInitRank, int (*)(void**, int, UniqueId, int))                                        \
  X(destroy, ncclCommDestroy, int (*)(void*))                                                           \
  X(group_start, ncclGroupStart, int (*)())                                                             \
  X(group_end, ncclGroupEnd, int (*)())                                                                 \
  X(all_reduce, ncclAllReduce, int (*)(const void*, void*, std::size_t, int, int, void*, CUstream_st*)) \
  X(broadcast, ncclBroadcast, int (*)(const void*, void*, std::size_t, int, int, void*, CUstream_st*))

#define RUDA_CONSTANT(name, theirs, value) inline constexpr int name = value;
RUDA_NCCL_CONSTANTS(RUDA_CONSTANT)
#undef RUDA_CONSTANT

struct Api {
#define RUDA_FUNCTION(name, symbol, ...) std::type_identity_t<__VA_ARGS__> name;
  RUDA_NCCL_FUNCTIONS(RUDA_FUNCTION)
#undef RUDA_FUNCTION
};

}  // namespace ruda::distributed::nccl
