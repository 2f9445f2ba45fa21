# The functions that projects call. docs/cmake.md describes them.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/compiler_flags.cmake")

set(OMPRTL_GPU_TARGETS gfx90a CACHE STRING "The GPUs that omprtl's functions build for and simulate")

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

# omprtl_target_offload(<target> [GPUS <target ID>...] [CODE_OBJECT_VERSION <n>])
function(omprtl_target_offload target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" CODE_OBJECT_VERSION GPUS)
  _omprtl_check_arguments(omprtl_target_offload)
  _omprtl_gpu_list(gpus ${arg_GPUS})

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(language C)
  get_target_property(sources ${target} SOURCES)
  if(CXX IN_LIST languages AND (NOT C IN_LIST languages OR sources MATCHES "\\.(cc|cpp|cxx|C)(;|$)"))
    set(language CXX)
  endif()
  if(NOT CMAKE_${language}_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "omprtl_target_offload(${target}) needs clang, but the ${language} compiler is "
      "'${CMAKE_${language}_COMPILER}'. Configure a new build directory with CC=clang-19 CXX=clang++-19. "
      "A Fortran project also enables C, with the clang of its flang's release.")
  endif()
  _omprtl_offload_flags(flags COMPILER "${CMAKE_${language}_COMPILER}" GPUS ${gpus}
    CODE_OBJECT_VERSION ${arg_CODE_OBJECT_VERSION}
    OPENMP_ROOT ${OMPRTL_OPENMP_ROOT} LLVM19_ROOT ${OMPRTL_LLVM19_ROOT})

  set(library "${flags_DEVICE_LIBRARY}")
  if(language STREQUAL CXX)
    set(library "${CMAKE_BINARY_DIR}/omprtl_offload/omprtl_device.cpp")
    file(CONFIGURE OUTPUT "${library}" CONTENT "#include \"@flags_DEVICE_LIBRARY@\"\n" @ONLY)
  endif()
  target_sources(${target} PRIVATE "${library}")
  target_compile_options(${target} PRIVATE ${flags_COMPILE} "$<$<COMPILE_LANGUAGE:C,CXX>:${flags_COMPILE_C}>")
  # Clang 19's device link crashes at -O0 and -O1.
  set(link_options ${flags_COMPILE} ${flags_LINK} "$<$<NOT:$<CONFIG:Release>>:-O2>")
  get_target_property(type ${target} TYPE)
  # Device code is linked when a program or shared library is, so archives pass the flags on.
  set(scope "")
  if(type MATCHES "STATIC|OBJECT")
    set(scope INTERFACE_)
  endif()
  # As one option, or CMake would drop the repeated -Xoffload-linker.
  list(JOIN link_options "\" \"" link_options)
  set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_OPTIONS "SHELL:\"${link_options}\"")
  set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_LIBRARIES ${flags_LIBRARIES})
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
  _omprtl_find_device_libraries()
  set(flags --target=amdgcn-amd-amdhsa -mcpu=${gpu})
  if(arg_SOURCE MATCHES "\\.hip$")
    set(flags -x hip --offload-arch=${gpu} --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib)
  elseif(arg_SOURCE MATCHES "\\.cl$" AND OMPRTL_DEVICE_LIBRARIES)
    _omprtl_bitcode_directory(bitcode "${OMPRTL_CLANG}" ${gpu})
    list(APPEND flags "--rocm-device-lib-path=${bitcode}")
  else()
    list(APPEND flags -nogpulib -ffreestanding)
  endif()

  get_property(prefix GLOBAL PROPERTY OMPRTL_PREFIX)
  add_custom_command(OUTPUT "${arg_OUTPUT}"
    COMMAND "${OMPRTL_CLANG}" ${flags} -mcode-object-version=${arg_CODE_OBJECT_VERSION} -O2 "-I${prefix}/include"
            ${arg_OPTIONS} -MD -MF "${arg_OUTPUT}.d" "${arg_SOURCE}" -o "${arg_OUTPUT}"
    DEPENDS "${arg_SOURCE}" DEPFILE "${arg_OUTPUT}.d"
    COMMENT "Compiling ${name} for ${gpu}" VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${arg_OUTPUT}")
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
