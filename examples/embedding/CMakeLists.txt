# A host program's project. Point CMAKE_PREFIX_PATH at an installed netrun, or set NETRUN_GIT to its repository.
cmake_minimum_required(VERSION 3.28)
project(host LANGUAGES CXX)

if(NETRUN_GIT)
  include(FetchContent)
  FetchContent_Declare(netrun GIT_REPOSITORY ${NETRUN_GIT} GIT_TAG main EXCLUDE_FROM_ALL)
  FetchContent_MakeAvailable(netrun)
else()
  find_package(netrun 0.1 REQUIRED)
endif()

add_executable(from_script from_script.cpp)
target_link_libraries(from_script PRIVATE netrun::netrun)

add_executable(from_engine from_engine.cpp)
target_link_libraries(from_engine PRIVATE netrun::runtime)
