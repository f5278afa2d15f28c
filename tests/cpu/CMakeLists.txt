netrun_test(cpu netrun_cpu)
target_sources(cpu_test PRIVATE ../evaluator/products.cpp ../ir/builder.cpp ../ir/random_graph.cpp)
