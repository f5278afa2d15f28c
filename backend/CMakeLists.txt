find_package(yaml-cpp REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
netrun_module(backend SOURCES ${sources} PUBLIC netrun_ir PRIVATE netrun_io yaml-cpp::yaml-cpp ${XXHASH_LIBRARY})

add_subdirectory(cpu)
add_subdirectory(cuda)
