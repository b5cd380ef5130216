#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of the CUDA driver's interface that ruda uses, declared here so that building needs no toolkit. A test holds
// these declarations against cuda.h.
namespace ruda::detail::cuda {

using Result = int;
using DeviceHandle = int;
using Address = unsigned long long;  // NOLINT(google-runtime-int): the driver's own type
using Context = struct ContextTag*;
using Stream = struct StreamTag*;
using Event = struct EventTag*;
using Module = struct ModuleTag*;
using Function = struct FunctionTag*;
using Graph = struct GraphTag*;
using GraphExec = struct GraphExecTag*;
using GraphNode = struct GraphNodeTag*;
using UserObject = struct UserObjectTag*;
using LinkState = struct LinkStateTag*;

struct GraphEdge;

/// The driver's descriptor of a tensor map.
struct alignas(128) TensorMap {
  std::array<std::uint64_t, 16> words;
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> groups;
  std::array<unsigned, 3> units;
  unsigned shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// X(our name, the driver's name, value)
#define RUDA_CUDA_CONSTANTS(X)                                                          \
  X(success, CUDA_SUCCESS, 0)                                                           \
  X(error_invalid_value, CUDA_ERROR_INVALID_VALUE, 1)                                   \
  X(error_out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                   \
  X(error_not_found, CUDA_ERROR_NOT_FOUND, 500)                                         \
  X(error_not_ready, CUDA_ERROR_NOT_READY, 600)                                         \
  X(attribute_max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                \
  X(attribute_multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)            \
  X(attribute_l2_cache_size, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                     \
  X(attribute_resident_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
  X(attribute_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                  \
  X(attribute_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                  \
  X(attribute_max_shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)    \
  X(function_max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                   \
  X(function_static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                     \
  X(function_constant, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, 2)                           \
  X(function_local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                              \
  X(function_registers, CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                  \
  X(function_ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION, 5)                             \
  X(function_binary_version, CU_FUNC_ATTRIBUTE_BINARY_VERSION, 6)                       \
  X(function_cache_mode, CU_FUNC_ATTRIBUTE_CACHE_MODE_CA, 7)                            \
  X(function_max_dynamic_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)    \
  X(function_carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)           \
  X(pointer_memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                           \
  X(pointer_on_device, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                          \
  X(pointer_is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                             \
  X(pointer_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                            \
  X(pointer_range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                     \
  X(pointer_range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                            \
  X(memory_type_host, CU_MEMORYTYPE_HOST, 1)                                            \
  X(jit_info_log, CU_JIT_INFO_LOG_BUFFER, 3)                                            \
  X(jit_info_log_size, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, 4)                            \
  X(jit_error_log, CU_JIT_ERROR_LOG_BUFFER, 5)                                          \
  X(jit_error_log_size, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                          \
  X(jit_line_info, CU_JIT_GENERATE_LINE_INFO, 13)                                       \
  X(jit_input_ptx, CU_JIT_INPUT_PTX, 1)                                                 \
  X(stream_non_blocking, CU_STREAM_NON_BLOCKING, 1)                                     \
  X(capture_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                 \
  X(capture_none, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                     \
  X(capture_active, CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                 \
  X(user_object_no_sync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                          \
  X(user_object_move, CU_GRAPH_USER_OBJECT_MOVE, 1)                                     \
  X(host_alloc_portable, CU_MEMHOSTALLOC_PORTABLE, 1)                                   \
  X(host_alloc_mapped, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                    \
  X(launch_cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                 \
  X(launch_cooperatively, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                           \
  X(launch_overlapping, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)       \
  X(map_u8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                           \
  X(map_u16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                         \
  X(map_u32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                         \
  X(map_i32, CU_TENSOR_MAP_DATA_TYPE_INT32, 3)                                          \
  X(map_u64, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                         \
  X(map_i64, CU_TENSOR_MAP_DATA_TYPE_INT64, 5)                                          \
  X(map_f16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                        \
  X(map_f32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                        \
  X(map_bf16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                      \
  X(map_not_interleaved, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                              \
  X(map_swizzle_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                     \
  X(map_promote_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                             \
  X(map_fill_zero, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                                \
  X(launch_param_pointer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                     \
  X(launch_param_size, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)

// X(our name, the exact symbol, parameter types...). Each returns a Result.
#define RUDA_CUDA_FUNCTIONS(X)                                                                                       \
  X(init, cuInit, unsigned)                                                                                          \
  X(driver_version, cuDriverGetVersion, int*)                                                                        \
  X(error_name, cuGetErrorName, Result, const char**)                                                                \
  X(error_text, cuGetErrorString, Result, const char**)                                                              \
  X(device_count, cuDeviceGetCount, int*)                                                                            \
  X(device_get, cuDeviceGet, DeviceHandle*, int)                                                                     \
  X(device_name, cuDeviceGetName, char*, int, DeviceHandle)                                                          \
  X(device_attribute, cuDeviceGetAttribute, int*, int, DeviceHandle)                                                 \
  X(device_memory, cuDeviceTotalMem_v2, std::size_t*, DeviceHandle)                                                  \
  X(context_retain, cuDevicePrimaryCtxRetain, Context*, DeviceHandle)                                                \
  X(context_release, cuDevicePrimaryCtxRelease_v2, DeviceHandle)                                                     \
  X(context_get, cuCtxGetCurrent, Context*)                                                                          \
  X(context_set, cuCtxSetCurrent, Context)                                                                           \
  X(memory_info, cuMemGetInfo_v2, std::size_t*, std::size_t*)                                                        \
  X(memory_allocate, cuMemAlloc_v2, Address*, std::size_t)                                                           \
  X(memory_free, cuMemFree_v2, Address)                                                                              \
  X(host_allocate, cuMemHostAlloc, void**, std::size_t, unsigned)                                                    \
  X(host_free, cuMemFreeHost, void*)                                                                                 \
  X(pointer_attributes, cuPointerGetAttributes, unsigned, int*, void**, Address)                                     \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, void*, Address, std::size_t, Stream)                                         \
  X(copy, cuMemcpyAsync, Address, Address, std::size_t, Stream)                                                      \
  X(fill, cuMemsetD8Async, Address, unsigned char, std::size_t, Stream)                                              \
  X(stream_create, cuStreamCreate, Stream*, unsigned)                                                                \
  X(stream_destroy, cuStreamDestroy_v2, Stream)                                                                      \
  X(stream_synchronize, cuStreamSynchronize, Stream)                                                                 \
  X(stream_query, cuStreamQuery, Stream)                                                                             \
  X(stream_context, cuStreamGetCtx, Stream, Context*)                                                                \
  X(stream_wait, cuStreamWaitEvent, Stream, Event, unsigned)                                                         \
  X(capture_begin, cuStreamBeginCapture_v2, Stream, int)                                                             \
  X(capture_end, cuStreamEndCapture, Stream, Graph*)                                                                 \
  X(graph_destroy, cuGraphDestroy, Graph)                                                                            \
  X(graph_instantiate, cuGraphInstantiateWithFlags, GraphExec*, Graph, unsigned long long)                           \
  X(graph_launch, cuGraphLaunch, GraphExec, Stream)                                                                  \
  X(graph_exec_destroy, cuGraphExecDestroy, GraphExec)                                                               \
  X(event_create, cuEventCreate, Event*, unsigned)                                                                   \
  X(event_destroy, cuEventDestroy_v2, Event)                                                                         \
  X(event_record, cuEventRecord, Event, Stream)                                                                      \
  X(event_query, cuEventQuery, Event)                                                                                \
  X(event_synchronize, cuEventSynchronize, Event)                                                                    \
  X(event_elapsed, cuEventElapsedTime, float*, Event, Event)                                                         \
  X(link_create, cuLinkCreate_v2, unsigned, int*, void**, LinkState*)                                                \
  X(link_add, cuLinkAddData_v2, LinkState, int, void*, std::size_t, const char*, unsigned, int*, void**)             \
  X(link_complete, cuLinkComplete, LinkState, void**, std::size_t*)                                                  \
  X(link_destroy, cuLinkDestroy, LinkState)                                                                          \
  X(module_load, cuModuleLoadData, Module*, const void*)                                                             \
  X(module_load_with, cuModuleLoadDataEx, Module*, const void*, unsigned, int*, void**)                              \
  X(module_unload, cuModuleUnload, Module)                                                                           \
  X(module_function, cuModuleGetFunction, Function*, Module, const char*)                                            \
  X(function_get, cuFuncGetAttribute, int*, int, Function)                                                           \
  X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, Function, int, std::size_t)                        \
  X(best_block_size, cuOccupancyMaxPotentialBlockSize, int*, int*, Function, std::size_t (*)(int), std::size_t, int) \
  X(function_set, cuFuncSetAttribute, Function, int, int)                                                            \
  X(launch_cooperative, cuLaunchCooperativeKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned,       \
    unsigned, unsigned, Stream, void**)                                                                              \
  X(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,  \
    void**, void**)

// With an older driver these are null. The first three came by CUDA 12.0, as did the features that need them. The
// others came by 12.4, and only outside modules and other libraries' captures need them.
#define RUDA_CUDA_NEWER_FUNCTIONS(X)                                                                  \
  X(launch_with, cuLaunchKernelEx, const LaunchConfig*, Function, void**, void**)                     \
  X(cluster_occupancy, cuOccupancyMaxActiveClusters, int*, Function, const LaunchConfig*)             \
  X(encode_map, cuTensorMapEncodeTiled, TensorMap*, int, std::uint32_t, void*, const std::uint64_t*,  \
    const std::uint64_t*, const std::uint32_t*, const std::uint32_t*, int, int, int, int)             \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                                   \
  X(capture_info, cuStreamGetCaptureInfo_v3, Stream, int*, std::uint64_t*, Graph*, const GraphNode**, \
    const GraphEdge**, std::size_t*)                                                                  \
  X(user_object_create, cuUserObjectCreate, UserObject*, void*, void (*)(void*), unsigned, unsigned)  \
  X(graph_retain, cuGraphRetainUserObject, Graph, UserObject, unsigned, unsigned)                     \
  X(module_function_count, cuModuleGetFunctionCount, unsigned*, Module)                               \
  X(module_functions, cuModuleEnumerateFunctions, Function*, unsigned, Module)                        \
  X(function_name, cuFuncGetName, const char**, Function)                                             \
  X(function_parameter, cuFuncGetParamInfo, Function, std::size_t, std::size_t*, std::size_t*)

#define RUDA_CONSTANT(name, theirs, value) inline constexpr int name = value;
RUDA_CUDA_CONSTANTS(RUDA_CONSTANT)
#undef RUDA_CONSTANT

struct Api {
#define RUDA_FUNCTION(name, symbol, ...) Result (*name)(__VA_ARGS__);  // NOLINT(bugprone-macro-parentheses)
  RUDA_CUDA_FUNCTIONS(RUDA_FUNCTION)
  RUDA_CUDA_NEWER_FUNCTIONS(RUDA_FUNCTION)
#undef RUDA_FUNCTION
};

}  // namespace ruda::detail::cuda
