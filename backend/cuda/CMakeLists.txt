find_library(NVRTC_LIBRARY nvrtc REQUIRED)

netrun_module(cuda PUBLIC netrun_backend PRIVATE netrun_kernels ${NVRTC_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(netrun_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
