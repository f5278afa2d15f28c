#include <algorithm>

#include "frontend/interpreter/interpreter.h"
#include "frontend/operations/builtins.h"
#include "frontend/operations/operators.h"
#include "frontend/operations/scalars.h"
#include "frontend/parser/parser.h"
#include "io/file.h"
#include "ir/control.h"

namespace netrun::frontend {
namespace {

bool holds_tensor(const Value& value) {
  if (const auto* list = value.as<List>())
    return std::any_of(list->items().begin(), list->items().end(), holds_tensor);
  return value.is<TensorValue>() || (value.is<Scalar>() && has_reads(value.as<Scalar>()->expr));
}

}  // namespace

void Interpreter::declare(const Statement& statement, const Attributes& attributes) {
  const std::string& word = statement.declares;
  if (!frame_->location.layer.empty()) fail(message::nested_declaration, word);
  const bool is_shared = word == "const" || word == "layer" || word == "plugin" || word == "import";
  if (!is_shared && frame_->file != &files_.front()) fail(message::imported_declaration, word);

  const Statement::Form& form = statement.form;
  if (const auto* constant = std::get_if<syntax::Constant>(&form)) return declare_constant(*constant);
  if (const auto* dimension = std::get_if<syntax::Dimension>(&form))
    return declare_dimension(*dimension, attributes);
  if (const auto* input = std::get_if<syntax::Input>(&form)) return declare_input(*input, attributes);
  if (const auto* output = std::get_if<syntax::Output>(&form)) return declare_output(*output, attributes);
  if (const auto* weights = std::get_if<syntax::Weights>(&form)) return declare_weights(*weights, attributes);
  if (const auto* import = std::get_if<syntax::Import>(&form)) return import_file(*import);
  if (const auto* layer = std::get_if<syntax::Layer>(&form))
    return publish(layer->name.text, Layer{&statement, frame_->file});

  const std::vector<ir::Node>& nodes = recorder_.graph().nodes;
  const auto computes = [](const ir::Node& node) { return node.as<ir::Constant>() == nullptr; };
  if (std::exchange(saw_precision_, true) || std::any_of(nodes.begin(), nodes.end(), computes))
    fail(message::late_precision);
  set_precision(options_.precision.value_or(std::get<syntax::Precision>(form).name.text));
}

void Interpreter::publish(const std::string& name, const Value& value) {
  if (!frame_->file->declared.emplace(name, value).second) fail(message::redeclared, name);
  frame_->variables->erase(name);
}

void Interpreter::declare_constant(const syntax::Constant& form) {
  const std::string name = frame_->file->setting_prefix + form.name.text;
  settings_.push_back(name);
  Value value = evaluate(form.value);
  if (holds_tensor(value)) fail(message::tensor_constant);
  const auto given = options_.settings.find(name);
  if (given != options_.settings.end() && !value.is<Poison>()) value = setting(name, given->second, value);
  publish(form.name.text, value);
}

Value Interpreter::setting(const std::string& name, const std::string& text, const Value& fallback) {
  Value value = Poison{};
  if (const std::optional<Expression> expression = parse_setting(io::clean_text(text, name))) {
    const Override quiet(quiet_, true);
    value = evaluate(*expression);
  }
  // A shell strips the quotes from a string.
  if (fallback.is<std::string>()) return text.starts_with('"') && value.is<std::string>() ? value : text;
  if (fallback.is<None>() && value.is<Poison>()) return text;
  if (fallback.is<double>() && value.is<ir::Extent>())
    value = number_of(value) ? Value(*number_of(value)) : Poison{};

  const bool same_kind = value.index() == fallback.index() || (is_callable(value) && is_callable(fallback));
  if (holds_tensor(value) || !(same_kind || fallback.is<None>() || value.is<None>())) {
    fail(message::wrong_setting, name, fmt::format("a value like {}", describe(fallback)), text);
  }
  return value;
}

void Interpreter::declare_dimension(const syntax::Dimension& form, const Attributes& attributes) {
  const Values ends{evaluate(form.low), evaluate(form.high)};
  if (any_poison(ends)) return publish(form.name.text, Poison{});
  const ir::Interval range{as_integer(ends[0], "a dimension's bound"),
                           as_integer(ends[1], "a dimension's bound")};
  if (range.min < 0 || range.min > range.max) fail(message::dimension_range, range.min, range.max);
  const ir::Symbol symbol = ir::Symbol::dimension(form.name.text, range);
  publish(form.name.text, ir::Extent(symbol));
  std::vector<std::int64_t> tuned = tuned_values(attributes, range);
  recorder_.graph().dimensions.push_back({symbol, std::move(tuned), location(form.name.at)});
}

void Interpreter::declare_input(const syntax::Input& form, const Attributes& attributes) {
  if (!form.pattern.type || !form.pattern.shape) fail(message::incomplete_input);
  Values parts{evaluate(*form.pattern.type)};
  {
    const Override in_shape(in_input_shape_, true);
    parts.push_back(evaluate(*form.pattern.shape));
  }
  if (any_poison(parts)) return assign(form.name.text, Poison{});
  const TensorValue declared{.type = as_type(parts[0], "an input's type"),
                             .shape = as_shape(parts[1], "an input's shape")};
  check_storable(declared.type, declared.shape);
  for (const ir::Extent& extent : declared.shape) recorder_.require_extent(extent);
  ir::volume(declared.shape);  // Throws if it overflows.
  ir::Port port = make_port(form.name.text, declared, attributes);
  port.contents = declare_values(port.name, declared, attributes);
  port.is_broadcast = attributes.find("broadcast") != nullptr;
  ir::Shape stored = declared.shape;
  if (port.is_broadcast && stored.empty()) fail(message::broadcast_scalar, describe(declared));
  if (port.is_broadcast) stored[0] = 1;
  inputs_[form.name.text] = static_cast<int>(recorder_.graph().inputs.size());
  TensorValue tensor = recorder_.add_input(port, declared.type, stored);
  apply_range(tensor, attributes);
  if (stored != declared.shape) {
    const std::vector<ir::Symbol> indices = ir::make_indices(declared.shape);
    tensor = recorder_.define(indices, recorder_.read_broadcast(tensor, indices));
  }
  assign(form.name.text, tensor);
}

void Interpreter::declare_output(const syntax::Output& form, const Attributes& attributes) {
  const Override annotations(recorder_.annotations, annotate(attributes));
  const Values parts{evaluate(form.value), form.pattern.type ? evaluate(*form.pattern.type) : None{}};
  if (any_poison(parts)) return assign(form.name.text, Poison{});

  TensorValue tensor = recorder_.as_tensor(parts[0], "an output");
  if (form.pattern.type) tensor = recorder_.stored_as(tensor, as_type(parts[1], "an output's type"));
  match({.shape = form.pattern.shape}, tensor, fmt::format("the output '{}'", form.name.text), false);
  const TensorValue stored = recorder_.stored(tensor);
  check_storable(stored.type, stored.shape);
  ir::Port port = make_port(form.name.text, stored, attributes);
  port.value = stored.id;
  if (stored.shape.size() <= 1) port.contents = stored.contents;
  apply_range(stored, attributes);
  recorder_.name_values(stored.id, stored.id + 1, port.name);
  apply_alias(port, stored, attributes);
  if (port.formats != std::vector{Format::linear} && ir::is_measured(recorder_.graph(), stored.shape))
    fail(message::measured_format);
  if (!form.pattern.type && !port.alias && is_float(stored.type)) untyped_outputs_[port.name] = stored;
  recorder_.graph().outputs.push_back(std::move(port));
  assign(form.name.text, stored);
}

void Interpreter::declare_weights(const syntax::Weights& form, const Attributes& attributes) {
  const Value stated = evaluate(form.source);
  if (stated.is<Poison>()) return assign(form.name.text, stated);
  const std::string source = options_.weights.value_or(as_string(stated, "the source of weights"));
  const ir::Location place = location(form.source.at);
  const bool loaded = attempt(form.source.at, [&] {
    if (options_.weight_tensors) {
      weights_.push_back({WeightSet("weight_tensors", {*options_.weight_tensors}), place});
    } else if (source == "random") {
      const bool needs_values = goal_ == Goal::graph && !is_watched();
      weights_.push_back({WeightSet(needs_values ? std::optional(options_.seed) : std::nullopt), place});
    } else if (is_watched() && io::needs_download(source)) {
      diagnostics_.warning(place, {"these weights are not downloaded yet, so random ones stand in",
                                   "'netrun check' downloads them"});
      weights_.push_back({WeightSet(std::nullopt), place});
    } else {
      // The host's own choice is not confined.
      const io::Locator from = options_.weights ? io::Locator() : locator();
      weights_.push_back({WeightSet(source, io::read_checkpoint(source, from)), place});
    }
  });
  if (!loaded) return assign(form.name.text, Poison{});

  WeightSet& weights = weights_.back().weights;
  if (weights_.size() > 1) weights.set_prefix(fmt::format("{}:", weights_.size()));
  if (const Attributes::Entry* ignore = attributes.find("ignore")) {
    for (const Value& scope : ignore->arguments) weights.ignore(to_text(scope));
  }
  assign(form.name.text, Scope{&weights});
}

void Interpreter::set_precision(const std::string& name) {
  const bool is_eight_bit = name == "int8" || name == "fp8";
  if (!is_eight_bit && name != "f32" && name != "tf32" && name != "f16" && name != "bf16")
    fail(message::unknown_precision, name);
  if (goal_ == Goal::plain_types) return;
  recorder_.allows_tf32 = name == "tf32";
  recorder_.precision = is_eight_bit ? Type::f16 : parse_type(name).value_or(Type::f32);
  if (is_eight_bit) recorder_.eight_bits = name == "int8" ? Type::i8 : Type::fp8;
}

void Interpreter::import_file(const syntax::Import& form) {
  const std::filesystem::path path = (folder() / form.path.text).lexically_normal();
  options_.confinement.check_path(path);
  std::error_code unresolved;
  const auto known = files_by_path_.find(std::filesystem::weakly_canonical(path, unresolved));
  const std::string prefix = frame_->file->setting_prefix + (form.alias ? form.alias->text + '.' : "");
  const File& file = known != files_by_path_.end() ? *known->second : load(io::read_text(path), path, prefix);
  if (!file.finished) fail(message::import_cycle, form.path.text);

  if (form.alias) return publish(form.alias->text, Module{&file});
  frame_->file->incomplete |= file.incomplete;
  for (const auto& [name, value] : file.declared) {
    const auto present = frame_->file->declared.find(name);
    // Two imports may bring the same thing, as when both import a third file.
    if (present == frame_->file->declared.end() || !is_same_value(present->second, value))
      publish(name, value);
  }
}

std::filesystem::path Interpreter::folder() const {
  return std::filesystem::path(frame_->file->source->path).parent_path();
}

io::Locator Interpreter::locator() const { return io::Locator(folder(), options_.confinement); }

}  // namespace netrun::frontend
