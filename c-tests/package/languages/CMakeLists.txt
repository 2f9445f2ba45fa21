# omprtl_target_offload on C++, on device code in a static library, and on Fortran.
cmake_minimum_required(VERSION 3.24)
project(languages C CXX)
find_package(omprtl_amdgpu CONFIG REQUIRED)
enable_testing()

add_library(kernels STATIC kernels.c)
omprtl_target_offload(kernels GPUS "GFX90A, gfx1100")
add_executable(main main.cpp)
omprtl_target_offload(main GPUS gfx90a gfx1100)
target_link_libraries(main PRIVATE kernels)
omprtl_add_test(NAME main COMMAND main GPUS gfx1100)
set_tests_properties(main PROPERTIES PASS_REGULAR_EXPRESSION "C\\+\\+ on the GPU: 1\nC on the GPU: 1")

# Debian's ROCr is too old for clang 22's code objects.
if(CMAKE_C_COMPILER_VERSION VERSION_LESS 20)
  omprtl_add_test(NAME on_rocm COMMAND sh -c "test -n \"$LD_PRELOAD\" && ./main" ROCM)
endif()
omprtl_add_test(NAME no_kernel COMMAND true)
set_tests_properties(no_kernel PROPERTIES WILL_FAIL ON)
omprtl_add_test(NAME no_kernel_allowed COMMAND true CHECK ALLOW_NO_KERNEL)

if(FORTRAN_SOURCE)
  enable_language(Fortran)
  add_executable(fortran "${FORTRAN_SOURCE}")
  omprtl_target_offload(fortran)
  omprtl_add_test(NAME fortran COMMAND fortran)
endif()
