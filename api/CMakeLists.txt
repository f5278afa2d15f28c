# The runtime loads and runs engines. The rest of this folder needs the front end.
file(GLOB runtime CONFIGURE_DEPENDS runtime/*.cpp)
netrun_module(runtime SOURCES ${runtime} PUBLIC netrun_ir PRIVATE netrun_io netrun_backend netrun_cpu netrun_cuda)
target_include_directories(netrun_runtime PUBLIC include)
add_library(netrun::runtime ALIAS netrun_runtime)

file(GLOB sources CONFIGURE_DEPENDS *.cpp calibration/*.cpp report/*.cpp)
netrun_module(api SOURCES ${sources} PUBLIC netrun_runtime PRIVATE netrun_io netrun_frontend netrun_backend
                                                                  ${CMAKE_DL_LIBS})
add_dependencies(netrun_api netrun_onnx)
target_compile_definitions(netrun_api PRIVATE NETRUN_ONNX_MODULE="$<TARGET_FILE_NAME:netrun_onnx>")
add_library(netrun::netrun ALIAS netrun_api)
netrun_hot_sources(calibration/histogram.cpp)

find_package(nlohmann_json REQUIRED)
target_link_libraries(netrun_api PRIVATE netrun_editor nlohmann_json::nlohmann_json)
set_source_files_properties(report/trace.cpp PROPERTIES COMPILE_OPTIONS -Og)
