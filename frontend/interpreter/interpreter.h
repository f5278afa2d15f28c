#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "frontend/frontend.h"
#include "frontend/operations/subscripts.h"
#include "frontend/recorder.h"
#include "frontend/watcher.h"
#include "frontend/weights.h"

namespace netrun::frontend {

using Names = std::map<std::string, Value>;

/// A script, or a file that one imports.
struct File {
  std::shared_ptr<const ir::Source> source;
  syntax::Block statements;
  /// Its constants, dimensions, layers and imports: what its layers see.
  Names declared;
  /// The variables of its top level.
  Names variables;
  /// What goes before the names of its constants in `--set`.
  std::string setting_prefix;
  bool finished = false;
  /// An import failed, so an unknown name may be no mistake.
  bool incomplete = false;
};

/// The top level of a file, or one call of a layer.
struct Frame {
  /// Null in the library.
  File* file = nullptr;
  Names* variables = nullptr;
  /// The call, with an empty `layer` at the top level. Its line and column follow the evaluation.
  ir::Location location;
  Value result;
  /// Inside a branch or a loop of this frame that only the run decides.
  bool in_control_flow = false;
  /// Why each name that such a branch or loop bound did not outlast it.
  std::map<std::string, std::string> lapsed;
};

/// Binds names until it goes out of scope, and then puts back what they held.
class TemporaryNames {
 public:
  explicit TemporaryNames(Names& names) : names_(names) {}
  TemporaryNames(const TemporaryNames&) = delete;
  TemporaryNames& operator=(const TemporaryNames&) = delete;
  ~TemporaryNames();

  void bind(const std::string& name, Value value);

 private:
  Names& names_;
  std::map<std::string, std::optional<Value>> previous_;
};

/// Gives a variable a value until it goes out of scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value)
      : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(previous_); }

 private:
  T& variable_;
  T previous_;
};

/// The evaluated attributes of one statement.
struct Attributes {
  struct Entry {
    syntax::Position at;
    Values arguments;
  };

  const Entry* find(const std::string& name) const;

  std::map<std::string, Entry> entries;
};

/// One value for each of `targets`, with a list for the one that has a `*`; nothing if the counts disagree.
std::optional<Values> distribute(const std::vector<syntax::Expression>& targets, const Values& items);

/// Evaluates one script to a graph. Its methods are spread over expressions.cpp, statements.cpp,
/// declarations.cpp, attributes.cpp, calls.cpp and formulas.cpp.
class Interpreter {
 public:
  enum class Goal : std::uint8_t {
    graph,
    /// Finds the types that outputs have without `precision`.
    plain_types,
  };

  Interpreter(const Options& options, Goal goal, Watcher* watcher = nullptr);

  void run(std::string text, const std::filesystem::path& path);

  const Diagnostics& diagnostics() const { return diagnostics_; }
  /// The float outputs with no stated type, by name.
  const std::map<std::string, TensorValue>& untyped_outputs() const { return untyped_outputs_; }
  /// The script, then the files that it imports.
  const std::deque<File>& files() const { return files_; }
  bool has_precision() const { return recorder_.precision.has_value(); }
  /// Takes the graph, with the outputs named in `like` converted to those types.
  ir::Graph finish(const std::map<std::string, TensorValue>& like);

 private:
  friend class BranchRecorder;
  friend class LoopRecorder;
  friend class PluginRecorder;
  friend class Session;
  using Expression = syntax::Expression;
  using Statement = syntax::Statement;
  using Binder = std::function<void(const std::string&, const Value&)>;

  /// How a statement ends. After `leave`, a layer's value is in `Frame::result`.
  enum class Flow : std::uint8_t { next, leave };

  /// Ends all evaluation, once the reason has been reported.
  struct Abort {};

  struct Arguments {
    Values positional;
    std::vector<std::pair<std::string, Value>> named;
  };

  struct DeclaredWeights {
    WeightSet weights;
    ir::Location location;
  };

  // interpreter.cpp
  ir::Location where() const { return user_frame_->location; }
  bool is_watched() const { return watcher_ != nullptr && frame_->file != nullptr && !quiet_; }
  ir::Location location(syntax::Position at) const;
  /// Runs `action` at a place in the user's file and reports its failure; in the library, that propagates.
  bool attempt(syntax::Position at, const std::function<void()>& action);
  /// These count what evaluation costs, and end it at the limits. `charge` is for each value that it gives.
  void charge(const Value& value);
  void charge_steps(std::int64_t count);
  void charge_items(std::size_t count);
  [[noreturn]] void abort(const Failure& failure);
  File& load(std::string text, const std::filesystem::path& path, std::string setting_prefix);
  void check_usage();
  /// Null if nothing has the name. A callee is the innermost binding that is a layer.
  const Value* find(const std::string& name, bool callee = false) const;
  Value look_up(const std::string& name, bool callee = false) const;

  // expressions.cpp
  /// In the user's files, gives poison rather than throwing.
  Value evaluate(const Expression& expression);
  Value compute(const Expression& expression);
  void append(const Expression& element, Values& values);
  Value list(const Expression& expression);
  bool comprehend(const Expression& expression, std::size_t clause, Values& values);
  Value logical(const Expression& expression);
  Value conditional(const Expression& expression);
  Value member(const Expression& expression);
  Value subscripted(const Expression& expression);
  /// A build-time condition as a `bool`; any other stays as it is.
  Value decide(const Expression& condition);
  void unpack(const Expression& targets, const Value& value, const Binder& bind);

  // statements.cpp
  Flow execute(std::span<const Statement> block);
  /// `rest` is what follows the statement in its block.
  Flow execute(const Statement& statement, std::span<const Statement> rest = {});
  Flow perform(const Statement& statement, std::span<const Statement> rest);
  Flow branch(const syntax::If& form, std::span<const Statement> rest);
  Flow loop(const syntax::For& form);
  Flow loop(const syntax::While& form);
  Flow check(const syntax::Assert& form);
  void assign(const std::string& name, const Value& value);
  /// `assign`, with the statement's attributes. Values from `first_new` on were made by the statement.
  void assign(const std::string& name, const Value& value, const Attributes& attributes,
              ir::ValueId first_new);
  /// Makes a variable of each constant that the block rebinds, so that a branch or a loop can carry it.
  void localize(const syntax::Block& block);
  /// Poisons what the statements would have bound, since an error keeps them from running.
  Flow skip(std::span<const Statement> statements);

  // declarations.cpp
  void declare(const Statement& statement, const Attributes& attributes);
  void publish(const std::string& name, const Value& value);
  void declare_constant(const syntax::Constant& form);
  Value setting(const std::string& name, const std::string& text, const Value& fallback);
  void declare_dimension(const syntax::Dimension& form, const Attributes& attributes);
  void declare_input(const syntax::Input& form, const Attributes& attributes);
  void declare_output(const syntax::Output& form, const Attributes& attributes);
  void declare_weights(const syntax::Weights& form, const Attributes& attributes);
  void set_precision(const std::string& name);
  void import_file(const syntax::Import& form);
  std::filesystem::path folder() const;
  /// For the paths and addresses in the current file.
  io::Locator locator() const;

  // attributes.cpp
  Attributes read_attributes(const Statement& statement);
  /// The current annotations, with those among `attributes` on top.
  Annotations annotate(const Attributes& attributes) const;
  ir::Port make_port(const std::string& name, const TensorValue& tensor, const Attributes& attributes);
  /// Declares a dimension for each element of the shape tensor `name`, if that has `@values`.
  std::optional<ir::Shape> declare_values(const std::string& name, const TensorValue& tensor,
                                          const Attributes& attributes);
  /// Makes an output with `@alias` update the input that it names.
  void apply_alias(ir::Port& port, const TensorValue& tensor, const Attributes& attributes);
  void apply_range(const Value& value, const Attributes& attributes);
  std::vector<std::int64_t> tuned_values(const Attributes& attributes, ir::Interval range);

  // calls.cpp
  Value call(const Expression& expression);
  Value call_builtin(const Builtin& builtin, const Arguments& arguments);
  Value call_library(const Layer& layer, Arguments arguments);
  Value call_layer(const Layer& layer, const Arguments& arguments);
  Value run_body(const Layer& layer, const Values& arguments);
  /// Checks `value` against a pattern. With `binds`, its unknown names become variables.
  void match(const syntax::Pattern& pattern, const Value& value, const std::string& what, bool binds);
  void match_shape(const std::vector<Expression>& items, const Value& value, const std::string& what,
                   bool binds);
  /// Binds a free name to `actual` and gives nothing; otherwise gives what a pattern's item stands for.
  std::optional<Value> expect(const Expression& item, const Value& actual, bool binds);

  // formulas.cpp
  Value formula(const syntax::Formula& form);
  Value reduction(const Expression& expression);
  /// Makes the symbols and binds their names; nothing after an error.
  std::optional<std::vector<ir::Symbol>> bind_indices(std::span<const Expression> indices,
                                                      const Expression& body, TemporaryNames& names);
  /// The extents of an index, or of each in a list: `stated`, or else those of the axes that it subscripts.
  /// Nothing after an error.
  std::optional<ir::Shape> range_of(const Expression& item, const Value& stated, const Expression& body);
  /// Adds the extents of the axes that `index` subscripts alone within `expression`. Returns false if
  /// something that it subscripts has an error.
  bool find_axes(const Expression& index, const Expression& expression, std::vector<ir::Shape>& found);

  const Options& options_;
  Goal goal_;
  Watcher* watcher_;
  Diagnostics diagnostics_;
  Recorder recorder_;

  std::deque<File> files_;
  std::map<std::filesystem::path, File*> files_by_path_;
  std::deque<DeclaredWeights> weights_;
  std::vector<std::string> settings_;
  /// The position of each input, by the name that it was declared with.
  std::map<std::string, int> inputs_;
  bool in_input_shape_ = false;
  std::map<std::string, TensorValue> untyped_outputs_;
  bool saw_precision_ = false;
  /// Some statements never ran, so nothing can be said about what the script lacks.
  bool skipped_ = false;

  Frame* frame_ = nullptr;
  /// The innermost frame that is not the library's.
  Frame* user_frame_ = nullptr;
  /// While looking ahead for the ranges of indices, errors are left for the real evaluation.
  bool quiet_ = false;
  int depth_ = 0;
  std::int64_t steps_ = 0;
  std::size_t items_ = 0;
};

}  // namespace netrun::frontend
