#include <fmt/format.h>

#include <algorithm>

#include "frontend/onnx/matching.h"
#include "frontend/onnx/names.h"
#include "frontend/onnx/script.h"
#include "frontend/onnx/write/stored_weights.h"
#include "ir/elements.h"
#include "ir/parallel.h"

namespace netrun::onnx {
namespace {

/// The constants that a capitalised layer reads, under their names in its scope. Some may be none.
using Members = std::vector<std::pair<std::string, Code>>;

Tensor transposed(const Tensor& matrix) {
  constexpr std::int64_t band = 64;
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const auto size = static_cast<std::int64_t>(size_of(matrix.type()));
  const Tensor result(matrix.type(), {columns, rows});
  ir::parallel_for(rows, band, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t column = 0; column < columns; ++column) {
      ir::copy_elements(size, matrix.data() + ((begin * columns + column) * size), columns,
                        result.data() + ((column * rows + begin) * size), 1, end - begin);
    }
  });
  return result;
}

bool is_optional_vector(const Code& code, std::int64_t length) {
  return code.is_none() || (float_constant(code, 1) != nullptr && code.value.shape()[0] == length);
}

/// `layer(x, scope, sizes...)`, with the named arguments of `plain`.
Code module_call(Word layer, const Code& plain, Code scope, const Codes& sizes) {
  Codes arguments{plain.parts[0], std::move(scope)};
  arguments.insert(arguments.end(), sizes.begin(), sizes.end());
  for (const Code& part : plain.parts) {
    if (part.kind == Code::Kind::named && part.text != "transpose_b") arguments.push_back(part);
  }
  return call(layer, std::move(arguments));
}

/// How many features a product with a constant matrix gives; nothing for any other code.
std::optional<std::int64_t> linear_features(const Code& code) {
  const Codes* parts = match(code, "matmul");
  const Tensor* matrix = parts != nullptr ? float_constant((*parts)[1], 2) : nullptr;
  if (matrix == nullptr) return std::nullopt;
  return matrix->shape()[argument(code, "transpose_b").is_none() ? 1 : 0];
}

/// Moves a product into the statement that adds its bias, as its left operand.
void join_biases(const Usage& usage) {
  for (const Value& value : usage.values()) {
    if (value->code.kind != Code::Kind::binary || value->code.text != "+") continue;
    for (const int side : {0, 1}) {
      const Code product = value->code.parts[side];
      const Code bias = value->code.parts[1 - side];
      const std::optional<std::int64_t> features = linear_features(product);
      if (!features || !is_optional_vector(bias, *features) || usage.count(product.value) != 1) continue;
      value->code = opened(product) + bias;
      break;
    }
  }
}

class WeightFile {
 public:
  /// Gives the script's weights their code. It stores nothing under the names and scopes in `avoided`.
  WeightFile(const Script& script, std::set<std::string> avoided)
      : root_(script.weights_name), avoided_(std::move(avoided)) {
    const Usage before(script);
    for (const Value& value : before.values()) use_modules(value->code, value);
    const Usage after(script);
    std::map<Value, std::string> readers;
    for (const Value& value : after.values())
      for_each_value(value->code, [&](const Value& operand) { readers.emplace(operand, value->scope); });
    for (const Value& value : after.values()) {
      if (value->kind == Definition::Kind::weight) place(value, readers[value]);
    }
  }

  StoredWeights stored;

 private:
  /// Replaces each operation on constants for which there is a capitalised layer.
  void use_modules(Code& code, const Value& owner) {
    owner_ = owner;
    if (std::optional<Code> module = as_module(code)) code = std::move(*module);
    for (Code& part : code.parts) use_modules(part, owner);
  }

  /// Gives a weight that no such layer reads its code. One with no good name is called after its reader.
  void place(const Value& weight, const std::string& reader) {
    if (!paths_.contains(weight)) {
      std::vector<std::string> parts = path_parts(weight->name);
      if (parts.empty() || is_made_up(weight->name)) parts = path_parts(reader + ".constant");
      const std::string path = claim(join_path(parts));
      stored[path] = {*weight.constant(), weight, path};
      paths_[weight] = path;
    }
    const Code param = call("param", {scope_code(paths_.at(weight)), weight.shape()});
    weight->code =
        is_float(weight.type()) && !adapts(weight.type()) ? call("cast", {param, weight.type()}) : param;
  }

  std::optional<Code> as_module(const Code& code) {
    if (code.kind == Code::Kind::subscript) return as_embedding(code);
    if (code.kind == Code::Kind::binary && code.text == "+" && !code.parts[0].value)
      return as_linear(code.parts[0], code.parts[1]);
    if (code.kind != Code::Kind::call) return std::nullopt;
    if (code.text == "matmul") return as_linear(code, {});
    if (code.text == "conv" || code.text == "deconv") return as_conv(code);
    if (code.text == "layer_norm") return as_norm("LayerNorm", code, {});
    if (code.text == "instance_norm") return as_norm("InstanceNorm", code, {});
    if (code.text == "rms_norm" && argument(code, "axes").is_none()) return as_norm("RMSNorm", code, {});
    if (code.text == "group_norm") return as_group_norm(code);
    return code.text == "batch_norm" ? as_batch_norm(code) : std::nullopt;
  }

  std::optional<Code> as_linear(const Code& product, const Code& bias) {
    const std::optional<std::int64_t> features = linear_features(product);
    if (!features || !is_optional_vector(bias, *features)) return std::nullopt;
    const bool transposes = argument(product, "transpose_b").is_none();
    return module_call("Linear", product, store({{"weight", product.parts[1]}, {"bias", bias}}, transposes),
                       {*features});
  }

  std::optional<Code> as_conv(const Code& code) {
    const Tensor* kernel = float_constant(positional(code, 1));
    if (kernel == nullptr) return std::nullopt;
    const Integers& shape = kernel->shape();
    const auto groups = static_cast<std::int64_t>(number_of(argument(code, "groups")).value_or(1));
    const std::int64_t channels = code.text == "conv" ? shape[0] : shape[1] * groups;
    if (!is_optional_vector(positional(code, 2), channels)) return std::nullopt;
    return module_call(code.text == "conv" ? Word("Conv") : Word("Deconv"), code,
                       store({{"weight", code.parts[1]}, {"bias", positional(code, 2)}}),
                       {channels, compact({shape.begin() + 2, shape.end()})});
  }

  std::optional<Code> as_embedding(const Code& code) {
    const Code& table = code.parts[0];
    if (code.parts.size() != 2 || float_constant(table, 2) == nullptr || !code.parts[1].value)
      return std::nullopt;
    return call("Embedding",
                {code.parts[1], store({{"weight", table}}), table.value.shape()[0], table.value.shape()[1]});
  }

  /// For `norm(x, sizes..., gain, bias)`.
  std::optional<Code> as_norm(Word layer, const Code& code, const Codes& sizes) {
    const Code& gain = positional(code, sizes.size() + 1);
    const Code& bias = positional(code, sizes.size() + 2);
    const Tensor* vector = float_constant(gain, 1);
    if (vector == nullptr || !is_optional_vector(bias, vector->size())) return std::nullopt;
    return module_call(layer, code, store({{"weight", gain}, {"bias", bias}}), sizes);
  }

  /// Early opsets have a gain for each group.
  std::optional<Code> as_group_norm(const Code& code) {
    const Value x = code.parts[0].value;
    const bool is_per_channel =
        x && positional(code, 2).value && code.parts[2].value.shape() == Shape{x.shape()[1]};
    return is_per_channel ? as_norm("GroupNorm", code, {code.parts[1]}) : std::nullopt;
  }

  std::optional<Code> as_batch_norm(const Code& code) {
    const Members members{{"weight", positional(code, 3)},
                          {"bias", positional(code, 4)},
                          {"running_mean", positional(code, 1)},
                          {"running_var", positional(code, 2)}};
    const auto is_vector = [](const auto& member) { return float_constant(member.second, 1) != nullptr; };
    if (!std::ranges::all_of(members, is_vector)) return std::nullopt;
    return module_call("BatchNorm", code, store(members), {});
  }

  /// An exporter renames the weights that it folds or transposes, but a bias or the node may tell the module.
  std::string natural_scope(const Members& members) const {
    for (const auto& [leaf, member] : members) {
      std::vector<std::string> parts = path_parts(member.value ? member.value->name : "");
      if (parts.size() < 2 || parts.back() != leaf) continue;
      parts.pop_back();
      return join_path(parts);
    }
    if (!owner_->scope.empty()) return owner_->scope;
    const std::string name = join_path(path_parts(members[0].second.value->name));
    return name.empty() ? "layer" : name;
  }

  Code store(const Members& members, bool transposes_first = false) {
    std::vector<Value> values;
    for (const auto& [leaf, member] : members) values.push_back(member.value);
    std::string& scope = scopes_[{values, transposes_first}];
    if (!scope.empty()) return scope_code(scope);

    scope = claim(natural_scope(members));
    // The layers look for these, so no other weight may take their names.
    for (const char* leaf : {"weight", "bias", "gamma", "beta"}) taken_.insert(scope + '.' + leaf);
    for (const auto& [leaf, member] : members) {
      if (member.is_none()) continue;
      const std::string path = scope + '.' + leaf;
      const bool transposes = transposes_first && leaf == "weight";
      const Tensor& tensor = *member.value.constant();
      stored[path] = {transposes ? transposed(tensor) : tensor, member.value, scope};
      taken_.insert(path);
      if (!transposes) paths_.emplace(member.value, path);
    }
    return scope_code(scope);
  }

  /// A path that is not taken and lies under no tensor that a layer might look for.
  std::string claim(const std::string& wanted) {
    std::string stem = wanted;
    for (std::size_t dot = stem.find('.'); dot != std::string::npos; dot = stem.find('.', dot + 1)) {
      const std::string leaf = stem.substr(dot + 1, stem.find('.', dot + 1) - dot - 1);
      const bool is_sought = leaf == "bias" || leaf == "gamma" || leaf == "beta";
      if (is_sought && stem.size() > dot + 1 + leaf.size()) stem[dot + 1 + leaf.size()] = '_';
    }
    if (avoided_.contains(stem)) stem += "_imported";
    std::string path = stem;
    for (int count = 2; !taken_.insert(path).second; ++count) path = fmt::format("{}_{}", stem, count);
    return path;
  }

  Code scope_code(const std::string& path) const { return {Code::Kind::word, scope_text(root_, path)}; }

  std::string root_;
  std::set<std::string> avoided_;
  Value owner_;
  std::set<std::string> taken_;
  std::map<std::pair<std::vector<Value>, bool>, std::string> scopes_;
  std::map<Value, std::string> paths_;
};

}  // namespace

Tensors place_weights(const Script& script) {
  if (!script.keeps_names) join_biases(Usage(script));
  std::map<Value, Code> unplaced;
  const Usage usage(script);
  for (const Value& value : usage.values()) unplaced[value] = value->code;
  StoredWeights stored = WeightFile(script, {}).stored;
  if (std::set<std::string> misleading = misleading_names(stored); !misleading.empty()) {
    for (const auto& [value, code] : unplaced) value->code = code;
    stored = WeightFile(script, std::move(misleading)).stored;
  }
  Tensors tensors;
  for (const auto& [path, weight] : stored) tensors[path] = weight.tensor;
  return tensors;
}

}  // namespace netrun::onnx
