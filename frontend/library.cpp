#include <limits>
#include <numbers>
#include <span>
#include <stdexcept>

#include "cmake/embedded_file.h"
#include "frontend/builtins.h"
#include "frontend/parser.h"

namespace netrun::frontend {

std::span<const EmbeddedFile> library_files();

namespace {

std::vector<syntax::Block> parse_library() {
  std::vector<syntax::Block> files;
  for (const EmbeddedFile& file : library_files()) {
    Diagnostics diagnostics;
    std::optional<syntax::Block> block = parse(
        std::make_shared<const ir::Source>(std::string(file.name), std::string(file.text)), diagnostics);
    if (!block) throw std::logic_error(to_string(diagnostics.all().front()));
    files.push_back(std::move(*block));
  }
  return files;
}

template <class Enum>
void add_constants(std::map<std::string, Value>& names, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i)
    names.emplace(to_string(static_cast<Enum>(i)), static_cast<Enum>(i));
}

std::map<std::string, Value> make_global_names() {
  std::map<std::string, Value> names{{"pi", std::numbers::pi},
                                     {"inf", std::numeric_limits<double>::infinity()},
                                     {"nan", std::numeric_limits<double>::quiet_NaN()},
                                     {"random", std::string("random")}};
  add_constants(names, Type::boolean);
  add_constants(names, Format::dhwc);
  add_constants(names, PadMode::caffe_round_up);
  for (const Builtin& builtin : builtins()) names.emplace(builtin.name, &builtin);

  static const std::vector<syntax::Block> library = parse_library();
  for (const syntax::Block& file : library) {
    for (const syntax::Statement& statement : file) {
      const Layer layer{&statement};
      const std::string& name = layer.definition().name.text;
      if (!names.emplace(name, layer).second)
        throw std::logic_error(fmt::format("the library redefines {}", name));
    }
  }
  return names;
}

}  // namespace

const std::map<std::string, Value>& global_names() {
  static const std::map<std::string, Value> names = make_global_names();
  return names;
}

}  // namespace netrun::frontend
