find_package(dnnl REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
netrun_module(cpu SOURCES ${sources} PUBLIC netrun_backend PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(attention.cpp clamped_tail.cpp PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math")
netrun_hot_sources(attention.cpp clamped_tail.cpp)

# Loaded on first use, so that a run on a GPU does without oneDNN's large library.
netrun_module(onednn SOURCES onednn/primitive.cpp PRIVATE netrun_ir DNNL::dnnl)
add_dependencies(netrun_cpu netrun_onednn)
target_compile_definitions(netrun_cpu PRIVATE NETRUN_ONEDNN_MODULE="$<TARGET_FILE_NAME:netrun_onednn>")
