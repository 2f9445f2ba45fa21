# Builds OpenMP programs with any of the compilers, and runs them on any of the runtimes.

# offload_program(<name> SOURCES <file>... [COMPILER clang-16|clang-19|clang-22|flang-22]
#                 [GPUS <target ID>...] [CODE_OBJECT_VERSION <n>] [UNOPTIMISED] [DEVICE_LIBRARY]
#                 [OPTIONS <flag>...] [DEPENDS <file or target>...])
# Makes the target build_<name> and the file <name> in the current binary directory. The defaults are
# clang-19 and gfx90a. C++ sources choose clang++. For a library, pass -shared -fPIC.
function(offload_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "UNOPTIMISED;DEVICE_LIBRARY" "COMPILER;CODE_OBJECT_VERSION"
    "SOURCES;GPUS;OPTIONS;DEPENDS")
  _omprtl_check_arguments(offload_program SOURCES)
  _omprtl_gpu_list(gpus ${arg_GPUS})
  if(NOT arg_COMPILER)
    set(arg_COMPILER clang-19)
  endif()
  string(REGEX MATCH "[0-9]+$" release "${arg_COMPILER}")
  _omprtl_offload_flags(flags COMPILER clang-${release} GPUS ${gpus} CODE_OBJECT_VERSION ${arg_CODE_OBJECT_VERSION}
    OPENMP_ROOT "${OMPRTL_TOOLCHAIN}/llvm-${release}" LLVM19_ROOT "${OMPRTL_TOOLCHAIN}/llvm-19")
  # No flag means unoptimised too, and unlike -O0 it spares clang 19's device link a crash.
  if(NOT arg_UNOPTIMISED)
    list(APPEND flags_COMPILE -O2)
  endif()

  set(inputs "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    list(APPEND inputs "${source}")
  endforeach()
  if(arg_DEVICE_LIBRARY OR release EQUAL 22)
    device_library_object(object clang-${release} "${flags_DEVICE_LIBRARY}" ${flags_COMPILE} ${flags_COMPILE_C})
    list(APPEND inputs "${object}")
    list(APPEND arg_DEPENDS ${object_TARGET})
  endif()
  if(arg_COMPILER MATCHES "^clang")
    list(APPEND flags_COMPILE ${flags_COMPILE_C} -fopenmp-version=51 -Wall)
  endif()
  if(arg_SOURCES MATCHES "\\.cpp")
    set(arg_COMPILER clang++-${release})
  endif()

  set(program "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  add_custom_command(OUTPUT "${program}"
    COMMAND ${arg_COMPILER} ${flags_COMPILE} ${flags_LINK} ${inputs} ${arg_OPTIONS} ${flags_LIBRARIES} -o "${program}"
    DEPENDS ${inputs} ${arg_DEPENDS} COMMENT "Building ${name}" VERBATIM)
  add_custom_target(build_${name} ALL DEPENDS "${program}")
endfunction()

# Compiles the device library once for each set of flags.
function(device_library_object out compiler source)
  string(MD5 key "${compiler} ${ARGN}")
  set(object "${PROJECT_BINARY_DIR}/device_library_${key}.o")
  if(NOT TARGET device_library_${key})
    cmake_path(GET source PARENT_PATH directory)
    file(GLOB parts "${directory}/*")
    add_custom_command(OUTPUT "${object}"
      COMMAND ${compiler} ${ARGN} -fPIC -Wall -Wextra -c "${source}" -o "${object}" DEPENDS ${parts} VERBATIM)
    add_custom_target(device_library_${key} DEPENDS "${object}")
  endif()
  set(${out} "${object}" PARENT_SCOPE)
  set(${out}_TARGET device_library_${key} PARENT_SCOPE)
endfunction()

# offload_test(<name> COMMAND <program> [<argument>...] [RUNTIME <runtime>] [DEVICES <target ID>...|real]
#              [ENV <name=value>...] [EXPECTS <regex>] [FAILS] [NO_KERNELS])
# <program> is a path, or a file in the current binary directory. Offload is mandatory. The test
# passes if the program succeeds (or, with FAILS, does not), a line of its output matches EXPECTS,
# and the simulator ran a kernel without error (unless FAILS or NO_KERNELS). <runtime> is one of:
#   omprtl-N (default omprtl-19)  our libomptarget, with the libomp of LLVM N
#   plugin-N                      our plugin under LLVM N's libomptarget: 16, 17 or 18
#   llvm-N                        LLVM N's own libomptarget and plugin
# rocm/rocr.cmake says which tests are repeated on AMD's ROCr.
function(offload_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FAILS;NO_KERNELS" "RUNTIME;EXPECTS" "COMMAND;DEVICES;ENV")
  _omprtl_check_arguments(offload_test COMMAND)
  if(NOT arg_RUNTIME)
    set(arg_RUNTIME omprtl-19)
  endif()
  if(NOT arg_RUNTIME MATCHES "^(omprtl|plugin|llvm)-([0-9]+)$")
    message(FATAL_ERROR "offload_test(${name}): no runtime is called ${arg_RUNTIME}")
  endif()
  set(ours "${omprtl_amdgpu_PREFIX}/lib/omprtl")
  set(llvm "${OMPRTL_TOOLCHAIN}/llvm-${CMAKE_MATCH_2}/lib")
  set(path_of_omprtl "${ours}/runtime:${llvm}")
  set(path_of_plugin "${ours}/plugin:${llvm}")
  set(path_of_llvm "${llvm}:${llvm}/stock")
  set(path "${path_of_${CMAKE_MATCH_1}}")

  set(environment OMP_TARGET_OFFLOAD=mandatory)
  if(arg_DEVICES STREQUAL real)
    if(NOT "$ENV{LD_LIBRARY_PATH}" STREQUAL "")
      string(APPEND path ":$ENV{LD_LIBRARY_PATH}")
    endif()
  else()
    _omprtl_gpu_list(devices ${arg_DEVICES})
    list(JOIN devices "," devices)
    set(path_without_hsa "${path}")
    string(PREPEND path "${ours}/sim:")
    list(APPEND environment "OMPRTL_SIM_DEVICES=${devices}")
    if(NOT arg_NO_KERNELS AND NOT arg_FAILS)
      list(APPEND environment TEST_DISPATCHES=1)
    endif()
  endif()
  if(arg_FAILS)
    list(APPEND environment TEST_FAILS=1)
  endif()

  list(POP_FRONT arg_COMMAND program)
  cmake_path(ABSOLUTE_PATH program BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  set(judge "${PROJECT_SOURCE_DIR}/run-offload" "${program}" ${arg_COMMAND})
  add_test(NAME ${name} COMMAND env "LD_LIBRARY_PATH=${path}" ${environment} ${arg_ENV} "TEST_EXPECTS=${arg_EXPECTS}" ${judge})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
  if(NOT EXISTS "${llvm}")
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  elseif(NOT arg_DEVICES STREQUAL real)
    repeat_on_rocr(${name} "${path_without_hsa}" ${environment} ${arg_ENV} "TEST_EXPECTS=${arg_EXPECTS}" ${judge})
  endif()
endfunction()
