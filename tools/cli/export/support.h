/* What every exported kernel shares. It needs C11 or C++11, cuda.h and the driver. */
#ifndef RUDA_EXPORT_1
#define RUDA_EXPORT_1

#include <cuda.h>
#include <stdio.h>
#include <string.h>

/* The first check that failed. `error` is 0 until one has. Read it once the launch has finished. */
typedef struct RudaFailure {
  uint32_t error;
  uint32_t site;
  uint64_t group;
  uint64_t unit;
  uint64_t values[3]; /* Of a bad access, the first two are its index and the length. */
} RudaFailure;

typedef enum RudaKind { ruda_kind_value, ruda_kind_count, ruda_kind_array, ruda_kind_view } RudaKind;

typedef struct RudaParameter {
  RudaKind kind;
  uint32_t offset, bytes, alignment, rank, is_accessed, is_written;
} RudaParameter;

typedef struct RudaMap {
  uint32_t parameter, type, swizzle, is_stored, box[5];
} RudaMap;

/* `code[1]`, if there is one, is for aligned, disjoint, contiguous arguments of ordinary size. */
typedef struct RudaImage {
  uint32_t sm, is_specific, is_ptx, takes_maps;
  const uint64_t* code[2];
} RudaImage;

typedef struct RudaSite {
  uint32_t site, is_access;
  const char* text;
} RudaSite;

/* Each list ends with an entry of zeros. */
typedef struct RudaDescription {
  const char* entry;
  const RudaParameter* parameters;
  const RudaMap* maps;
  const RudaImage* images;
  const RudaSite* sites;
  uint32_t status_offset, shared_bytes, takes_shared, syncs_grid, needs_flat_grid, block[3];
} RudaDescription;

/* A kernel that is loaded in one context. */
typedef struct RudaKernel {
  volatile RudaFailure* failure; /* In host memory, so that looking costs no copy. */
  const RudaDescription* description;
  const RudaImage* image;
  CUmodule modules[2];
  CUfunction functions[2];
  CUdeviceptr status;
} RudaKernel;

/* Its launches must have finished, and its context must be current. */
static inline void ruda_unload(RudaKernel* kernel) {
  for (int i = 0; i < 2; ++i) {
    if (kernel->modules[i]) cuModuleUnload(kernel->modules[i]);
  }
  if (kernel->status) cuMemFree(kernel->status);
  if (kernel->failure) cuMemFreeHost((void*)(uintptr_t)kernel->failure);
  memset(kernel, 0, sizeof *kernel);
}

/* Lets the next failure be recorded. The kernel's launches must have finished. */
static inline CUresult ruda_clear_failure(const RudaKernel* kernel) {
  const uint64_t status[2] = {0, (uintptr_t)kernel->failure};
  kernel->failure->error = 0;
  const CUresult result = cuMemcpyHtoD(kernel->status, status, sizeof status);
  /* That copy may still be on its way, and a stream that does not block would overtake it. */
  return result != CUDA_SUCCESS ? result : cuStreamSynchronize(CU_STREAM_LEGACY);
}

/* Puts the failure into words, as snprintf would. */
static inline int ruda_describe_failure(const RudaKernel* kernel, char* text, size_t size) {
  const volatile RudaFailure* failure = kernel->failure;
  if (!failure->error) return snprintf(text, size, "no check has failed");
  const RudaSite* site = kernel->description->sites;
  while (site->text && site->site != failure->site) ++site;
  char bounds[80] = "";
  if (site->is_access) {
    snprintf(bounds, sizeof bounds, " at index %lld, but its length is %llu", (long long)failure->values[0],
             (unsigned long long)failure->values[1]);
  }
  return snprintf(text, size, "%s%s (group %llu, unit %llu)", site->text ? site->text : "a check failed", bounds,
                  (unsigned long long)failure->group, (unsigned long long)failure->unit);
}

/* The rest serves the functions of each kernel, below. */

static inline CUresult ruda_detail_load_code(RudaKernel* kernel, int which, int most_shared) {
  const RudaDescription* description = kernel->description;
  CUresult result = cuModuleLoadData(&kernel->modules[which], kernel->image->code[which]);
  if (result) return result;
  result = cuModuleGetFunction(&kernel->functions[which], kernel->modules[which], description->entry);
  if (result || !(description->takes_shared || description->shared_bytes)) return result;
  return cuFuncSetAttribute(kernel->functions[which], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                            description->takes_shared ? most_shared : (int)description->shared_bytes);
}

static inline CUresult ruda_detail_load(RudaKernel* kernel, const RudaDescription* description) {
  memset(kernel, 0, sizeof *kernel);
  kernel->description = description;
  CUdevice device = 0;
  int major = 0, minor = 0, most_shared = 0;
  CUresult result = cuCtxGetDevice(&device);
  if (!result) result = cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  if (!result) result = cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  if (!result)
    result = cuDeviceGetAttribute(&most_shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
  const uint32_t sm = (uint32_t)(10 * major + minor);
  for (const RudaImage* image = description->images; image->sm; ++image) { /* from the oldest on */
    if (image->is_specific ? image->sm == sm : image->sm <= sm && (image->is_ptx || image->sm / 10 == sm / 10))
      kernel->image = image;
  }
  if (!result && !kernel->image) result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  for (int i = 0; i < 2 && !result && kernel->image->code[i]; ++i)
    result = ruda_detail_load_code(kernel, i, most_shared);
  void* failure = 0;
  if (!result) result = cuMemHostAlloc(&failure, sizeof(RudaFailure), CU_MEMHOSTALLOC_DEVICEMAP);
  kernel->failure = (RudaFailure*)failure;
  if (!result) result = cuMemAlloc(&kernel->status, 16);
  if (!result) result = ruda_clear_failure(kernel);
  if (result) ruda_unload(kernel);
  return result;
}

/* The bytes that an array or a view reaches, and whether the faster code may have it. */
static inline int ruda_detail_inspect(const RudaParameter* parameter, const uint64_t* words, uint64_t reach[2]) {
  const uint64_t small = (uint64_t)1 << 30;
  const uint32_t rank = parameter->rank;
  uint64_t before = 0, after = 1;
  int is_typical = words[0] % 16 == 0, is_empty = 0;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const uint64_t extent = words[1 + axis];
    const uint64_t stride = parameter->kind == ruda_kind_view ? words[1 + rank + axis] : 1;
    is_empty |= extent == 0;
    is_typical &= extent < small && stride + small < 2 * small;
    is_typical &= axis + 1 == rank ? stride == 1 : stride * parameter->bytes % 16 == 0;
    *((int64_t)stride < 0 ? &before : &after) += (extent - 1) * stride;
  }
  reach[0] = is_empty ? 0 : words[0] + before * parameter->bytes;
  reach[1] = is_empty ? 0 : words[0] + after * parameter->bytes;
  return is_typical && (is_empty || after - before < small);
}

static inline int ruda_detail_is_typical(const RudaDescription* description, const uint64_t* arguments) {
  for (const RudaParameter* one = description->parameters; one->bytes; ++one) {
    uint64_t reach[2], other_reach[2];
    if (one->kind == ruda_kind_count && arguments[one->offset / 8] >> 30) return 0;
    if (one->kind < ruda_kind_array) continue;
    if (!ruda_detail_inspect(one, arguments + one->offset / 8, reach)) return 0;
    for (const RudaParameter* other = description->parameters; other != one; ++other) {
      if (!one->is_accessed || !other->is_accessed || !(one->is_written || other->is_written)) continue;
      if (other->kind < ruda_kind_array) continue;
      ruda_detail_inspect(other, arguments + other->offset / 8, other_reach);
      if (reach[0] < other_reach[1] && other_reach[0] < reach[1]) return 0;
    }
  }
  return 1;
}

#if CUDA_VERSION >= 12000
typedef CUtensorMap RudaEncodedMap;
#define RUDA_DETAIL_MAP_TYPE(name) CU_TENSOR_MAP_DATA_TYPE_##name

static inline CUresult ruda_detail_encode(RudaEncodedMap* encoded, const RudaMap* map, const RudaParameter* view,
                                          const uint64_t* words) {
  cuuint64_t extents[5] = {0}, strides[6] = {0};
  cuuint32_t box[5] = {0};
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  for (uint32_t i = 0, axis = view->rank - 1; i < view->rank; ++i, --axis) {
    extents[i] = words[1 + axis];
    strides[i] = view->bytes * (extents[i] != 1 ? words[1 + view->rank + axis] : i == 0 ? 1 : 16);
    box[i] = map->box[axis];
    if (extents[i] > ((uint64_t)1 << 31) - 1024) return CUDA_ERROR_INVALID_VALUE;
  }
  if (strides[0] != view->bytes || (map->is_stored && extents[0] * view->bytes % 16)) return CUDA_ERROR_INVALID_VALUE;
  return cuTensorMapEncodeTiled(encoded, (CUtensorMapDataType)map->type, view->rank, (void*)(uintptr_t)words[0],
                                extents, strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                (CUtensorMapSwizzle)map->swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}
#else
typedef char RudaEncodedMap;
#define RUDA_DETAIL_MAP_TYPE(name) 0
#define ruda_detail_encode(...) CUDA_ERROR_NOT_SUPPORTED
#endif

/* `pointers` and `maps` have room for all that the kernel takes. */
static inline CUresult ruda_detail_launch(const RudaKernel* kernel, const RudaDescription* description,
                                          RudaLaunch launch, uint64_t* arguments, void** pointers,
                                          RudaEncodedMap* maps) {
  const uint32_t* grid = launch.grid;
  const uint32_t* block = launch.block;
  if (kernel->description != description) return CUDA_ERROR_INVALID_HANDLE;
  if ((description->block[0] && memcmp(block, description->block, sizeof description->block)) ||
      (description->needs_flat_grid && (grid[1] > 1 || grid[2] > 1)) ||
      launch.shared_bytes > (description->takes_shared ? 1U << 30 : 0))
    return CUDA_ERROR_INVALID_VALUE;
  if (!grid[0] || !grid[1] || !grid[2]) return CUDA_SUCCESS;

  void** next = pointers;
  for (const RudaParameter* one = description->parameters; one->bytes; ++one) {
    const uint32_t words = one->kind == ruda_kind_view ? 1 + 2 * one->rank : one->kind == ruda_kind_array ? 2 : 1;
    if (words > 1 && arguments[one->offset / 8] % one->alignment) return CUDA_ERROR_INVALID_VALUE;
    for (uint32_t i = 0; i < words; ++i) *next++ = (char*)arguments + one->offset + 8 * i;
  }
  uint64_t* status = arguments + description->status_offset / 8;
  status[0] = kernel->status;
  status[1] = 1; /* what a failure's `error` becomes */
  *next++ = status;
  *next++ = status + 1;
  for (const RudaMap* map = description->maps; kernel->image->takes_maps && map->box[0]; ++map) {
    const RudaParameter* view = description->parameters + map->parameter;
    const CUresult result = ruda_detail_encode(maps, map, view, arguments + view->offset / 8);
    if (result) return result;
    *next++ = maps++;
  }

  const double units = (double)grid[0] * grid[1] * grid[2] * block[0] * block[1] * block[2];
  const int which = kernel->functions[1] && units < (1 << 30) && ruda_detail_is_typical(description, arguments);
  const unsigned shared = description->shared_bytes + (unsigned)launch.shared_bytes;
  if (description->syncs_grid) {
    return cuLaunchCooperativeKernel(kernel->functions[which], grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                     shared, launch.stream, pointers);
  }
  return cuLaunchKernel(kernel->functions[which], grid[0], grid[1], grid[2], block[0], block[1], block[2], shared,
                        launch.stream, pointers, 0);
}

#endif
