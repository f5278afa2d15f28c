#pragma once

#include <string>

#include "frontend/onnx/code.h"

namespace netrun::onnx {

/// One line, with a chain of calls as a pipe. A value that is no literal appears under its `temporary_name`.
std::string to_text(const Code& code);

/// No name of a finished script starts with an underscore.
std::string temporary_name(const Value& value);

/// Whether the code is a call that reads well after a `|>`.
bool is_pipe_stage(const Code& code);
/// How many calls follow one another through their first arguments.
int chain_length(const Code& code);

/// Breaks a long statement into lines, which start with `indent` and end with a newline.
std::string wrap(const std::string& statement, const std::string& indent);

}  // namespace netrun::onnx
