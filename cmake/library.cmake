# The one shared library, and the function through which each layer adds to it.

find_package(Threads REQUIRED)

add_library(ruda SHARED)
add_library(ruda::ruda ALIAS ruda)
set_target_properties(ruda PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                      LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_compile_features(ruda PUBLIC cxx_std_20)
target_link_libraries(ruda PRIVATE ruda_format Threads::Threads ${CMAKE_DL_LIBS})
# The build id is part of every cache key.
target_link_options(ruda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:--as-needed LINKER:--build-id LINKER:-Bsymbolic-functions)
if(NOT RUDA_SANITIZE)
  target_link_options(ruda PRIVATE LINKER:--no-undefined)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(RUDA_GENERATED_INCLUDE ${PROJECT_BINARY_DIR}/include)
configure_file(${CMAKE_CURRENT_LIST_DIR}/version.hpp.in ${RUDA_GENERATED_INCLUDE}/ruda/version.hpp)
target_include_directories(ruda PUBLIC $<BUILD_INTERFACE:${RUDA_GENERATED_INCLUDE}>)
install(DIRECTORY ${RUDA_GENERATED_INCLUDE}/ TYPE INCLUDE)

# Compiles the given sources into the library. Targets with the same `flavour` share a precompiled header.
function(ruda_add_objects target flavour)
  add_library(${target} OBJECT ${ARGN})
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
  target_link_libraries(${target} PRIVATE ruda_format)
  if(flavour STREQUAL "tracing")
    # The linker keeps the first copy of an inline function, so the unoptimised ones come last.
    cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]]
                                             CALL target_sources ruda PRIVATE $<TARGET_OBJECTS:${target}>)")
  else()
    target_sources(ruda PRIVATE $<TARGET_OBJECTS:${target}>)
  endif()
  get_property(owner GLOBAL PROPERTY RUDA_PRECOMPILED_${flavour})
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  elseif(NOT flavour STREQUAL "none")
    target_precompile_headers(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/precompiled.hpp)
    set_property(GLOBAL PROPERTY RUDA_PRECOMPILED_${flavour} ${target})
  endif()
endfunction()

# Makes the target ruda_<name> from the current folder's src/ and include/, or from a folder of `SOURCES` that has no
# public headers. It sees only the layers that it `USES`.
function(ruda_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "FLAVOUR;SOURCES" USES)
  if(NOT layer_FLAVOUR)
    set(layer_FLAVOUR plain)
  endif()
  set(folder src)
  if(layer_SOURCES)
    set(folder ${layer_SOURCES})
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /src/support/)
  set(kernels ${sources})
  set(is_tracing "^$")
  if(layer_FLAVOUR STREQUAL "library")
    set(is_tracing "_kernel\\.cpp$")
  endif()
  list(FILTER kernels INCLUDE REGEX ${is_tracing})
  list(FILTER sources EXCLUDE REGEX ${is_tracing})

  ruda_add_objects(ruda_${name} ${layer_FLAVOUR} ${sources})
  target_include_directories(ruda_${name} PRIVATE ${folder})
  target_link_libraries(ruda_${name} PUBLIC ${layer_USES})
  # Tracing code runs once, so optimising it only slows the build. In libraries it lives in files named *_kernel.cpp.
  if(kernels)
    ruda_add_objects(ruda_${name}_kernels tracing ${kernels})
    target_include_directories(ruda_${name}_kernels PRIVATE ${folder})
    target_link_libraries(ruda_${name}_kernels PRIVATE ruda_${name})
    target_compile_options(ruda_${name}_kernels PRIVATE -O0)
  endif()
  if(NOT layer_SOURCES)
    target_include_directories(ruda_${name} PUBLIC include)
    target_include_directories(ruda PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()
