# Two Open MPI ranks on one machine, each with a GPU of its own. Build it as ../openmp.
cmake_minimum_required(VERSION 3.21)
project(halo C)

find_package(omprtl_amdgpu 0.1 CONFIG REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

enable_testing()
foreach(program halo halo_gpu_aware)
  add_executable(${program} halo.c)
  omprtl_target_offload(${program} GPUS gfx90a gfx1100)
  target_link_libraries(${program} PRIVATE MPI::MPI_C)
  omprtl_add_test(NAME ${program} GPUS gfx90a gfx1100
    COMMAND "${MPIEXEC_EXECUTABLE}" --oversubscribe -n 2 "${PROJECT_SOURCE_DIR}/one-gpu-per-rank" $<TARGET_FILE:${program}>)
endforeach()

# This one sends device buffers. Any MPI can do so if the CPU reaches the GPU's memory.
target_compile_definitions(halo_gpu_aware PRIVATE GPU_AWARE_MPI)
set_property(TEST halo_gpu_aware APPEND PROPERTY ENVIRONMENT OMPRTL_SIM_BAR=large)
