netrun_test(backend netrun_backend netrun_io)
target_sources(backend_test PRIVATE ../ir/builder.cpp ../ir/random_graph.cpp)
