# Interop objects, whose queue is HSA's or HIP's.

offload_program(hsa_queue SOURCES hsa_queue.c OPTIONS -rdynamic)
offload_test(interop.properties COMMAND hsa_queue properties DEVICES gfx90a gfx90a)
foreach(name use_waits_for_the_queue tasks_follow_the_queue the_queue_follows_tasks many_constructs_wait_for_this_thread)
  offload_test(interop.${name} COMMAND hsa_queue ${name})
endforeach()
offload_test(interop.nothing_waits_for_an_idle_task COMMAND hsa_queue nothing_waits_for_an_idle_task
  ENV LIBOMP_USE_HIDDEN_HELPER_TASK=0)
offload_test(interop.a_constructor_may_wait_for_it COMMAND hsa_queue a_constructor_may_wait_for_it $<TARGET_FILE:calling_constructor>)
offload_test(interop.unfit_hip COMMAND hsa_queue use_waits_for_the_queue ENV OMPRTL_INTEROP=hip FAILS
  EXPECTS "OMPRTL_INTEROP asks for HIP: no libamdhip64.so .*--rocm")
foreach(release 16 22)
  offload_test(interop.the_queue_follows_tasks.libomp${release} COMMAND hsa_queue the_queue_follows_tasks RUNTIME omprtl-${release})
endforeach()

# Debian's HIP needs the ROCr of its own release, and so code object version 4.

offload_program(hip_stream SOURCES hip_stream.c CODE_OBJECT_VERSION 4)
# on_hip(<name> <regex of a line> <name=value>... <scenario> [<operand>])
function(on_hip name expected)
  set(settings ${ARGN})
  set(arguments ${ARGN})
  list(FILTER settings INCLUDE REGEX =)
  list(FILTER arguments EXCLUDE REGEX =)
  rocr_test(interop.hip.${name} 5.2.3 PATH "${omprtl_amdgpu_PREFIX}/lib/omprtl/runtime"
    COMMAND OMPRTL_SIM_DEVICES=gfx90a,gfx90a ${settings} "TEST_EXPECTS=${expected}"
      "${PROJECT_SOURCE_DIR}/run-offload" "${CMAKE_CURRENT_BINARY_DIR}/hip_stream" ${arguments})
endfunction()
on_hip(order_and_device ^PASS$ HIP_VISIBLE_DEVICES=1,0 order_and_device)
on_hip(memory_from_hip ^PASS$ memory_from_hip)
on_hip(loaded_on_request ^PASS$ OMPRTL_INTEROP=HIP is_for_operand hip)
on_hip(declined ^PASS$ OMPRTL_INTEROP=hsa LOAD_HIP=1 is_for_operand hsa)
on_hip(hidden_gpu "warning: an interop object is for HSA.*GPU 0 .*ROCR_VISIBLE_DEVICES"
  HIP_VISIBLE_DEVICES=1 LOAD_HIP=1 is_for_operand hsa)

add_test(NAME package/interop_example COMMAND "${CMAKE_CTEST_COMMAND}" --build-and-test "${OMPRTL_SOURCE_DIR}/examples/interop"
  "${CMAKE_CURRENT_BINARY_DIR}/example" --build-generator Ninja
  --build-options -DCMAKE_CXX_COMPILER=clang++-16 -DCMAKE_BUILD_TYPE=Release "-DCMAKE_PREFIX_PATH=${omprtl_amdgpu_PREFIX}"
    "-DOMPRTL_OPENMP_ROOT=${OMPRTL_TOOLCHAIN}/llvm-16"
  --test-command "${CMAKE_CTEST_COMMAND}" --output-on-failure --no-tests=error)
set_tests_properties(package/interop_example PROPERTIES TIMEOUT 300)
