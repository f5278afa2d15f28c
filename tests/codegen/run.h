#pragma once

#include <vector>

#include "backend/device.h"
#include "tests/codegen/cases.h"

namespace netrun::backend::cuda::test {

/// The GPU, opened once.
Device& gpu();

/// Runs a tactic on the GPU with NaNs in all padding and in the output, and checks its result, the padding
/// that it leaves and the fault flag. Passes `Unsupported` on.
void check_tactic(const Case& test, const Tactic& tactic, Stream& stream);

}  // namespace netrun::backend::cuda::test
