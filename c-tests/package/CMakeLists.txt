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
