# Installs the staged tree. No file in it names the prefix, so it can be moved.

include(CMakePackageConfigHelpers)
# Before 1.0, each minor version may break its users.
write_basic_package_version_file("${stage}/lib/cmake/omprtl_amdgpu/omprtl_amdgpuConfigVersion.cmake"
  COMPATIBILITY SameMinorVersion)
configure_file(cmake/omprtl_amdgpu.pc.in "${stage}/lib/pkgconfig/omprtl_amdgpu.pc" @ONLY)

install(DIRECTORY "${stage}/" DESTINATION . USE_SOURCE_PERMISSIONS)
install(FILES LICENSE DESTINATION share/doc/omprtl)
install(DIRECTORY docs/ DESTINATION share/doc/omprtl)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The omprtl developers")
  set(CPACK_PACKAGE_DESCRIPTION
    "A libomptarget plugin with a C API, a drop-in libomptarget, a simulator\nthat runs AMDGCN code, and the omprtl command.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libhsa-runtime64-1)
  include(CPack)
endif()
