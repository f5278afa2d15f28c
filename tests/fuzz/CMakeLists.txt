find_package(nlohmann_json REQUIRED)
find_package(ONNX REQUIRED)

add_library(netrun_fuzzing STATIC harness.cpp json_mutation.cpp text_mutation.cpp)
target_link_libraries(netrun_fuzzing PUBLIC netrun_options netrun_io nlohmann_json::nlohmann_json)
target_compile_definitions(netrun_fuzzing PUBLIC NETRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_custom_target(fuzzers)

# These link only in build-sanitized/. Elsewhere they give the linter its compile commands.
function(netrun_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE netrun_fuzzing ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerCustomMutator)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

netrun_fuzzer(engine netrun_cpu)
netrun_fuzzer(npy)
netrun_fuzzer(onnx netrun_onnx netrun_frontend ONNX::onnx_proto protobuf::libprotobuf)
netrun_fuzzer(safetensors)
netrun_fuzzer(script netrun_frontend)
netrun_fuzzer(tactics netrun_cpu netrun_frontend)
netrun_fuzzer(wts)
