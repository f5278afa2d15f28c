#pragma once

#include <string_view>

namespace netrun {

/// A file that `netrun_embed` compiled into the binary. A NUL follows each of the two texts.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

}  // namespace netrun
