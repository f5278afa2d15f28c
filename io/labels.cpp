#include "io/labels.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "io/file.h"

namespace netrun::io {
namespace {

using nlohmann::json;
using Path = std::filesystem::path;

[[noreturn]] void fail(const Path& path, std::string_view cause) {
  throw Error(fmt::format("cannot read labels from '{}': {}", path.string(), cause));
}

json parse(const std::string& text, const Path& path) {
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    fail(path, message.substr(message.find(' ') + 1));  // The first word is the exception's code.
  }
}

std::vector<std::string> from_json(const json& document, const Path& path) {
  const bool is_list = document.is_array();
  const auto table = document.find("id2label");
  if (!is_list && (table == document.end() || !table->is_object())) {
    fail(path, "it is neither a list of names nor an object with 'id2label'");
  }
  std::vector<std::string> labels(is_list ? document.size() : table->size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::string key = std::to_string(i);
    if (!is_list && !table->contains(key)) fail(path, fmt::format("'id2label' has no entry for {}", i));
    const json& label = is_list ? document[i] : table->at(key);
    if (!label.is_string()) fail(path, fmt::format("label {} is not a string", i));
    labels[i] = label.get<std::string>();
  }
  return labels;
}

std::vector<std::string> from_lines(const std::string& text, const Path& path) {
  std::vector<std::string> labels;
  std::istringstream lines(text.substr(0, text.find_last_not_of(" \t\n") + 1));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t first = line.find_first_not_of(" \t");
    // Whether a blank line stands for a class decides every name after it, so it is not guessed.
    if (first == std::string::npos) {
      fail(path, fmt::format("line {} is blank; remove it, or name its class", labels.size() + 1));
    }
    labels.push_back(line.substr(first, line.find_last_not_of(" \t") + 1 - first));
  }
  return labels;
}

}  // namespace

std::vector<std::string> read_labels(const Path& path) {
  const std::string text = read_text(path);
  const bool is_json = lowercase_extension(path) == ".json";
  std::vector<std::string> labels = is_json ? from_json(parse(text, path), path) : from_lines(text, path);
  if (labels.empty()) fail(path, "it has none");
  return labels;
}

}  // namespace netrun::io
