#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/passes/passes.h"

namespace netrun::backend {

/// The optimization profiles of `@tune`; at least one. A dimension with no `@tune` takes its lower bound.
std::vector<ir::Dims> profiles_of(const ir::Graph& graph);

/// Makes `profiles` what `profiles_of` gives for a graph with these dimensions.
void set_profiles(std::vector<ir::Dimension>& dimensions, const std::vector<ir::Dims>& profiles);

/// A value for every dimension: from the shapes and shape tensors of `inputs` (by name; any may be absent),
/// else from `given`, else from the first profile. Throws one located `Error` for an unknown name, a wrong
/// type, rank or extent, a dimension on which two sources disagree, or one outside its range.
ir::Dims resolve_dims(const ir::Graph& graph, const Tensors& inputs, const ir::Dims& given = {});

/// The extents of a symbolic shape of `graph`, for complete `dims`.
std::vector<std::int64_t> shape_at(const ir::Graph& graph, const ir::Shape& shape, const ir::Dims& dims);

/// As `batch=8, tokens=128`.
std::string describe(const ir::Dims& dims);

}  // namespace netrun::backend
