netrun_module(ir)
target_include_directories(netrun_ir PUBLIC include)
