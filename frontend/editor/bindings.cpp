#include "frontend/editor/bindings.h"

#include <algorithm>

#include "frontend/operations/builtins.h"

namespace netrun::editor {
namespace {

namespace syntax = frontend::syntax;
using frontend::File;
using frontend::Override;
using syntax::Expression;
using Kind = Expression::Kind;

/// Walks the script in order, keeping the names that are in scope.
class Resolver {
 public:
  explicit Resolver(const std::deque<File>& files) : files_(files), file_(&files.front()) {}

  Bindings run() && {
    walk(file_->statements);
    // A layer sees all that its file declares, even further down.
    for (const syntax::Statement& statement : file_->statements) {
      if (const auto* layer = std::get_if<syntax::Layer>(&statement.form)) walk_body(*layer);
    }
    return std::move(bindings_);
  }

 private:
  void use(const std::string& name, Position at) {
    if (name == cursor_name) bindings_.at_cursor = visible_;
    if (const auto found = visible_.find(name); found != visible_.end())
      bindings_.definitions.try_emplace({at.line, at.column}, found->second);
  }

  void bind(const std::string& name, Position at) {
    if (name != cursor_name) visible_[name] = {file_, at};
    use(name, at);
  }

  void declare(const syntax::Name& name) {
    bind(name.text, name.at);
    declared_[name.text] = {file_, name.at};
  }

  void bind_targets(const Expression& target) {
    if (target.kind == Kind::name || target.kind == Kind::index) return bind(target.text, target.at);
    for (const Expression& child : target.children) bind_targets(child);
  }

  /// The indices of a formula or a reduction, or the clauses of a comprehension, and what they cover.
  void walk_scoped(std::span<const Expression> binders, const Expression& body) {
    const Override scope(visible_, visible_);
    for (const Expression& binder : binders) {
      if (binder.kind == Kind::for_clause) {
        walk(binder.children[1]);
        bind_targets(binder.children[0]);
      } else {
        walk(binder);
        if (binder.kind != Kind::if_clause) bind_targets(binder);
      }
    }
    walk(body);
  }

  void walk(const Expression& expression) {
    const std::span children(expression.children);
    if (expression.kind == Kind::comprehension || expression.kind == Kind::reduction)
      return walk_scoped(children.subspan(1), children[0]);
    if (expression.kind == Kind::name) use(expression.text, expression.at);
    for (const Expression& child : children) walk(child);
  }

  void walk(const std::optional<Expression>& expression) {
    if (expression) walk(*expression);
  }

  void walk(const syntax::Pattern& pattern) {
    walk(pattern.type);
    walk(pattern.shape);
  }

  void walk(const syntax::Block& block) {
    for (const syntax::Statement& statement : block) {
      for (const syntax::Attribute& attribute : statement.attributes) {
        for (const Expression& argument : attribute.arguments) walk(argument);
      }
      std::visit([this](const auto& form) { this->walk_form(form); }, statement.form);
    }
  }

  /// In a parameter's pattern, a name that is not known yet binds.
  void match(const Expression& item) {
    if (item.kind == Kind::list || item.kind == Kind::star) {
      for (const Expression& child : item.children) match(child);
    } else if (item.kind == Kind::name && !visible_.contains(item.text) &&
               !frontend::find_global(item.text)) {
      bind(item.text, item.at);
    } else {
      walk(item);
    }
  }

  void walk_body(const syntax::Layer& layer) {
    visible_ = declared_;
    for (const auto* parameters : {&layer.parameters, &layer.results}) {
      for (const syntax::Parameter& parameter : *parameters) {
        walk(parameter.fallback);
        bind(parameter.name.text, parameter.name.at);
        if (parameter.pattern.type) match(*parameter.pattern.type);
        if (parameter.pattern.shape) match(*parameter.pattern.shape);
      }
    }
    walk(layer.body);
  }

  const File* find_import(const File& importer, const syntax::Import& form) const {
    const auto path = std::filesystem::path(importer.source->path).parent_path() / form.path.text;
    const auto found = std::ranges::find_if(files_, [&](const File& file) {
      std::error_code missing;
      return std::filesystem::equivalent(file.source->path, path, missing);
    });
    return found != files_.end() ? &*found : nullptr;
  }

  void take_declarations(const File* file) {
    if (file == nullptr || !imported_.insert(file).second) return;
    const auto take = [&](const syntax::Name& name) {
      visible_[name.text] = declared_[name.text] = {file, name.at};
    };
    for (const syntax::Statement& statement : file->statements) {
      if (const auto* layer = std::get_if<syntax::Layer>(&statement.form)) take(layer->name);
      if (const auto* constant = std::get_if<syntax::Constant>(&statement.form)) take(constant->name);
      if (const auto* import = std::get_if<syntax::Import>(&statement.form))
        import->alias ? take(*import->alias) : take_declarations(find_import(*file, *import));
    }
  }

  void walk_form(const syntax::Import& form) {
    const File* file = find_import(*file_, form);
    if (file != nullptr) bindings_.definitions[{form.path.at.line, form.path.at.column}] = {file, {1, 1}};
    form.alias ? declare(*form.alias) : take_declarations(file);
  }

  void walk_form(const syntax::Constant& form) {
    walk(form.value);
    declare(form.name);
  }

  void walk_form(const syntax::Dimension& form) {
    walk(form.low);
    walk(form.high);
    declare(form.name);
  }

  void walk_form(const syntax::Input& form) {
    walk(form.pattern);
    bind(form.name.text, form.name.at);
  }

  void walk_form(const syntax::Output& form) {
    walk(form.pattern);
    walk(form.value);
    bind(form.name.text, form.name.at);
  }

  void walk_form(const syntax::Weights& form) {
    walk(form.source);
    bind(form.name.text, form.name.at);
  }

  void walk_form(const syntax::Assignment& form) {
    walk(form.value);
    bind_targets(form.targets);
  }

  void walk_form(const syntax::Formula& form) {
    walk_scoped(form.indices, form.body);
    bind(form.name.text, form.name.at);
  }

  void walk_form(const syntax::If& form) {
    walk(form.condition);
    walk(form.then);
    walk(form.otherwise);
  }

  void walk_form(const syntax::For& form) {
    walk(form.list);
    bind_targets(form.targets);
    walk(form.condition);
    walk(form.body);
  }

  void walk_form(const syntax::While& form) {
    walk(form.condition);
    walk(form.body);
  }

  void walk_form(const syntax::Assert& form) {
    walk(form.condition);
    walk(form.message);
  }

  void walk_form(const syntax::Return& form) { walk(form.value); }
  void walk_form(const syntax::Layer& form) { declare(form.name); }
  void walk_form(const syntax::Precision& /*form*/) {}

  const std::deque<File>& files_;
  const File* file_;
  std::set<const File*> imported_;
  Visible declared_;
  Visible visible_;
  Bindings bindings_;
};

}  // namespace

Bindings find_bindings(const std::deque<File>& files) { return Resolver(files).run(); }

}  // namespace netrun::editor
