#pragma once

#include "frontend/interpreter/interpreter.h"

// Control flow that only the run can decide, and that therefore stays in the graph.

namespace netrun::frontend {

/// Calls `visitor` on each statement of a block, and of the blocks inside it.
void visit_statements(std::span<const syntax::Statement> block,
                      const std::function<void(const syntax::Statement&)>& visitor);

/// The names that a block assigns to.
std::multiset<std::string> names_bound_in(const syntax::Block& block);

/// Records one `if`, as a statement or as an expression.
class BranchRecorder {
 public:
  BranchRecorder(Interpreter& interpreter, const Value& condition);

  Value choose(const std::function<Value()>& if_true, const std::function<Value()>& if_false) &&;
  /// If a side returns, `rest`, the statements after the `if`, becomes part of the other. Gives whether the
  /// layer has returned.
  bool run(const syntax::If& form, std::span<const syntax::Statement> rest) &&;

 private:
  struct Side {
    Recorder::Body body;
    std::vector<ir::ValueId> outputs;
  };
  using Pair = std::array<Value, 2>;
  /// Makes a value that the two sides give, once the branch has its outputs.
  using Result = std::function<Value(const std::vector<TensorValue>&)>;

  /// Nothing if the two cannot be one value.
  std::optional<Result> join(const Pair& values);
  std::optional<Result> join_lists(const Values& a, const Values& b);
  Result join_tensors(const Pair& values);
  Result join_or_fail(const std::string& what, const Pair& values);
  std::size_t add_output(const ir::Value& output, const std::function<TensorValue(std::size_t side)>& make);
  std::vector<TensorValue> add_branch();
  bool is_idle() const;

  Interpreter& interpreter_;
  Recorder& recorder_;
  Scalar condition_;
  std::array<Side, 2> sides_;
  std::vector<ir::Value> outputs_;
};

/// Records one `for` or `while`.
class LoopRecorder {
 public:
  /// `condition` may be null.
  LoopRecorder(Interpreter& interpreter, const syntax::Block& block, const syntax::Expression* condition);

  /// What a `for` runs over. Gives nothing if only the run can go through it: it is then this loop's source.
  std::optional<Value> take_source(const syntax::For& form);
  void run() &&;

 private:
  struct Carried {
    std::string name;
    TensorValue first;
    /// The number that `first` was made of, while its type is still open.
    std::optional<Value> number;
    /// The type that the number turned out to need.
    std::optional<Type> retype;
    TensorValue parameter;
    ir::ValueId next = -1;
  };
  struct Stack {
    std::string name;
    std::optional<TensorValue> row;
  };

  void take_range(const Values& arguments);
  void take_rows(const Values& tensors, bool as_list);
  void find_state();
  void carry(const std::string& name, const Value& value);
  Value with_carried(const Value& value, std::span<const TensorValue>& tensors) const;
  void bind_state(std::span<const TensorValue> tensors);
  std::optional<TensorValue> condition_at(const Value& round);
  void record_round();
  /// Returns whether any needed another type, so that the body must be recorded again.
  bool retype_numbers();
  void take_next(const std::string& name, const Value& before, const Value& after, std::size_t& position);
  void take_next(Carried& carried, const Value& after);
  void take_row(Stack& stack);
  void add_loop();

  Interpreter& interpreter_;
  Recorder& recorder_;
  const syntax::Block& block_;
  const syntax::Expression* condition_;
  const syntax::Expression* targets_ = nullptr;
  /// Gives what the targets hold in a round.
  std::function<Value(const Value& round)> item_;
  /// The number of rounds, as an extent or as data; a `while` has neither.
  std::optional<ir::Extent> count_;
  std::optional<Value> count_from_data_;

  Names before_;
  /// The variables that the body rebinds, other than stacks.
  std::vector<std::string> rebound_;
  std::vector<Carried> carried_;
  std::vector<Stack> stacks_;
  /// The condition, before the first round and after each.
  std::optional<TensorValue> starts_;
  std::optional<TensorValue> goes_on_;
  TensorValue round_;
  TensorValue rounds_done_;
  Recorder::Body body_;
  bool is_poisoned_ = false;
};

}  // namespace netrun::frontend
