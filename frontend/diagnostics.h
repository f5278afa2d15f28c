#pragma once

#include <fmt/format.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/messages.h"
#include "ir/location.h"

namespace netrun::frontend {

/// A fault in a script. Code that knows no location throws it, and the nearest enclosing expression of the
/// user's reports it.
struct Failure {
  std::string message;
  /// The suggested fix; may be empty.
  std::string hint;
  /// Of the failures that share a cause, such as one misspelt name, only the first is shown.
  std::string cause;
  /// The library's layer that the user called, if the fault came to light inside it.
  std::string library_layer;
};

template <class... Arguments>
Failure failure(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  return {fmt::format(text, std::forward<Arguments>(arguments)...)};
}

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw failure(text, std::forward<Arguments>(arguments)...);
}

[[noreturn]] void fail(Failure failure, std::string hint, std::string cause = {});

/// "did you mean 'x'?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggest(std::string_view name, const std::vector<std::string>& candidates);

/// Collects diagnostics, without the repeats that loops and layers would cause.
class Diagnostics {
 public:
  void error(const ir::Location& where, const Failure& failure);
  void warning(const ir::Location& where, const Failure& failure);

  bool has_errors() const { return errors_ > 0; }
  /// At `limits::errors`. It then takes no more.
  bool is_full() const;
  const std::vector<Diagnostic>& all() const { return all_; }

 private:
  void add(const ir::Location& where, const Failure& failure, Diagnostic::Severity severity);

  std::vector<Diagnostic> all_;
  std::set<std::string> seen_;
  int errors_ = 0;
};

}  // namespace netrun::frontend
