# Stale data under --check, and wasted transfers under --summary.

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(checked OMPRTL_SIM_CHECK=1 LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=0)

# snapshot_test(<name> <snapshot> <program> [<argument>...] ENV <name=value>...)
function(snapshot_test name snapshot program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" ENV)
  # A report can only come from a GPU. A silent run has to prove that it used one.
  if(NOT snapshot STREQUAL silent)
    set(no_proof NO_KERNELS)
  endif()
  offload_test(stale.${name} ${no_proof} ENV ${arg_ENV} COMMAND "${here}/same-as" "${here}/expected/${snapshot}.txt"
    "${CMAKE_CURRENT_BINARY_DIR}/${program}" ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(stale.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "reads of stale data are not checked")
endfunction()

offload_program(stale_faults SOURCES faults.c OPTIONS -g -rdynamic)
foreach(name missing_update_from missing_update_to missing_update_of_global missing_from_on_heap
    missing_from_on_stack read_by_another_thread written_to_a_file copied_by_the_c_library never_written
    copy_back_overwrites update_overwrites missing_taskwait missing_exit section_past_the_array
    section_past_a_small_block section_past_a_large_block every_other_is_sent)
  snapshot_test(${name} ${name} stale_faults ${name} ENV ${checked})
  snapshot_test(${name}.mended silent stale_faults ${name} mended ENV ${checked})
endforeach()
# glibc's choice between vectors and `rep movsb` depends on the processor.
foreach(threshold 2048 1000000)
  foreach(name copied_by_the_c_library every_other_is_sent)
    snapshot_test(${name}.${threshold} ${name} stale_faults ${name}
      ENV ${checked} GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=${threshold})
  endforeach()
endforeach()
snapshot_test(keep_going keep_going stale_faults missing_update_from
  ENV ${checked} OMPRTL_CHECK_KEEP_GOING=1 OMPRTL_CHECK_REPORTS=/dev/stderr)
snapshot_test(switched_off silent stale_faults missing_update_from ENV ${checked} OMPRTL_CHECK_STALE=0)

offload_program(stale_correct SOURCES correct.c OPTIONS -g -pthread)
foreach(name system_calls children signal_handlers threads host_starts_afresh memory_is_reused parts
    unwritten_parts_are_only_copied stale_members_are_only_copied attached_pointers pointers_attached_by_a_kernel
    loads_ahead_of_a_condition output_overlaps_the_next_step scratch_is_moved elements_look_like_a_header
    elements_look_like_a_large_header)
  snapshot_test(correct.${name} silent stale_correct ${name} ENV ${checked})
endforeach()

offload_program(waste SOURCES waste.c OPTIONS -g)
snapshot_test(waste waste waste ENV OMPRTL_SUMMARY=1)
snapshot_test(waste.mended silent waste mended ENV OMPRTL_SUMMARY=1)
