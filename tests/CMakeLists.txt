find_package(Catch2 2.13 REQUIRED)

# One binary holds every test. Programs that tests compile or run on their own live in folders named `programs`.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp *_reference.cpp support/*.cpp fuzz/targets.cpp)
set(RUDA_TEST_FILTER "" CACHE STRING "Build only the test files whose paths match this regular expression")
if(RUDA_TEST_FILTER)
  list(FILTER sources INCLUDE REGEX "/tests/support/|${RUDA_TEST_FILTER}")
endif()
add_executable(ruda_tests main.cpp ${sources})
target_include_directories(ruda_tests PRIVATE .)
target_link_libraries(ruda_tests PRIVATE ruda::ruda ruda_format Catch2::Catch2 Threads::Threads)
# Tracing code runs once, so optimising it only slows the build. Host references must not be contracted into fmas.
target_compile_options(ruda_tests PRIVATE -O0 -ffp-contract=off $<$<CXX_COMPILER_ID:Clang>:-Wno-c2y-extensions>)
target_precompile_headers(ruda_tests PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp support/precompiled.hpp)
set_source_files_properties(main.cpp codegen/assembly_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set(include_folders "$<JOIN:$<TARGET_PROPERTY:ruda,INTERFACE_INCLUDE_DIRECTORIES>,:>")
set_source_files_properties(support/paths.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "RUDA_CHECKOUT=\"${PROJECT_SOURCE_DIR}\";RUDA_INCLUDE_FOLDERS=\"${include_folders}\"")

find_package(CUDAToolkit QUIET)
set_source_files_properties(runtime/cuda_api_test.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/runtime/src)
if(CUDAToolkit_FOUND)
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_headers)
  set_source_files_properties(runtime/cuda_api_test.cpp distributed/nccl_api_test.cpp
                              PROPERTIES COMPILE_OPTIONS "${cuda_headers}")
endif()

if(RUDA_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_executable(ruda_fuzz fuzz/programs/fuzzer.cpp fuzz/targets.cpp support/paths.cpp)
  target_include_directories(ruda_fuzz PRIVATE .)
  target_link_libraries(ruda_fuzz PRIVATE ruda::ruda)
  target_link_options(ruda_fuzz PRIVATE -fsanitize=fuzzer)
  # Only the parsers tell the fuzzer where an input took them, since that would slow all the tests.
  file(GLOB parsers ../ir/src/*.cpp ../runtime/src/disk_cache.cpp ../dsl/src/ptx_*.cpp ../tensor/src/store/*.cpp
                    ../tensor/src/dataset/*.cpp ../libs/rusparse/src/matrix_market.cpp)
  set_property(SOURCE ${parsers} TARGET_DIRECTORY ruda_ir ruda_runtime ruda_dsl ruda_tensor ruda_rusparse
               APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
endif()

add_test(NAME ruda_tests COMMAND ruda_tests)
