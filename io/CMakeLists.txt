find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
# CMake's own module for libpng insists on zlib's headers, which nothing here includes.
find_library(PNG_LIBRARY png16 REQUIRED)
find_path(PNG_INCLUDE_DIR png.h REQUIRED)
find_program(HF_PROGRAM hf)

netrun_module(io PUBLIC netrun_ir PRIVATE nlohmann_json::nlohmann_json JPEG::JPEG ${PNG_LIBRARY})
target_include_directories(netrun_io SYSTEM PRIVATE ${PNG_INCLUDE_DIR})
set_source_files_properties(hub.cpp PROPERTIES COMPILE_DEFINITIONS NETRUN_HF_PROGRAM="${HF_PROGRAM}")
