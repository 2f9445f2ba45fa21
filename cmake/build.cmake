# Runs cargo once, and assembles its products under ${stage}.

find_program(OMPRTL_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT OMPRTL_CARGO)
  message(FATAL_ERROR "omprtl is built with cargo, which is not on the PATH. Install Rust from https://rustup.rs.")
endif()

set(target_dir "${PROJECT_BINARY_DIR}/cargo")
if(NOT "$ENV{CARGO_TARGET_DIR}" STREQUAL "")
  file(REAL_PATH "$ENV{CARGO_TARGET_DIR}" target_dir BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()
set(OMPRTL_CARGO_TARGET_DIR "${target_dir}" CACHE PATH "Where cargo builds")
# Not tied to CMAKE_BUILD_TYPE: a project being debugged still wants a fast simulator.
set(OMPRTL_CARGO_PROFILE release CACHE STRING "The cargo profile: release or dev")
string(REGEX REPLACE "^dev$" debug profile_dir "${OMPRTL_CARGO_PROFILE}")
set(built "${OMPRTL_CARGO_TARGET_DIR}/${profile_dir}")

set(products libomprtl_amdgpu.so libomprtl_amdgpu.a libomptarget.a libhsa_runtime64.so libomprtl_kfd.so omprtl)
list(TRANSFORM products PREPEND "${built}/")
add_custom_target(omprtl_cargo
  COMMAND "${OMPRTL_CARGO}" build --workspace --profile "${OMPRTL_CARGO_PROFILE}"
          --target-dir "${OMPRTL_CARGO_TARGET_DIR}"
  BYPRODUCTS ${products}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# stage_file(<path> (COPY <file> | LINK <archive> EXPORTS <version script>) [ALIASES <name>...])
# Rust's own shared libraries cannot limit or version their exports, hence LINK.
function(stage_file path)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "COPY;LINK;EXPORTS" ALIASES)
  set(file "${stage}/${path}")
  cmake_path(GET file FILENAME name)
  cmake_path(GET file PARENT_PATH directory)
  if(arg_COPY)
    set(commands COMMAND "${CMAKE_COMMAND}" -E copy "${arg_COPY}" "${file}")
  else()
    set(commands COMMAND "${CMAKE_C_COMPILER}" -shared -o "${file}" "-Wl,-soname,${name}"
        -Wl,--whole-archive "${arg_LINK}" -Wl,--no-whole-archive
        -Xlinker "--version-script=${arg_EXPORTS}"
        -Wl,--gc-sections,--strip-debug,--as-needed,-z,nodelete,-z,defs -pthread -ldl -lm)
  endif()
  set(outputs "${file}")
  foreach(alias IN LISTS arg_ALIASES)
    list(APPEND outputs "${directory}/${alias}")
    list(APPEND commands COMMAND "${CMAKE_COMMAND}" -E create_symlink "${name}" "${directory}/${alias}")
  endforeach()
  file(MAKE_DIRECTORY "${directory}")
  add_custom_command(OUTPUT ${outputs} ${commands}
    DEPENDS ${arg_COPY} ${arg_LINK} ${arg_EXPORTS} COMMENT "Staging ${path}" VERBATIM)
  set(staged ${staged} "${file}" PARENT_SCOPE)
endfunction()

set(staged "")
stage_file(bin/omprtl COPY "${built}/omprtl")
stage_file(lib/libomprtl_amdgpu.a COPY "${built}/libomprtl_amdgpu.a")
stage_file(lib/libomprtl_amdgpu.so.0 COPY "${built}/libomprtl_amdgpu.so" ALIASES libomprtl_amdgpu.so)
stage_file(lib/omprtl/sim/libhsa-runtime64.so.1 COPY "${built}/libhsa_runtime64.so"
  ALIASES libhsa-runtime64.so)
stage_file(lib/omprtl/driver/libomprtl_kfd.so COPY "${built}/libomprtl_kfd.so")
stage_file(lib/omprtl/plugin/libomptarget.rtl.amdgpu.so
  LINK "${built}/libomprtl_amdgpu.a" EXPORTS "${CMAKE_CURRENT_LIST_DIR}/plugin.map"
  ALIASES libomptarget.rtl.amdgpu.nextgen.so)
stage_file(lib/omprtl/runtime/libomptarget.so
  LINK "${built}/libomptarget.a" EXPORTS "${PROJECT_SOURCE_DIR}/crates/omptarget/exports.map"
  ALIASES libomptarget.so.16 libomptarget.so.17 libomptarget.so.18.1 libomptarget.so.19.1
          libomptarget.so.20.1 libomptarget.so.21.1 libomptarget.so.22.1 libomptarget.so.23.1)
add_custom_target(omprtl_stage ALL DEPENDS ${staged})
add_dependencies(omprtl_stage omprtl_cargo)

# Sources are staged at once, as a parent project needs them while it configures.
function(stage_sources from to)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/${from}" "${PROJECT_SOURCE_DIR}/${from}/*")
  foreach(source IN LISTS sources)
    configure_file("${PROJECT_SOURCE_DIR}/${from}/${source}" "${stage}/${to}/${source}" COPYONLY)
  endforeach()
endfunction()
stage_sources(include include)
stage_sources(device share/omprtl/device)
stage_sources(cmake/package lib/cmake/omprtl_amdgpu)
