#include "backend/files/ranges_file.h"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <set>
#include <sstream>

#include "backend/files/yaml_file.h"
#include "io/file.h"

namespace netrun::backend {
namespace {

constexpr int ranges_version = 1;

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : source_(std::make_shared<ir::Source>(path.string(), io::read_text(path))) {}

  RangesFile read() && {
    source_->text.starts_with("TRT-") ? read_cache() : read_yaml();
    return std::move(file_);
  }

 private:
  ir::Location locate(int line) const { return {.source = source_, .line = line, .column = 1}; }

  [[noreturn]] static void fail(const ir::Location& place, std::string message) {
    throw Error(ir::diagnose(place, std::move(message)));
  }
  void require(bool condition, const YAML::Node& node, std::string_view message) const {
    if (!condition) yaml_->fail(node, std::string(message));
  }

  void add_tensor(std::string name, const ir::Range& range, const ir::Location& place) {
    if (!std::isfinite(range.min) || !std::isfinite(range.max) || range.min > range.max)
      fail(place, fmt::format("the range of '{}' must be finite with its least value first, not {} to {}",
                              name, range.min, range.max));
    if (!names_.insert(name).second) fail(place, fmt::format("'{}' has a range already", name));
    file_.tensors.push_back({std::move(name), range, place});
  }

  /// After the first line, each is a name, which may hold colons, and the bits of an f32 scale in
  /// hexadecimal.
  void read_cache() {
    file_ = {.precision = "int8", .is_from_tensorrt = true};
    std::istringstream lines(source_->text);
    std::string line;
    std::getline(lines, line);
    for (int number = 2; std::getline(lines, line); ++number) {
      line.erase(line.find_last_not_of(" \t") + 1);
      if (line.empty()) continue;
      const std::size_t colon = line.rfind(": ");
      const char* end = line.data() + line.size();
      std::uint32_t bits = 0;
      const auto parsed = std::from_chars(colon == std::string::npos ? end : &line[colon + 2], end, bits, 16);
      if (parsed.ec != std::errc() || parsed.ptr != end)
        fail(locate(number),
             "a line of a calibration cache is a tensor's name, a colon and 8 hexadecimal digits");
      const double peak = 127.0 * std::bit_cast<float>(bits);
      // TensorRT leaves such a scale for a tensor that holds an infinity, as an attention mask may.
      if (std::isfinite(peak)) add_tensor(line.substr(0, colon), {-peak, peak}, locate(number));
    }
  }

  void read_yaml() {
    const YAML::Node& root =
        yaml_.emplace(*source_, "this is neither valid YAML nor a calibration cache").root();
    require(root.IsMap() && root["version"], root, "this is not a ranges file: it has no 'version'");
    require(root["version"].as<int>(0) == ranges_version, root["version"],
            fmt::format("this netrun reads ranges files of version {}", ranges_version));
    std::set<std::string> keys;
    for (const auto& entry : root) {
      const std::string& key = entry.first.Scalar();
      require(keys.insert(key).second, entry.first, fmt::format("'{}' is given twice", key));
      if (key == "precision") {
        file_.precision = entry.second.Scalar();
        require(file_.precision == "int8" || file_.precision == "fp8", entry.first,
                "the precision is int8 or fp8");
      } else if (key == "ranges") {
        read_ranges(entry.second);
      } else if (key == "keep") {
        read_kept(entry.second);
      } else {
        require(key == "version", entry.first,
                "the keys of a ranges file are version, precision, keep and ranges");
      }
    }
  }

  void read_ranges(const YAML::Node& ranges) {
    require(ranges.IsMap() || ranges.IsNull(), ranges, "'ranges' maps the names of tensors to [min, max]");
    for (const auto& entry : ranges) {
      const YAML::Node& pair = entry.second;
      ir::Range range;
      const auto reads = [&](int i, double& number) {
        return YAML::convert<double>::decode(pair[i], number);
      };
      require(pair.IsSequence() && pair.size() == 2 && reads(0, range.min) && reads(1, range.max),
              entry.first, "a range is two numbers, as in [-1, 1]");
      add_tensor(entry.first.Scalar(), range, yaml_->locate(entry.first));
    }
  }

  void read_kept(const YAML::Node& layers) {
    constexpr std::string_view form = "'keep' is a list of the names of layers";
    require(layers.IsSequence() || layers.IsNull(), layers, form);
    for (const YAML::Node& layer : layers) {
      require(layer.IsScalar(), layer, form);
      file_.kept.push_back({.name = layer.Scalar(), .location = yaml_->locate(layer)});
    }
  }

  std::shared_ptr<const ir::Source> source_;
  std::optional<YamlFile> yaml_;
  RangesFile file_;
  std::set<std::string> names_;
};

}  // namespace

RangesFile read_ranges_file(const std::filesystem::path& path) { return Reader(path).read(); }

void write_ranges_file(const std::filesystem::path& path, const RangesFile& file, const std::string& remark) {
  YAML::Emitter out;
  out << YAML::Comment(remark) << YAML::BeginMap << YAML::Key << "version" << ranges_version;
  if (file.precision) out << YAML::Key << "precision" << *file.precision;
  if (!file.kept.empty()) {
    out << YAML::Key << "keep" << YAML::BeginSeq;
    for (const RangesFile::Layer& layer : file.kept)
      out << YAML::DoubleQuoted << layer.name << YAML::Comment(layer.reason);
    out << YAML::EndSeq;
  }
  out << YAML::Key << "ranges" << YAML::BeginMap;
  // The shortest text that gives the same f32 back.
  const auto text = [](double number) { return fmt::format("{}", static_cast<float>(number)); };
  for (const auto& [name, range, location] : file.tensors) {
    emit_key(out, name);
    out << YAML::Flow << YAML::BeginSeq << text(range.min) << text(range.max) << YAML::EndSeq;
  }
  out << YAML::EndMap << YAML::EndMap;
  io::write_file(path, fmt::format("{}\n", out.c_str()));
}

}  // namespace netrun::backend
