# Tests of an installed omprtl. scripts/test configures and runs them.
cmake_minimum_required(VERSION 3.21)
project(omprtl_tests C CXX)

find_package(omprtl_amdgpu CONFIG REQUIRED)
enable_testing()

set(OMPRTL_SOURCE_DIR "${PROJECT_SOURCE_DIR}/..")
cmake_path(NORMAL_PATH OMPRTL_SOURCE_DIR)
set(OMPRTL_TOOLCHAIN "$ENV{OMPRTL_TOOLCHAIN}" CACHE PATH "Made by scripts/lib/toolchain.sh")
if(NOT EXISTS "${OMPRTL_TOOLCHAIN}/llvm-19")
  message(FATAL_ERROR "No LLVM runtimes in OMPRTL_TOOLCHAIN ('${OMPRTL_TOOLCHAIN}'). Run scripts/test, which unpacks them.")
endif()
option(OMPRTL_FULL_MATRIX "Run every OpenMP program in every configuration" OFF)
set(OMPRTL_REAL_GPUS "" CACHE STRING "The processor of each of this machine's GPUs, to test on them too")

include(functions.cmake)
include(rocm/rocr.cmake)
add_subdirectory(openmp)
add_subdirectory(package)
add_subdirectory(conformance)
add_subdirectory(runtime)
add_subdirectory(plugin)
add_subdirectory(rocm)
