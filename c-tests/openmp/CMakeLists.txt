# Every program here, on the matrix of compilers, GPUs and runtimes in matrix.cmake.
include(matrix.cmake)

# These need nothing special.
foreach(source
    saxpy.c matmul.c mandelbrot.c jacobi.c arithmetic.c libm.c atomics.c
    reduction_operators.c reduction_many_teams.c reduction_declared.c
    generic_mode.c geometry.c schedules.c synchronisation.c team_memory.c dynamic_team_memory.c
    recursion.c private_arrays.c globals.c link.c constructors.cpp lambdas.cpp
    large_copies.c map_counts.c map_hold.c map_members.c map_pointers.c mappers.c
    update_strided.c device_pointers.c target_memory.c
    conditional.c nowait.c host_threads.c)
  matrix(${source})
endforeach()

matrix(two_devices.c DEVICE_COUNT 2)
# libomptarget 18 does not see clang 19's `requires`.
matrix(unified_memory.c XNACK EXCEPT plugin18)
# LLVM frees its buffer of small firstprivate values before a delayed copy has read it.
matrix(firstprivate.c EXCEPT /llvm)
# LLVM 16's plugin has no shared memory.
matrix(allocators.c EXCEPT llvm16)

# LLVM 16 lacks these features.
foreach(source bare_kernel.c clock.c critical.c dynamic_schedules.c device_heap.c indirect.c interop.c target_memory_async.c)
  matrix(${source} EXCEPT "^clang16")
endforeach()

matrix(classes.cpp DEVICE_LIBRARY)
matrix(hardware_num_blocks.c DEVICE_LIBRARY EVERYWHERE "clang19.*cov")
matrix(printf.c DEVICE_LIBRARY EXCEPT "/(llvm|plugin)")
offload_program(printf_flood SOURCES printf_flood.c DEVICE_LIBRARY)
offload_test(openmp/printf_flood COMMAND printf_flood)
foreach(release 19 22)
  offload_program(failed_assertion.${release} SOURCES failed_assertion.c COMPILER clang-${release} DEVICE_LIBRARY)
  offload_test(openmp/failed_assertion/clang${release} COMMAND failed_assertion.${release} RUNTIME omprtl-${release}
    FAILS EXPECTS "failed_assertion.c:6: .*count == 99")
endforeach()

foreach(source fortran_reduction.f90 fortran_loops.f90 fortran_descriptors.f90)
  matrix(${source})
endforeach()
matrix(device_tasks.c EXCEPT "^clang16")
