#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where omprtl is installed>
#   cmake --build build && ctest --test-dir build --verbose
#
# The test simulates a gfx90a. For a real card add -DOMPRTL_GPU_TARGETS=<its processor>, and run build/saxpy.
cmake_minimum_required(VERSION 3.21)
project(saxpy C)
find_package(omprtl_amdgpu CONFIG REQUIRED)

omprtl_add_code_object(saxpy_kernel SOURCE saxpy.c)

add_executable(saxpy main.c)
target_link_libraries(saxpy PRIVATE omprtl::amdgpu)
target_compile_definitions(saxpy PRIVATE "SAXPY_CODE_OBJECT=\"$<TARGET_PROPERTY:saxpy_kernel,CODE_OBJECT>\"")
add_dependencies(saxpy saxpy_kernel)

enable_testing()
omprtl_add_test(NAME saxpy COMMAND saxpy)
