# What the libraries share among themselves, as "common/....hpp".
file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(ruda_common OBJECT ${sources})
set_source_files_properties(common/finish_kernel.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_include_directories(ruda_common PUBLIC . ${RUDA_GENERATED_INCLUDE})
target_link_libraries(ruda_common PUBLIC ruda_dsl ruda_format)
target_sources(ruda PRIVATE $<TARGET_OBJECTS:ruda_common>)

# Tracing code runs once, so optimising it only slows the build. It lives in files named *_kernel.cpp.
function(ruda_add_library name)
  ruda_add_layer(${name} USES ruda_common ${ARGN})
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/*_kernel.cpp)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

add_subdirectory(rublas)
add_subdirectory(ruprim)
add_subdirectory(rurand)
add_subdirectory(rudnn)
add_subdirectory(rufft)
add_subdirectory(rusparse)
