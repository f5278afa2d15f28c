#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

// A model's names are arbitrary bytes. These functions make safe and readable text of them.

namespace netrun::onnx {

/// Valid UTF-8 without control characters, for messages and strings.
std::string printable(std::string_view text);

/// Letters, digits and single underscores, starting with a letter; empty if the text has no letter or digit.
std::string identifier(std::string_view text);
/// `LayerNorm` becomes `layer_norm`.
std::string snake_case(std::string_view name);

/// Whether the name is a keyword or a constant of the language.
bool is_reserved(const std::string& name);
/// Also counts the library's layers and the words that start declarations, which are legal but confusing.
bool is_builtin(const std::string& name);

/// `stem`, or `stem_2` and so on if that is reserved or among `taken`, to which it is added.
std::string claim_name(const std::string& stem, std::set<std::string>& taken);

/// The parts of a path such as `layer1.0.conv1`, each of letters, digits and underscores.
std::vector<std::string> path_parts(std::string_view path);
std::string join_path(const std::vector<std::string>& parts);
bool is_number(std::string_view part);

/// In a script, `w.layer1[0].conv1` for the root `w` and the path `layer1.0.conv1`.
std::string scope_text(std::string root, std::string_view path);

/// Whether an exporter made the name up, as `onnx::Mul_7`, `/fc/Constant_output_0` or `val_12`.
bool is_made_up(std::string_view name);

/// `/layer1/layer1.0/conv1/Conv` gives `layer1.0.conv1`.
std::string scope_of_node_name(std::string_view name);
/// So does `['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d']`, as `torch.export` writes it.
std::string scope_of_name_list(std::string_view list);

}  // namespace netrun::onnx
