#include "frontend/interpreter/interpreter.h"

#include <algorithm>

#include "frontend/operations/builtins.h"
#include "frontend/parser/parser.h"
#include "ir/limits.h"
#include "ir/passes/passes.h"

namespace netrun::frontend {
namespace {

const Value* find_in(const Names& names, const std::string& name) {
  const auto found = names.find(name);
  return found != names.end() ? &found->second : nullptr;
}

}  // namespace

TemporaryNames::~TemporaryNames() {
  for (auto& [name, value] : previous_) {
    if (value) {
      names_[name] = std::move(*value);
    } else {
      names_.erase(name);
    }
  }
}

void TemporaryNames::bind(const std::string& name, Value value) {
  const Value* before = find_in(names_, name);
  previous_.try_emplace(name, before != nullptr ? std::optional(*before) : std::nullopt);
  names_[name] = std::move(value);
}

Interpreter::Interpreter(const Options& options, Goal goal, Watcher* watcher)
    : options_(options), goal_(goal), watcher_(watcher), recorder_([this] { return where(); }) {}

void Interpreter::run(std::string text, const std::filesystem::path& path) {
  try {
    if (options_.precision) set_precision(*options_.precision);
    load(std::move(text), path, {});
    if (!skipped_) check_usage();
  } catch (const Failure& failure) {
    diagnostics_.error({}, failure);
  } catch (const Abort&) {
    skipped_ = true;
  }
}

ir::Graph Interpreter::finish(const std::map<std::string, TensorValue>& like) {
  for (ir::Port& port : recorder_.graph().outputs) {
    if (!has_precision() || !untyped_outputs_.contains(port.name)) continue;
    if (!like.contains(port.name)) {
      diagnostics_.error(port.location, failure(message::untyped_output, port.name));
      throw Error(diagnostics_.all());
    }
    Frame place{.location = port.location};
    const Override at_output(user_frame_, &place);
    port.value = recorder_.stored_as(untyped_outputs_.at(port.name), like.at(port.name).type).id;
  }
  // A single `@tune` value serves every profile.
  std::size_t profiles = 0;
  for (const ir::Dimension& dimension : recorder_.graph().dimensions)
    profiles = std::max(profiles, dimension.tuned.size());
  for (ir::Dimension& dimension : recorder_.graph().dimensions) {
    if (dimension.tuned.size() == 1) dimension.tuned.assign(profiles, std::int64_t{dimension.tuned[0]});
  }
  return ir::remove_dead_nodes(recorder_.graph());
}

ir::Location Interpreter::location(syntax::Position at) const {
  ir::Location place = where();
  place.line = at.line;
  place.column = at.column;
  return place;
}

bool Interpreter::attempt(syntax::Position at, const std::function<void()>& action) {
  const Override deeper(depth_, depth_ + 1);
  if (diagnostics_.is_full()) throw Abort{};
  if (depth_ > limits::call_depth) abort(failure(message::endless_calls, limits::call_depth));
  charge_steps(1);
  if (frame_->file == nullptr) {
    action();
    return true;
  }

  const Override line(frame_->location.line, at.line);
  const Override column(frame_->location.column, at.column);
  try {
    action();
    return true;
  } catch (const Failure& failure) {
    if (!quiet_) diagnostics_.error(where(), failure);
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().front();
    const std::string place = first.file.empty() ? "" : first.file + ": ";
    if (!quiet_)
      diagnostics_.error(where(), {place + first.message, first.notes.empty() ? "" : first.notes[0]});
  }
  return false;
}

void Interpreter::charge(const Value& value) {
  // Whatever takes the value may well go through it, at about this many items in the time of a step.
  constexpr std::size_t items_per_step = 16;
  const std::size_t bulk = bulk_of(value) - 1;
  charge_steps(static_cast<std::int64_t>(bulk / items_per_step));
  if (const auto* list = value.as<List>(); list == nullptr || !list->is_shared()) charge_items(bulk);
}

void Interpreter::charge_steps(std::int64_t count) {
  steps_ += count;
  if (steps_ > limits::steps) abort(failure(message::endless_loop, limits::steps, "steps"));
}

void Interpreter::charge_items(std::size_t count) {
  items_ += count;
  if (items_ > limits::items)
    abort(failure(message::past_limit, "the total length of the script's lists", limits::items, "items"));
}

void Interpreter::abort(const Failure& failure) {
  diagnostics_.error(where(), failure);
  throw Abort{};
}

File& Interpreter::load(std::string text, const std::filesystem::path& path, std::string setting_prefix) {
  File& file = files_.emplace_back();
  file.source = std::make_shared<const ir::Source>(path.string(), std::move(text));
  file.setting_prefix = std::move(setting_prefix);
  std::error_code unresolved;
  files_by_path_[std::filesystem::weakly_canonical(path, unresolved)] = &file;

  std::optional<syntax::Block> statements = parse(file.source, diagnostics_);
  file.incomplete = !statements;
  file.statements = std::move(statements).value_or(syntax::Block{});
  Frame top{&file, &file.variables, {file.source}};
  const Override frame(frame_, &top);
  const Override user_frame(user_frame_, &top);
  if (execute(file.statements) == Flow::leave) file.incomplete = true;
  file.finished = true;
  skipped_ |= file.incomplete;
  return file;
}

void Interpreter::check_usage() {
  const ir::Location script{files_.front().source};
  for (const auto& [name, text] : options_.settings) {
    if (std::find(settings_.begin(), settings_.end(), name) != settings_.end()) continue;
    Failure unknown = failure(message::unknown_setting, name);
    unknown.hint = suggest(name, settings_);
    diagnostics_.error(script, unknown);
  }
  if (diagnostics_.has_errors()) return;

  if (options_.weights && weights_.size() != 1)
    diagnostics_.error(script, failure(message::override_count, weights_.size()));
  if (recorder_.graph().outputs.empty()) diagnostics_.error(script, failure(message::no_output));
  if (diagnostics_.has_errors()) return;

  for (const DeclaredWeights& declared : weights_) {
    if (const std::optional<Failure> unread = declared.weights.unread())
      diagnostics_.warning(declared.location, *unread);
  }
}

const Value* Interpreter::find(const std::string& name, bool callee) const {
  const File* file = frame_->file;
  const bool hidden = file != nullptr && name.starts_with('_');
  const Value* innermost = nullptr;
  const Names* const variables = frame_->variables;
  for (const Names* names : {variables, file != nullptr ? &file->declared : nullptr}) {
    const Value* value = names != nullptr ? find_in(*names, name) : nullptr;
    if (value == nullptr) continue;
    // A declaration that failed may well have been a layer.
    if (!callee || is_callable(*value) || (value->is<Poison>() && names != variables)) return value;
    if (innermost == nullptr) innermost = value;
  }
  const Value* global = hidden ? nullptr : find_global(name);
  return innermost == nullptr || (global != nullptr && is_callable(*global)) ? global : innermost;
}

Value Interpreter::look_up(const std::string& name, bool callee) const {
  if (const Value* value = find(name, callee)) return *value;
  const File* file = frame_->file;
  if (file == nullptr) throw std::logic_error(fmt::format("the library uses the unknown name {}", name));
  if (file->incomplete) return Poison{};
  if (file->variables.contains(name)) {
    fail(failure(message::hidden_name, name),
         "pass it as an argument, or declare a build-time value with 'const'", "name " + name);
  }
  std::vector<std::string> candidates;
  for (const Names* names :
       {static_cast<const Names*>(frame_->variables), &file->declared, &global_names()}) {
    for (const auto& [candidate, value] : *names) {
      if (!candidate.starts_with('_') && (!callee || is_callable(value))) candidates.push_back(candidate);
    }
  }
  candidates.insert(candidates.end(), {"true", "false", "none"});
  std::string hint = frame_->lapsed.contains(name) ? frame_->lapsed.at(name) : suggest(name, candidates);
  if (hint.empty() && in_input_shape_)
    hint = fmt::format("declare a size that varies first: 'dim {} in 1..64'", name);
  fail(failure(message::unknown_name, name), hint, "name " + name);
}

}  // namespace netrun::frontend
