# Cargo builds everything; this lays the result out, and tells CMake projects how to use it.
cmake_minimum_required(VERSION 3.21)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(omprtl VERSION ${version} DESCRIPTION "OpenMP offload to AMD GPUs" LANGUAGES C)

option(OMPRTL_INSTALL "Install omprtl with this project" ${PROJECT_IS_TOP_LEVEL})

# The whole tree is assembled here, so a parent project uses just what an installation would hold.
set(stage "${PROJECT_BINARY_DIR}/stage")
include(cmake/build.cmake)
include(cmake/package/targets.cmake)
include(cmake/package/helpers.cmake)
_omprtl_import("${stage}")
foreach(imported amdgpu amdgpu_static omprtl)
  add_dependencies(omprtl::${imported} omprtl_stage)
endforeach()

if(OMPRTL_INSTALL)
  include(cmake/install.cmake)
endif()
