#include "frontend/session.h"

#include "frontend/interpreter/interpreter.h"
#include "frontend/operations/builtins.h"
#include "frontend/parser/parser.h"

namespace netrun::frontend {

struct Session::State {
  Options options;
  Interpreter interpreter{options, Interpreter::Goal::graph};
  Frame top;
  /// Layers point into the statements that declared them.
  std::deque<syntax::Block> pieces;
};

Session::Session() : state_(std::make_unique<State>()) {
  Interpreter& interpreter = state_->interpreter;
  File& file = interpreter.files_.emplace_back();
  file.source = std::make_shared<const ir::Source>();
  state_->top = {&file, &file.variables, {file.source}};
  interpreter.frame_ = interpreter.user_frame_ = &state_->top;
}

Session::~Session() = default;

void Session::execute(std::string statements) {
  Interpreter& interpreter = state_->interpreter;
  const auto source = std::make_shared<const ir::Source>("", std::move(statements));
  state_->top.location.source = source;
  try {
    if (std::optional<syntax::Block> block = parse(source, interpreter.diagnostics_))
      interpreter.execute(state_->pieces.emplace_back(std::move(*block)));
  } catch (const Interpreter::Abort&) {  // NOLINT(bugprone-empty-catch): its reason is among the diagnostics.
  }
  const Diagnostics diagnostics = std::exchange(interpreter.diagnostics_, {});
  if (diagnostics.has_errors()) throw Error(diagnostics.all());
}

Value Session::get(const std::string& name) const { return state_->interpreter.look_up(name); }

void Session::set(const std::string& name, Value value) { (*state_->top.variables)[name] = std::move(value); }

bool Session::has_member(const std::string& alias, const std::string& name) const {
  return get(alias).as<Module>()->file->declared.contains(name);
}

Recorder& Session::recorder() { return state_->interpreter.recorder_; }

bool is_library_name(const std::string& name) { return find_global(name) != nullptr; }

bool is_library_constant(const std::string& name) {
  const Value* value = find_global(name);
  return value != nullptr && !is_callable(*value);
}

}  // namespace netrun::frontend
