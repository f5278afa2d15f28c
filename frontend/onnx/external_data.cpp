#include "frontend/onnx/external_data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <algorithm>
#include <charconv>

#include "frontend/onnx/names.h"
#include "io/decode.h"
#include "ir/extent.h"

namespace netrun::onnx {
namespace {

namespace fs = std::filesystem;

std::size_t read_number(const std::map<std::string, std::string>& place, const std::string& key,
                        std::size_t fallback) {
  if (!place.contains(key)) return fallback;
  const std::string& text = place.at(key);
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0')
    throw Error(fmt::format("its {} '{}' is not a number of bytes", key, printable(text)));
  return number;
}

}  // namespace

Tensor ExternalData::read(const std::map<std::string, std::string>& place, Type type,
                          const std::vector<std::int64_t>& shape) {
  if (!place.contains("location")) throw Error("it does not say which file holds its data");
  const std::string& location = place.at("location");
  if (!files_.contains(location)) files_[location] = io::map_file(resolve(location));
  const io::MappedFile& file = files_.at(location);

  const auto bytes = static_cast<std::size_t>(byte_count(type, shape));
  const std::size_t offset = read_number(place, "offset", 0);
  if (const std::size_t length = read_number(place, "length", bytes); length != bytes)
    throw Error(fmt::format("it holds {} bytes instead of {}", length, bytes));
  if (offset > file.size || bytes > file.size - offset)
    throw Error(fmt::format("its data runs past the end of '{}'", printable(location)));
  return io::tensor_at(file, offset, type, shape);
}

fs::path ExternalData::resolve(const std::string& location) const {
  const auto outside = [&] {
    return Error(fmt::format("its data file '{}' is outside the model's folder", printable(location)));
  };
  const fs::path relative(location);
  if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0) throw outside();

  confinement_.check_path(model_.parent_path() / relative);
  std::error_code missing;
  const fs::path folder = fs::canonical(fs::absolute(model_).parent_path(), missing);
  const fs::path path = fs::canonical(folder / relative, missing);
  if (missing || location.find('\0') != std::string::npos || !fs::is_regular_file(path, missing))
    throw Error(fmt::format("its data file '{}' is not beside the model", printable(location)));
  // In a hub's cache, the model and its data are both links into one other folder.
  if (!io::is_inside(path, folder) && path.parent_path() != fs::canonical(model_, missing).parent_path())
    throw outside();
  return path;
}

std::int64_t element_count(const std::vector<std::int64_t>& shape) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; }))
    throw Error(fmt::format("its shape {} has a negative extent", shape));
  return ir::volume(ir::to_shape(shape)).value();
}

std::int64_t byte_count(Type type, const std::vector<std::int64_t>& shape) {
  return element_count({element_count(shape), static_cast<std::int64_t>(size_of(type))});
}

}  // namespace netrun::onnx
