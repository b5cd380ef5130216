# What building needs, for a Linux that is not Debian 12, or without root. docs/building.md has the commands.
name: ruda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - catch2 2.13.*
  - cli11 2.*
  - cmake >=3.25
  - conda-gcc-specs  # The compiler then finds the environment's headers and libraries.
  - dlpack
  - fmt 9.*
  - gcc 12.*
  - gxx 12.*
  - icu
  - libboost-devel
  - libiconv
  - lld 22.*
  - llvmdev 22.*
  - ninja
  - nlohmann_json
  - spdlog
  - xxhash
  - zlib
  - zstd
