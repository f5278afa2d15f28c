#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/spelling.h>

#include <filesystem>

#include "backend/dimensions.h"

namespace netrun {

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string spell_bytes(double bytes) {
  for (const char* unit : {"B", "kB", "MB"}) {
    if (bytes < 999.5) return fmt::format("{:.3g} {}", bytes, unit);
    bytes /= 1000;
  }
  return fmt::format("{:.2f} GB", bytes);
}

std::string spell_dims(const Dims& dims) { return backend::describe(dims); }

std::string spell_place(const SourceLine& source) {
  if (source.line == 0) return {};
  return fmt::format("{}:{}", std::filesystem::path(source.file).filename().string(), source.line);
}

std::string spell_tensor(const TensorInfo& tensor) {
  return fmt::format("{}{}", to_string(tensor.type), tensor.shape);
}

std::string spell_tactic(const StepInfo& step) { return step.provider + "/" + step.tactic; }

std::string spell_us(double us) { return fmt::format("{:.1f}", us); }

}  // namespace netrun
