# The plugin under LLVM's libomptarget, in the situations that ../runtime puts the drop-in one in.

set(shared_sources "${PROJECT_SOURCE_DIR}/runtime")
set(optional OMP_TARGET_OFFLOAD=default)

# programs(<name> <source> <offload_program argument>...): <name>.16 and <name>.19.
function(programs name source)
  foreach(release 16 19)
    offload_program(plugin_${name}.${release} SOURCES "${shared_sources}/${source}" COMPILER clang-${release} ${ARGN})
  endforeach()
endfunction()

# on_each_host(<test> <program> [ARGUMENTS <argument>...] [HOSTS <release>...] [WITH <offload_test argument>...])
function(on_each_host name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "ARGUMENTS;HOSTS;WITH")
  if(NOT arg_HOSTS)
    set(arg_HOSTS 16 17 18)
  endif()
  foreach(host IN LISTS arg_HOSTS)
    set(compiler 16)
    if(host EQUAL 18)
      set(compiler 19)
    endif()
    offload_test(plugin${host}.${name} COMMAND plugin_${program}.${compiler} ${arg_ARGUMENTS} RUNTIME plugin-${host} ${arg_WITH})
  endforeach()
endfunction()

programs(where where.c)
programs(where_fat where.c GPUS gfx90a gfx1030)
programs(where_unified where.c GPUS gfx90a gfx1030 OPTIONS -DUNIFIED)
programs(first_device ../plugin/first_device.c)

set(mismatch "^omprtl warning: the GPU is not used: .*gfx90a.*gfx1030.*--offload-arch=gfx1030")
on_each_host(other_target where WITH DEVICES gfx1030 ENV ${optional} NO_KERNELS EXPECTS "${mismatch}")
on_each_host(other_target.mandatory where WITH DEVICES gfx1030 FAILS EXPECTS "${mismatch}")
on_each_host(none_of_several where_fat WITH DEVICES gfx906 FAILS EXPECTS "images are for (gfx1030, gfx90a|gfx90a, gfx1030), but")
on_each_host(one_of_two_fits first_device WITH DEVICES gfx1030 gfx90a EXPECTS "^PASS$")
on_each_host(one_of_two_does_not where WITH DEVICES gfx1030 gfx90a FAILS EXPECTS "^omprtl error: .*--offload-arch=gfx1030")
on_each_host(fat_binary where_fat WITH DEVICES gfx1030 gfx90a EXPECTS "^2 devices, ran on 2$")
on_each_host(unified.xnack_off where_unified WITH DEVICES gfx90a:xnack- FAILS EXPECTS "unified shared memory.*xnack is off")
on_each_host(unified.no_xnack where_unified WITH DEVICES gfx1030 FAILS EXPECTS "unified shared memory.*has no xnack")
on_each_host(no_hsa where WITH ENV ${optional} OMPRTL_HSA_LIBRARY=/no/such/libhsa.so NO_KERNELS EXPECTS "/no/such/libhsa.so: cannot open")

programs(threads threads.c)
# The scenarios that share mappings among threads fail in LLVM's libomptarget, whatever the plugin.
on_each_host(threads threads ARGUMENTS task_ends_after_its_copies WITH ENV OMPRTL_SIM_SEED=7 KMP_BLOCKTIME=0
  LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE=64 LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES=2)

programs(limits limits.c)
foreach(name zero_sizes trip_count_past_32_bits buffer_past_4_gib)
  on_each_host(limits.${name} limits ARGUMENTS ${name})
endforeach()
# llvm_omp_target_lock_mem gives null under 18, with LLVM's plugin too.
on_each_host(limits.pinned_by_others limits ARGUMENTS pinned_by_others HOSTS 16 17)
on_each_host(limits.clamped_clauses limits ARGUMENTS clamped_clauses WITH ENV OMP_NUM_TEAMS=8)
on_each_host(limits.out_of_memory limits ARGUMENTS allocation_fails_and_recovers WITH ENV OMPRTL_SIM_MEMORY=64M)
on_each_host(limits.team_memory limits ARGUMENTS too_much_team_memory WITH FAILS EXPECTS "LDS.*65536")

programs(faults faults.c)
on_each_host(faults.null_pointer faults ARGUMENTS null_pointer
  WITH FAILS EXPECTS "^omprtl error: .*kernel null_pointer:.*memory fault")
on_each_host(faults.trap_among_waiters faults ARGUMENTS trap_among_waiters
  WITH FAILS EXPECTS "^omprtl error: .*kernel trap_among_waiters:.*trapped")

offload_program(libplugin_linked.so SOURCES "${shared_sources}/library.c" COMPILER clang-16
  OPTIONS -shared -fPIC -DENTRY=linked_count -DINCREMENT=linked_increment)
offload_program(plugin_lifetime.16 SOURCES "${shared_sources}/lifetime.c" COMPILER clang-16
  OPTIONS "${CMAKE_CURRENT_BINARY_DIR}/libplugin_linked.so" DEPENDS build_libplugin_linked.so)
# These all fork, and libomp 16 hangs as a forked child exits.
on_each_host(fork_before_use lifetime ARGUMENTS fork_before_use HOSTS 17)
on_each_host(fork_after_use lifetime ARGUMENTS fork_after_use HOSTS 17 WITH EXPECTS "forked after its parent had used the GPU")
foreach(name first_use_in_atexit use_in_destructor exit_with_kernel_running)
  on_each_host(exit.${name} lifetime ARGUMENTS exit_status ${name} HOSTS 17)
endforeach()

foreach(program geometry generic_mode recursion reduction_many_teams dynamic_team_memory constructors bare_kernel)
  foreach(runtime omprtl-19 plugin-18)
    offload_test(packets.${program}.${runtime} RUNTIME ${runtime} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/same-packets"
      "${OMPRTL_TOOLCHAIN}/llvm-19/lib" "${omprtl_amdgpu_PREFIX}/lib/omprtl/sim" "${PROJECT_BINARY_DIR}/openmp/${program}.clang19-cov5")
  endforeach()
endforeach()
