netrun_module(api PUBLIC netrun_ir PRIVATE netrun_io netrun_frontend netrun_backend netrun_cpu netrun_cuda)
target_include_directories(netrun_api PUBLIC include)
add_library(netrun::netrun ALIAS netrun_api)
