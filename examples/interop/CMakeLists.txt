# OpenMP and HIP on the same buffers and one stream. Build it as ../hip, with libomp-16-dev too.
cmake_minimum_required(VERSION 3.21)
project(pipeline CXX)

find_package(omprtl_amdgpu 0.1 CONFIG REQUIRED)
find_library(HIP_LIBRARY amdhip64 HINTS /opt/rocm/lib REQUIRED)
find_path(HIP_ROOT include/hip/hip_runtime.h HINTS /opt/rocm PATHS /usr REQUIRED)
find_path(HIP_BITCODE ockl.bc HINTS "${HIP_ROOT}" "${HIP_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}"
  PATH_SUFFIXES amdgcn/bitcode REQUIRED)

# clang compiles a file for HIP or for OpenMP offload, but not for both.
add_library(reverse STATIC reverse.cpp)
target_compile_options(reverse PRIVATE -x hip --offload-arch=gfx90a
  "--rocm-path=${HIP_ROOT}" "--rocm-device-lib-path=${HIP_BITCODE}")
target_link_libraries(reverse PRIVATE "${HIP_LIBRARY}")

add_executable(pipeline pipeline.cpp)
omprtl_target_offload(pipeline GPUS gfx90a)
target_link_libraries(pipeline PRIVATE reverse)

enable_testing()
omprtl_add_test(NAME pipeline COMMAND pipeline GPUS gfx90a)
