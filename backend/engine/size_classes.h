#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// The shapes whose work is nearest to that of `typical`, which share one general plan.
struct SizeClass {
  ir::Dims typical;
  /// A few of them, of all proportions, `typical` first. They need not pass the network's checks.
  std::vector<ir::Dims> samples;
};

/// The names of the dimensions that can take more than one value.
std::set<std::string> ranged_dimensions(const ir::Graph& network);

/// Divides a network's shapes by how much work they are: a class for each profile, and more between and
/// beyond those. The same network always has the same classes. It must outlive them.
class SizeClasses {
 public:
  explicit SizeClasses(const ir::Graph& network);

  /// From the least work to the most.
  const std::vector<SizeClass>& all() const { return classes_; }
  /// The position of the class that `dims` is in.
  std::size_t find(const ir::Dims& dims) const;

  /// Throws the `Error` that specializing the network would, in far less time.
  void check(const ir::Dims& dims) const;

 private:
  /// The logarithm of the work.
  double scale_of(const ir::Dims& dims) const;
  bool has_extents_from(std::int64_t least, const ir::Dims& dims) const;
  void add_classes(const std::vector<ir::Dims>& candidates);

  const ir::Graph* network_;
  /// Of the network's values, those that follow dimensions. Each shape has a count of values.
  std::set<ir::Extent> extents_;
  std::map<ir::Shape, int> shapes_;
  std::vector<SizeClass> classes_;
  std::vector<double> scales_;
};

}  // namespace netrun::backend
