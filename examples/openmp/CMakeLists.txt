# CC=clang-19 cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=<omprtl's prefix>
# cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.21)
project(pi C)

find_package(omprtl_amdgpu 0.1 CONFIG REQUIRED)

# Built for the GPUs in OMPRTL_GPU_TARGETS, by default gfx90a.
add_executable(pi pi.c)
omprtl_target_offload(pi)

enable_testing()
omprtl_add_test(NAME pi COMMAND pi)
omprtl_add_test(NAME pi_checked COMMAND pi CHECK)
