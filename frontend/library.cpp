#include <limits>
#include <mutex>
#include <numbers>
#include <stdexcept>

#include "frontend/library_files.h"
#include "frontend/operations/builtins.h"
#include "frontend/parser/parser.h"

namespace netrun::frontend {
namespace {

/// A layer of the library. It is parsed when first named, so that a script pays only for what it uses.
class LazyLayer {
 public:
  LazyLayer(std::string_view file, std::string_view text) : file_(file), text_(text) {}

  const Value& value() {
    std::call_once(parsed_, [this] {
      Diagnostics diagnostics;
      std::optional<syntax::Block> block =
          parse(std::make_shared<const ir::Source>(std::string(file_), std::string(text_)), diagnostics);
      if (!block) throw std::logic_error(to_string(diagnostics.all().front()));
      statements_ = std::move(*block);
      value_ = Layer{&statements_.front()};
    });
    return value_;
  }

 private:
  std::string_view file_;
  std::string_view text_;
  std::once_flag parsed_;
  syntax::Block statements_;
  Value value_;
};

template <class Enum>
void add_constants(std::map<std::string, Value>& names, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i)
    names.emplace(to_string(static_cast<Enum>(i)), static_cast<Enum>(i));
}

std::map<std::string, Value> make_built_in_names() {
  std::map<std::string, Value> names{{"pi", std::numbers::pi},
                                     {"inf", std::numeric_limits<double>::infinity()},
                                     {"nan", std::numeric_limits<double>::quiet_NaN()},
                                     {"random", std::string("random")}};
  add_constants(names, Type::boolean);
  add_constants(names, Format::dhwc);
  add_constants(names, PadMode::caffe_round_up);
  for (const Builtin& builtin : builtins()) names.emplace(builtin.name, &builtin);
  return names;
}

const std::map<std::string, Value>& built_in_names() {
  static const std::map<std::string, Value> names = make_built_in_names();
  return names;
}

/// A layer runs from a line that starts with `layer` up to the next such line.
std::map<std::string, LazyLayer> find_layers() {
  constexpr std::string_view opening = "\nlayer ";
  std::map<std::string, LazyLayer> layers;
  for (const EmbeddedFile& file : library_files()) {
    for (std::size_t start = file.text.find(opening); start != std::string_view::npos;) {
      const std::size_t end = file.text.find(opening, start + 1);
      const std::string_view text = file.text.substr(start, end - start);
      const std::string name(text.substr(opening.size(), text.find('(') - opening.size()));
      if (built_in_names().contains(name) || !layers.try_emplace(name, file.name, text).second)
        throw std::logic_error(fmt::format("the library redefines {}", name));
      start = end;
    }
  }
  return layers;
}

std::map<std::string, LazyLayer>& library_layers() {
  static std::map<std::string, LazyLayer> layers = find_layers();
  return layers;
}

}  // namespace

const Value* find_global(const std::string& name) {
  if (const auto found = built_in_names().find(name); found != built_in_names().end()) return &found->second;
  const auto found = library_layers().find(name);
  return found != library_layers().end() ? &found->second.value() : nullptr;
}

const std::map<std::string, Value>& global_names() {
  static const std::map<std::string, Value> all = [] {
    std::map<std::string, Value> names = built_in_names();
    for (auto& [name, layer] : library_layers()) names.emplace(name, layer.value());
    return names;
  }();
  return all;
}

}  // namespace netrun::frontend
