# stb's image decoders, as the target ruda_stb. Where they are not installed, as with conda, this fetches the release that
# Debian 12 has.

find_path(RUDA_STB_HEADERS stb_image_resize.h PATH_SUFFIXES stb)
if(NOT RUDA_STB_HEADERS)
  include(FetchContent)
  set(stb_archive debian/pool/main/libs/libstb/libstb_0.0~git20220908.8b5f1f3+ds.orig.tar.xz)
  FetchContent_Declare(ruda_stb URL http://deb.debian.org/${stb_archive} http://archive.debian.org/${stb_archive}
                       URL_HASH SHA256=6949c8ff9f86d982cff1b384f1301a731cbaf3b3fa4d1728c7b48a02386d31d8)
  FetchContent_MakeAvailable(ruda_stb)
  set(RUDA_STB_HEADERS ${ruda_stb_SOURCE_DIR})
endif()

set(stb_sources)
foreach(part image image_resize image_write)
  string(TOUPPER ${part} macro)
  file(CONFIGURE OUTPUT stb/${part}.c CONTENT "#define STB_${macro}_IMPLEMENTATION\n#include <stb_${part}.h>\n")
  list(APPEND stb_sources ${PROJECT_BINARY_DIR}/stb/${part}.c)
endforeach()
add_library(ruda_stb STATIC ${stb_sources})
target_include_directories(ruda_stb SYSTEM PUBLIC ${RUDA_STB_HEADERS})
target_compile_definitions(ruda_stb PRIVATE STBI_ONLY_PNG STBI_ONLY_JPEG STBI_ONLY_BMP)
target_compile_options(ruda_stb PRIVATE -w -fwrapv -fno-sanitize=undefined)
