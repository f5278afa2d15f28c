# What `pip` builds. The product comes from `make`, with its tools and its objects. This adds the extension
# for the Python at hand, and makes the result independent of those tools.
cmake_minimum_required(VERSION 3.28)

file(REAL_PATH ../.. root)
if(DEFINED ENV{NETRUN_ENV} AND NOT EXISTS ${root}/.env)
  file(CREATE_LINK $ENV{NETRUN_ENV} ${root}/.env SYMBOLIC)
endif()

# pip's PYTHONPATH would hide the packages of the environment's own Python.
set(staged ${CMAKE_CURRENT_BINARY_DIR}/staged)
file(REMOVE_RECURSE ${staged})
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH NETRUN_BUILD_TOOLS_ONLY=1
          make -C ${root} install TARGET=netrun PREFIX=${staged}
  COMMAND_ERROR_IS_FATAL ANY)

file(REAL_PATH ${root}/.env tools)
load_cache(${root}/build READ_WITH_PREFIX product_ CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS_RELEASE nanobind_DIR)
set(CMAKE_CXX_COMPILER ${product_CMAKE_CXX_COMPILER})
set(CMAKE_CXX_COMPILER_LAUNCHER ${tools}/bin/ccache)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
project(netrun_wheel LANGUAGES CXX)
set(CMAKE_CXX_FLAGS_RELEASE ${product_CMAKE_CXX_FLAGS_RELEASE})
set(CMAKE_INCLUDE_PATH ${tools}/include)
set(CMAKE_LIBRARY_PATH ${tools}/lib ${tools}/lib/graphviz)
set(nanobind_DIR ${product_nanobind_DIR})

find_package(netrun REQUIRED PATHS ${staged} NO_DEFAULT_PATH)
# Debian keeps a part of Python's headers where this compiler does not look.
add_compile_options(-idirafter/usr/include)
add_subdirectory(../binding binding)

add_executable(dot dot.cpp)
target_include_directories(dot SYSTEM PRIVATE ${tools}/include)
foreach(name cgraph gvc gvplugin_core gvplugin_dot_layout)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_link_libraries(dot PRIVATE ${${name}_LIBRARY})
endforeach()
target_link_options(dot PRIVATE LINKER:--allow-shlib-undefined)

install(TARGETS netrun_python DESTINATION netrun)
install(IMPORTED_RUNTIME_ARTIFACTS netrun::command DESTINATION netrun/bin)
install(DIRECTORY $<TARGET_FILE_DIR:netrun::netrun>/ DESTINATION netrun/lib
        PATTERN cmake EXCLUDE PATTERN netrun EXCLUDE)
install(DIRECTORY ${staged}/include DESTINATION netrun)
install(TARGETS dot DESTINATION netrun/lib/netrun)
install(PROGRAMS hf DESTINATION netrun/lib/netrun)
install(PROGRAMS launcher.py RENAME netrun DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(CODE "execute_process(
  COMMAND \"${Python_EXECUTABLE}\" \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\${CMAKE_INSTALL_PREFIX}/netrun\" \"${tools}\"
  COMMAND_ERROR_IS_FATAL ANY)")
