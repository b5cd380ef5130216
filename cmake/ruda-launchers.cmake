# ruda_add_launchers(<target> SOURCES <file.cu>... [ARCHITECTURES <90>...] [OPTIONS <flag for nvcc>...])
#
# Compiles launchers of <ruda/launcher.h> with nvcc, and links them and the CUDA runtime into the target. They get its
# include folders and definitions. Each architecture gets machine code and PTX. The default is nvcc's.
function(ruda_add_launchers target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;ARCHITECTURES;OPTIONS")
  if(NOT given_SOURCES OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: ruda_add_launchers(<target> SOURCES ... [ARCHITECTURES ...] [OPTIONS ...])")
  endif()
  # nvcc is called directly, because enabling CMake's CUDA language needs a CMake as new as the toolkit.
  find_package(CUDAToolkit REQUIRED)
  set(flags -std=c++17 -O2 -Xcompiler -fPIC ${given_OPTIONS})
  foreach(sm IN LISTS given_ARCHITECTURES)
    list(APPEND flags -gencode=arch=compute_${sm},code=sm_${sm} -gencode=arch=compute_${sm},code=compute_${sm})
  endforeach()
  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")

  foreach(source IN LISTS given_SOURCES)
    get_filename_component(path ${source} ABSOLUTE)
    get_filename_component(name ${source} NAME)
    string(MD5 unique "${target} ${path}")
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.${unique}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${path} DEPFILE ${object}.d VERBATIM COMMAND_EXPAND_LISTS
      COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>"
              "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>" -MD -MF ${object}.d -c ${path} -o ${object})
    target_sources(${target} PRIVATE ${object})
  endforeach()
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
endfunction()
