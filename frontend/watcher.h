#pragma once

#include <map>
#include <string>

#include "frontend/value.h"

namespace netrun::frontend {

/// Is shown what the user's files evaluate to, each time that a piece of them runs. While it watches, nothing
/// is downloaded, and random weights have only their shapes.
class Watcher {
 public:
  using Variables = std::map<std::string, Value>;

  virtual ~Watcher() = default;
  virtual void evaluated(const File& file, const syntax::Expression& expression, const Value& value) = 0;
  virtual void executed(const File& file, const syntax::Statement& statement, const Variables& after) = 0;
  virtual void entered(const File& file, const syntax::Layer& layer, const Variables& parameters) = 0;
};

}  // namespace netrun::frontend
