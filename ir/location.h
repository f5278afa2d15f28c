#pragma once

#include <netrun/error.h>

#include <memory>
#include <string>

namespace netrun::ir {

struct Source {
  std::string path;
  std::string text;
};

/// A place in the user's scripts, never in the library. Line and column (in code points) count from 1.
struct Location {
  std::shared_ptr<const Source> source;
  int line = 0;
  int column = 0;
  /// The user's layer that holds this place, and where it was called; both empty at the top level.
  std::string layer;
  std::shared_ptr<const Location> caller;
};

/// An error at `where`, with its source line and its chain of calls. `where` may be empty.
Diagnostic diagnose(const Location& where, std::string message);

}  // namespace netrun::ir
