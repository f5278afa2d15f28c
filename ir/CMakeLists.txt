find_package(OpenMP REQUIRED)
netrun_module(ir PRIVATE OpenMP::OpenMP_CXX)
target_include_directories(netrun_ir PUBLIC include)
