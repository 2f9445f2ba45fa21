# The simulated driver under AMD's ROCr, and what else runs there: HIP, GCC's offloading and rocminfo.
# rocr.cmake repeats the OpenMP programs and the runtime's scenarios on it.

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(built "${CMAKE_CURRENT_BINARY_DIR}")

# judged(<name> COMMAND <word>... [VERSIONS <ROCr>...] [ENV <name=value>...] [EXPECTS <regex>] [FAILS] [KERNELS])
# With KERNELS, the simulator must have run one, and reported no error.
function(judged name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FAILS;KERNELS" EXPECTS "COMMAND;VERSIONS;ENV")
  if(NOT arg_VERSIONS)
    set(arg_VERSIONS ${OMPRTL_ROCR_VERSIONS})
  endif()
  if(arg_FAILS)
    list(APPEND arg_ENV TEST_FAILS=1)
  elseif(arg_KERNELS)
    list(APPEND arg_ENV TEST_DISPATCHES=1)
  endif()
  foreach(version IN LISTS arg_VERSIONS)
    rocr_test(${name} ${version}
      COMMAND ${arg_ENV} "TEST_EXPECTS=${arg_EXPECTS}" "${PROJECT_SOURCE_DIR}/run-offload" ${arg_COMMAND})
  endforeach()
endfunction()

# compile(<name> <source> <compiler> <flag>...)
function(compile name source compiler)
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(OUTPUT "${built}/${name}" COMMAND ${compiler} ${ARGN} "${source}" -o "${built}/${name}"
    DEPENDS "${source}" COMMENT "Building ${name}" VERBATIM)
  add_custom_target(build_rocm_${name} ALL DEPENDS "${built}/${name}")
endfunction()

# The probe with which the simulated HSA library is tested, so that both must give the same answers.

set(probe "${OMPRTL_SOURCE_DIR}/crates/sim-hsa/tests/hsa/probe")
find_package(Threads REQUIRED)
add_executable(probe driver.c "${probe}/probe.c" "${probe}/system.c" "${probe}/memory.c" "${probe}/work.c"
  "${probe}/misuse.c")
target_include_directories(probe PRIVATE "${probe}")
target_compile_options(probe PRIVATE -Wall -Wextra -Werror)
target_link_libraries(probe hsa-runtime64 "${OMPRTL_DRIVER}" Threads::Threads)
set_target_properties(probe PROPERTIES ENABLE_EXPORTS ON)

set(gpus gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1151 gfx1201)
foreach(gpu IN LISTS gpus)
  compile(${gpu}.co "${probe}/kernels.c" clang-19 --target=amdgcn-amd-amdhsa -nogpulib -O2 -g -mcpu=${gpu}
    -mcode-object-version=4)
endforeach()

# probe(<case> [AS <variant>] [GPU <processor>] <argument of judged>...)
function(probe case)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "AS;GPU" "")
  if(NOT arg_GPU)
    set(arg_GPU gfx90a)
  endif()
  string(JOIN . name driver ${case} ${arg_AS})
  judged(${name} COMMAND "${built}/probe" ${case} ENV OMPRTL_SIM_DEVICES=${arg_GPU} "PROBE_KERNELS=${built}/${arg_GPU}.co"
    ${arg_UNPARSED_ARGUMENTS})
endfunction()

foreach(case
    a_blocked_wait_sleeps_in_the_driver a_child_forked_after_shut_down_starts_afresh
    a_late_fork_handler_may_shut_down an_idle_driver_rarely_wakes bad_arguments_get_rocrs_statuses barrier_packets_hold_the_queue
    barriers_wait_for_a_masked_value buffers_past_4_gib_are_committed_lazily copies_use_the_engine_that_was_asked_for
    copies_wait_for_dependencies destroying_a_queue_ends_its_kernel handlers_repeat_until_they_decline
    host_regions_are_open_to_gpus init_is_counted new_code_replaces_old nothing_appears_under_dev queues_run_side_by_side
    rectangles signals_outnumber_events the_copy_ring_wraps threads_share_a_queue_that_wraps work_may_be_left_at_shut_down)
  probe(${case})
endforeach()
foreach(gpu IN LISTS gpus)
  set(versions "")
  if(gpu MATCHES "${rocr_needs_6}")
    set(versions 6.3.3)
  endif()
  probe(kernels_compute AS ${gpu} GPU ${gpu} VERSIONS ${versions} KERNELS)
  probe(scratch_is_requested_as_on_a_card AS ${gpu} GPU ${gpu} VERSIONS ${versions} KERNELS)
endforeach()
probe(work_is_timed VERSIONS 6.3.3) # 5.2.3 does not time a copy within the host.
probe(only_the_barrier_bit_keeps_order ENV OMPRTL_SIM_SEED=1)
probe(copies_use_the_engine_that_was_asked_for AS blit ENV HSA_ENABLE_SDMA=0)
probe(copies_wait_for_dependencies AS gfx1030 GPU gfx1030)
probe(rectangles AS gfx1201 GPU gfx1201 VERSIONS 6.3.3) # Its packet has other fields.
probe(copies_wait_for_dependencies AS gfx1201-blit GPU gfx1201 ENV HSA_ENABLE_SDMA=0 VERSIONS 6.3.3)
probe(a_small_bar_hides_device_memory ENV OMPRTL_SIM_DEVICES=gfx90a,gfx90a)
probe(a_large_bar_shows_device_memory ENV OMPRTL_SIM_BAR=large)
probe(an_apu_says_so_and_shares_its_memory ENV OMPRTL_SIM_DEVICES=mi300a,gfx942 VERSIONS 6.3.3)
probe(peers_copy_once_allowed ENV OMPRTL_SIM_BAR=large OMPRTL_SIM_DEVICES=gfx90a,gfx1030)
probe(xnack_reaches_ordinary_memory AS by_variable ENV HSA_XNACK=1 KERNELS)
probe(xnack_reaches_ordinary_memory AS by_target ENV OMPRTL_SIM_DEVICES=gfx90a:xnack+ KERNELS)
probe(numa_distances ENV OMPRTL_SIM_NUMA_NODES=2 OMPRTL_SIM_DEVICES=gfx90a,gfx90a EXPECTS "^20 52 52 20 $")
probe(scratch_runs_out ENV OMPRTL_SIM_MEMORY=512M EXPECTS "callback: HSA_STATUS_ERROR_OUT_OF_RESOURCES")
probe(a_lock_ends_with_its_unlock ENV OMPRTL_SIM_SVM=0 FAILS EXPECTS "use after free")
probe(shared_ranges_keep_their_attributes FAILS EXPECTS "^the open pages were written$")

# What goes wrong is named, and reaches the program through ROCr.
probe(kernel_traps AS report EXPECTS "source: .*kernels.c:[0-9]+ in trap")
probe(kernel_traps EXPECTS "callback: HSA_STATUS_ERROR_EXCEPTION")
probe(kernel_illegal_instruction EXPECTS "callback: HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION")
probe(kernel_overruns_lds EXPECTS "callback: HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION")
probe(packet_type EXPECTS "callback: HSA_STATUS_ERROR_INVALID_PACKET_FORMAT")
probe(packet_dimensions EXPECTS "callback: HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS")
probe(packet_group_size EXPECTS "callback: HSA_STATUS_ERROR_INVALID_ARGUMENT")
probe(packet_too_much_lds EXPECTS "callback: HSA_STATUS_ERROR_INVALID_ALLOCATION")
probe(packet_kernel_object EXPECTS "callback: HSA_STATUS_ERROR_INVALID_CODE_OBJECT")
probe(kernel_host_pointer FAILS EXPECTS "kernel: +store$")
probe(kernel_null_pointer FAILS EXPECTS "Memory access fault by GPU node-1")
probe(kernel_foreign_memory ENV OMPRTL_SIM_DEVICES=gfx90a,gfx90a FAILS EXPECTS "access without permission")
probe(kernel_uses_freed_memory FAILS EXPECTS "offset 40 of 8388608 bytes allocated on GPU 0 and since freed")
probe(a_copy_faults FAILS EXPECTS "cannot copy 8 bytes whose source is in host memory")
probe(cpu_reads_device_memory FAILS EXPECTS "the CPU accessed device memory.*--large-bar")
probe(handled_fault_before_the_start EXPECTS "^event: offset -4096, reasons 1$")
set(checked OMPRTL_SIM_CHECK=1 HSA_DISABLE_FRAGMENT_ALLOCATOR=1)
probe(handled_fault_past_the_page ENV ${checked} FAILS EXPECTS "^event: offset 4096, reasons 1$")
probe(handled_fault_never_written ENV ${checked} FAILS EXPECTS "never written")
probe(unknown_ioctls EXPECTS "ioctl 0x1f .AMDKFD_IOC_SMI_EVENTS. is not simulated")
probe(unknown_vendor_packet EXPECTS "AMD's format 9, which is not simulated")
probe(unknown_sdma_packet FAILS EXPECTS "SDMA packet 0x00000077, which is not simulated")
probe(list_gpus AS junk ENV OMPRTL_SIM_BAR=wide FAILS EXPECTS "OMPRTL_SIM_BAR is .wide., but should be small or large")
probe(list_gpus AS mixed_xnack ENV OMPRTL_SIM_DEVICES=gfx90a:xnack+,gfx906 FAILS EXPECTS "for a whole process")

judged(driver.limited_file_size COMMAND sh -c "ulimit -f 1000 && exec rocminfo" VERSIONS 6.3.3 FAILS EXPECTS "ulimit -f unlimited")

list(JOIN gpus , all_gpus)
judged(rocminfo COMMAND rocminfo ENV OMPRTL_SIM_DEVICES=gfx906,gfx1030 EXPECTS "Marketing Name: +AMD Radeon RX 6800 XT .simulated.")
judged(rocminfo.every_card COMMAND rocminfo VERSIONS 6.3.3 ENV OMPRTL_SIM_DEVICES=${all_gpus} EXPECTS "amdhsa--gfx1100")

# HIP, from Debian.

compile(hip hip.hip clang++-16 -x hip --offload-arch=gfx90a -mcode-object-version=4 -O2 -g -Wall
  --rocm-path=/usr --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode -Wl,--no-as-needed -lamdhip64)
judged(hip COMMAND "${built}/hip" VERSIONS 5.2.3 KERNELS EXPECTS "^thread 3 allocated and summed 6$")
judged(hip.fills_are_no_kernels COMMAND $<TARGET_FILE:omprtl::omprtl> run --sim gfx90a --require-kernel "${built}/hip" memset
  VERSIONS 5.2.3 FAILS EXPECTS "no kernel")
judged(hip.checked COMMAND "${built}/hip" VERSIONS 5.2.3 ENV ${checked} KERNELS)
judged(hip.fault COMMAND "${built}/hip" fault VERSIONS 5.2.3 FAILS EXPECTS "source: .*hip.hip:[0-9]+")
judged(hip.fault.name COMMAND "${built}/hip" fault VERSIONS 5.2.3 FAILS EXPECTS "kernel: +add.int., int.$")

add_test(NAME package/hip_example COMMAND "${CMAKE_CTEST_COMMAND}" --build-and-test "${OMPRTL_SOURCE_DIR}/examples/hip"
  "${built}/hip_example" --build-generator Ninja
  --build-options -DCMAKE_CXX_COMPILER=clang++-16 -DCMAKE_BUILD_TYPE=Release "-DCMAKE_PREFIX_PATH=${omprtl_amdgpu_PREFIX}"
  --test-command "${CMAKE_CTEST_COMMAND}" --output-on-failure --no-tests=error)
set_tests_properties(package/hip_example PROPERTIES TIMEOUT 300)

# GCC's OpenMP and OpenACC, from Debian.

set(gcc -O2 -g -foffload=amdgcn-amdhsa -foffload-options=amdgcn-amdhsa=-march=gfx906 -no-pie)
compile(gcc_openmp gcc_openmp.c gcc-12 ${gcc} -fopenmp)
compile(gcc_openacc gcc_openacc.c gcc-12 ${gcc} -fopenacc)
compile(gcc_fortran gcc_fortran.f90 gfortran-12 ${gcc} -fopenmp -foffload-options=-lgfortran)
set(on_gfx906 ENV OMPRTL_SIM_DEVICES=gfx906)
judged(gcc.openmp COMMAND "${built}/gcc_openmp" ${on_gfx906} KERNELS EXPECTS "^the device says 42$")
judged(gcc.openacc COMMAND "${built}/gcc_openacc" ${on_gfx906} KERNELS EXPECTS "^PASS$")
judged(gcc.fortran COMMAND "${built}/gcc_fortran" ${on_gfx906} KERNELS EXPECTS "the device says +500500")
judged(gcc.checked COMMAND "${built}/gcc_openmp" VERSIONS 5.2.3 ${on_gfx906} ${checked} KERNELS)
judged(gcc.checked.openacc COMMAND "${built}/gcc_openacc" VERSIONS 5.2.3 ${on_gfx906} ${checked} KERNELS)
judged(gcc.checked.fortran COMMAND "${built}/gcc_fortran" VERSIONS 5.2.3 ${on_gfx906} ${checked} KERNELS)
judged(gcc.race COMMAND "${built}/gcc_openmp" race ${on_gfx906} ${checked} FAILS EXPECTS "error: race in global memory")
judged(gcc.fault COMMAND "${built}/gcc_openmp" fault ${on_gfx906} FAILS EXPECTS "source: .*gcc_openmp.c:[0-9]+")
judged(gcc.stack_overflow COMMAND "${built}/gcc_openmp" deep ${on_gfx906} FAILS EXPECTS "of the wave's 32768-byte stack")
