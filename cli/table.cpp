#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace netrun::cli {
namespace {

std::size_t code_points(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

}  // namespace

Table::Table(std::string alignments, std::string indent)
    : alignments_(std::move(alignments)), indent_(std::move(indent)) {}

void Table::add(std::vector<std::string> row) {
  // Labels and names come from files, and must not steer the terminal.
  for (std::string& cell : row) {
    std::replace_if(cell.begin(), cell.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
  }
  rows_.push_back(std::move(row));
}

void Table::print() const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), code_points(row[i]));
  }
  for (const auto& row : rows_) {
    std::string line = indent_;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - code_points(row[i]), ' ');
      if (widths[i] > 0) line += (alignments_[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace netrun::cli
