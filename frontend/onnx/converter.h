#pragma once

#include <set>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/model.h"
#include "frontend/onnx/problems.h"
#include "frontend/onnx/suppliers.h"

namespace netrun::onnx {

/// The names that the nodes of one graph or function see.
struct Frame {
  /// A value is null if a problem kept it from being made.
  std::map<std::string, Value> values;
  /// The graph around a subgraph.
  const Frame* outer = nullptr;
  const Opsets* opsets = nullptr;
  /// Within a function: the caller's attributes, and the inputs that it omitted.
  const Attributes* arguments = nullptr;
  std::set<std::string> omitted;
};

/// Walks through graphs, and gives each node to the user's layer, a function or a rule. It goes on after a
/// problem, so that all are found.
class Converter {
 public:
  Converter(const Model& model, Builder& builder, Problems& problems, Suppliers& suppliers);

  /// The graph's outputs, given a frame that holds its inputs. One that a problem kept from being made is
  /// null.
  std::vector<Value> convert(const Graph& graph, Frame frame);

 private:
  /// For what lies inside one node, whose problems are kept apart. It shares the limits.
  Converter nested(Problems& problems) const;
  void convert(const Node& node, Frame& frame);
  std::vector<Value> translate(const Node& node, const std::vector<Value>& inputs, const Frame& frame);
  std::vector<Value> apply_rule(const Node& node, const std::vector<Value>& inputs, const Frame& frame);
  /// For a branch or a loop, which is refused if anything in the subgraph is.
  std::vector<Value> convert_subgraph(const Graph& graph, const std::vector<Value>& inputs,
                                      const Frame& outer);
  std::vector<Value> call_function(const Function& function, const Node& node,
                                   const std::vector<Value>& inputs, const Frame& frame);
  /// Reports the unknown operators in a node that cannot be converted, since an earlier one could not.
  void survey(const Node& node, const Opsets& opsets);

  const Model& model_;
  Builder& builder_;
  Problems& problems_;
  Suppliers& suppliers_;
  std::set<const Function*> surveyed_;
  int depth_ = 0;
  /// Counts each call of a function and each unrolled round anew.
  std::shared_ptr<std::size_t> converted_nodes_ = std::make_shared<std::size_t>(0);
};

}  // namespace netrun::onnx
