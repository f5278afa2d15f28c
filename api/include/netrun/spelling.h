#pragma once

#include <netrun/reports.h>

#include <string>
#include <string_view>

// Short texts for people, as the command and the pictures show them.

namespace netrun {

/// `1 step`, `2 steps`.
std::string count_of(std::size_t count, std::string_view noun);
/// `1.5 MB`.
std::string spell_bytes(double bytes);
/// `batch=8, tokens=128`.
std::string spell_dims(const Dims& dims);
/// `model.net:12`, or nothing.
std::string spell_place(const SourceLine& source);
/// `f16[8, 1000]`.
std::string spell_tensor(const TensorInfo& tensor);
/// `provider/tactic`.
std::string spell_tactic(const StepInfo& step);
/// Without the unit.
std::string spell_us(double us);

}  // namespace netrun
