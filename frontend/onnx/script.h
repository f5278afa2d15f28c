#pragma once

#include <netrun/onnx_options.h>

#include <set>

#include "frontend/onnx/definition.h"

namespace netrun::onnx {

/// Of a dimension whose range nobody gives.
constexpr std::int64_t open_limit = 10'000'000;

/// What the script declares. Its statements follow from the values that the outputs and assertions need.
struct Script {
  struct Dimension {
    std::string name;
    ir::Interval range;
    std::optional<std::int64_t> tune;
  };

  struct Port {
    /// In the model, and in the script.
    std::string name;
    std::string variable;
    Type type = Type::f32;
    Value value;
  };

  struct Assertion {
    Value condition;
    std::string message;
  };

  std::string model_file;
  std::string weights_file;
  std::string layers_file;
  /// The names under which the script knows those two.
  std::string weights_name;
  std::string layers_name;

  /// Their declarations.
  std::vector<std::string> plugins;
  std::vector<Dimension> dimensions;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Assertion> assertions;
  /// What defines each symbol that is not a dimension.
  std::map<ir::Symbol, Value> symbols;
  /// The names that the declarations have taken.
  std::set<std::string> names;
  bool keeps_names = false;
};

/// The values that a script needs, in order, and how often each is mentioned.
class Usage {
 public:
  explicit Usage(const Script& script);

  const std::vector<Value>& values() const { return values_; }
  int count(const Value& value) const;

 private:
  std::vector<Value> values_;
  std::map<Value, int> counts_;
};

// The steps from a model's operators to a script that reads well, in order.

/// Turns norms, activations and attention that are spelled out into calls of the library.
void raise_patterns(const Script& script);
/// Keeps tiny constants in f32, so that a floor or an epsilon does not vanish under `precision f16`.
void widen_epsilons(const Script& script);
/// Names the weights and gives their file's contents. Uses `Conv`, `Linear` and the like where they fit.
Tensors place_weights(const Script& script);
std::string write_script(Script script);

}  // namespace netrun::onnx
