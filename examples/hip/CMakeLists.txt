# CXX=clang++-16 cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=<omprtl's prefix>
# cmake --build build && ctest --test-dir build
#
# This needs HIP, but no GPU. On Debian 12: apt install clang-16 lld-16 libamdhip64-dev rocm-device-libs
cmake_minimum_required(VERSION 3.21)
project(histogram CXX)

find_package(omprtl_amdgpu 0.1 CONFIG REQUIRED)
find_library(HIP_LIBRARY amdhip64 HINTS /opt/rocm/lib REQUIRED)
find_path(HIP_ROOT include/hip/hip_runtime.h HINTS /opt/rocm PATHS /usr REQUIRED)
find_path(HIP_BITCODE ockl.bc HINTS "${HIP_ROOT}" "${HIP_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}"
  PATH_SUFFIXES amdgcn/bitcode REQUIRED)

# CMake's own HIP language would do as well, but it cannot find Debian 12's HIP.
add_executable(histogram histogram.cpp)
target_compile_options(histogram PRIVATE -x hip --offload-arch=gfx90a -g
  "--rocm-path=${HIP_ROOT}" "--rocm-device-lib-path=${HIP_BITCODE}")
target_link_libraries(histogram PRIVATE "${HIP_LIBRARY}")

# omprtl sees that the program uses HIP, and simulates the GPU beneath AMD's own runtime.
enable_testing()
omprtl_add_test(NAME histogram COMMAND histogram GPUS gfx90a)
omprtl_add_test(NAME histogram_checked COMMAND histogram GPUS gfx90a CHECK)
