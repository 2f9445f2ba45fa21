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

# LLVM 16's device runtime lacks these features.
foreach(source clock.c critical.c dynamic_schedules.c device_heap.c device_tasks.c)
  matrix(${source} EXCEPT "^clang16")
endforeach()
# The older compilers lack these.
matrix(bare_kernel.c EXCEPT "clang1[67]")
matrix(indirect.c EXCEPT "clang1[67]")
matrix(interop.c EXCEPT clang16)
matrix(target_memory_async.c EXCEPT "clang1[67]")

# What LLVM's device runtime lacks or gets wrong.
foreach(source
    classes.cpp new_and_delete.cpp printf.c streams.c heap_reuse.c critical_regions.c)
  matrix(${source} OURS_ONLY)
endforeach()
matrix(device_allocators.c OURS_ONLY EVERYWHERE "^16$")
matrix(locks.c OURS_ONLY EVERYWHERE gfx11-generic)
matrix(nested_regions.c OURS_ONLY EVERYWHERE "^16$")
matrix(lastprivate.c OURS_ONLY EVERYWHERE "^16$")
matrix(overlapping_reductions.c OURS_ONLY EVERYWHERE "^16$")
matrix(reduction_shapes.c OURS_ONLY EVERYWHERE "^19-gfx1100$")
foreach(source partial_teams.c ordered.c distribution.c task_constructs.c controls.c)
  matrix(${source} OURS_ONLY)
endforeach()
offload_program(deep_variables SOURCES deep_variables.c OUR_DEVICE_RUNTIME UNOPTIMISED DEPENDS check.h)
offload_test(openmp/deep_variables COMMAND deep_variables EXPECTS "^PASS$")
matrix(shared_variables.c OURS_ONLY EVERYWHERE O0)
matrix(hardware_num_blocks.c OURS_ONLY EVERYWHERE cov4)

foreach(source
    fortran_reduction.f90 fortran_loops.f90 fortran_descriptors.f90 fortran_constructs.f90 fortran_intrinsics.f90)
  matrix(${source})
endforeach()

offload_program(printf_flood SOURCES printf_flood.c OUR_DEVICE_RUNTIME)
offload_test(openmp/printf_flood COMMAND printf_flood)
foreach(release 19 22)
  offload_program(failed_assertion.${release} SOURCES failed_assertion.c COMPILER clang-${release} OUR_DEVICE_RUNTIME)
  offload_test(openmp/failed_assertion/clang${release} COMMAND failed_assertion.${release} RUNTIME omprtl-${release}
    FAILS EXPECTS "failed_assertion.c:6: .*count == 99")
endforeach()

offload_program(stops SOURCES stops.c OUR_DEVICE_RUNTIME)
macro(expect_stop case message)
  offload_test(openmp/stops/${case} COMMAND stops ${case} FAILS EXPECTS "${message}" ${ARGN})
endmacro()
expect_stop(lock_in_one_wave "omp_set_lock.*lockstep")
expect_stop(test_lock_in_one_wave "omp_test_lock.*lockstep")
expect_stop(test_nest_lock_in_one_wave "omp_test_nest_lock.*lockstep")
expect_stop(reduction_of_odd_size "size is no multiple of 4")
expect_stop(lock_twice "already holds the lock")
expect_stop(free_twice "freed memory twice")
expect_stop(heap_full "LIBOMPTARGET_HEAP_SIZE" ENV LIBOMPTARGET_HEAP_SIZE=4096)
expect_stop(other_stream "only to stdout and stderr")
expect_stop(abort "called abort")
# Here the device runtime has a trap of its own.
offload_program(stops.gfx1100 SOURCES stops.c COMPILER clang-22 GPUS gfx1100 OUR_DEVICE_RUNTIME)
offload_test(openmp/stops/clang22-gfx1100 COMMAND stops.gfx1100 lock_twice RUNTIME omprtl-22 DEVICES gfx1100
  FAILS EXPECTS "error: trap 2")

# LLVM's RPC. The wave size, and with it the layout of the ports, is the image's.
set(rpc_client DEPENDS check.h rpc_client.h)
offload_program(rpc SOURCES rpc.c ${rpc_client})
offload_program(rpc.wave32 SOURCES rpc.c COMPILER clang-22 GPUS gfx1030 ${rpc_client})
offload_program(rpc.doorbell SOURCES rpc_doorbell.c ${rpc_client})
offload_test(openmp/rpc/omprtl COMMAND rpc EXPECTS "^PASS$")
offload_test(openmp/rpc/plugin18 COMMAND rpc RUNTIME plugin-18 EXPECTS "^PASS$")
offload_test(openmp/rpc/clang22-wave32 COMMAND rpc.wave32 RUNTIME omprtl-22 DEVICES gfx1030 EXPECTS "^PASS$")
offload_test(openmp/rpc/exit COMMAND /bin/sh -c "${CMAKE_CURRENT_BINARY_DIR}/rpc exit || echo status $?" NO_KERNELS
  EXPECTS "^last words: status 42$")
offload_test(openmp/rpc/closed_pipe COMMAND /bin/sh -c "(${CMAKE_CURRENT_BINARY_DIR}/rpc flood || echo status $? >&2) | head -c 1"
  NO_KERNELS EXPECTS "status 141$")
offload_test(openmp/rpc/abort COMMAND rpc abort FAILS EXPECTS "^last words: .*device code called abort")
offload_test(openmp/rpc/free COMMAND rpc free FAILS EXPECTS "freed 0x2a twice")
offload_test(openmp/rpc/unknown_opcode COMMAND rpc unknown FAILS EXPECTS "opcode 0x7a000007 of LLVM's RPC")
offload_test(openmp/rpc/unknown_layout COMMAND rpc.doorbell FAILS ENV OMP_TARGET_OFFLOAD=default
  EXPECTS "error: .*__llvm_rpc_client of 560 bytes")

offload_program(fortran_serial SOURCES fortran_serial.f90 COMPILER flang-22)
offload_test(openmp/fortran_serial COMMAND fortran_serial RUNTIME omprtl-22 EXPECTS "^PASS$")

offload_program(fortran_output SOURCES fortran_output.f90 COMPILER flang-22)
offload_test(openmp/fortran_output COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-fortran-output"
  "${CMAKE_CURRENT_BINARY_DIR}/fortran_output" RUNTIME omprtl-22 NO_KERNELS)

foreach(release 16 17 18 19 20 21 22)
  find_compiler(compiler clang-${release})
  if(compiler)
    add_test(NAME openmp/signatures/clang${release} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-signatures"
      "${compiler}" "${compiler_OPENMP_ROOT}/include/OMPKinds.def" "${omprtl_amdgpu_PREFIX}")
  endif()
endforeach()

# Clang 23 has its own kernel arguments and its own reduction over teams.
find_compiler(clang23 clang-23)
if(clang23)
  foreach(program reduction_many_teams generic_mode)
    set(script "${CMAKE_CURRENT_SOURCE_DIR}/build-with-clang-23")
    add_custom_command(OUTPUT ${program}.clang23
      COMMAND "${script}" "${clang23_OPENMP_ROOT}" "${omprtl_amdgpu_PREFIX}" "${CMAKE_CURRENT_SOURCE_DIR}/${program}.c"
              "${CMAKE_CURRENT_BINARY_DIR}/${program}.clang23"
      DEPENDS "${script}" ${program}.c ${device_runtime_sources} VERBATIM)
    add_custom_target(build_${program}.clang23 ALL DEPENDS ${program}.clang23)
    offload_test(openmp/${program}/clang23/omprtl COMMAND ${program}.clang23 EXPECTS "^PASS$")
  endforeach()
endif()
