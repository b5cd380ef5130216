add_executable(ruda_host_bench host/measure.cpp)
target_include_directories(ruda_host_bench PRIVATE .)
target_link_libraries(ruda_host_bench PRIVATE ruda::ruda ruda_format)

find_package(CUDAToolkit QUIET)
find_package(nlohmann_json QUIET)
set(libraries nlohmann_json::nlohmann_json CUDA::cudart CUDA::nvrtc CUDA::cuda_driver CUDA::cublas CUDA::cublasLt
              CUDA::cufft CUDA::curand CUDA::cusparse)
foreach(library IN LISTS libraries)
  if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET ${library})
    message(STATUS "Not building ruda_bench: it needs the CUDA toolkit and nlohmann-json")
    return()
  endif()
endforeach()

# CUB picks its tuning while it is compiled, and is slow to compile, so the peers are built for one GPU.
set(RUDA_BENCH_SM 90 CACHE STRING "The compute capability that the benchmarks' peers are compiled for")

# nvcc is called directly, because enabling CMake's CUDA language needs a CMake as new as the toolkit.
file(GLOB cuda_sources CONFIGURE_DEPENDS harness/*.cu peers/*.cu)
foreach(source IN LISTS cuda_sources)
  get_filename_component(name ${source} NAME)
  add_custom_command(OUTPUT ${name}.o DEPENDS ${source} DEPFILE ${name}.d VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -O2 -Xcompiler -fPIC
            -I${CMAKE_CURRENT_SOURCE_DIR} -arch=sm_${RUDA_BENCH_SM} -MD -MF ${name}.d -c ${source} -o ${name}.o)
  list(APPEND cuda_objects ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp peers/*.cpp rows/*.cpp)
add_executable(ruda_bench ${sources} ${cuda_objects})
target_include_directories(ruda_bench PRIVATE .)
target_link_libraries(ruda_bench PRIVATE ruda::ruda ruda_format ${libraries})
target_precompile_headers(ruda_bench PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp <chrono> <random>)
