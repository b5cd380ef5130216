/* The C interface between ruda and a launcher: a host function, compiled by nvcc, that launches its own kernels.

     extern "C" int saxpy(RudaLaunch launch, float a, RudaConstBuffer x, RudaBuffer y);

   It submits its work to `launch.stream`, never waits or allocates, and returns a cudaError_t. In a graph it is called
   once, and what it submits is replayed. These layouts never change. */
#ifndef RUDA_LAUNCHER_H
#define RUDA_LAUNCHER_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C too. */
#include <assert.h>
#include <stddef.h>
#include <stdint.h>

struct CUstream_st;

typedef struct RudaLaunch {
  uint32_t grid[3];
  uint32_t block[3];
  uint64_t shared_bytes;
  struct CUstream_st* stream; /* A cudaStream_t. */
} RudaLaunch;

/* Device memory. A length counts elements. */
typedef struct RudaConstBuffer {
  const void* data;
  uint64_t length;
} RudaConstBuffer;

typedef struct RudaBuffer {
  void* data;
  uint64_t length;
} RudaBuffer;

static_assert(sizeof(RudaLaunch) == 40 && offsetof(RudaLaunch, block) == 12 &&
                  offsetof(RudaLaunch, shared_bytes) == 24 && offsetof(RudaLaunch, stream) == 32,
              "RudaLaunch has another layout than ruda's");
static_assert(sizeof(RudaConstBuffer) == 16 && offsetof(RudaConstBuffer, length) == 8,
              "RudaConstBuffer has another layout than ruda's");
static_assert(sizeof(RudaBuffer) == 16 && offsetof(RudaBuffer, length) == 8,
              "RudaBuffer has another layout than ruda's");
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#ifdef __cplusplus
namespace ruda {

/// A `RudaBuffer`, or for a const `T` a `RudaConstBuffer`, that takes only a `Buffer` of `T`.
template <class T>
struct DeviceSpan {
  T* data;
  uint64_t length;
};

static_assert(sizeof(DeviceSpan<char>) == sizeof(RudaBuffer) &&
                  offsetof(DeviceSpan<char>, length) == offsetof(RudaBuffer, length),
              "DeviceSpan has another layout than RudaBuffer");

}  // namespace ruda
#endif

#ifdef __CUDACC__
/* What goes between <<< and >>>. */
#define RUDA_CONFIGURATION(launch)                            \
  dim3((launch).grid[0], (launch).grid[1], (launch).grid[2]), \
      dim3((launch).block[0], (launch).block[1], (launch).block[2]), (launch).shared_bytes, (launch).stream
#endif

#endif
