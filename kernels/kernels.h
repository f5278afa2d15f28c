#pragma once

#include <span>

#include "cmake/embedded_file.h"

namespace netrun::kernels {

/// The device headers, by the path under which generated code includes them.
std::span<const EmbeddedFile> headers();

}  // namespace netrun::kernels
