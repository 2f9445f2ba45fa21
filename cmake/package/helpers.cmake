# The functions that projects call. docs/cmake.md describes them.
include_guard(GLOBAL)

set(OMPRTL_GPU_TARGETS gfx90a CACHE STRING "The GPUs that omprtl's functions build for and simulate")
set(OMPRTL_OPENMP_ROOT "" CACHE PATH "Holds lib/libomp.so and include/omp.h, if the compiler's own directory does not")
set(OMPRTL_DEVICE_LIBRARIES "" CACHE PATH "The directory of ROCm's device libraries, if not a usual one")

# Call right after cmake_parse_arguments(PARSE_ARGV ... arg ...).
function(_omprtl_check_arguments function)
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}: unexpected arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  foreach(keyword IN LISTS ARGN)
    if(NOT DEFINED arg_${keyword})
      message(FATAL_ERROR "${function}: ${keyword} is required")
    endif()
  endforeach()
endfunction()

# The GPUs that a call names, or else the project's, as a list. People write them with commas too.
function(_omprtl_gpu_list out)
  set(gpus ${ARGN})
  if(NOT gpus)
    set(gpus ${OMPRTL_GPU_TARGETS})
  endif()
  string(TOLOWER "${gpus}" gpus)
  string(REGEX MATCHALL "[^,; ]+" gpus "${gpus}")
  if(NOT gpus)
    message(FATAL_ERROR "OMPRTL_GPU_TARGETS is empty. Name a GPU, such as gfx90a.")
  endif()
  set(${out} "${gpus}" PARENT_SCOPE)
endfunction()

# `omprtl cc` for a build rule. Its cache is in the build directory, since build files name what is in it.
function(_omprtl_cc out)
  set(command "${CMAKE_COMMAND}" -E env "OMPRTL_CACHE=${CMAKE_BINARY_DIR}/omprtl_offload/cache")
  foreach(setting OMPRTL_OPENMP_ROOT OMPRTL_DEVICE_LIBRARIES)
    if(${setting})
      list(APPEND command "${setting}=${${setting}}")
    endif()
  endforeach()
  set(${out} ${command} $<TARGET_FILE:omprtl::omprtl> cc PARENT_SCOPE)
endfunction()

# _omprtl_flags_file(<out> <target> <compiler> <argument>...)
# A response file of what `omprtl cc` adds to these arguments. It is written when <target> is built,
# since a project that builds omprtl from source has no `omprtl` before that.
function(_omprtl_flags_file out target)
  _omprtl_cc(cc)
  string(MD5 key "${cc} ${ARGN}")
  set(file "${CMAKE_BINARY_DIR}/omprtl_offload/flags-${key}")
  if(NOT TARGET omprtl_flags_${key})
    file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/omprtl_offload")
    add_custom_command(OUTPUT "${file}"
      COMMAND ${cc} --print-flags ${ARGN} > "${file}.new"
      COMMAND "${CMAKE_COMMAND}" -E rename "${file}.new" "${file}"
      DEPENDS omprtl::omprtl $<TARGET_FILE:omprtl::omprtl> "${ARGV2}" COMMENT "Preparing ${ARGV2} for offload" VERBATIM)
    add_custom_target(omprtl_flags_${key} DEPENDS "${file}")
  endif()
  add_dependencies(${target} omprtl_flags_${key})
  set(${out} "${file}" PARENT_SCOPE)
endfunction()

# omprtl_target_offload(<target> [GPUS <target ID>...] [CODE_OBJECT_VERSION <n>])
function(omprtl_target_offload target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" CODE_OBJECT_VERSION GPUS)
  _omprtl_check_arguments(omprtl_target_offload)
  _omprtl_gpu_list(options ${arg_GPUS})
  list(TRANSFORM options PREPEND --offload-arch=)
  if(arg_CODE_OBJECT_VERSION)
    list(APPEND options -mcode-object-version=${arg_CODE_OBJECT_VERSION})
  endif()

  set(languages C CXX Fortran)
  foreach(language IN LISTS languages)
    if(NOT CMAKE_${language}_COMPILER_ID MATCHES "^(Clang|LLVMFlang)$")
      list(REMOVE_ITEM languages ${language})
    endif()
  endforeach()
  if(NOT languages)
    message(FATAL_ERROR "omprtl_target_offload(${target}) needs clang or flang. "
      "Configure a new build directory with CC=clang-19 CXX=clang++-19, or with FC=flang-22.")
  endif()

  # A program has one device runtime, so with Fortran in the project every link gets that for Fortran.
  set(libraries -lm)
  if(Fortran IN_LIST languages)
    list(TRANSFORM CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES PREPEND -L OUTPUT_VARIABLE libraries)
    list(APPEND libraries -lflang_rt.runtime -lm)
  endif()
  # Device code is linked when a program or shared library is, so archives pass the flags on.
  get_target_property(type ${target} TYPE)
  set(scope "")
  if(type MATCHES "STATIC|OBJECT")
    set(scope INTERFACE_)
  endif()

  list(JOIN options " " joined)
  foreach(language IN LISTS languages)
    _omprtl_flags_file(compile ${target} "${CMAKE_${language}_COMPILER}" ${options} -c)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:${language}>:@${compile};${options}>")
    _omprtl_flags_file(link ${target} "${CMAKE_${language}_COMPILER}" ${options} ${libraries})
    # As a library, so that it comes after the objects.
    set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_LIBRARIES
      "$<$<LINK_LANGUAGE:${language}>:${joined} \"@${link}\">")
    set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_DEPENDS "${link}")
  endforeach()
  set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_LIBRARIES ${libraries})
endfunction()

# omprtl_add_code_object(<name> SOURCE <file> [GPU <target ID>] [CODE_OBJECT_VERSION <n>]
#                        [OUTPUT <file>] [OPTIONS <flag>...])
function(omprtl_add_code_object name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;GPU;CODE_OBJECT_VERSION;OUTPUT" OPTIONS)
  _omprtl_check_arguments(omprtl_add_code_object SOURCE)
  _omprtl_gpu_list(gpus ${arg_GPU})
  list(GET gpus 0 gpu)
  if(NOT arg_OUTPUT)
    set(arg_OUTPUT "${name}.co")
  endif()
  if(NOT arg_CODE_OBJECT_VERSION)
    set(arg_CODE_OBJECT_VERSION 5)
    if(gpu MATCHES generic)
      set(arg_CODE_OBJECT_VERSION 6)
    endif()
  endif()
  cmake_path(ABSOLUTE_PATH arg_SOURCE)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

  find_program(OMPRTL_CLANG NAMES clang-19 clang-22 amdclang clang clang-16 HINTS ENV ROCM_PATH PATHS /opt/rocm
    PATH_SUFFIXES bin DOC "The clang that compiles kernels")
  if(NOT OMPRTL_CLANG)
    message(FATAL_ERROR "omprtl_add_code_object needs clang and lld. Install them, or set OMPRTL_CLANG.")
  endif()
  set(compiler "${OMPRTL_CLANG}")
  set(flags --target=amdgcn-amd-amdhsa -mcpu=${gpu})
  if(arg_SOURCE MATCHES "\\.hip$")
    set(flags -x hip --offload-arch=${gpu} --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib)
  elseif(arg_SOURCE MATCHES "\\.cl$" AND NOT -nogpulib IN_LIST arg_OPTIONS)
    _omprtl_cc(cc)
    list(PREPEND compiler ${cc})
  else()
    list(APPEND flags -nogpulib -ffreestanding)
  endif()

  get_property(prefix GLOBAL PROPERTY OMPRTL_PREFIX)
  add_custom_command(OUTPUT "${arg_OUTPUT}"
    COMMAND ${compiler} ${flags} -mcode-object-version=${arg_CODE_OBJECT_VERSION} -O2 "-I${prefix}/include"
            ${arg_OPTIONS} -MD -MF "${arg_OUTPUT}.d" "${arg_SOURCE}" -o "${arg_OUTPUT}"
    DEPENDS "${arg_SOURCE}" DEPFILE "${arg_OUTPUT}.d"
    COMMENT "Compiling ${name} for ${gpu}" VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${arg_OUTPUT}")
  add_dependencies(${name} omprtl::omprtl)
  set_target_properties(${name} PROPERTIES CODE_OBJECT "${arg_OUTPUT}")
endfunction()

# omprtl_add_test(NAME <name> COMMAND <target or program> [<argument>...] [GPUS <target ID>...] [CHECK])
function(omprtl_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg CHECK NAME "COMMAND;GPUS")
  _omprtl_check_arguments(omprtl_add_test NAME COMMAND)
  _omprtl_gpu_list(gpus ${arg_GPUS})
  list(JOIN gpus "," gpus)
  list(POP_FRONT arg_COMMAND program)
  if(TARGET "${program}")
    set(program "$<TARGET_FILE:${program}>")
  endif()
  set(options --sim "${gpus}")
  if(arg_CHECK)
    list(APPEND options --check)
  endif()
  add_test(NAME "${arg_NAME}" COMMAND omprtl::omprtl run ${options} -- "${program}" ${arg_COMMAND})
  # Otherwise a program that found no GPU would pass on the host.
  set_tests_properties("${arg_NAME}" PROPERTIES ENVIRONMENT OMP_TARGET_OFFLOAD=mandatory)
endfunction()
