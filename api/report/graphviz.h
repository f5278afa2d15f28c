#pragma once

#include <filesystem>
#include <string>

namespace netrun::report {

/// From `PATH`, or else from the environment that netrun was built in.
std::filesystem::path find_graphviz();

/// Lays out a graph in the DOT language, and gives an `<svg>` element.
std::string render(const std::string& dot);

}  // namespace netrun::report
