#pragma once

#include "tests/fuzz/harness.h"

namespace netrun::fuzz {

/// Changes a number, a word, a bracketed group or a line. What it puts in comes from the text itself, or from
/// `other`, a text in the same language.
std::string mutate_text(std::string text, Random& random, std::string_view other = {});

}  // namespace netrun::fuzz
