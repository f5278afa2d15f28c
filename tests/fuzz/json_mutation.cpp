#include "tests/fuzz/json_mutation.h"

#include <nlohmann/json.hpp>
#include <vector>

namespace netrun::fuzz {
namespace {

using nlohmann::json;

std::vector<json*> values_in(json& root) {
  std::vector<json*> values{&root};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]->is_structured()) continue;
    for (json& item : *values[i]) values.push_back(&item);
  }
  return values;
}

/// Mostly of the same kind as `value`.
json pick_like(const json& value, const std::vector<json*>& values, Random& random) {
  const json* other = random.pick(values);
  while (other->type() != value.type() && !random.one_in(32)) other = random.pick(values);
  return *other;
}

void mutate_items(json& items, const std::vector<json*>& values, Random& random) {
  if (!items.empty() && random.one_in(2)) {
    items.erase(std::next(items.begin(), static_cast<std::ptrdiff_t>(random.below(items.size()))));
  } else if (items.is_array()) {
    items.push_back(items.empty() ? json(random.integer_for(0)) : json(random.pick(items)));
  } else if (const json other = pick_like(items, values, random); other.is_object()) {
    items.insert(other.begin(), other.end());
  }
}

}  // namespace

void mutate_json(json& root, Random& random) {
  const std::vector<json*> values = values_in(root);
  json& value = *random.pick(values);
  if (value.is_null() || random.one_in(value.is_string() ? 1 + random.below(2) : 6)) {
    value = pick_like(value, values, random);
  } else if (value.is_structured()) {
    mutate_items(value, values, random);
  } else if (value.is_string()) {
    value = mutate_bytes(value);
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_number_integer() && !random.one_in(16)) {
    value = random.integer_for(value);
  } else {
    value = random.real();
  }
}

}  // namespace netrun::fuzz
