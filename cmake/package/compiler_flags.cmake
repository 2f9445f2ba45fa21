# What each clang needs in order to build for an AMD GPU.
include_guard(GLOBAL)

set(OMPRTL_OPENMP_ROOT "" CACHE PATH "Holds lib/libomp.so and include/omp.h, if clang's own directory does not")
set(OMPRTL_LLVM19_ROOT /usr/lib/llvm-19 CACHE PATH "Holds LLVM 19's device runtime, for a later clang without one")

function(_omprtl_find_device_libraries)
  find_path(OMPRTL_DEVICE_LIBRARIES ocml.bc HINTS ENV ROCM_PATH
    PATHS /opt/rocm "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}" /usr/lib64 PATH_SUFFIXES amdgcn/bitcode
    DOC "The directory of ROCm's device libraries")
endfunction()

function(_omprtl_ask_compiler out compiler)
  string(MAKE_C_IDENTIFIER "omprtl ${compiler} ${ARGN}" question)
  get_property(answer GLOBAL PROPERTY ${question})
  if(NOT answer)
    execute_process(COMMAND "${compiler}" ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
      COMMAND_ERROR_IS_FATAL ANY)
    set_property(GLOBAL PROPERTY ${question} "${answer}")
  endif()
  set(${out} "${answer}" PARENT_SCOPE)
endfunction()

# The oldest processor that a target ID covers: gfx90a:xnack+ gives gfx90a, gfx11-generic gfx1100.
function(_omprtl_processor out gpu)
  string(REGEX REPLACE ":.*" "" gpu "${gpu}")
  string(REGEX REPLACE "^(gfx[0-9]+)-generic" "\\1-0-generic" gpu "${gpu}")
  string(REGEX REPLACE "-([0-9])-generic" "\\10" gpu "${gpu}")
  set(${out} "${gpu}" PARENT_SCOPE)
endfunction()

function(_omprtl_write_constant compiler file name value)
  if(EXISTS "${file}")
    return()
  endif()
  file(WRITE "${file}.ll" "target triple = \"amdgcn-amd-amdhsa\"\n"
    "@${name} = linkonce_odr protected local_unnamed_addr addrspace(4) constant i32 ${value}\n")
  execute_process(COMMAND "${compiler}" -cc1 -triple amdgcn-amd-amdhsa -emit-llvm-bc "${file}.ll" -o "${file}"
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Links to ROCm's device libraries. An old ROCm lacks, for each newer GPU and for code object
# version 6, only a constant that names it; those are added.
function(_omprtl_bitcode_directory out compiler)
  _omprtl_find_device_libraries()
  if(NOT OMPRTL_DEVICE_LIBRARIES)
    message(FATAL_ERROR "ROCm's device libraries (ocml.bc) were not found. "
      "Install rocm-device-libs, or set OMPRTL_DEVICE_LIBRARIES to their directory.")
  endif()
  string(MD5 key "${compiler} ${OMPRTL_DEVICE_LIBRARIES}")
  set(directory "${CMAKE_BINARY_DIR}/omprtl_offload/bitcode-${key}")
  if(NOT EXISTS "${directory}/oclc_abi_version_600.bc")
    file(MAKE_DIRECTORY "${directory}")
    file(GLOB libraries RELATIVE "${OMPRTL_DEVICE_LIBRARIES}" "${OMPRTL_DEVICE_LIBRARIES}/*.bc")
    foreach(library IN LISTS libraries)
      file(CREATE_LINK "${OMPRTL_DEVICE_LIBRARIES}/${library}" "${directory}/${library}" SYMBOLIC)
    endforeach()
    _omprtl_write_constant("${compiler}" "${directory}/oclc_abi_version_600.bc" __oclc_ABI_version 600)
  endif()
  foreach(gpu IN LISTS ARGN)
    _omprtl_processor(processor ${gpu})
    if(NOT processor MATCHES "^gfx([0-9]+)([0-9])([0-9a-f])$")
      message(FATAL_ERROR "'${gpu}' is not an AMD GPU's target ID, such as gfx90a or gfx942:xnack+. "
        "`omprtl devices` lists this machine's.")
    endif()
    math(EXPR number "${CMAKE_MATCH_1} * 1000 + ${CMAKE_MATCH_2} * 100 + 0x${CMAKE_MATCH_3}")
    string(REGEX REPLACE "^gfx([^:]*).*" "\\1" name "${gpu}")
    _omprtl_write_constant("${compiler}" "${directory}/oclc_isa_version_${name}.bc" __oclc_ISA_version ${number})
  endforeach()
  set(${out} "${directory}" PARENT_SCOPE)
endfunction()

# _omprtl_offload_flags(<out> COMPILER <clang> GPUS <target ID>... [CODE_OBJECT_VERSION <n>]
#                       [OPENMP_ROOT <dir>] [LLVM19_ROOT <dir>])
# Sets <out>_COMPILE (for every step), _COMPILE_C (not for flang), _LINK, _LIBRARIES (after the
# objects) and _DEVICE_LIBRARY (a source file).
function(_omprtl_offload_flags out)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "COMPILER;CODE_OBJECT_VERSION;OPENMP_ROOT;LLVM19_ROOT" GPUS)
  _omprtl_ask_compiler(release "${arg_COMPILER}" -dumpversion)
  _omprtl_ask_compiler(resources "${arg_COMPILER}" -print-resource-dir)
  _omprtl_bitcode_directory(bitcode "${arg_COMPILER}" ${arg_GPUS})

  list(TRANSFORM arg_GPUS PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  set(compile -fopenmp ${architectures} "--rocm-device-lib-path=${bitcode}")
  set(compile_c "")
  set(libraries -lm)
  if(arg_OPENMP_ROOT)
    set(compile_c "-idirafter${arg_OPENMP_ROOT}/include")
    set(openmp "${arg_OPENMP_ROOT}/lib")
  else()
    get_filename_component(openmp "${resources}/../.." ABSOLUTE)
  endif()
  set(link "-L${openmp}" "-Wl,-rpath,${openmp}")

  if(arg_CODE_OBJECT_VERSION)
    list(APPEND compile -mcode-object-version=${arg_CODE_OBJECT_VERSION})
    if(release VERSION_LESS 17)
      list(APPEND link -Wl,--offload-opt=--amdhsa-code-object-version=${arg_CODE_OBJECT_VERSION})
    endif()
  endif()

  if(release VERSION_GREATER_EQUAL 22)
    _omprtl_ask_compiler(own_runtime "${arg_COMPILER}" --target=amdgcn-amd-amdhsa -print-file-name=libompdevice.a)
    if(NOT IS_ABSOLUTE "${own_runtime}")
      _omprtl_borrow_llvm19_runtime()
    endif()
  endif()

  get_property(prefix GLOBAL PROPERTY OMPRTL_PREFIX)
  set(${out}_COMPILE "${compile}" PARENT_SCOPE)
  set(${out}_COMPILE_C "${compile_c}" PARENT_SCOPE)
  set(${out}_LINK "${link}" PARENT_SCOPE)
  set(${out}_LIBRARIES "${libraries}" PARENT_SCOPE)
  set(${out}_DEVICE_LIBRARY "${prefix}/share/omprtl/device/omprtl_device.c" PARENT_SCOPE)
endfunction()

# Part of _omprtl_offload_flags, for a clang that was packaged without its device runtime.
macro(_omprtl_borrow_llvm19_runtime)
  set(runtime "${arg_LLVM19_ROOT}/lib/libomptarget.devicertl.a")
  if(NOT EXISTS "${runtime}")
    message(FATAL_ERROR "${arg_COMPILER} has no OpenMP device runtime, and LLVM 19's is not at ${runtime}. "
      "Set OMPRTL_LLVM19_ROOT to usr/lib/llvm-19 of an unpacked libomp-19-dev.")
  endif()
  # The driver always asks for -lompdevice.
  file(CONFIGURE OUTPUT "${bitcode}/libompdevice.a" CONTENT "!<arch>\n")
  list(APPEND compile_c -DOMPRTL_LLVM19_RUNTIME)
  list(APPEND link -Xoffload-linker "-L${bitcode}" -Xoffload-linker --allow-multiple-definition)
  if(arg_GPUS MATCHES "^[^;]*generic[^;]*$")
    # The archive has no generic images, so that of the family's oldest processor stands in.
    _omprtl_processor(processor ${arg_GPUS})
    list(APPEND link -Xoffload-linker "${arg_LLVM19_ROOT}/lib/libomptarget-amdgpu-${processor}.bc")
  else()
    list(APPEND libraries "${runtime}")
  endif()
  # The runtime reads the implicit arguments of version 5 and later.
  if(arg_CODE_OBJECT_VERSION STREQUAL 4)
    message(FATAL_ERROR "With LLVM 19's device runtime, ${arg_COMPILER} needs CODE_OBJECT_VERSION 5 or 6.")
  endif()
endmacro()
