#pragma once

#include <netrun/error.h>

#include "backend/plugin/tactics.h"

namespace netrun::backend::cuda {

/// The translation unit around one `cuda(...)` block. Its kernel takes a pointer for each port, the
/// workspace, the fault's flag and code, and last `extents`, which follow dimensions.
struct InlineSource {
  std::string text;
  ir::Shape extents;
};

InlineSource write_inline_source(const PluginStep& step, const ir::InlineKernel& kernel);

}  // namespace netrun::backend::cuda
