find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ruda_cli ${sources})
set_target_properties(ruda_cli PROPERTIES OUTPUT_NAME ruda)
target_include_directories(ruda_cli PRIVATE .)
target_link_libraries(ruda_cli PRIVATE ruda::ruda ruda_format CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# The library does the work, so optimising the command would only slow the build.
target_compile_options(ruda_cli PRIVATE -O0)
target_precompile_headers(ruda_cli PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp <filesystem> <iostream>
                          <nlohmann/json.hpp>)
# But a timeline can have millions of lines.
set_source_files_properties(profile/timeline.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# `ruda export` copies these into the headers that it writes.
set(exported_headers ${PROJECT_SOURCE_DIR}/runtime/include/ruda/launcher.h export/support.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${exported_headers})
foreach(header IN LISTS exported_headers)
  get_filename_component(stem ${header} NAME_WE)
  file(READ ${header} ${stem}_text)
endforeach()
configure_file(export/embedded.hpp.in export/embedded.hpp @ONLY)
target_include_directories(ruda_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The command compiles users' files, so it must find the headers: beside it once installed, and through a list here.
file(RELATIVE_PATH bin_to_include ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
target_compile_definitions(ruda_cli PRIVATE RUDA_BIN_TO_INCLUDE="${bin_to_include}")
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/include-folders.txt
     CONTENT "$<JOIN:$<TARGET_PROPERTY:ruda,INTERFACE_INCLUDE_DIRECTORIES>,\n>\n")

install(TARGETS ruda_cli COMPONENT cli)
