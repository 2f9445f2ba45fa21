# A project that builds omprtl from source, then the C API example against it.
cmake_minimum_required(VERSION 3.24)
project(consumer C)
enable_testing()

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(omprtl_amdgpu GIT_REPOSITORY "${GIT_URL}" GIT_TAG main OVERRIDE_FIND_PACKAGE
    PATCH_COMMAND ${PATCH_COMMAND})
  FetchContent_MakeAvailable(omprtl_amdgpu)
else()
  add_subdirectory("${SUBDIRECTORY}" omprtl EXCLUDE_FROM_ALL)
  # The example calls find_package, which has nothing left to do.
  file(TOUCH "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/omprtl_amdgpu-config.cmake")
  file(WRITE "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/omprtl_amdgpu-config-version.cmake"
    "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
endif()

add_subdirectory(c-api)
