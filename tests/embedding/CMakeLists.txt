add_library(netrun_host_gpu INTERFACE)
target_link_libraries(netrun_host_gpu INTERFACE netrun_cuda)
target_include_directories(netrun_host_gpu SYSTEM INTERFACE ${CUDA_INCLUDE_DIR})

find_package(OpenMP REQUIRED)
netrun_test(embedding netrun::netrun netrun_host_gpu $<LINK_ONLY:OpenMP::OpenMP_CXX>)
