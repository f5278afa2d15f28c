find_package(doctest REQUIRED)
add_library(netrun_test_main OBJECT main.cpp)
target_link_libraries(netrun_test_main PUBLIC doctest::doctest netrun_options)
target_compile_definitions(netrun_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                   NETRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

if(NETRUN_SANITIZE)
  # These spend their minutes inside NVRTC, which is not instrumented.
  set(test_options --test-case-exclude=*compile*spill*)
endif()

add_custom_target(unit_tests)
add_custom_target(test_programs)
add_dependencies(test_programs unit_tests)

# One doctest program, `build/tests/NAME_test`, from the sources in the calling folder.
function(netrun_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE netrun_test_main ${ARGN})
  # This level compiles quickest, and the work is in the libraries.
  target_compile_options(${name}_test PRIVATE -Og)
  target_precompile_headers(${name}_test REUSE_FROM netrun_precompiled)
  add_dependencies(unit_tests ${name}_test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test ${test_options})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
