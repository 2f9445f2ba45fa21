if(CMAKE_VERSION VERSION_LESS 3.21)
  set(omprtl_amdgpu_NOT_FOUND_MESSAGE "omprtl needs CMake 3.21 or later.")
  set(omprtl_amdgpu_FOUND FALSE)
  return()
endif()
cmake_policy(VERSION 3.21)

include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/helpers.cmake")
# Resolved first, since this file may have been found through a link such as /lib -> /usr/lib.
file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}" omprtl_amdgpu_PREFIX)
get_filename_component(omprtl_amdgpu_PREFIX "${omprtl_amdgpu_PREFIX}/../../.." ABSOLUTE)
_omprtl_import("${omprtl_amdgpu_PREFIX}")
