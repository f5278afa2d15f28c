#pragma once

#include <netrun/netrun.h>

namespace netrun::cli {

/// Prints the best five of a labelled output, a small one whole, and a summary of any other.
void print_output(const PortInfo& port, const Tensor& tensor);

}  // namespace netrun::cli
