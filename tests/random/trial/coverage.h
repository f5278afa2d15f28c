#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "tests/random/trial/trial.h"

namespace netrun::testing::random {

/// How often each kind of tactic was used.
class Coverage {
 public:
  void add(std::span<const Use> steps);

  /// The steps of all kinds whose names contain `part`.
  int steps_of(std::string_view part) const;
  std::string table() const;

 private:
  struct Row {
    int steps = 0;
    int general = 0;
    std::set<std::string> tactics;
    std::map<Type, int> by_precision;
  };

  std::map<std::string, Row> rows_;
};

}  // namespace netrun::testing::random
