#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace netrun::io {

/// The path that an environment variable holds, if it is set and not empty. A leading `~/` is `HOME`.
std::optional<std::filesystem::path> path_from_environment(const char* variable);

/// The first executable file called `name` in the folders of `PATH`, else in `netrun/` beside our libraries.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct Outcome {
  bool succeeded = false;
  /// What it wrote to standard error, apart from progress bars.
  std::string messages;
};

/// Runs `command`, a path and its arguments, with no shell and with `variables` (`NAME=value`) added to the
/// environment. Its progress bars reach standard error if that is a terminal, and nothing else is shown.
Outcome run_program(std::vector<std::string> command, std::vector<std::string> variables);

}  // namespace netrun::io
