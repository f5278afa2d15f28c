#include "tests/fuzz/text_mutation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace netrun::fuzz {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view word_characters =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::string_view operator_characters = "+-*/%<>&^";

/// The first of `characters` from a random place on, or else the first of all, or else the text's end.
std::size_t find_any(std::string_view text, std::string_view characters, Random& random) {
  const std::size_t found = text.find_first_of(characters, random.below(text.size() + 1));
  return found != std::string_view::npos ? found : std::min(text.find_first_of(characters), text.size());
}

/// The longest run of `characters` around `at`.
std::string_view run_at(std::string_view text, std::size_t at, std::string_view characters) {
  const std::size_t start = text.substr(0, at).find_last_not_of(characters) + 1;
  return text.substr(start, text.find_first_not_of(characters, at) - start);
}

std::string_view pick_run(std::string_view text, std::string_view characters, Random& random) {
  return run_at(text, find_any(text, characters, random), characters);
}

/// A list, or a call with its name.
std::string_view pick_group(std::string_view text, Random& random) {
  const std::size_t open = find_any(text, "([", random);
  std::size_t end = open;
  for (int depth = 0; end < text.size() && (depth > 0 || end == open); ++end)
    depth += static_cast<int>(text[end] == '(' || text[end] == '[') - (text[end] == ')' || text[end] == ']');
  const std::size_t start = open - run_at(text, open, word_characters).size();
  return text.substr(start, end - start);
}

std::string_view pick_operand(std::string_view text, Random& random) {
  return random.one_in(3) ? pick_group(text, random) : pick_run(text, word_characters, random);
}

std::string_view pick_line(std::string_view text, Random& random) {
  const std::size_t start = text.substr(0, random.below(text.size() + 1)).rfind('\n') + 1;
  return text.substr(start, std::min(text.find('\n', start), text.size()) + 1 - start);
}

}  // namespace

std::string mutate_text(std::string text, Random& random, std::string_view other) {
  const std::string_view donor = !other.empty() && random.one_in(3) ? other : text;
  const auto replace = [&](std::string_view part, std::string_view replacement) {
    return std::string(text).replace(part.data() - text.data(), part.size(), replacement);
  };
  switch (random.below(12)) {
    case 0:
    case 1:
    case 2: {
      const std::string_view number = pick_run(text, digits, random);
      const std::int64_t value = std::strtoll(std::string(number).c_str(), nullptr, 10);
      return replace(number, random.one_in(6) ? fmt::format("{:#}", random.real())
                                              : fmt::to_string(random.integer_for(value)));
    }
    case 3:
    case 4:
    case 5:
      return replace(pick_operand(text, random), pick_operand(donor, random));
    case 6:
      return replace(pick_operand(text, random), random.one_in(2) ? "[]" : "");
    case 7:
      return replace(pick_run(text, operator_characters, random),
                     pick_run(donor, operator_characters, random));
    case 8:
      return replace(pick_line(text, random), "");
    case 9:
      return replace(pick_line(text, random).substr(0, 0), pick_line(donor, random));
    case 10: {
      const std::string_view operand = pick_operand(text, random);
      return replace(operand, fmt::format("{}, {}", operand, pick_operand(donor, random)));
    }
    default:
      return mutate_bytes(text);
  }
}

}  // namespace netrun::fuzz
