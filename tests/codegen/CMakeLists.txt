netrun_test(codegen netrun_cuda)
target_sources(codegen_test PRIVATE ../ir/builder.cpp ../ir/random_graph.cpp)
