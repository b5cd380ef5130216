# How every target of the project is compiled, and where it goes.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "Flags for release builds" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the layout of an installation, and both can be moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(RELATIVE_PATH RUDA_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${RUDA_BIN_TO_LIB}")

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow>")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${RUDA_WERROR})

if(RUDA_SANITIZE)
  add_compile_options(-fsanitize=${RUDA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  # That check reads the bytes before a function, which those of the CPU device's kernels do not have.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${RUDA_SANITIZE})
endif()

find_program(RUDA_CCACHE ccache)
if(RUDA_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${RUDA_CCACHE})
endif()

# lld links LLVM's archives in a second, where the default linker takes ten.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld RUDA_HAS_LLD)
if(RUDA_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()
