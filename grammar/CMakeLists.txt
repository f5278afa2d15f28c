find_program(ANTLR antlr4 REQUIRED)
find_library(ANTLR_RUNTIME antlr4-runtime REQUIRED)
find_path(ANTLR_INCLUDE_DIR antlr4-runtime.h PATH_SUFFIXES antlr4-runtime REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/NetLexer.cpp ${generated}/NetLexer.h ${generated}/NetParser.cpp ${generated}/NetParser.h
  COMMAND ${ANTLR} -Dlanguage=Cpp -Werror -no-listener -package netrun::grammar -o ${generated} Net.g4
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS Net.g4
  VERBATIM)

netrun_module(grammar SOURCES ${generated}/NetLexer.cpp ${generated}/NetParser.cpp PUBLIC ${ANTLR_RUNTIME})
target_include_directories(netrun_grammar SYSTEM PUBLIC ${generated} ${ANTLR_INCLUDE_DIR})
set_source_files_properties(${generated}/NetLexer.cpp ${generated}/NetParser.cpp
                            PROPERTIES COMPILE_OPTIONS "-w;-O1")
