file(GLOB sources CONFIGURE_DEPENDS *.cpp interpreter/*.cpp operations/*.cpp parser/*.cpp)
netrun_module(frontend SOURCES ${sources} PUBLIC netrun_ir PRIVATE netrun_io netrun_grammar)

file(GLOB library CONFIGURE_DEPENDS library/*.net)
list(TRANSFORM library REPLACE ".*/" "" OUTPUT_VARIABLE names)
netrun_embed(netrun_frontend netrun::frontend::library_files FILES ${library} NAMES ${names})

add_subdirectory(editor)
add_subdirectory(onnx)
