#pragma once

#include <string>
#include <vector>

#include "backend/cuda/codegen/problem.h"
#include "backend/cuda/target.h"

namespace netrun::backend::cuda {

/// A problem as several that run in turn. The last writes the output, and the others scratch memory.
struct Stages {
  std::string name;
  std::vector<Problem> problems;
};

/// The ways worth trying: a large window one axis at a time, and a reduction with few results in parts that
/// spread over the whole GPU.
std::vector<Stages> propose_stages(const Problem& problem, const Target& target);

}  // namespace netrun::backend::cuda
