#include "frontend/diagnostics.h"

#include <algorithm>
#include <cctype>

#include "ir/limits.h"

namespace netrun::frontend {
namespace {

/// Insertions, deletions, changes and swaps of neighbours count 2; a change of case counts 1.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = 2 * (i + j);
        continue;
      }
      const auto x = static_cast<unsigned char>(a[i - 1]);
      const auto y = static_cast<unsigned char>(b[j - 1]);
      const std::size_t change = (x != y ? 1 : 0) + (std::tolower(x) != std::tolower(y) ? 1 : 0);
      cost[i][j] = std::min({cost[i - 1][j] + 2, cost[i][j - 1] + 2, cost[i - 1][j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 2);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string place(const ir::Location& where) {
  return fmt::format("{}:{}:{} ", where.source ? where.source->path : "", where.line, where.column);
}

std::string outermost_place(const ir::Location& where) {
  return where.caller ? outermost_place(*where.caller) : place(where);
}

/// netrun's spelling of a type of NumPy or PyTorch, such as f32 for float32. Any other name gives itself.
std::string short_type_name(std::string_view name) {
  for (const std::string_view kind : {"float", "bfloat", "int", "uint"}) {
    if (name.starts_with(kind))
      return fmt::format("{}{}", kind.substr(0, kind == "bfloat" ? 2 : 1), name.substr(kind.size()));
  }
  return std::string(name);
}

}  // namespace

void fail(Failure failure, std::string hint, std::string cause) {
  throw Failure{std::move(failure.message), std::move(hint), std::move(cause)};
}

std::string suggest(std::string_view name, const std::vector<std::string>& candidates) {
  // The search takes the product of two lengths, and nobody types a longer name.
  constexpr std::size_t longest_name = 100;
  if (name.size() > longest_name) return {};
  if (const std::string type = short_type_name(name);
      type != name && std::ranges::find(candidates, type) != candidates.end())
    return fmt::format("did you mean '{}'?", type);
  // A third of the letters may be wrong.
  std::size_t limit = std::max<std::size_t>(1, 2 * (name.size() / 3));
  std::string best;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > name.size() + limit) continue;
    const std::size_t cost = distance(name, candidate);
    if (cost == 0 || cost > limit) continue;
    best = fmt::format("did you mean '{}'?", candidate);
    limit = cost - 1;
  }
  return best;
}

void Diagnostics::error(const ir::Location& where, const Failure& failure) {
  if (is_full()) return;
  ++errors_;
  add(where, failure, Diagnostic::Severity::error);
  if (is_full())
    add({where.source}, frontend::failure(message::many_errors, errors_), Diagnostic::Severity::error);
}

bool Diagnostics::is_full() const { return errors_ >= limits::errors; }

void Diagnostics::warning(const ir::Location& where, const Failure& failure) {
  add(where, failure, Diagnostic::Severity::warning);
}

void Diagnostics::add(const ir::Location& where, const Failure& failure, Diagnostic::Severity severity) {
  // One place fails again with the same words when its layer is called twice, and with others in a loop.
  std::vector<std::string> keys{place(where) + failure.message};
  if (where.line > 0) keys.push_back(place(where) + outermost_place(where));
  if (!failure.cause.empty()) keys.push_back(failure.cause);
  bool repeated = false;
  for (std::string& key : keys) repeated |= !seen_.insert(std::move(key)).second;
  if (repeated) return;

  Diagnostic diagnostic = ir::diagnose(where, failure.message);
  diagnostic.severity = severity;
  if (!failure.library_layer.empty()) {
    diagnostic.notes.insert(diagnostic.notes.begin(),
                            fmt::format("in the library's {}", failure.library_layer));
  }
  if (!failure.hint.empty()) diagnostic.notes.insert(diagnostic.notes.begin(), failure.hint);
  all_.push_back(std::move(diagnostic));
}

}  // namespace netrun::frontend
