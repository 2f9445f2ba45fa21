# Two Open MPI ranks on one machine, each with a GPU of its own. Build it as ../openmp.
cmake_minimum_required(VERSION 3.21)
project(halo C)

find_package(omprtl_amdgpu 0.1 CONFIG REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(halo halo.c)
omprtl_target_offload(halo GPUS gfx90a gfx1100)
target_link_libraries(halo PRIVATE MPI::MPI_C)

enable_testing()
omprtl_add_test(NAME halo GPUS gfx90a gfx1100
  COMMAND "${MPIEXEC_EXECUTABLE}" --oversubscribe -n 2 "${PROJECT_SOURCE_DIR}/one-gpu-per-rank" $<TARGET_FILE:halo>)
