# A user's project with kernels that nvcc compiles.
cmake_minimum_required(VERSION 3.25)
project(launchers CXX)

find_package(ruda REQUIRED)
add_executable(launchers main.cpp)
target_link_libraries(launchers PRIVATE ruda::ruda)
ruda_add_launchers(launchers SOURCES blend.cu ARCHITECTURES 75 90)
