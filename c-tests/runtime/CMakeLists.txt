# The drop-in libomptarget: its agreement with LLVM's, and what breaks offload runtimes in the field.

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(built "${CMAKE_CURRENT_BINARY_DIR}")
set(ours "${omprtl_amdgpu_PREFIX}/lib/omprtl")
set(llvm19 "${OMPRTL_TOOLCHAIN}/llvm-19/lib")
set(optional OMP_TARGET_OFFLOAD=default)

# plain_program(<name> <source> <release> <flag>...): clang with no flags of ours.
function(plain_program name source release)
  set(llvm "${OMPRTL_TOOLCHAIN}/llvm-${release}")
  add_custom_command(OUTPUT "${built}/${name}"
    COMMAND clang-${release} -fopenmp -fopenmp-version=51 -idirafter "${llvm}/include" "-L${llvm}/lib"
            "${here}/${source}" ${ARGN} -o "${built}/${name}"
    DEPENDS "${source}" COMMENT "Building ${name}" VERBATIM)
  add_custom_target(build_runtime_${name} ALL DEPENDS "${built}/${name}")
endfunction()
set(for_host -fopenmp-targets=x86_64-pc-linux-gnu)

# scenario(<program> <name> [OPERAND <argument>] <offload_test argument>...)
function(scenario program name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "OPERAND;VARIANT" "")
  offload_test(runtime.${program}.${name}${arg_VARIANT} COMMAND ${program} ${name} ${arg_OPERAND} ${arg_UNPARSED_ARGUMENTS})
endfunction()

# The library's interface

add_test(NAME runtime.exports
  COMMAND "${here}/check-library" "${ours}/runtime" "${OMPRTL_SOURCE_DIR}/crates/omptarget/exports.map")

offload_program(old_entry_points SOURCES old_entry_points.c)
offload_test(runtime.old_entry_points COMMAND old_entry_points EXPECTS "Device Name:? +gfx90a")
plain_program(old_entry_points_host old_entry_points.c 16 ${for_host})
offload_test(runtime.host_device.clang16 COMMAND old_entry_points_host RUNTIME omprtl-16 NO_KERNELS
  EXPECTS "^    This is a generic-elf-64bit device$")

# LLVM's library lacks the two functions, so this links against ours.
offload_program(hidden_latency SOURCES hidden_latency.c
  OPTIONS -mllvm -openmp-hide-memory-transfer-latency "${ours}/runtime/libomptarget.so")
offload_test(runtime.hidden_latency COMMAND hidden_latency ENV LD_DEBUG=bindings
  EXPECTS "normal symbol .__tgt_target_data_begin_mapper_wait")

# Agreement with LLVM 19

offload_program(mapping_sequences SOURCES mapping_sequences.c OPTIONS -fopenmp-extensions)
plain_program(mapping_sequences_host mapping_sequences.c 19 ${for_host})
set(compare "${here}/same-as-llvm" "${llvm19}" "${built}/mapping_sequences_host")
offload_test(runtime.mapping_sequences.host COMMAND ${compare} "${built}/mapping_sequences_host" 1 200 NO_KERNELS)
offload_test(runtime.mapping_sequences.gpu COMMAND ${compare} "${built}/mapping_sequences" 201 40 ENV OMPRTL_SIM_SEED=1)

offload_program(info SOURCES info.c OPTIONS -g)
offload_test(runtime.info.snapshot
  COMMAND "${here}/same-output" "${here}/info.txt" "${here}/print-info" "${built}/info" 1 2 4 8 16 32 64)
offload_program(names SOURCES names.f90 COMPILER flang-22 OPTIONS -g)
offload_test(runtime.info.fortran_data_is_named COMMAND names RUNTIME omprtl-22 ENV LIBOMPTARGET_INFO=8
  EXPECTS "Creating.*Size=400,.*Name=field$")
# Bit 4 differs: LLVM also prints the empty tables of devices that the program never used.
plain_program(info_host info.c 19 ${for_host} -g)
offload_test(runtime.info.as_llvm NO_KERNELS
  COMMAND "${here}/same-as-llvm" "${llvm19}" "${here}/print-info" "${here}/print-info" "${built}/info_host" 123)

foreach(release 16 19 22)
  plain_program(sections_${release} sections.c ${release} ${for_host} -O1)
  offload_test(runtime.sections.clang${release} COMMAND sections_${release} RUNTIME omprtl-${release} NO_KERNELS)
endforeach()
plain_program(sections_named sections.c 22 ${for_host} -O1 -g -DNAMED)
offload_test(runtime.sections.named COMMAND sections_named member RUNTIME omprtl-22 NO_KERNELS)
offload_test(runtime.sections.garbled_member COMMAND sections_19 member FAILS EXPECTS "garbles a non-contiguous section")

# Sections that compilers describe badly: the right elements or a stop, but never a guess.
plain_program(doubts_unnamed doubts.c 19 ${for_host})
foreach(release 19 22)
  plain_program(doubts_${release} doubts.c ${release} ${for_host} -g)
  set(on RUNTIME omprtl-${release})
  scenario(doubts_${release} outer_step ${on} NO_KERNELS)
  scenario(doubts_${release} variable_outer_step ${on} FAILS EXPECTS "'plane.1:2:step..3:2.': .*the step of an outer")
  scenario(doubts_${release} leading_subscript ${on} FAILS EXPECTS "'cube.1..1:2..1:2.': .*the subscript in front")
  scenario(doubts_${release} one_stepped_element ${on} NO_KERNELS)
endforeach()
scenario(doubts_19 only_step FAILS EXPECTS "'line.3:4:5.': this compiler drops its step")
scenario(doubts_22 only_step RUNTIME omprtl-22 NO_KERNELS)
scenario(doubts_unnamed one_stepped_element FAILS EXPECTS "how many dimensions it has. Build with -g")
scenario(doubts_unnamed outer_step_past_the_end FAILS EXPECTS "would reach past its mapping. Build with -g")

offload_program(pointers SOURCES pointers.c)
foreach(name regions_release_pointers data_constructs_release_pointers another_name_releases_no_pointer
             pointer_mapped_by_a_later_item device_addresses_are_used_in_place)
  scenario(pointers ${name})
endforeach()
scenario(pointers address_of_another_gpu FAILS DEVICES gfx90a gfx90a EXPECTS "is in the memory of GPU 1, not the host's")

foreach(release 19 22)
  offload_program(unified_${release} SOURCES unified.c COMPILER clang-${release} GPUS gfx90a:xnack+)
  scenario(unified_${release} in_place RUNTIME omprtl-${release} DEVICES gfx90a:xnack+ ENV HSA_XNACK=1)
endforeach()

offload_program(zero_copy SOURCES zero_copy.c GPUS gfx942)
set(small_memory OMPRTL_SIM_MEMORY=128M)
scenario(zero_copy in_place VARIANT .gfx942_apu DEVICES mi300a ENV HSA_XNACK=1 ${small_memory})
scenario(zero_copy in_place VARIANT .gfx942_asked DEVICES gfx942:xnack+ ENV HSA_XNACK=1 OMPX_APU_MAPS=1 ${small_memory})
scenario(zero_copy shared_pointer_to_a_copy VARIANT .gfx942_apu DEVICES mi300a ENV HSA_XNACK=1 FAILS
  EXPECTS "cannot point to the device's own copy of .*table")
scenario(zero_copy copied VARIANT .gfx942_card DEVICES gfx942:xnack+ ENV HSA_XNACK=1)
scenario(zero_copy copied VARIANT .gfx942_apu DEVICES mi300a ENV OMPX_APU_MAPS=1 EXPECTS "despite OMPX_APU_MAPS.*HSA_XNACK=1")

# Images and devices that do not fit

offload_program(where SOURCES where.c)
offload_program(where_fat SOURCES where.c GPUS gfx90a gfx1030)
offload_program(where_xnack SOURCES where.c GPUS gfx90a:xnack+)
offload_program(where_unified SOURCES where.c GPUS gfx90a gfx1030 OPTIONS -DUNIFIED)
offload_program(where_rpc SOURCES where.c OPTIONS -DRPC)
offload_program(where_hostexec SOURCES where.c OPTIONS -DHOSTEXEC)
offload_program(where_resized SOURCES where.c OPTIONS -DRESIZED)
offload_program(where_jit SOURCES where.c OPTIONS -fopenmp-target-jit)
plain_program(foreign_image foreign_image.c 19 "${ours}/runtime/libomptarget.so")

# falls_back(<name> <program> <message> <offload_test argument>...): the message, and then the host
# version by default or a stop if offload is mandatory.
function(falls_back name program message)
  offload_test(runtime.unfit.${name} COMMAND ${program} NO_KERNELS ${ARGN} ENV ${optional}
    EXPECTS "^omptarget warning: the program runs its target regions on the host: .*${message}")
  offload_test(runtime.unfit.${name}.mandatory COMMAND ${program} FAILS ${ARGN} EXPECTS "^omptarget error: .*${message}")
endfunction()
falls_back(other_target where "gfx90a.*gfx1030.*--offload-arch=gfx1030" DEVICES gfx1030)
falls_back(none_of_several where_fat "gfx1030.*the device is gfx906.*--offload-arch=gfx906" DEVICES gfx906)
falls_back(xnack where_xnack "gfx90a:xnack[+].*xnack off.*HSA_XNACK=1" DEVICES gfx90a:xnack-)
falls_back(xnack_refused where_xnack "with xnack off; rebuild" DEVICES gfx90a:xnack- ENV HSA_XNACK=1)
falls_back(unified_xnack_off where_unified "unified shared memory.*xnack is off" DEVICES gfx90a:xnack-)
falls_back(unified_no_xnack where_unified "unified shared memory.*has no xnack" DEVICES gfx1030)
falls_back(hostexec where_hostexec "hostexec, which only the runtime of AMD's own compilers")
offload_test(runtime.unfit.rpc COMMAND where_rpc FAILS ENV ${optional}
  EXPECTS "^omptarget error: .*__llvm_libc_rpc_client of 8 bytes")
falls_back(resized_variable where_resized "resized has 8 bytes on the host and 4 on the device")
falls_back(jit where_jit "bitcode.*-fopenmp-target-jit")
add_library(old_hsa MODULE old_hsa.c)
target_link_libraries(old_hsa -Wl,--no-as-needed "${ours}/sim/libhsa-runtime64.so.1")
falls_back(old_rocm where "code object version 5.*-mcode-object-version=4" ENV "OMPRTL_HSA_LIBRARY=$<TARGET_FILE:old_hsa>")
offload_test(runtime.unfit.other_vendor COMMAND foreign_image NO_KERNELS EXPECTS "NVIDIA.*--offload-arch")

offload_test(runtime.devices.one_of_two_fits COMMAND where DEVICES gfx1030 gfx90a EXPECTS "^1 devices, ran on 1$")
offload_test(runtime.devices.passed_over_is_named COMMAND where DEVICES gfx1030 gfx90a EXPECTS "warning.*every GPU.*gfx1030")
offload_test(runtime.devices.fat_binary COMMAND where_fat DEVICES gfx1030 gfx90a EXPECTS "^2 devices, ran on 2$")

# Finding HSA

file(MAKE_DIRECTORY "${built}/versioned")
file(CREATE_LINK "${ours}/sim/libhsa-runtime64.so.1" "${built}/versioned/libhsa-runtime64.so.1" SYMBOLIC)
add_library(incomplete_hsa MODULE incomplete_hsa.c)
# Hides any unversioned library that the machine has.
file(TOUCH "${built}/versioned/libhsa-runtime64.so")
offload_test(runtime.hsa.only_versioned_name COMMAND where EXPECTS "ran on 1"
  ENV "LD_LIBRARY_PATH=${built}/versioned:${ours}/runtime:${llvm19}")
offload_test(runtime.hsa.missing COMMAND where FAILS ENV OMPRTL_HSA_LIBRARY=/no/such/libhsa.so EXPECTS "/no/such/libhsa.so")
offload_test(runtime.hsa.missing.optional COMMAND where NO_KERNELS ENV OMPRTL_HSA_LIBRARY=/no/such/libhsa.so ${optional}
  EXPECTS "^0 devices, ran on 0$")
offload_test(runtime.hsa.incomplete COMMAND where FAILS ENV "OMPRTL_HSA_LIBRARY=$<TARGET_FILE:incomplete_hsa>"
  EXPECTS "undefined symbol: hsa_")

# Settings

offload_test(runtime.settings.disabled COMMAND where NO_KERNELS ENV "OMP_TARGET_OFFLOAD= Disabled " OMP_DEFAULT_DEVICE=3
  EXPECTS "^0 devices, ran on 0$")
offload_test(runtime.settings.mandatory COMMAND where FAILS DEVICES gfx1030 ENV "OMP_TARGET_OFFLOAD= MANDATORY "
  EXPECTS "while offloading is mandatory")
offload_test(runtime.settings.junk_policy COMMAND where ENV OMP_TARGET_OFFLOAD=perhaps EXPECTS "ignoring OMP_TARGET_OFFLOAD=.perhaps")
offload_test(runtime.settings.junk_info COMMAND where ENV LIBOMPTARGET_INFO=lots EXPECTS "ignoring LIBOMPTARGET_INFO=.lots")
offload_test(runtime.settings.spaced_info COMMAND where ENV "LIBOMPTARGET_INFO= 0X10 " EXPECTS "Launching kernel")

# Libraries, forks and exits

set(opened -shared -fPIC -DENTRY=opened_count -DINCREMENT=opened_increment)
offload_program(liblinked.so SOURCES library.c COMPILER clang-16
  OPTIONS -shared -fPIC -DENTRY=linked_count -DINCREMENT=linked_increment)
offload_program(libopened.so SOURCES library.c OPTIONS ${opened} -DBUSY)
offload_program(libunfit.so SOURCES library.c GPUS gfx1030 OPTIONS ${opened} -g)
offload_program(lifetime SOURCES lifetime.c OPTIONS "${built}/liblinked.so" -Wl,--allow-shlib-undefined DEPENDS build_liblinked.so)
# Compiling a kernel only once it is hot would look like a leak.
scenario(lifetime reopen OPERAND "${built}/libopened.so" ENV OMPRTL_SIM_COMPILE=always)
scenario(lifetime reopen_beside_threads OPERAND "${built}/libopened.so")
scenario(lifetime closed_after_use_on_another_device OPERAND "${built}/libopened.so" DEVICES gfx90a gfx90a ENV LIBOMPTARGET_INFO=4)
scenario(lifetime unfit_library OPERAND "${built}/libunfit.so" ENV ${optional} EXPECTS "libunfit.so runs its target regions on the host")
scenario(lifetime unfit_library_with_mapped_data OPERAND "${built}/libunfit.so" FAILS ENV ${optional}
  EXPECTS "would not see the device's copy of 'value")
add_executable(opener opener.c)
target_link_libraries(opener ${CMAKE_DL_LIBS})
offload_test(runtime.lifetime.first_use_in_a_constructor COMMAND opener "${built}/libopened.so")
offload_program(libquiet.so SOURCES library.c OPTIONS ${opened})
offload_test(runtime.lifetime.gpus_chosen_after_opening COMMAND opener "${built}/libquiet.so" ROCR_VISIBLE_DEVICES=1
  DEVICES gfx1030 gfx90a ENV ROCR_VISIBLE_DEVICES=0)
offload_program(libnoisy.so SOURCES noisy_library.c OUR_DEVICE_RUNTIME OPTIONS -shared -fPIC)
offload_test(runtime.lifetime.constructor_prints COMMAND opener "${built}/libnoisy.so" EXPECTS "11 line 9000$")

offload_program(loading SOURCES loading.c OPTIONS -rdynamic)
offload_program(libconstructor.so SOURCES constructor.c OPTIONS -shared -fPIC)
set(library OPERAND "${built}/libconstructor.so")
scenario(loading constructor_beside_a_first_use ${library})
add_library(plain_constructor MODULE constructor.c)
scenario(loading constructor_beside_a_first_use OPERAND $<TARGET_FILE:plain_constructor> VARIANT .plain)
scenario(loading constructor_waits_for_threads ${library})
set(plain OPERAND $<TARGET_FILE:plain_constructor>)
scenario(loading constructor_waits_for_a_first_use ${plain})
scenario(loading constructor_beside_another_user_of_hsa ${plain})
scenario(loading load_is_tried_again ${library} ENV OMPRTL_SIM_MEMORY=48M EXPECTS "cannot load .*libconstructor.so on device 0")
plain_program(loading_host loading.c 19 ${for_host} -rdynamic)
plain_program(libconstructor_host.so constructor.c 19 ${for_host} -shared -fPIC)
scenario(loading_host constructor_beside_a_first_use OPERAND "${built}/libconstructor_host.so" NO_KERNELS)
scenario(loading_host constructor_waits_for_a_first_use ${plain} NO_KERNELS)
scenario(loading_host constructor_waits_for_threads OPERAND "${built}/libconstructor_host.so" NO_KERNELS)

scenario(lifetime fork_before_use)
scenario(lifetime fork_after_use EXPECTS "forked after its parent had used the GPU")
scenario(lifetime exit_status OPERAND first_use_in_atexit VARIANT .atexit EXPECTS "late offload works")
scenario(lifetime exit_status OPERAND use_library_in_atexit VARIANT .library ENV "LIBRARY=${built}/libopened.so"
  EXPECTS "count is 103")
scenario(lifetime exit_status OPERAND use_in_destructor VARIANT .destructor EXPECTS "destructor ran on the device")
scenario(lifetime exit_status OPERAND exit_with_threads_at_work VARIANT .threads)
scenario(lifetime exit_status OPERAND exit_with_kernel_running VARIANT .kernel)
scenario(lifetime exit_status OPERAND exit_with_tasks_queued VARIANT .tasks EXPECTS "^3 regions have ended$")

# Threads. The seed delays and reorders what HSA leaves unordered, and small queues wrap and fill.

offload_program(threads SOURCES threads.c)
set(crowded OMPRTL_SIM_SEED=7 LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE=64 LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES=2 KMP_BLOCKTIME=0)
foreach(name shared_result shared_result_nowait shared_input task_ends_after_its_copies)
  scenario(threads ${name} ENV ${crowded})
endforeach()
scenario(threads shared_result_nowait VARIANT .no_helpers ENV ${crowded} LIBOMP_USE_HIDDEN_HELPER_TASK=0)
scenario(threads only_the_last_holder_copies_back)
scenario(threads sharing_waits_for_no_kernel)
scenario(threads overlap ENV LIBOMP_NUM_HIDDEN_HELPER_THREADS=2)
scenario(threads overlap VARIANT .spare_helpers)
scenario(threads thread_ends_beside_a_nowait_region)

# Limits and bad requests

offload_program(no_loop SOURCES no_loop.f90 COMPILER flang-22
  OPTIONS -fopenmp-assume-teams-oversubscription -fopenmp-assume-threads-oversubscription)
offload_test(runtime.limits.no_loop_kernel COMMAND no_loop RUNTIME omprtl-22 ENV OMP_NUM_TEAMS=2 LIBOMPTARGET_INFO=16
  EXPECTS "with 586 blocks and 256 threads in SPMD-No-Loop mode")

offload_program(limits SOURCES limits.c OPTIONS -g)
foreach(name zero_sizes trip_count_past_32_bits buffer_past_4_gib pinned_by_others)
  scenario(limits ${name})
endforeach()
scenario(limits clamped_clauses ENV OMP_NUM_TEAMS=8)
scenario(limits most_teams ENV OMPRTL_SIM_MODE=instant LIBOMPTARGET_INFO=16 EXPECTS "with 1048576 blocks and 1024 threads")
scenario(limits large_arrays_fill_the_device ENV OMPRTL_SIM_MEMORY=1G)
scenario(limits allocation_fails_and_recovers ENV OMPRTL_SIM_MEMORY=64M)
scenario(limits routines_refuse_bad_arguments EXPECTS "omp_target_alloc: there is no device 5")
scenario(limits too_much_team_memory FAILS EXPECTS "limits.c:[0-9]+.*LDS.*65536")
scenario(limits recursion FAILS ENV LIBOMPTARGET_STACK_SIZE=1G EXPECTS "1073741824 bytes of stack.*the limit is")
scenario(limits requirements_disagree FAILS EXPECTS "requires unified_shared_memory' not used consistently")
scenario(limits map_too_large FAILS ENV OMPRTL_SIM_MEMORY=64M EXPECTS "cannot map 'field.0:n.' of 104857600 bytes.*67108864")
scenario(limits negative_length FAILS EXPECTS "cannot map 'array.0:n.' with a size of -4 bytes")
scenario(limits partial_overlap FAILS EXPECTS "explicit extension not allowed.*'array.2:4.' overlaps 'array.0:4.'")
scenario(limits not_present FAILS EXPECTS "'present' motion modifier.*'array' is not mapped")
scenario(limits no_such_device FAILS EXPECTS "there is no device 5: the program has 1")

# Reports

offload_test(runtime.reports.summary COMMAND where ENV OMPRTL_SUMMARY=1 EXPECTS "^ +1 .* main:[0-9]+$")
offload_test(runtime.reports.no_kernel COMMAND where NO_KERNELS ENV OMPRTL_SUMMARY=1 OMP_TARGET_OFFLOAD=disabled
  EXPECTS "^omprtl summary of process [0-9]+: no kernel ran$")

# Faults

offload_program(faults SOURCES faults.c OPTIONS -g)
set(checked ENV OMPRTL_SIM_CHECK=1 LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=0 HSA_DISABLE_FRAGMENT_ALLOCATOR=1)
scenario(faults unmapped_pointer FAILS EXPECTS "host pointer in 'samples', which was never mapped. Add map.tofrom: samples.0:n")
scenario(faults unattached_member FAILS EXPECTS "page of the host's copy of .*'storage'")
scenario(faults unmapped_member FAILS EXPECTS "near no mapped variable.*map.tofrom: s.p")
scenario(faults null_pointer FAILS EXPECTS "used a null pointer")
scenario(faults past_the_end FAILS ${checked} EXPECTS "page of 'grid' .40 bytes.. Check the index")
scenario(faults never_written FAILS ${checked} EXPECTS "page of 'input' .40 bytes.*map it with 'to'")
scenario(faults after_unmapping FAILS ${checked} EXPECTS "page of 'gone' .40 bytes., which is no longer mapped")
scenario(faults trap FAILS EXPECTS "^omptarget error: faults.c:[0-9]+:[0-9]+: kernel trap:")
scenario(faults trap_among_waiters FAILS EXPECTS "^omptarget error: .*kernel trap_among_waiters:")

offload_program(sweep SOURCES sweep.c)
foreach(name regions routines)
  offload_test(runtime.fail_each_call.${name} COMMAND "${here}/fail-each-call" "${built}/sweep" ${name} NO_KERNELS
    ENV LIBOMP_NUM_HIDDEN_HELPER_THREADS=2 KMP_BLOCKTIME=0)
endforeach()

offload_test(runtime.fail_each_call.optional COMMAND "${here}/fail-each-call" "${built}/where" NO_KERNELS ENV ${optional})

# What constructs cost

offload_program(economy SOURCES economy.c)
scenario(economy warm_constructs_allocate_nothing ENV OMPRTL_SIM_MODE=instant)
scenario(economy large_maps_are_pinned_once)
scenario(economy pausing_returns_cached_memory DEVICES gfx90a gfx90a EXPECTS "omp_pause_resource: there is no device 7")
scenario(economy only_the_used_gpu_starts DEVICES gfx90a gfx90a)
foreach(name firstprivate_data_is_copied_once mapper_over_many_elements mapper_counts strided_update)
  scenario(economy ${name})
endforeach()
