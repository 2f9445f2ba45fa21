# Defines the imported targets for the tree at `prefix`, installed or staged.
function(_omprtl_import prefix)
  if(TARGET omprtl::amdgpu)
    return()
  endif()
  set_property(GLOBAL PROPERTY OMPRTL_PREFIX "${prefix}")

  add_library(omprtl::amdgpu SHARED IMPORTED GLOBAL)
  set_target_properties(omprtl::amdgpu PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libomprtl_amdgpu.so.0"
    IMPORTED_SONAME libomprtl_amdgpu.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")

  add_library(omprtl::amdgpu_static STATIC IMPORTED GLOBAL)
  set_target_properties(omprtl::amdgpu_static PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libomprtl_amdgpu.a"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m"
    INTERFACE_LINK_OPTIONS "LINKER:--export-dynamic-symbol=__omprtl_under_loader_lock")

  add_executable(omprtl::omprtl IMPORTED GLOBAL)
  set_target_properties(omprtl::omprtl PROPERTIES IMPORTED_LOCATION "${prefix}/bin/omprtl")
endfunction()
