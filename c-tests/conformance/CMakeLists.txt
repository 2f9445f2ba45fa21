# Calls every export of the installed library from C, in success and in failure.
find_package(Threads REQUIRED)
find_program(VALGRIND valgrind REQUIRED)
set(prefix "${omprtl_amdgpu_PREFIX}")
set(simulated "LD_LIBRARY_PATH=${prefix}/lib/omprtl/sim")

set(keep_names OPTIONS -cl-std=CL2.0 -cl-kernel-arg-info)
omprtl_add_code_object(conformance_v4 SOURCE kernels/opencl.cl GPU gfx906 CODE_OBJECT_VERSION 4 OUTPUT v4.co ${keep_names})
omprtl_add_code_object(conformance_v5 SOURCE kernels/opencl.cl GPU gfx90a OUTPUT v5.co ${keep_names})
omprtl_add_code_object(conformance_v6 SOURCE kernels/opencl.cl GPU gfx11-generic OUTPUT v6.co ${keep_names})
omprtl_add_code_object(conformance_gfx12 SOURCE kernels/opencl.cl GPU gfx12-generic OUTPUT gfx12.co ${keep_names})
omprtl_add_code_object(conformance_hip SOURCE kernels/template.hip GPU gfx90a OUTPUT hip.co)
omprtl_add_code_object(conformance_plain SOURCE kernels/plain.c GPU gfx90a OUTPUT plain.co)

# The RPATH leads to LLVM's libomptarget, which `omprtl run` has to get ahead of.
offload_program(conformance_openmp SOURCES kernels/openmp.c
  OPTIONS "-Wl,--disable-new-dtags,-rpath,${OMPRTL_TOOLCHAIN}/llvm-19/lib")
offload_program(conformance_openmp16 SOURCES kernels/openmp.c COMPILER clang-16)
set(extracted "${CMAKE_CURRENT_BINARY_DIR}/conformance_openmp-gfx90a.co")
add_custom_command(OUTPUT "${extracted}"
  COMMAND "${CMAKE_COMMAND}" -E rm -f "${extracted}"
  COMMAND omprtl::omprtl inspect --extract . conformance_openmp
  DEPENDS build_conformance_openmp "${CMAKE_CURRENT_BINARY_DIR}/conformance_openmp" VERBATIM)
add_custom_target(conformance_extracted ALL DEPENDS "${extracted}")

add_library(conformance_suites OBJECT
  main.c code_objects.c devices.c faults.c launches.c memory.c plugin.c rocr.c streams.c)
target_include_directories(conformance_suites PRIVATE "${prefix}/include")
target_compile_options(conformance_suites PRIVATE -std=c99 -g -Wall -Wextra -pedantic -Werror)
target_compile_definitions(conformance_suites PRIVATE _POSIX_C_SOURCE=200809L)
add_executable(conformance_shared)
add_executable(conformance_static)
target_link_libraries(conformance_shared conformance_suites omprtl::amdgpu Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(conformance_static conformance_suites omprtl::amdgpu_static Threads::Threads ${CMAKE_DL_LIBS})

# Linking is enough for the sanitizer to watch the heap, which is all that it can see of the library.
add_executable(conformance_asan)
target_link_libraries(conformance_asan conformance_suites omprtl::amdgpu Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(conformance_asan PRIVATE -fsanitize=address)

set(memcheck "${VALGRIND}" --quiet --error-exitcode=9 --fair-sched=yes --child-silent-after-fork=yes
  --leak-check=full "--suppressions=${CMAKE_CURRENT_SOURCE_DIR}/libomp.supp")
function(list_suites out macro)
  file(STRINGS check.h lines REGEX "^ +${macro}\\(")
  string(REGEX MATCHALL "\\([a-z_0-9]+\\)" names "${lines}")
  list(TRANSFORM names REPLACE "[()]" "")
  set(${out} ${names} PARENT_SCOPE)
endfunction()
list_suites(suites SUITE)
list_suites(rocr_suites ROCR)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS check.h)
foreach(suite IN LISTS suites)
  add_test(NAME conformance.${suite}.shared COMMAND env ${simulated} $<TARGET_FILE:conformance_shared> ${suite})
  add_test(NAME conformance.${suite}.static COMMAND env ${simulated} $<TARGET_FILE:conformance_static> ${suite})
  add_test(NAME conformance.${suite}.valgrind COMMAND env ${simulated} ${memcheck} $<TARGET_FILE:conformance_shared> ${suite})
endforeach()
foreach(suite memory streams plugin_18)
  add_test(NAME conformance.${suite}.asan COMMAND env ${simulated} $<TARGET_FILE:conformance_asan> ${suite})
endforeach()

foreach(version IN LISTS OMPRTL_ROCR_VERSIONS)
  # Neither ROCr knows generic targets, and 5.2.3 has neither gfx1100 nor locks through SVM.
  set(supported ${suites} ${rocr_suites})
  list(REMOVE_ITEM supported launches_v6 launches_gfx12)
  if(version VERSION_LESS 6)
    list(REMOVE_ITEM supported devices coherence)
  endif()
  foreach(suite IN LISTS supported)
    rocr_test(conformance.${suite} ${version} COMMAND $<TARGET_FILE:conformance_shared> ${suite})
  endforeach()
  rocr_test(conformance.streams.asan ${version} COMMAND ASAN_OPTIONS=verify_asan_link_order=0 $<TARGET_FILE:conformance_asan> streams)
endforeach()

# The C API and OpenMP in one process.
offload_program(conformance_with_openmp SOURCES with_openmp.c DEPENDS $<TARGET_FILE:omprtl::amdgpu>
  OPTIONS -fopenmp-version=51 "-I${prefix}/include" "-L${prefix}/lib" -lomprtl_amdgpu "-Wl,-rpath,${prefix}/lib")
set(openmp_path "${prefix}/lib/omprtl/runtime:${OMPRTL_TOOLCHAIN}/llvm-19/lib")
function(with_openmp_test name)
  add_test(NAME conformance.with_openmp.${name} COMMAND env "${simulated}:${openmp_path}" ${ARGN})
  rocr_test(conformance.with_openmp.${name} 5.2.3 PATH "${openmp_path}" COMMAND ${ARGN})
endfunction()
set(hears_once "${CMAKE_CURRENT_SOURCE_DIR}/hears-once")
with_openmp_test(pointers ./conformance_with_openmp)
with_openmp_test(api_fault "${hears_once}" "^kernel add_offset failed" ./conformance_with_openmp api-fault)
with_openmp_test(openmp_fault "${hears_once}" "kernel double_with_openmp:" ./conformance_with_openmp openmp-fault)
add_test(NAME conformance.with_openmp.valgrind COMMAND env "${simulated}:${openmp_path}" ${memcheck} ./conformance_with_openmp)
execute_process(COMMAND cc -print-file-name=libasan.so OUTPUT_VARIABLE libasan OUTPUT_STRIP_TRAILING_WHITESPACE)
add_test(NAME conformance.with_openmp.asan COMMAND env "${simulated}:${openmp_path}" "LD_PRELOAD=${libasan}" ./conformance_with_openmp)

add_test(NAME conformance.exports COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-exports" "${prefix}")
add_test(NAME conformance.coverage COMMAND env ${simulated}
  "${CMAKE_CURRENT_SOURCE_DIR}/check-coverage" $<TARGET_FILE:omprtl::amdgpu> $<TARGET_FILE:conformance_shared> ${suites})

# `omprtl run` with each runtime. Only omprtl's libraries print a summary.
function(run_test name release expects)
  add_test(NAME conformance.run.${name} COMMAND env "LD_LIBRARY_PATH=${OMPRTL_TOOLCHAIN}/llvm-${release}/lib"
    OMP_TARGET_OFFLOAD=mandatory "TEST_EXPECTS=${expects}" TEST_DISPATCHES=1
    "${PROJECT_SOURCE_DIR}/run-offload" $<TARGET_FILE:omprtl::omprtl> run --sim gfx90a ${ARGN})
endfunction()
run_test(omprtl 16 "omprtl summary" --summary ./conformance_openmp16)
run_test(past_rpath 19 "omprtl summary" --summary --check ./conformance_openmp)
run_test(plugin 16 "omprtl summary" --summary --runtime plugin ./conformance_openmp16)
run_test(rocm 19 "simulating gfx90a under AMD.s ROCr" --rocm --check ./conformance_openmp)
run_test(llvm 19 "simulating gfx90a" --runtime llvm ./conformance_openmp)

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 120)
