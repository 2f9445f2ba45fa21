# `omprtl run --profile`. The script `check` has the cases.

set(patterns atomic_contention bank_conflicts few_teams idle_lanes low_occupancy one_thread
  scattered_access scratch small_teams)
list(TRANSFORM patterns APPEND .c OUTPUT_VARIABLE sources)
offload_program(patterns SOURCES main.c ${sources} OPTIONS -g DEPENDS patterns.h)
offload_program(patterns_cc SOURCES main.c ${sources} OUR_DEVICE_RUNTIME OPTIONS -g DEPENDS patterns.h)
offload_program(markup SOURCES markup.cpp GPUS gfx1100 OPTIONS -gline-tables-only)

set(libraries "${OMPRTL_TOOLCHAIN}/llvm-19/lib")
function(profile_test name)
  add_test(NAME profile/${name}
    COMMAND env "LD_LIBRARY_PATH=${libraries}" "OMPRTL=${omprtl_amdgpu_PREFIX}/bin/omprtl"
      "PROGRAMS=${CMAKE_CURRENT_BINARY_DIR}" ./check ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(profile/${name} PROPERTIES TIMEOUT 120)
endfunction()

foreach(pattern IN LISTS patterns)
  profile_test(${pattern} snapshot ${pattern})
endforeach()
foreach(case our_device_runtime sampled checked children killed json page refusals)
  profile_test(${case} ${case})
endforeach()

string(PREPEND libraries "${OMPRTL_TOOLCHAIN}/rocr-5.2.3/lib:")
profile_test(rocr rocr)
