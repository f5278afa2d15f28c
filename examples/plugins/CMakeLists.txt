# A plugin needs netrun's headers, and none of its libraries.
function(example_plugin name)
  add_library(${name} MODULE ${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/ir/include)
  target_include_directories(${name} SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Werror)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17)
endfunction()

find_library(CUBLAS_LIBRARY cublas REQUIRED)
find_library(CUDNN_LIBRARY cudnn REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn.h REQUIRED)

example_plugin(gram ${CUBLAS_LIBRARY})
example_plugin(lrn ${CUDNN_LIBRARY})
target_include_directories(lrn SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
example_plugin(curve)
