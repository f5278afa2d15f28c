// The `cuda(...)` blocks of a plugin.

#include <algorithm>
#include <cctype>

#include "frontend/interpreter/plugins.h"

namespace netrun::frontend {
namespace {

/// Every word that could be a name. Those in comments do no harm.
std::set<std::string> words_of(const std::string& text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::set<std::string> words;
  for (auto end = text.begin(); end != text.end();) {
    const auto start = std::find_if(end, text.end(), is_letter);
    end = std::find_if_not(start, text.end(), is_letter);
    words.emplace(start, end);
  }
  return words;
}

ir::Shape launch_extents(const Value& value, const std::string& name) {
  const std::string what = fmt::format("'{}'", name);
  ir::Shape extents = value.is<List>() ? as_shape(value, what) : ir::Shape{as_extent(value, what)};
  if (extents.empty() || extents.size() > 3) fail_kind(what, "one to three integers", value);
  return extents;
}

}  // namespace

void PluginRecorder::add_kernel(const syntax::Kernel& kernel) {
  if (interpreter_.options_.confinement.is_active()) {
    interpreter_.attempt(kernel.at, [] { fail(message::confined_cuda); });
    throw Abandoned{};
  }
  ir::InlineKernel result{.text = kernel.text.text,
                          .path = interpreter_.frame_->file->source->path,
                          .line = kernel.text.at.line,
                          .column = kernel.text.at.column};
  std::set<std::string> given;
  bool is_sound = true;
  for (const syntax::Expression& argument : kernel.arguments) {
    is_sound &= interpreter_.attempt(argument.at, [&] {
      if (argument.kind != syntax::Expression::Kind::keyword) fail(message::launch_arguments);
      if (!given.insert(argument.text).second) fail(message::repeated_argument, "cuda", argument.text);
      const Value value = interpreter_.evaluate(argument.children[0]);
      if (value.is<Poison>()) throw Abandoned{};
      set_launch_argument(argument.text, value, result);
    });
  }
  const auto require_shape = [&] {
    if (!given.empty() && (result.grid.empty() || result.block.empty())) fail(message::launch_arguments);
  };
  if (!is_sound || !interpreter_.attempt(kernel.at, require_shape)) throw Abandoned{};
  capture_names(result);
  call_.kernels.push_back(std::move(result));
}

void PluginRecorder::set_launch_argument(const std::string& name, const Value& value,
                                         ir::InlineKernel& kernel) {
  ir::Shape extents;
  if (name == "grid" || name == "block") {
    extents = (name == "grid" ? kernel.grid : kernel.block) = launch_extents(value, name);
  } else if (name == "shared" || name == "workspace") {
    extents = {(name == "shared" ? kernel.shared_bytes : kernel.workspace_bytes) =
                   as_extent(value, fmt::format("'{}'", name))};
  } else {
    fail(message::launch_arguments);
  }
  for (const ir::Extent& extent : extents) recorder_.require_extent(extent);
}

void PluginRecorder::capture_names(ir::InlineKernel& kernel) const {
  const Frame& frame = *interpreter_.frame_;
  for (const std::string& word : words_of(kernel.text)) {
    const auto is_named = [&](const syntax::Parameter& result) { return result.name.text == word; };
    if (std::ranges::count(call_.ports, word) > 0 || std::ranges::any_of(definition_.results, is_named))
      continue;
    if (!frame.variables->contains(word) && !frame.file->declared.contains(word)) continue;
    const Value& value = *interpreter_.find(word);
    if (value.is<Type>()) {
      kernel.types.emplace(word, *value.as<Type>());
    } else if (const std::optional<ir::Field> field = to_field(value)) {
      kernel.values.emplace(word, *field);
    }
  }
}

}  // namespace netrun::frontend
