#pragma once

#include <memory>
#include <string>

#include "frontend/recorder.h"

namespace netrun::frontend {

/// Evaluates a script piece by piece, for a program that writes one and needs to know what each piece gives.
class Session {
 public:
  /// Paths in the script are relative to the working directory.
  Session();
  ~Session();

  /// Runs statements at the top level. After an `Error`, the session can go on.
  void execute(std::string statements);
  /// The value of a variable, a dimension or an import.
  Value get(const std::string& name) const;
  void set(const std::string& name, Value value);
  /// Whether the file that was imported as `alias` declares `name`.
  bool has_member(const std::string& alias, const std::string& name) const;

  Recorder& recorder();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether every script sees the name.
bool is_library_name(const std::string& name);
/// The same, if it is not a layer.
bool is_library_constant(const std::string& name);

}  // namespace netrun::frontend
