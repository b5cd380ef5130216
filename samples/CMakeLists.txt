foreach(name first_program vector_add map reduction transpose heat nbody blur overlap gemm conjugate_gradient)
  add_executable(sample_${name} ${name}.cpp)
  target_link_libraries(sample_${name} PRIVATE ruda::ruda)
  # Tracing code runs once, so optimising it only slows the build.
  target_compile_options(sample_${name} PRIVATE -O0)
endforeach()

find_path(RUDA_STB_INCLUDE stb/stb_image.h REQUIRED)
find_library(RUDA_STB_LIBRARY libstb.a REQUIRED)
add_library(sample_image STATIC support/image.cpp)
target_include_directories(sample_image SYSTEM PRIVATE ${RUDA_STB_INCLUDE})
target_link_libraries(sample_image PRIVATE ${RUDA_STB_LIBRARY})
target_link_libraries(sample_blur PRIVATE sample_image)
