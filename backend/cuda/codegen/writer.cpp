#include "backend/cuda/codegen/writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "backend/cuda/codegen/scalars.h"
#include "ir/extent/builder.h"

namespace netrun::backend::cuda {
namespace {

using ir::Extent;
using Kind = ir::Factor::Kind;

/// The narrowest type that holds both; a u32 stays below 2^31, so that it converts to i32.
std::string_view integer_type(const Extent& a, const Extent& b = 0) {
  using Limits = std::numeric_limits<std::int32_t>;
  const ir::Interval first = a.bounds();
  const ir::Interval second = b.bounds();
  const std::int64_t low = std::min(first.min, second.min);
  if (low < Limits::min() || std::max(first.max, second.max) > Limits::max()) return "i64";
  return low < 0 ? "i32" : "u32";
}

/// Bounds alone lose what ties an index to a dimension.
bool is_nonnegative(const Extent& extent) {
  return extent.bounds().min >= 0 || (extent.uses_dimensions() && provably_nonnegative(extent));
}

/// A product of what the kernel works out, what the host does, and a number.
struct Summand {
  std::vector<ir::Factor> factors;
  Extent size = 1;
  std::int64_t coefficient = 1;
};

/// The terms of `extent`, with those joined that differ only in their dimensions, as the terms of one stride
/// do.
std::vector<Summand> summands_of(const Extent& extent) {
  std::vector<Summand> summands;
  for (const ir::Term& term : extent.terms()) {
    ir::Term size{.coefficient = term.coefficient};
    std::vector<ir::Factor> factors;
    for (const ir::Factor& factor : term.factors) {
      const bool varies = factor.symbol ? factor.symbol->is_index()
                                        : factor.left.uses_indices() || factor.right.uses_indices();
      (varies ? factors : size.factors).push_back(factor);
    }
    auto like = factors.empty() ? summands.end() : std::ranges::find(summands, factors, &Summand::factors);
    if (like == summands.end()) like = summands.insert(like, {std::move(factors), 0});
    like->size = like->size + ir::ExtentBuilder::of(size);
  }
  // Multiples of one size share its argument.
  for (Summand& summand : summands) {
    if (summand.size.constant()) {
      summand.coefficient = std::exchange(summand.size, 1).value();
      continue;
    }
    std::int64_t common = summand.size.offset();
    for (const ir::Term& term : summand.size.terms()) common = std::gcd(common, term.coefficient);
    summand.coefficient = summand.size.terms().back().coefficient < 0 ? -common : common;
    summand.size = floor_div(summand.size, summand.coefficient);
  }
  return summands;
}

double instructions_for(const Extent& extent) {
  double count = 0;
  for (const Summand& summand : summands_of(extent)) {
    for (const ir::Factor& factor : summand.factors) {
      count += factor.kind == Kind::symbol ? 1 : 2 + instructions_for(factor.left) / 2;
    }
  }
  return count;
}

void sort_unique(std::vector<std::string>& names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

}  // namespace

Block& Writer::enter(Block& block) { return *std::exchange(block_, &block); }

std::string Writer::fresh_name() { return fmt::format("t{}", names_++); }

void Writer::line(std::string text, double instructions) {
  block_->lines.push_back(std::move(text));
  work_.instructions += instructions * block_->trips;
}

const std::string* Writer::find(const std::string& key) const {
  for (const Block* block = block_; block != nullptr; block = block->parent) {
    if (const auto found = block->variables.find(key); found != block->variables.end()) return &found->second;
  }
  return nullptr;
}

bool Writer::is_defined(const std::string& type, const std::string& value) const {
  return find(type + " " + value) != nullptr;
}

std::string Writer::define(const std::string& type, const std::string& value, double instructions) {
  std::string key = type + " " + value;
  if (const std::string* name = find(key)) return *name;
  std::string name = fresh_name();
  line(fmt::format("const {} {} = {};", type, name, value), instructions);
  block_->variables.emplace(std::move(key), name);
  return name;
}

void Writer::bind(const ir::Symbol& symbol, std::string name) {
  bound_.insert_or_assign(symbol, std::move(name));
}

std::string Writer::name_of(const ir::Symbol& symbol) const {
  for (const Block* block = block_; block != nullptr; block = block->parent) {
    if (block->index == symbol) return block->index_name;
  }
  const auto found = bound_.find(symbol);
  if (found == bound_.end()) throw std::logic_error(fmt::format("the symbol {} is unbound", symbol.name()));
  return found->second;
}

std::string Writer::size_of(const Extent& extent) const {
  if (sizes_ == nullptr) throw ir::NotConstant(fmt::format("this kernel cannot take {}", to_string(extent)));
  return sizes_->name_of(extent);
}

std::string Writer::factor_text(const ir::Factor& factor) const {
  if (factor.kind == Kind::symbol) return name_of(*factor.symbol);
  const std::string_view type = integer_type(factor.left, factor.right);
  const std::string left = integer(factor.left);
  const bool divides = factor.kind == Kind::floor_div;
  const bool by_size =
      (divides || factor.kind == Kind::floor_mod) && !factor.right.constant() && !factor.right.uses_indices();
  if (by_size && is_nonnegative(factor.left) && is_nonnegative(factor.right))
    return fmt::format("{}{}_by({}, {})", type == "i64" ? "wide_" : "", divides ? "quotient" : "remainder",
                       left, size_of(factor.right));
  const std::string right = integer(factor.right);
  const auto call = [&](std::string_view name) {
    return fmt::format("op::{}({}({}), {}({}))", name, type, left, type, right);
  };
  if (factor.kind == Kind::minimum) return call("minimum");
  if (factor.kind == Kind::maximum) return call("maximum");
  if (is_nonnegative(factor.left) && factor.right.bounds().min > 0) {
    return fmt::format("({} {} {})", left, divides ? '/' : '%', right);
  }
  return call(divides ? "floor_divide" : "floor_modulo");
}

// The sum is unsigned and may wrap on the way: it is exact as long as the result fits.
std::string Writer::integer(const Extent& extent) const {
  const std::string_view type = integer_type(extent);
  const bool wide = type == "i64";
  const auto number = [&](std::int64_t value) {
    const std::uint64_t magnitude = value < 0 ? 0 - static_cast<std::uint64_t>(value) : value;
    return wide ? fmt::format("{}ULL", magnitude) : fmt::format("{}U", static_cast<std::uint32_t>(magnitude));
  };
  std::vector<std::string> parts;
  for (const Summand& term : summands_of(extent)) {
    std::vector<std::string> factors;
    for (const ir::Factor& factor : term.factors) {
      factors.push_back(fmt::format("{}({})", wide ? "u64" : "u32", factor_text(factor)));
    }
    std::ranges::sort(factors);
    if (term.size != 1)
      factors.push_back(fmt::format("{}({}.value)", wide ? "u64" : "u32", size_of(term.size)));
    if (term.coefficient != 1 && term.coefficient != -1) factors.push_back(number(term.coefficient));
    parts.push_back(fmt::format("{} {}", term.coefficient < 0 ? '-' : '+', fmt::join(factors, " * ")));
  }
  // By text, since the order of terms depends on when their symbols were made.
  std::ranges::sort(parts);
  if (extent.offset() != 0 || parts.empty()) {
    parts.push_back(fmt::format("{} {}", extent.offset() < 0 ? '-' : '+', number(extent.offset())));
  }
  std::string sum = fmt::format("{}", fmt::join(parts, " "));
  if (sum.starts_with('+')) sum.erase(0, 2);
  if (type != "u32") return fmt::format("{}({})", type, sum);
  const bool is_product = parts.size() == 1 && sum.find(" * ") != std::string::npos;
  return parts.size() > 1 || is_product ? fmt::format("({})", sum) : sum;
}

std::string Writer::define_integer(const Extent& extent) {
  std::string& name = block_->integers[extent];
  if (name.empty())
    name = define(std::string(integer_type(extent)), integer(extent), instructions_for(extent));
  return name;
}

std::string Writer::not_negative(const Extent& extent) {
  std::string& name = block_->conditions[extent];
  if (name.empty()) name = define_not_negative(extent);
  return name;
}

// Dividing out the common factor makes `8 * i + lane < 64` one condition for all eight lanes.
std::string Writer::define_not_negative(const Extent& extent) {
  if (is_nonnegative(extent)) return "true";
  if (extent.bounds().max < 0) return "false";
  std::int64_t divisor = 0;
  std::int64_t balance = 0;
  for (const ir::Term& term : extent.terms()) {
    divisor = std::gcd(divisor, term.coefficient);
    balance += term.coefficient < 0 ? -1 : 1;
  }
  const Extent variable = floor_div(extent - extent.offset(), divisor);
  const std::int64_t slack = floor_div(Extent(extent.offset()), divisor).value();
  if (balance < 0) return define("bool", fmt::format("{} <= {}", define_integer(-variable), slack));
  return define("bool", fmt::format("{} >= {}", define_integer(variable), -slack));
}

std::string Writer::all_of(const std::vector<std::string>& conditions) {
  std::vector<std::string> parts;
  for (const std::string& condition : conditions) {
    if (condition == "false") return condition;
    if (const auto found = conjuncts_.find(condition); found != conjuncts_.end()) {
      parts.insert(parts.end(), found->second.begin(), found->second.end());
    } else if (condition != "true") {
      parts.push_back(condition);
    }
  }
  sort_unique(parts);
  if (parts.size() < 2) return parts.empty() ? "true" : parts[0];
  std::string name = define("bool", fmt::format("{}", fmt::join(parts, " & ")), 0.5);
  conjuncts_.emplace(name, std::move(parts));
  return name;
}

std::string Writer::any_of(std::vector<std::string> conditions) {
  if (std::ranges::count(conditions, "true") > 0) return "true";
  std::erase(conditions, "false");
  sort_unique(conditions);
  if (conditions.size() < 2) return conditions.empty() ? "false" : conditions[0];
  return define("bool", fmt::format("{}", fmt::join(conditions, " | ")));
}

}  // namespace netrun::backend::cuda
