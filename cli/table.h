#pragma once

#include <string>
#include <vector>

namespace netrun::cli {

/// Rows of text in aligned columns.
class Table {
 public:
  /// A `<` or `>` for each column.
  explicit Table(std::string alignments, std::string indent = {});

  void add(std::vector<std::string> row);
  void print() const;

 private:
  std::string alignments_;
  std::string indent_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace netrun::cli
