# Makes `build/python/netrun` a package that Python can import: the extension, and links to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/netrun)
add_subdirectory(binding)
set_target_properties(netrun_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_options(netrun_python PRIVATE -Wall -Wextra -Werror -Wno-missing-field-initializers)

file(MAKE_DIRECTORY ${package})
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/netrun netrun/*)
list(REMOVE_ITEM names __pycache__)
foreach(name ${names})
  file(RELATIVE_PATH source ${package} ${CMAKE_CURRENT_SOURCE_DIR}/netrun/${name})
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# The Python in which `build/netrun serve` runs the package.
get_directory_property(interpreter DIRECTORY binding DEFINITION Python_EXECUTABLE)
file(CONFIGURE OUTPUT interpreter.txt CONTENT "${interpreter}\n")

# These are built as one file, or by the wheel's project. This target gives the linter their compile commands.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/module.cpp$")
add_library(python_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(python_sources PRIVATE netrun_options $<TARGET_PROPERTY:netrun_python,LINK_LIBRARIES>)
