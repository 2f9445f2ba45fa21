offload_program(two_faults SOURCES "two faults.c" OPTIONS -g)
add_test(NAME check/sarif
  COMMAND env "LD_LIBRARY_PATH=${OMPRTL_TOOLCHAIN}/llvm-19/lib"
    ./check "${omprtl_amdgpu_PREFIX}/bin/omprtl" "${CMAKE_CURRENT_BINARY_DIR}/two_faults"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(check/sarif PROPERTIES TIMEOUT 120)
