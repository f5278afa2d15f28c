#pragma once

#include <iosfwd>

namespace netrun::editor {

/// Answers an editor until it says `exit` or the input ends. False unless it had asked for `shutdown`.
bool serve(std::istream& input, std::ostream& output);

}  // namespace netrun::editor
