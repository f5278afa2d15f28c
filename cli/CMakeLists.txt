find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(netrun ${sources})
target_link_libraries(netrun PRIVATE netrun::netrun netrun_options CLI11::CLI11 nlohmann_json::nlohmann_json)
# These two are never hot, and their libraries are slow to optimise.
set_source_files_properties(arguments.cpp json.cpp PROPERTIES COMPILE_OPTIONS -Og)
target_precompile_headers(netrun REUSE_FROM netrun_precompiled)
target_compile_definitions(netrun PRIVATE NETRUN_VERSION="${PROJECT_VERSION}")
set_target_properties(netrun PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
