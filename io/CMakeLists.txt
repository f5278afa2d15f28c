find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

netrun_module(io PUBLIC netrun_ir PRIVATE nlohmann_json::nlohmann_json JPEG::JPEG PNG::PNG ZLIB::ZLIB ${CMAKE_DL_LIBS})
