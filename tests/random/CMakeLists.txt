find_package(CLI11 REQUIRED)

function(random_target name)
  target_link_libraries(${name} PUBLIC netrun_options netrun_cpu netrun_cuda netrun_frontend netrun_io ${ARGN})
  target_compile_options(${name} PRIVATE -Og)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(test_programs ${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS generator/*.cpp trial/*.cpp)
add_library(netrun_random STATIC ${sources})
random_target(netrun_random)
target_precompile_headers(netrun_random REUSE_FROM netrun_precompiled)

foreach(program random_networks repeat_examples)
  add_executable(${program} programs/${program}.cpp)
  random_target(${program} netrun_random CLI11::CLI11)
endforeach()

netrun_test(random netrun_random)
