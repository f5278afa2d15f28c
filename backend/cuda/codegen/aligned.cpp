#include "backend/cuda/codegen/aligned.h"

#include <algorithm>

namespace netrun::backend::cuda {
namespace {

/// A vector of 16-bit elements.
constexpr std::int64_t multiple = 8;
/// Less is not worth another kernel's compilation.
constexpr double least_gain = 1.05;

void add_row_dimensions(const ir::Value& value, std::set<ir::Symbol>& symbols) {
  if (volume(value.shape) == 0) return;
  const std::vector<StoredAxis> levels = stored_axes(value);
  // Under a few lanes, the next level still decides where vectors start.
  for (std::int64_t elements = 1; const StoredAxis& level : levels) {
    if (!level.extent.constant()) return symbols.merge(level.extent.symbols());
    elements *= level.extent.value();
    if (elements % multiple == 0) return;
  }
}

}  // namespace

std::optional<AlignedProblem> align_rows(const Problem& problem) {
  std::set<ir::Symbol> symbols;
  const auto is_ranged = [](const ir::Value& value) { return volume(value.shape).uses_dimensions(); };
  if (is_ranged(problem.output)) add_row_dimensions(problem.output, symbols);
  for (const Source& source : problem.sources) {
    if (is_ranged(source.value)) add_row_dimensions(source.value, symbols);
  }
  ir::Substitution vectors;
  std::set<std::string> names;
  for (const ir::Symbol& symbol : symbols) {
    const ir::Interval range{(symbol.range().min + multiple - 1) / multiple, symbol.range().max / multiple};
    if (symbol.typical() < multiple || range.min > range.max) continue;
    const std::int64_t typical = std::clamp(symbol.typical() / multiple, range.min, range.max);
    vectors.emplace(symbol, ir::Symbol::dimension(symbol.name(), range, typical) * ir::Extent(multiple));
    names.insert(symbol.name());
  }
  if (names.empty()) return std::nullopt;
  return AlignedProblem{substitute(problem, vectors), names};
}

void use_where_aligned(Tactic& tactic, const Tactic& aligned, const std::set<std::string>& dimensions) {
  if (tactic.estimated_us < least_gain * aligned.estimated_us) return;
  const auto own_constants = std::ssize(tactic.constants);
  tactic.constants.insert(tactic.constants.end(), aligned.constants.begin(), aligned.constants.end());
  tactic.sources.insert(tactic.sources.end(), aligned.sources.begin(), aligned.sources.end());
  tactic.resize = [any = tactic.resize, round = aligned.resize, dimensions,
                   own_constants](const ir::Dims& dims) {
    ir::Dims vectors = dims;
    for (const std::string& name : dimensions) {
      if (dims.at(name) % multiple != 0) return any(dims);
      vectors[name] /= multiple;
    }
    Tactic resized = round(vectors);
    resized.bind = [bind = resized.bind, vectors, own_constants](Bindings bindings, Stream& stream) {
      bindings.dims = vectors;
      bindings.constants.erase(bindings.constants.begin(), bindings.constants.begin() + own_constants);
      return bind(bindings, stream);
    };
    return resized;
  };
}

}  // namespace netrun::backend::cuda
