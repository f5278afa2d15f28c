#include "cli/tensor_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/summary.h"
#include "cli/table.h"

namespace netrun::cli {
namespace {

using Cells = std::vector<std::string>;

template <class Number, class Spell>
Cells spell_each(const Tensor& tensor, Spell spell) {
  Cells cells;
  for (const Number number : tensor.elements<Number>()) cells.push_back(spell(number));
  return cells;
}

Cells spell_elements(const Tensor& tensor) {
  const auto exactly = [](auto number) { return fmt::to_string(number); };
  const Type type = tensor.type();
  if (type == Type::boolean) return spell_each<bool>(tensor, exactly);
  if (type == Type::u64) return spell_each<std::uint64_t>(tensor, exactly);
  if (!is_float(type)) return spell_each<std::int64_t>(tensor.to(Type::i64), exactly);
  const int digits = size_of(type) <= 2 ? 5 : 6;
  return spell_each<double>(tensor.to(Type::f64), [&](double number) {
    return std::isnan(number) ? "nan" : fmt::format("{:.{}g}", number, digits);
  });
}

/// Nested brackets as NumPy prints them, for cells of equal width. `column` is where the first one stands.
std::string nest(std::span<const std::string> cells, std::span<const std::int64_t> shape,
                 std::size_t column) {
  if (shape.empty()) return cells.front();
  constexpr std::size_t line_width = 100;
  const std::size_t each = cells.size() / shape.front();
  const std::size_t per_line = shape.size() > 1
                                   ? 1
                                   : std::max<std::size_t>(1, (line_width - std::min(column, line_width)) /
                                                                  (cells.front().size() + 2));
  const std::string line_break = (shape.size() > 2 ? ",\n\n" : ",\n") + std::string(column + 1, ' ');
  std::string text = "[";
  for (std::size_t i = 0; i * each < cells.size(); ++i) {
    if (i > 0) text += i % per_line == 0 ? line_break : ", ";
    text += nest(cells.subspan(i * each, each), shape.subspan(1), column + 1);
  }
  return text + "]";
}

void print_whole(const Tensor& tensor) {
  Cells cells = spell_elements(tensor);
  // A few numbers on one line have no columns to line up.
  if (tensor.size() > 8 || (tensor.shape().size() > 1 && tensor.size() > tensor.shape().back())) {
    std::size_t width = 0;
    for (const std::string& cell : cells) width = std::max(width, cell.size());
    for (std::string& cell : cells) cell.insert(0, width - cell.size(), ' ');
  }
  fmt::print("  {}\n", cells.empty() ? "[]" : nest(cells, tensor.shape(), 2));
}

void print_summary(const Tensor& tensor) {
  constexpr std::int64_t shown = 6;
  const Tensor start(tensor.type(), {shown});
  std::copy_n(tensor.data(), start.bytes(), start.data());
  fmt::print("  [{}, ...]\n", fmt::join(spell_elements(start), ", "));
  const Statistics statistics = statistics_of(tensor);
  fmt::print("  min {:.6g}, max {:.6g}, mean {:.6g}, std {:.6g}", statistics.min, statistics.max,
             statistics.mean, statistics.deviation);
  if (statistics.nans > 0) fmt::print("; {} NaN", statistics.nans);
  if (statistics.infinities > 0) fmt::print("; {} infinite", statistics.infinities);
  fmt::print("\n");
}

void print_best(const Tensor& tensor, const std::vector<std::string>& labels) {
  constexpr std::size_t most_rows = 8;
  const std::vector<std::vector<Score>> rows = best_five(tensor);
  Table table("<><", "  ");
  for (std::size_t row = 0; row < std::min(rows.size(), most_rows); ++row) {
    if (row > 0) table.add({});
    std::string heading = rows.size() > 1 ? fmt::format("row {}", row) : "";
    for (const Score& score : rows[row]) {
      const int decimals = is_float(tensor.type()) ? 4 : 0;
      table.add({std::exchange(heading, ""), fmt::format("{:.{}f}", score.value, decimals),
                 labels.at(score.index)});
    }
  }
  table.print();
  if (rows.size() > most_rows) fmt::print("\n  ... of {} rows; --json gives them all\n", rows.size());
}

}  // namespace

void print_output(const PortInfo& port, const Tensor& tensor) {
  fmt::print("{}: {}{}\n", port.name, to_string(tensor.type()), tensor.shape());
  if (!port.labels.empty()) {
    print_best(tensor, port.labels);
  } else if (is_small(tensor)) {
    print_whole(tensor);
  } else {
    print_summary(tensor);
  }
}

}  // namespace netrun::cli
