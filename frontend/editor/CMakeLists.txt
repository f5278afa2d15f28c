find_package(nlohmann_json REQUIRED)

netrun_module(editor PRIVATE netrun_frontend netrun_io nlohmann_json::nlohmann_json)
# It is never hot, and its library is slow to optimise.
set_source_files_properties(server.cpp PROPERTIES COMPILE_OPTIONS -Og)
