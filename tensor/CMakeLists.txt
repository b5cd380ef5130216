ruda_add_library(tensor ruda_quant ruda_rublas ruda_rudnn ruda_rufft ruda_ruprim ruda_rurand ruda_rusparse)

find_package(Boost 1.74 CONFIG REQUIRED)
target_include_directories(ruda_tensor SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})

find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(ruda_tensor PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB ruda_stb)
target_link_libraries(ruda PRIVATE ruda_stb)
# Public headers describe structs and modules with Boost.Hana. An installation finds it in ruda-config.cmake.
target_include_directories(ruda SYSTEM INTERFACE $<BUILD_INTERFACE:${Boost_INCLUDE_DIRS}>)

# The C library has iconv, but where GNU's is installed, its header can come first.
find_library(RUDA_ICONV iconv)
if(RUDA_ICONV)
  target_link_libraries(ruda PRIVATE ${RUDA_ICONV})
endif()
