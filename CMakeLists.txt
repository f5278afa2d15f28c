cmake_minimum_required(VERSION 3.28)
project(netrun VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(NETRUN_THREAD_SANITIZER "" CACHE STRING "The modules to build with ThreadSanitizer, such as runtime;backend")
option(NETRUN_SANITIZE "Build everything with AddressSanitizer and UndefinedBehaviorSanitizer, and add the fuzzers")

include(GNUInstallDirs)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE to_lib)
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${to_lib})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(cmake/modules.cmake)
if(NETRUN_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_path(CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)

add_library(netrun_options INTERFACE)
target_include_directories(netrun_options INTERFACE ${PROJECT_SOURCE_DIR})
# Designated initializers rely on the defaults of the members that they leave out.
target_compile_options(netrun_options INTERFACE -Wall -Wextra $<$<BOOL:${PROJECT_IS_TOP_LEVEL}>:-Werror>
                                                -Wno-missing-field-initializers -fPIC -fno-semantic-interposition)
if(NOT PROJECT_IS_TOP_LEVEL)
  # A host that names no build type, or debugs its own code, still wants quick planning and loading.
  target_compile_options(netrun_options INTERFACE $<$<NOT:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>>:-O1>)
endif()
# The linker looks for the libraries that a module needs under its sysroot, unless it is told where they are.
target_link_options(netrun_options INTERFACE LINKER:-rpath-link,$<TARGET_FILE_DIR:fmt::fmt>)
target_link_libraries(netrun_options INTERFACE fmt::fmt Threads::Threads)

# Parsing these headers is a third of most files' compile time.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(netrun_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(netrun_precompiled PRIVATE netrun_options)
target_precompile_headers(netrun_precompiled PRIVATE
  <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span>
  <string> <unordered_map> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

foreach(module ir io grammar frontend kernels backend api cli)
  add_subdirectory(${module})
endforeach()

include(cmake/install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(python)
  add_subdirectory(examples/plugins)
  # That folder is a project of its own. This target gives the linter its compile commands.
  add_library(embedding_examples OBJECT EXCLUDE_FROM_ALL examples/embedding/from_engine.cpp examples/embedding/from_script.cpp)
  target_link_libraries(embedding_examples PRIVATE netrun::netrun)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
else()
  # A host's linker need not find the libraries that ours use privately.
  target_link_options(netrun_runtime INTERFACE LINKER:--allow-shlib-undefined)
endif()
