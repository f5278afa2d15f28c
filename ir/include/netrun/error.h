#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace netrun {

/// One message for the user. `line` and `column` count from 1, and are 0 where there is no such place.
struct Diagnostic {
  enum class Severity : std::uint8_t { error, warning };

  Severity severity = Severity::error;
  std::string message;
  std::string file;
  int line = 0;
  int column = 0;
  std::string source_line;
  /// The suggested fix and the chain of layer calls, a line each.
  std::vector<std::string> notes;
};

/// `file:line:column: error: message`, then the source line with a caret, then the notes.
std::string to_string(const Diagnostic& diagnostic);

/// A fault in the user's files, arguments or machine. A fault in netrun itself is a `std::logic_error`.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);
  explicit Error(Diagnostic diagnostic);
  explicit Error(std::vector<Diagnostic> diagnostics);

  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

/// The device has no room for an allocation. All that was made before still works.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The host's progress callback asked to stop.
class Cancelled : public Error {
 public:
  Cancelled() : Error("the build was cancelled") {}
};

}  // namespace netrun
