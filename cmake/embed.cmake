# Writes OUTPUT, a source file whose FUNCTION returns FILES under the parallel NAMES.
set(entries "")
foreach(path name IN ZIP_LISTS FILES NAMES)
  file(READ "${path}" text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
string(REGEX MATCH "^(.*)::([^:]*)$" _ "${FUNCTION}")
file(WRITE "${OUTPUT}" "#include <span>

#include \"cmake/embedded_file.h\"

// A literal of this kind knows its length, which the compiler would otherwise count, up to a limit.
using namespace std::string_view_literals;

namespace ${CMAKE_MATCH_1} {
std::span<const EmbeddedFile> ${CMAKE_MATCH_2}() {
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}
}
")
