netrun_test(ranges netrun_cpu netrun_cuda netrun_frontend netrun_io)
target_sources(ranges_test PRIVATE ../cuda/checks.cpp)
