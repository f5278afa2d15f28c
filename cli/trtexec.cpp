#include "cli/trtexec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

namespace netrun::cli {
namespace {

using Words = std::vector<std::string>;

Words split(const std::string& text, char separator) {
  Words parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// From `a:1,'b:0':2`. A name may hold colons, and be in quotes.
std::vector<std::pair<std::string, std::string>> named_values(const std::string& flag,
                                                              const std::string& text) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& item : split(text, ',')) {
    const bool is_quoted = item.starts_with('\'');
    const std::size_t end = is_quoted ? item.find("':", 1) : item.rfind(':');
    if (end == std::string::npos)
      throw UsageError(fmt::format("{} takes NAME:VALUE,..., not '{}'", flag, item));
    const std::size_t quote = is_quoted ? 1 : 0;
    pairs.emplace_back(item.substr(quote, end - quote), item.substr(end + quote + 1));
  }
  return pairs;
}

void add_shapes(InputShapes& shapes, const std::string& flag, const std::string& text) {
  for (const auto& [name, extents] : named_values(flag, text)) {
    if (shapes.contains(name)) throw UsageError(fmt::format("{} gives '{}' twice", flag, name));
    std::vector<std::int64_t>& shape = shapes[name];
    for (const std::string& word : split(extents, 'x')) {
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), shape.emplace_back());
      if (error != std::errc() || *end != '\0' || shape.back() < 0)
        throw UsageError(fmt::format("{} takes shapes such as image:1x3x224x224, not '{}'", flag, extents));
    }
  }
}

/// An 8-bit precision leaves the rest in f16, so it goes with `--fp16`.
Words precision_of(std::set<std::string> asked) {
  if (asked.contains("int8") || asked.contains("fp8")) asked.erase("f16");
  if (asked.size() > 1)
    throw UsageError(fmt::format("choose one precision of {}", fmt::join(asked, " and ")));
  return asked.empty() ? Words{} : Words{"--precision", *asked.begin()};
}

/// The words that stand for a flag and its value, or nothing if the flag is not one of trtexec's.
std::optional<Words> translate(const std::string& flag, const std::string& value, StatedShapes& shapes) {
  const std::map<std::string, InputShapes*> lists{{"--minShapes", &shapes.min},
                                                  {"--optShapes", &shapes.opt},
                                                  {"--maxShapes", &shapes.max},
                                                  {"--shapes", &shapes.run}};
  if (lists.contains(flag)) {
    add_shapes(*lists.at(flag), flag, value);
    return Words{};
  }
  if (flag == "--onnx" || flag == "--loadEngine") return Words{value.starts_with('-') ? "./" + value : value};
  if (flag == "--saveEngine") return Words{"-o", value};
  if (flag == "--calib") return Words{"--ranges", value};
  if (flag == "--device" && !value.empty() && value.find_first_not_of("0123456789") == std::string::npos)
    return Words{flag, "cuda:" + value};
  if (flag != "--loadInputs") return std::nullopt;
  Words inputs;
  for (const auto& [name, file] : named_values(flag, value))
    inputs.insert(inputs.end(), {"--input", fmt::format("{}={}", name, file)});
  return inputs;
}

bool is_dimension(const std::string& extent, const Signature& signature) {
  return std::ranges::count(signature.dimensions, extent, &DimensionInfo::name) > 0;
}

/// The dimensions that make the inputs have these shapes.
Dims dims_of(const InputShapes& shapes, const Signature& signature) {
  Dims dims;
  for (const auto& [name, shape] : shapes) {
    const auto port = std::ranges::find(signature.inputs, name, &PortInfo::name);
    if (port == signature.inputs.end()) {
      throw Error(fmt::format("a shape is given for '{}', but the inputs are {}", name,
                              fmt::join(signature.inputs | std::views::transform(&PortInfo::name), ", ")));
    }
    bool suits = port->shape.size() == shape.size();
    for (std::size_t axis = 0; suits && axis < shape.size(); ++axis) {
      const std::string& extent = port->shape[axis];
      suits = is_dimension(extent, signature) ? dims.emplace(extent, shape[axis]).first->second == shape[axis]
                                              : extent == std::to_string(shape[axis]);
    }
    if (!suits) {
      throw Error(fmt::format("the shape {} does not suit the input '{}' [{}], or the other shapes",
                              fmt::join(shape, "x"), name, fmt::join(port->shape, ", ")));
    }
  }
  return dims;
}

/// `first`, with the dimensions that only `second` has.
Dims merged(Dims first, const Dims& second) {
  first.insert(second.begin(), second.end());
  return first;
}

}  // namespace

Words translate_trtexec(const Words& words, StatedShapes& shapes) {
  static const std::map<std::string, std::string> precisions{
      {"--fp16", "f16"}, {"--bf16", "bf16"}, {"--int8", "int8"}, {"--fp8", "fp8"}, {"--best", "int8"}};
  // netrun always does as these ask.
  static const std::set<std::string> defaults{"--noTF32", "--useCudaGraph", "--noDataTransfers"};
  if (words.empty() || (words[0] != "build" && words[0] != "bench")) return words;
  Words result;
  std::set<std::string> asked;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (precisions.contains(word)) {
      asked.insert(precisions.at(word));
    } else if (word == "--dumpProfile" && words[0] == "bench") {
      result.emplace_back("--profile");
    } else if (!defaults.contains(word) && (word != "--skipInference" || words[0] != "build")) {
      const std::optional<Words> own =
          equals == std::string::npos ? std::nullopt
                                      : translate(word.substr(0, equals), word.substr(equals + 1), shapes);
      std::ranges::copy(own.value_or(Words{word}), std::back_inserter(result));
    }
  }
  std::ranges::copy(precision_of(asked), std::back_inserter(result));
  return result;
}

Dims dims_to_run(const Arguments& arguments, const Signature& signature) {
  const Dims stated = dims_of(arguments.shapes.run, signature);
  if (merged(stated, arguments.dims) != merged(arguments.dims, stated))
    throw UsageError("--dim and --shapes disagree");
  return merged(merged(stated, arguments.dims), dims_of(arguments.shapes.opt, signature));
}

Dims dims_to_tune(const Arguments& arguments, const Signature& signature, const Dims& settled) {
  if (arguments.shapes.opt.empty()) return settled;
  // An imported model has them as its `@tune` values, and so keeps its plans for the whole range.
  return is_onnx_file(arguments.file) ? arguments.dims
                                      : merged(dims_of(arguments.shapes.opt, signature), settled);
}

Network read_with_shapes(const Arguments& arguments) {
  const StatedShapes& shapes = arguments.shapes;
  Network network = Network::from_file(arguments.file, arguments.script);
  const Dims opt = merged(dims_of(shapes.opt, network.signature()), dims_of(shapes.run, network.signature()));
  const Dims min = merged(dims_of(shapes.min, network.signature()), opt);
  const Dims max = merged(dims_of(shapes.max, network.signature()), opt);
  if (min.size() != opt.size() || max.size() != opt.size())
    throw UsageError("each input in --minShapes or --maxShapes needs --optShapes too");
  if (opt.empty()) return network;
  if (!is_onnx_file(arguments.file)) {
    for (const Dims& corner : {min, max}) network.resolve_dims({}, corner);
    return network;
  }
  // Only now are the names of the model's dimensions known.
  ScriptOptions options = arguments.script;
  for (const auto& [name, size] : opt) {
    options.onnx.ranges[name] = {min.at(name), max.at(name)};
    options.onnx.sizes[name] = size;
  }
  return Network::from_file(arguments.file, options);
}

}  // namespace netrun::cli
