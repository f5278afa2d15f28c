find_package(yaml-cpp REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp checking/*.cpp control/*.cpp engine/*.cpp files/*.cpp planning/*.cpp
                                    plugin/*.cpp running/*.cpp tuning/*.cpp)
netrun_module(backend SOURCES ${sources} PUBLIC netrun_ir PRIVATE netrun_io yaml-cpp::yaml-cpp ${XXHASH_LIBRARY})
set_source_files_properties(files/release.cpp PROPERTIES COMPILE_DEFINITIONS NETRUN_VERSION="${PROJECT_VERSION}")

add_subdirectory(cpu)
add_subdirectory(cuda)
