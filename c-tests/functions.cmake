# Builds OpenMP programs with any of the compilers, and runs them on any of the runtimes.

# Where the toolchain has a compiler such as clang-21 or flang-22, and its libomp; empty if it lacks it.
function(find_compiler out compiler)
  string(REGEX MATCH "[0-9]+$" release "${compiler}")
  set(root "${OMPRTL_TOOLCHAIN}/clang-${release}")
  if(release MATCHES "16|19|22")
    set(root "${OMPRTL_TOOLCHAIN}/llvm-${release}")
  elseif(EXISTS "${root}")
    set(compiler "${root}/bin/clang")
  else()
    set(compiler "")
  endif()
  set(${out} "${compiler}" PARENT_SCOPE)
  set(${out}_OPENMP_ROOT "${root}" PARENT_SCOPE)
endfunction()

# offload_program(<name> SOURCES <file>... [COMPILER clang-<release>|flang-22] [OUR_DEVICE_RUNTIME]
#                 [GPUS <target ID>...] [CODE_OBJECT_VERSION <n>] [UNOPTIMISED]
#                 [OPTIONS <flag>...] [DEPENDS <file or target>...])
# Makes the target build_<name> and the file <name> in the current binary directory. The defaults are
# clang-19 and gfx90a. Clang 16 and 19 use LLVM's device runtime and no part of omprtl, unless
# OUR_DEVICE_RUNTIME is given; all else goes through `omprtl cc`. For a library, pass -shared -fPIC.
function(offload_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "UNOPTIMISED;OUR_DEVICE_RUNTIME" "COMPILER;CODE_OBJECT_VERSION"
    "SOURCES;GPUS;OPTIONS;DEPENDS")
  _omprtl_check_arguments(offload_program SOURCES)
  _omprtl_gpu_list(flags ${arg_GPUS})
  list(TRANSFORM flags PREPEND --offload-arch=)
  if(NOT arg_COMPILER)
    set(arg_COMPILER clang-19)
  endif()
  find_compiler(command ${arg_COMPILER})
  set(OMPRTL_OPENMP_ROOT "${command_OPENMP_ROOT}")
  if(arg_CODE_OBJECT_VERSION)
    list(APPEND flags -mcode-object-version=${arg_CODE_OBJECT_VERSION})
  endif()

  if(arg_OUR_DEVICE_RUNTIME OR NOT arg_COMPILER MATCHES "16|19")
    _omprtl_cc(cc)
    list(PREPEND command ${cc})
    list(APPEND arg_DEPENDS $<TARGET_FILE:omprtl::omprtl> ${device_runtime_sources})
    set(no_optimisation -O0)
  else()
    list(APPEND flags -fopenmp "--rocm-device-lib-path=${OMPRTL_TOOLCHAIN}/bitcode" "-idirafter${OMPRTL_OPENMP_ROOT}/include"
      "-L${OMPRTL_OPENMP_ROOT}/lib" "-Wl,-rpath,${OMPRTL_OPENMP_ROOT}/lib")
    if(arg_COMPILER STREQUAL clang-16 AND arg_CODE_OBJECT_VERSION)
      list(APPEND flags -Wl,--offload-opt=--amdhsa-code-object-version=${arg_CODE_OBJECT_VERSION})
    endif()
    # No flag means unoptimised too, and unlike -O0 it spares the link of LLVM 19's runtime a crash.
    set(no_optimisation "")
  endif()
  if(arg_UNOPTIMISED)
    list(APPEND flags ${no_optimisation})
  else()
    list(APPEND flags -O2)
  endif()
  if(arg_COMPILER MATCHES "^clang")
    list(APPEND flags -fopenmp-version=51 -Wall)
  else()
    # Several builds of one source would otherwise write the same module file.
    set(modules "${CMAKE_CURRENT_BINARY_DIR}/${name}.modules")
    file(MAKE_DIRECTORY "${modules}")
    list(APPEND flags -module-dir "${modules}")
  endif()
  if(arg_SOURCES MATCHES "\\.cpp")
    list(APPEND flags --driver-mode=g++)
  endif()

  set(inputs "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    list(APPEND inputs "${source}")
  endforeach()
  set(program "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  add_custom_command(OUTPUT "${program}"
    COMMAND ${command} ${flags} ${inputs} ${arg_OPTIONS} -lm -o "${program}"
    DEPENDS ${inputs} ${arg_DEPENDS} COMMENT "Building ${name}" VERBATIM)
  add_custom_target(build_${name} ALL DEPENDS "${program}")
endfunction()
file(GLOB_RECURSE device_runtime_sources "${omprtl_amdgpu_PREFIX}/share/omprtl/device/*")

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
