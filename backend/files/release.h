#pragma once

#include <string_view>

namespace netrun::backend {

/// This netrun's version, such as `0.1.0`.
std::string_view release();

}  // namespace netrun::backend
