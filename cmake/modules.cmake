# A module is a shared library of the sources under one folder. Undefined symbols are errors, so using a
# module that is not among its dependencies fails to link.
function(netrun_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(netrun_${name} SHARED ${arg_SOURCES})
  target_link_libraries(netrun_${name} PUBLIC ${arg_PUBLIC} PRIVATE netrun_options ${arg_PRIVATE})
  # The sanitizers' own functions are in the program.
  target_link_options(netrun_${name} PRIVATE $<$<NOT:$<BOOL:${NETRUN_SANITIZE}>>:LINKER:--no-undefined>)
  # Otherwise a template's first copy in the process serves all, however lightly that one was optimised.
  target_link_options(netrun_${name} PRIVATE LINKER:-Bsymbolic-functions)
  install(TARGETS netrun_${name})
  if(name IN_LIST NETRUN_THREAD_SANITIZER)
    # The choice among a function's clones would run before the sanitizer has started.
    target_compile_options(netrun_${name} PRIVATE -fsanitize=thread -g1 "-Dtarget_clones(...)=noinline")
    target_link_options(netrun_${name} PUBLIC -fsanitize=thread)
  else()
    target_precompile_headers(netrun_${name} REUSE_FROM netrun_precompiled)
  endif()
endfunction()

# `make` optimises lightly, to build quickly. Sources that loop over a tensor's elements get more.
function(netrun_hot_sources)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O2)
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Compiles text files into `target`; `function` returns them as a span of `EmbeddedFile`.
function(netrun_embed target function)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FILES;NAMES")
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DFUNCTION=${function} "-DFILES=${arg_FILES}"
            "-DNAMES=${arg_NAMES}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${arg_FILES} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
