find_package(OpenMP REQUIRED)
find_package(nlohmann_json REQUIRED)
netrun_module(ir PRIVATE $<LINK_ONLY:OpenMP::OpenMP_CXX> nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(netrun_ir PUBLIC include)
target_compile_features(netrun_ir INTERFACE cxx_std_20)

# Scripts' integers wrap, and nothing reads errno or the floating-point flags, which would bar vector code.
file(GLOB number_sources CONFIGURE_DEPENDS elements.cpp evaluator/*.cpp)
set_source_files_properties(${number_sources} PROPERTIES COMPILE_OPTIONS
                            "-fopenmp-simd;-fwrapv;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast")
set_source_files_properties(parallel.cpp PROPERTIES COMPILE_OPTIONS ${OpenMP_CXX_FLAGS})
netrun_hot_sources(${number_sources} pack.cpp parallel.cpp)
