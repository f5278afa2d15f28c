find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_program(HF_PROGRAM hf)

netrun_module(io PUBLIC netrun_ir PRIVATE nlohmann_json::nlohmann_json JPEG::JPEG PNG::PNG ZLIB::ZLIB)
set_source_files_properties(hub.cpp PROPERTIES COMPILE_DEFINITIONS NETRUN_HF_PROGRAM="${HF_PROGRAM}")
