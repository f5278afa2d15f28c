#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/engine/size_classes.h"
#include "backend/fitting.h"

namespace netrun::backend {

/// A general plan for each size class of a network, which together serve every shape in its ranges.
/// Thread-safe.
class GeneralPlans {
 public:
  /// Chooses and loads the tactics of a lowered graph, for the class with this typical shape.
  using Make = std::function<Plan(ir::Graph lowered, const ir::Dims& typical)>;

  /// The plan of such a class, if it can be had without lowering.
  using Restore = std::function<std::optional<Plan>(const ir::Dims& typical)>;

  /// Plans nothing yet. `network` and `device` must outlive it.
  GeneralPlans(const ir::Graph& network, const Device& device, Make make, Restore restore);

  /// Makes those that are missing, and returns all. Throws `ir::NotConstant` if the network needs constant
  /// extents.
  std::vector<std::shared_ptr<const Plan>> make_all();
  /// The plan of the shape's class, made now if need be, fitted to it.
  Plan fit(const ir::Dims& dims);

 private:
  /// A lowered graph whose dimensions are symbols, and a text that is equal for graphs that are alike.
  struct Lowered {
    ir::Graph graph;
    std::string fingerprint;
  };

  /// Returns whether the class has its plan now.
  bool restore(std::size_t size_class);
  Lowered lower_for(std::size_t size_class) const;
  void make(std::size_t size_class, const Lowered& lowered);
  void make_between(std::size_t first, const Lowered& of_first, std::size_t last, const Lowered& of_last);

  const ir::Graph* network_;
  const Device* device_;
  Make make_;
  Restore restore_;
  SizeClasses classes_;
  std::mutex mutex_;
  /// By class; null until it is made.
  std::vector<std::unique_ptr<const Fitter>> fitters_;
};

}  // namespace netrun::backend
