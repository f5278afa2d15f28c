#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/codegen/sizes.h"
#include "backend/cuda/codegen/work.h"
#include "ir/extent.h"

namespace netrun::backend::cuda {

/// A C++ scope: the outermost one, or the body of the loop over `index`.
struct Block {
  Block* parent = nullptr;
  std::optional<ir::Symbol> index;
  std::string index_name;
  /// How often it runs.
  double trips = 1;
  std::vector<std::string> lines;
  /// The variables that it defines, by type and initializer.
  std::unordered_map<std::string, std::string> variables;
  /// The same for extents and their signs, which most lanes share and which are slow to spell.
  std::map<ir::Extent, std::string> integers;
  std::map<ir::Extent, std::string> conditions;
};

/// Writes statements into blocks, giving equal values one variable, and spells integers and conditions.
/// A condition is a variable's name, `true` or `false`.
class Writer {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it points into itself, so it must be made in place
  Writer(SizeTable* sizes) : sizes_(sizes) {}

  Block& root() { return root_; }
  Block& block() { return *block_; }
  /// Makes `block` the one that is written to, and returns the previous one.
  Block& enter(Block& block);
  ThreadWork& work() { return work_; }

  std::string fresh_name();
  void line(std::string text, double instructions = 1);
  /// Whether a variable in scope already has this value.
  bool is_defined(const std::string& type, const std::string& value) const;
  std::string define(const std::string& type, const std::string& value, double instructions = 1);

  void bind(const ir::Symbol& symbol, std::string name);
  /// A self-contained expression: a u32 if the bounds allow, else an i32, else an i64.
  std::string integer(const ir::Extent& extent) const;
  /// The same in a variable.
  std::string define_integer(const ir::Extent& extent);

  std::string not_negative(const ir::Extent& extent);
  std::string all_of(const std::vector<std::string>& conditions);
  std::string any_of(std::vector<std::string> conditions);

 private:
  const std::string* find(const std::string& key) const;
  std::string define_not_negative(const ir::Extent& extent);
  std::string name_of(const ir::Symbol& symbol) const;
  std::string size_of(const ir::Extent& extent) const;
  std::string factor_text(const ir::Factor& factor) const;

  SizeTable* sizes_;
  Block root_;
  Block* block_ = &root_;
  int names_ = 0;
  ThreadWork work_;
  std::map<ir::Symbol, std::string> bound_;
  /// The parts of each conjunction, so that it is one variable however it was bracketed.
  std::map<std::string, std::vector<std::string>> conjuncts_;
};

}  // namespace netrun::backend::cuda
