netrun_test(evaluator netrun_ir)
target_sources(evaluator_test PRIVATE ../ir/builder.cpp)
