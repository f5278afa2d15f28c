# The extension `netrun._core`. It sees only the public headers, so the wheel builds it for its own Python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED HINTS ${Python_SITELIB})
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# Most of the time would go to parsing the same headers for each small file, ours and nanobind's.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(netrun_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(netrun_python PROPERTIES OUTPUT_NAME _core)
target_include_directories(netrun_python PRIVATE ../..)
target_include_directories(netrun_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
# A call takes microseconds, most of them in small functions.
target_compile_options(netrun_python PRIVATE -O2)
set_source_files_properties(module.cpp PROPERTIES COMPILE_OPTIONS -Og)
target_compile_definitions(netrun_python PRIVATE NETRUN_VERSION="${netrun_VERSION}")
target_link_libraries(netrun_python PRIVATE netrun::netrun)
