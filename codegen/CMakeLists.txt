ruda_add_layer(codegen FLAVOUR none USES ruda_ir)

find_program(RUDA_LLVM_CONFIG NAMES llvm-config-22 llvm-config NAMES_PER_DIR HINTS /usr/lib/llvm-22/bin REQUIRED)

function(ruda_ask_llvm result)
  execute_process(COMMAND ${RUDA_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

ruda_ask_llvm(llvm_version --version)
if(NOT llvm_version MATCHES "^22\\.")
  message(FATAL_ERROR "ruda needs LLVM 22, but ${RUDA_LLVM_CONFIG} is ${llvm_version}. Install llvm-22-dev.")
endif()
ruda_ask_llvm(llvm_include --includedir)
ruda_ask_llvm(llvm_archives --link-static --libfiles nvptx x86 orcjit orcdebugging passes linker bitreader)
separate_arguments(llvm_archives UNIX_COMMAND "${llvm_archives}")

target_include_directories(ruda_codegen SYSTEM PRIVATE ${llvm_include})
target_precompile_headers(ruda_codegen PRIVATE src/llvm.hpp)

# Of the system libraries that llvm-config names, these components need only the two compressors.
find_package(ZLIB REQUIRED)
find_library(RUDA_ZSTD zstd REQUIRED)
target_link_libraries(ruda PRIVATE ${llvm_archives} ZLIB::ZLIB ${RUDA_ZSTD})

# An installation must still find the libraries of an environment, which the loader does not search.
cmake_path(GET RUDA_ZSTD PARENT_PATH dependencies)
if(NOT dependencies MATCHES "^(/usr)?/lib")
  set_property(TARGET ruda APPEND PROPERTY INSTALL_RPATH ${dependencies})
endif()
