#pragma once

#include <span>

#include "cmake/embedded_file.h"

namespace netrun::frontend {

/// The text of `library/*.net`.
std::span<const EmbeddedFile> library_files();

}  // namespace netrun::frontend
