# OMPT: what tools see of our libomptarget.

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(built "${CMAKE_CURRENT_BINARY_DIR}")
set(llvm19 "${OMPRTL_TOOLCHAIN}/llvm-19")
set(two DEVICES gfx90a gfx90a)
set(content EXPECTS "^the tool is content$")

add_library(printer MODULE printer.c)
target_compile_options(printer PRIVATE -idirafter "${llvm19}/include")
set(printed "OMP_TOOL_LIBRARIES=$<TARGET_FILE:printer>")

offload_program(observed SOURCES observed.c OPTIONS -rdynamic)
foreach(form plain emi)
  offload_test(ompt.as_llvm.${form} ${two} ENV ${printed} PRINTER=${form}
    COMMAND "${here}/differences-from-llvm" "${llvm19}/lib" "${here}/differences.txt" "${built}/observed")
endforeach()

offload_program(callbacks SOURCES callbacks.c DEPENDS tool.h OPTIONS -rdynamic -D_GNU_SOURCE)
foreach(name threads_and_nowait merged_copies_are_seen_singly map_lists async_copy_names_its_caller)
  offload_test(ompt.${name} COMMAND callbacks ${name} ${two} ${content})
  offload_test(ompt.${name}.plain COMMAND callbacks ${name} ${two} ${content} ENV PLAIN=1)
endforeach()
add_library(calling_constructor MODULE constructor.c)
foreach(callback initialize load)
  offload_test(ompt.${callback}_may_call_the_runtime COMMAND callbacks callbacks_may_call_the_runtime ${callback} ${two} ${content})
  offload_test(ompt.${callback}_may_call_the_loader COMMAND callbacks callbacks_may_call_the_loader ${callback} ${two} ${content}
    ENV "CONSTRUCTOR=$<TARGET_FILE:calling_constructor>")
endforeach()
# libomp 16 offers the least.
foreach(release 16 17 18 22)
  offload_test(ompt.threads_and_nowait.libomp${release} COMMAND callbacks threads_and_nowait RUNTIME omprtl-${release} ${two} ${content})
endforeach()
plain_program(callbacks_host callbacks.c 19 -fopenmp-targets=x86_64-pc-linux-gnu -rdynamic -D_GNU_SOURCE)
offload_test(ompt.threads_and_nowait.host_device COMMAND callbacks_host threads_and_nowait NO_KERNELS ${content})
# The check for stale data watches the same events, and must not take the tool's reads for the program's.
offload_test(ompt.merged_copies_are_seen_singly.checked COMMAND callbacks merged_copies_are_seen_singly ${content}
  ENV OMPRTL_SIM_CHECK=1)

offload_program(tracing SOURCES tracing.c DEPENDS tool.h OPTIONS -rdynamic -D_GNU_SOURCE)
offload_test(ompt.trace.records_have_device_times COMMAND tracing records_have_device_times ${content})
offload_test(ompt.trace.late_start_pause_and_stop COMMAND tracing late_start_pause_and_stop ${content} ENV LATE=1)
offload_test(ompt.trace.threads_and_devices COMMAND tracing threads_and_devices ${two} ${content})

offload_program(ompt_library.so SOURCES library.c OPTIONS -shared -fPIC)
add_executable(ompt_opener library.c)
target_compile_options(ompt_opener PRIVATE -DOPENER -idirafter "${llvm19}/include")
target_link_libraries(ompt_opener "${llvm19}/lib/libomp.so" ${CMAKE_DL_LIBS})
set_target_properties(ompt_opener PROPERTIES SKIP_BUILD_RPATH ON)
offload_test(ompt.reopened_library ENV ${printed} PRINTER=plain
  COMMAND "${PROJECT_SOURCE_DIR}/runtime/same-output" "${here}/reopened.txt" "${built}/ompt_opener" "${built}/ompt_library.so")

offload_program(search SOURCES search.c)
offload_test(ompt.search.ends_without_a_tool COMMAND search EXPECTS "^Archer is absent$")
offload_program(search_sanitized SOURCES search.c OPTIONS -DSANITIZED -rdynamic)
offload_test(ompt.search.reaches_archer COMMAND search_sanitized EXPECTS "^Archer is loaded$")
offload_program(search_linked SOURCES search.c DEPENDS printer
  OPTIONS -Wl,--no-as-needed -lomp -lomptarget "-Wl,$<TARGET_FILE:printer>")
offload_test(ompt.search.reaches_a_later_library COMMAND search_linked ENV PRINTER=plain EXPECTS "^finalize the tool$")
