#pragma once

#include <memory>
#include <optional>

#include "frontend/diagnostics.h"
#include "frontend/syntax.h"

namespace netrun::frontend {

/// Nothing if there are syntax errors, which go to `diagnostics`. The text has been through `io::clean_text`.
std::optional<syntax::Block> parse(const std::shared_ptr<const ir::Source>& source, Diagnostics& diagnostics);

/// Nothing unless `text` is one expression.
std::optional<syntax::Expression> parse_setting(const std::string& text);

}  // namespace netrun::frontend
