# Each way of getting omprtl into a project, tried outside the checkout, and the examples.
set(OMPRTL_BUILD_DIR "" CACHE PATH "The CMake build directory of omprtl, from which packages are made")

set(cases versions openmp_example mpi_example languages_19 languages_22)
if(OMPRTL_BUILD_DIR)
  list(APPEND cases tarball deb git_url subdirectory)
endif()
foreach(case IN LISTS cases)
  add_test(NAME package/${case} COMMAND env "PREFIX=${omprtl_amdgpu_PREFIX}" "BUILD=${OMPRTL_BUILD_DIR}"
    "OMPRTL_TOOLCHAIN=${OMPRTL_TOOLCHAIN}" "${CMAKE_CURRENT_SOURCE_DIR}/run" ${case})
  set_tests_properties(package/${case} PROPERTIES TIMEOUT 900)
endforeach()
if(OMPRTL_BUILD_DIR)
  set_tests_properties(package/git_url package/subdirectory PROPERTIES RESOURCE_LOCK cargo)
endif()

# `omprtl cc` itself, under each build system.
function(cc_test case name)
  find_compiler(compiler ${name})
  if(compiler)
    add_test(NAME package/cc/${case}/${name} COMMAND env "PREFIX=${omprtl_amdgpu_PREFIX}"
      "OMPRTL_OPENMP_ROOT=${compiler_OPENMP_ROOT}" "${CMAKE_CURRENT_SOURCE_DIR}/cc" ${case} "${compiler}")
    set_tests_properties(package/cc/${case}/${name} PROPERTIES TIMEOUT 300)
  endif()
endfunction()
foreach(case meson cmake one_command gpu_of_archive passes_through missing_parts)
  cc_test(${case} clang-19)
endforeach()
cc_test(fortran_sections flang-22)
foreach(release 16 17 18 19 20 21 22)
  cc_test(make clang-${release})
endforeach()
