file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cuh)
list(TRANSFORM names PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE files)
# NVRTC has no headers of its own.
foreach(header cuda_fp16.h cuda_fp16.hpp cuda_bf16.h cuda_bf16.hpp cuda_fp8.h cuda_fp8.hpp)
  list(APPEND names ${header})
  list(APPEND files ${CUDA_INCLUDE_DIR}/${header})
endforeach()

netrun_module(kernels)
netrun_embed(netrun_kernels netrun::kernels::headers FILES ${files} NAMES ${names})
