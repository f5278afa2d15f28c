#include "backend/cuda/codegen/accesses.h"

#include <fmt/format.h>

#include <algorithm>

namespace netrun::backend::cuda {
namespace {

using ir::Extent;

int element_bytes(const Operand& operand) { return static_cast<int>(size_of(operand.value.type)); }

std::int64_t round_down(std::int64_t value, std::int64_t power_of_two) { return value & -power_of_two; }

/// The constant stays outside the variable, so that neighbouring accesses share one address register.
std::string address(Writer& writer, const Operand& operand, const Extent& offset) {
  std::string text = operand.pointer;
  if (!offset.constant()) text += " + " + writer.define_integer(offset - offset.offset());
  if (offset.offset() != 0) text += fmt::format(" + {}", offset.offset());
  return text;
}

void record(Writer& writer, const Operand& operand, int position, const Extent& offset, int width) {
  const int bytes = element_bytes(operand);
  writer.work().accesses.push_back({position, offset * bytes, width * bytes, writer.block().trips});
}

/// Lanes whose elements lie in one aligned vector of `width` elements, at `base` plus `first` to `last`.
struct Group {
  Extent base;
  int width = 1;
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::vector<std::size_t> lanes;
};

// The width divides the storage's size, so a vector is wholly inside it as soon as one element is.
std::vector<Group> group_lanes(std::span<const Element> elements, int widest, const Extent& storage) {
  std::vector<Group> groups;
  for (std::size_t lane = 0; lane < elements.size(); ++lane) {
    if (elements[lane].valid == "false") continue;
    const std::int64_t place = elements[lane].offset.offset();
    const Extent base = elements[lane].offset - place;
    auto group = std::ranges::find_if(groups, [&](const Group& other) {
      return round_down(other.first, other.width) == round_down(place, other.width) && other.base == base;
    });
    if (group == groups.end()) {
      int width = widest;
      while (!storage.divisible_by(width) || !base.divisible_by(width)) width /= 2;
      group = groups.insert(group, {base, width, place, place, {}});
    }
    group->first = std::min(group->first, place);
    group->last = std::max(group->last, place);
    group->lanes.push_back(lane);
  }
  return groups;
}

/// The narrowest aligned vector that holds all that the group wants.
int needed_width(const Group& group) {
  int width = 1;
  while (round_down(group.first, width) != round_down(group.last, width)) width *= 2;
  return width;
}

/// How many lanes from `first` on make one aligned store.
int store_width(std::span<const Element> elements, std::size_t first, int widest) {
  const Element& start = elements[first];
  int width = 1;
  while (first + width < elements.size() && width < widest &&
         elements[first + width].offset == start.offset + width &&
         elements[first + width].valid == start.valid) {
    ++width;
  }
  while ((width & (width - 1)) != 0 || !start.offset.divisible_by(width)) --width;
  return width;
}

}  // namespace

std::vector<LoadedElement> load_elements(Writer& writer, const Operand& operand, int position,
                                         std::span<const Element> elements) {
  const std::string type = storage_name(operand.value.type);
  const Extent storage = storage_size(operand.value.layout, operand.value.shape);
  std::vector<LoadedElement> result(elements.size(), {type + "{}", "false"});
  for (const Group& group : group_lanes(elements, 16 / element_bytes(operand), storage)) {
    const int width = needed_width(group);
    const Extent start = group.base + round_down(group.first, width);
    std::string loaded = "true";
    if (const ir::Interval bounds = start.bounds();
        bounds.min < 0 || bounds.max > storage.bounds().min - width) {
      std::vector<std::string> conditions;
      for (const std::size_t lane : group.lanes) conditions.push_back(elements[lane].valid);
      loaded = writer.any_of(std::move(conditions));
    }
    const std::string from = address(writer, operand, start);
    const std::string load = loaded == "true"
                                 ? fmt::format("load_run<{}, {}>({})", width, type, from)
                                 : fmt::format("load_if<{}, {}>({}, {})", width, type, loaded, from);
    if (!writer.is_defined("auto", load)) record(writer, operand, position, start, width);
    const std::string run = writer.define("auto", load);
    for (const std::size_t lane : group.lanes) {
      result[lane] = {fmt::format("{}[{}]", run, elements[lane].offset.offset() - start.offset()), loaded};
    }
  }
  return result;
}

void store_elements(Writer& writer, const Operand& operand, std::span<const Element> elements,
                    const std::string& run) {
  for (std::size_t first = 0; first < elements.size();) {
    const auto& [offset, valid] = elements[first];
    const int width = store_width(elements, first, 16 / element_bytes(operand));
    if (valid != "false") {
      const std::string to = address(writer, operand, offset);
      writer.line(fmt::format("{}store_run({}, cast_lanes<{}, {}>({}, {}));",
                              valid == "true" ? "" : fmt::format("if ({}) ", valid), to,
                              storage_name(operand.value.type), width, run, first),
                  1 + width / 2.0);
      record(writer, operand, -1, offset, width);
    }
    first += width;
  }
}

}  // namespace netrun::backend::cuda
