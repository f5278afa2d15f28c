# Every module installs itself. The libraries find each other by relative paths, so the tree can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS netrun)
install(DIRECTORY api/include/ ir/include/ TYPE INCLUDE)

# `io::find_program` looks here for what is not on the user's PATH.
set(programs ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/netrun)
file(MAKE_DIRECTORY ${programs})
foreach(name dot hf)
  find_program(NETRUN_PROGRAM_${name} ${name})
  if(NETRUN_PROGRAM_${name})
    file(CREATE_LINK ${NETRUN_PROGRAM_${name}} ${programs}/${name} SYMBOLIC)
  endif()
endforeach()
install(DIRECTORY ${programs} TYPE LIB)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/netrun)
configure_package_config_file(cmake/netrun-config.cmake.in package/netrun-config.cmake
  INSTALL_DESTINATION ${package} PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(package/netrun-config-version.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
