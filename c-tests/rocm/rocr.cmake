# Runs tests on AMD's ROCr over the simulated driver.

set(OMPRTL_DRIVER "${omprtl_amdgpu_PREFIX}/lib/omprtl/driver/libomprtl_kfd.so")
set(OMPRTL_ROCR_VERSIONS 5.2.3 6.3.3)

# rocr_test(<name> <version> [PATH <directories>] COMMAND [<name=value>...] <program> [<argument>...])
# Adds the test rocr-<version>/<name>, which is disabled if that ROCr is not in the toolchain.
function(rocr_test name version)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" PATH COMMAND)
  set(rocr "${OMPRTL_TOOLCHAIN}/rocr-${version}/lib")
  string(JOIN : path "${rocr}" ${arg_PATH})
  add_test(NAME rocr-${version}/${name} COMMAND env "LD_PRELOAD=${OMPRTL_DRIVER}" "LD_LIBRARY_PATH=${path}" ${arg_COMMAND})
  set_tests_properties(rocr-${version}/${name} PROPERTIES TIMEOUT 120)
  if(NOT EXISTS "${rocr}")
    set_tests_properties(rocr-${version}/${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

# Machines that differ in what ROCr does on them. The first is the driver's default.
set(rocr_machines small-bar large-bar no-svm blit)
set(rocr_machine_small-bar "")
set(rocr_machine_large-bar OMPRTL_SIM_BAR=large OMPRTL_SIM_NUMA_NODES=2)
set(rocr_machine_no-svm OMPRTL_SIM_SVM=0)
set(rocr_machine_blit HSA_ENABLE_SDMA=0)

# The tests of offload_test that are repeated on ROCr.
set(rocr_repeats
  "^(runtime|ompt|interop)\\."
  "^openmp/[^/]+(/[^/]+)?$"
  "^openmp/.*/(cc-[^/]+|flang[^/]+|clang19-gfx[^/]+|clang23)/omprtl(-checked)?$"
  "^openmp/.*/clang16-cov4/plugin16$"
  "^openmp/.*/clang19-cov5/llvm19$")
# Those of them that are not.
set(rocr_never_repeats
  # These use no GPU, or depend on the simulated HSA library or on its counters.
  "^runtime\\.(hsa|fail_each_call|host_device|sections|doubts_[a-z0-9]+|loading_host)\\."
  "^runtime\\.(mapping_sequences\\.host|unfit\\.old_rocm|lifetime\\.reopen$|limits\\.pinned_by_others)"
  "^runtime\\.economy\\.(warm_constructs_allocate_nothing|only_the_used_gpu_starts|large_maps_are_pinned_once)"
  "^(ompt\\..*host_device|interop\\.unfit_hip)"
  # Hundreds of waits in turn take seconds there.
  "^interop\\.many_constructs"
  # The driver sees whole pages, and ROCr keeps freed ones mapped.
  "^runtime\\.faults\\.(past_the_end|after_unmapping)"
  # Neither ROCr lists a generic target among a card's instruction sets.
  "-generic/"
  # Both are older than this card.
  "gfx950"
  # LLVM 19 copies between GPUs even if they cannot reach each other.
  "two_devices/.*/llvm"
  # These run LLVM 19's runtime as well, so they would test it more than ours.
  "^ompt\\.as_llvm")
# What ROCr 5.2.3 is too old for, in a test's name or command. LLVM 19 gets no stack size or clock rate from it.
set(rocr_needs_6 "gfx942|gfx1[12]|cov6|clang2[0-9]|flang|llvm-2[0-9]|/llvm19 ")

# repeat_on_rocr(<name> <library path> <word of the command>...)
# Each test gets one ROCr and one machine, chosen by its name; with OMPRTL_FULL_MATRIX, each ROCr.
function(repeat_on_rocr name path)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "")
  string(JOIN | repeats ${rocr_repeats})
  string(JOIN | exceptions ${rocr_never_repeats})
  if(NOT name MATCHES "${repeats}" OR name MATCHES "${exceptions}")
    return()
  endif()
  string(MD5 hash "${name}")
  string(SUBSTRING "${hash}" 0 6 hash)

  set(versions ${OMPRTL_ROCR_VERSIONS})
  math(EXPR turn "0x${hash} % 2")
  if("${name} ${path} ${ARGN}" MATCHES "${rocr_needs_6}")
    set(versions 6.3.3)
  elseif(NOT EXISTS "${OMPRTL_TOOLCHAIN}/rocr-6.3.3")
    set(versions 5.2.3)
  elseif(NOT OMPRTL_FULL_MATRIX)
    list(GET versions ${turn} versions)
  endif()

  math(EXPR turn "0x${hash} / 2 % 4")
  list(GET rocr_machines ${turn} machine)
  set(environment ${rocr_machine_${machine}})
  if(machine STREQUAL no-svm AND ARGN MATCHES "xnack\\+|HSA_XNACK=1")
    set(environment "")
  endif()
  if(ARGN MATCHES OMPRTL_SIM_CHECK=1)
    # As `omprtl run --check` does, and on a machine where every write to device memory is seen.
    list(FILTER environment EXCLUDE REGEX OMPRTL_SIM_BAR)
    list(APPEND environment HSA_DISABLE_FRAGMENT_ALLOCATOR=1)
  endif()
  foreach(version IN LISTS versions)
    rocr_test(${name} ${version} PATH "${path}" COMMAND ${environment} ${arg_UNPARSED_ARGUMENTS})
  endforeach()
endfunction()
