#pragma once

#include <netrun/error.h>

#include <string>
#include <vector>

#include "frontend/onnx/model.h"

namespace netrun::onnx {

/// All that keeps a model from running, for one message.
class Problems {
 public:
  void add_unknown(const Node& node);
  /// `detail` follows the operator's name: " with the attribute 'x'", or ": its input 1 is missing".
  void add(const Node& node, const std::string& detail);
  /// What is wrong with an input or an output.
  void add(std::string text);

  /// The first operator that was added, with its detail.
  std::string first() const {
    return operators_.empty() ? "what an unsupported operator gives"
                              : operators_[0].type + operators_[0].detail;
  }
  Error error(const std::string& file) const;

 private:
  struct Entry {
    std::string type;
    std::string detail;
    std::string first_node;
    int count = 0;
  };

  std::vector<Entry> operators_;
  std::vector<std::string> others_;
  bool has_unknown_ = false;
};

}  // namespace netrun::onnx
