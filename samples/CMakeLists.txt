foreach(name first_program vector_add map reduction transpose heat nbody blur overlap gemm conjugate_gradient)
  add_executable(sample_${name} ${name}.cpp)
  target_link_libraries(sample_${name} PRIVATE ruda::ruda)
  # Tracing code runs once, so optimising it only slows the build.
  target_compile_options(sample_${name} PRIVATE -O0)
endforeach()

add_library(sample_image STATIC support/image.cpp)
target_link_libraries(sample_image PRIVATE ruda_stb)
target_link_libraries(sample_blur PRIVATE sample_image)

# The samples in folders of their own need data or weights.
find_package(nlohmann_json 3.10 REQUIRED)
find_path(RUDA_ICU_INCLUDE unicode/uchar.h REQUIRED)
find_library(RUDA_ICU_LIBRARY NAMES libicuuc.a icuuc REQUIRED)
add_library(sample_gpt2 STATIC gpt2/files.cpp gpt2/tokeniser.cpp)
target_include_directories(sample_gpt2 SYSTEM PRIVATE ${RUDA_ICU_INCLUDE})
target_link_libraries(sample_gpt2 PUBLIC ruda::ruda PRIVATE nlohmann_json::nlohmann_json ${RUDA_ICU_LIBRARY})
set_source_files_properties(gpt2/files.cpp gpt2/generate.cpp gpt2/train.cpp fashion_mnist/train.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
foreach(name generate train)
  add_executable(sample_gpt2_${name} gpt2/${name}.cpp)
  target_link_libraries(sample_gpt2_${name} PRIVATE sample_gpt2)
endforeach()
add_executable(sample_fashion_mnist fashion_mnist/train.cpp)
target_link_libraries(sample_fashion_mnist PRIVATE ruda::ruda)

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(sample_data_parallel data_parallel.cpp)
  target_link_libraries(sample_data_parallel PRIVATE ruda::ruda MPI::MPI_C)
  target_compile_definitions(sample_data_parallel PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_compile_options(sample_data_parallel PRIVATE -O0)
endif()

add_library(sample_torch_op MODULE torch_op/kernels.cpp)
target_link_libraries(sample_torch_op PRIVATE ruda::ruda)
