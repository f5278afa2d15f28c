#include "ir/evaluator/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>

#include "ir/elements.h"
#include "ir/evaluator.h"
#include "ir/evaluator/rows.h"
#include "ir/parallel.h"

namespace netrun::ir::evaluator {

/// Holds a row of one scalar, or a single value if it does not vary across the lanes.
struct Register {
  std::size_t slot = 0;
  /// Of its own memory within the frame's.
  std::size_t offset = 0;
  bool varies = false;
};

/// One thread's state while it runs a program.
class Frame {
 public:
  Frame(std::size_t registers, std::size_t bytes)
      : rows_(registers), scratch_(std::make_unique_for_overwrite<std::byte[]>(bytes)) {}

  template <class T = void>
  const T* read(Register source) const {
    return static_cast<const T*>(rows_[source.slot]);
  }

  template <class T = void>
  T* write(Register target) {
    void* memory = scratch_.get() + target.offset;
    rows_[target.slot] = memory;
    return static_cast<T*>(memory);
  }

  /// Spares a copy when the row already lies somewhere.
  void point(Register target, const void* row) { rows_[target.slot] = row; }

  void run(const Block& block, int lanes) {
    for (const Instruction& instruction : block) instruction.run(*this, instruction.varies ? lanes : 1);
  }

  std::span<const void* const> inputs;
  void* output = nullptr;
  /// In lane 0.
  std::vector<std::int64_t> variables;

 private:
  std::vector<const void*> rows_;
  std::unique_ptr<std::byte[]> scratch_;  // NOLINT(*-avoid-c-arrays): a vector would zero it
};

namespace {

using Kind = Scalar::Kind;
using Action = std::function<void(Frame&, int lanes)>;

/// A block being compiled: the body of a loop, or one side of a select.
struct Scope {
  Scope* parent = nullptr;
  /// The loop whose lanes its rows cover.
  const Loop* loop = nullptr;
  std::vector<Variable> binds;
  bool is_branch = false;
  /// The lanes whose results are wanted, if not all. A block runs only if there are some.
  std::optional<Register> active;

  Block block;
  std::map<ScalarId, Register> registers;
  /// Rows full of a value that does not vary, by that value and their length.
  std::map<std::pair<ScalarId, int>, Register> broadcasts;
};

struct Address {
  Affine affine;
  Pattern pattern;
  std::optional<Register> extra;

  Offsets in(const Frame& frame, int lanes) const {
    Offsets offsets{.pattern = &pattern, .base = affine.at(frame.variables), .count = lanes};
    if (extra && extra->varies) offsets.extra = frame.read<std::int64_t>(*extra);
    if (extra && !extra->varies) offsets.base += *frame.read<std::int64_t>(*extra);
    return offsets;
  }
};

struct Branch {
  Block block;
  Register value;
  /// Only if the condition varies.
  std::optional<Register> active;
};

const bool* flags_of(const Frame& frame, const std::optional<Register>& mask) {
  return mask ? frame.read<bool>(*mask) : nullptr;
}

class Compiler {
 public:
  Compiler(const Dag& dag, const std::vector<Schedule>& schedules)
      : dag_(dag), schedules_(schedules), compiled_(dag.scalars.size()) {}

  std::size_t registers() const { return registers_; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }

  Register compile(ScalarId id, Scope& scope) { return holder(id, scope).registers.at(id); }

 private:
  /// The scope that computes a scalar for `scope` to use.
  Scope& holder(ScalarId id, Scope& scope) {
    for (Scope* outer = &scope; outer != nullptr; outer = outer->parent) {
      if (outer->registers.contains(id)) return *outer;
    }
    const Scalar& scalar = dag_.scalars[id];
    Scope& home = outermost_home(id, scope);
    const bool varies = scalar.uses_any(home.loop->lane_variables());
    const Register result = allocate(scalar.type, varies ? home.loop->lanes() : 1, varies);
    Action action = make_action(scalar, result, home);
    home.block.push_back({.varies = varies, .run = std::move(action)});
    home.registers.emplace(id, result);
    compiled_[id] = true;
    return home;
  }

  /// A scalar leaves every loop that it does not depend on. It stays in a branch, to be skipped with it,
  /// unless another branch has needed it too: a copy in each would grow exponentially with their nesting.
  Scope& outermost_home(ScalarId id, Scope& scope) const {
    const Scalar& scalar = dag_.scalars[id];
    const bool leaves_branches = !scalar.may_fault && (compiled_[id] || scalar.variables.empty());
    Scope* home = &scope;
    while (home->parent != nullptr && (home->is_branch ? leaves_branches : !scalar.uses_any(home->binds))) {
      home = home->parent;
    }
    return *home;
  }

  Register allocate(Type type, int lanes, bool varies) {
    constexpr std::size_t cache_line = 64;
    const Register result{.slot = registers_++, .offset = scratch_bytes_, .varies = varies};
    scratch_bytes_ += (lanes * size_of(type) + cache_line - 1) / cache_line * cache_line;
    return result;
  }

  /// The scalar with an element for each lane if `as_row`, even if they are all the same.
  Register argument(ScalarId id, bool as_row, Scope& scope) {
    Scope& home = holder(id, scope);
    const Register value = home.registers.at(id);
    if (value.varies || !as_row) return value;
    const int lanes = scope.loop->lanes();
    const auto [entry, is_new] = home.broadcasts.try_emplace({id, lanes});
    if (is_new) {
      const Type type = dag_.scalars[id].type;
      entry->second = allocate(type, lanes, true);
      home.block.push_back(
          {.run = [value, lanes, row = entry->second, size = size_of(type)](Frame& frame, int) {
            copy_elements(size, frame.read(value), 0, frame.write(row), 1, lanes);
          }});
    }
    return entry->second;
  }

  Action make_action(const Scalar& scalar, Register result, Scope& scope) {
    switch (scalar.kind) {
      case Kind::constant:
        return [result, type = scalar.type, number = scalar.number](Frame& frame, int) {
          cast_elements(Type::f64, &number, type, frame.write(result), 1);
        };
      case Kind::affine:
        return [result, address = make_address(scalar, 0, scope)](Frame& frame, int lanes) {
          list_offsets(address.in(frame, lanes), frame.write<std::int64_t>(result));
        };
      case Kind::load:
        return make_load(scalar, result, scope);
      case Kind::store:
        return make_store(scalar, result, scope);
      case Kind::check:
        return make_check(scalar, result, scope);
      case Kind::select:
        return make_select(scalar, result, scope);
      case Kind::reduce:
        return result.varies ? make_lanewise_reduction(scalar, result, scope)
                             : make_crosswise_reduction(scalar, result, scope);
      case Kind::cast:
        return make_cast(scalar, result, scope);
      default:
        return make_operation(scalar, result, scope);
    }
  }

  Address make_address(const Scalar& scalar, std::size_t extra_argument, Scope& scope) {
    Address address{.affine = scalar.affine, .pattern = scope.loop->pattern(scalar.affine)};
    if (extra_argument < scalar.arguments.size())
      address.extra = compile(scalar.arguments[extra_argument], scope);
    return address;
  }

  Action make_load(const Scalar& load, Register result, Scope& scope) {
    return [result, address = make_address(load, 0, scope), size = size_of(load.type), operand = load.operand,
            limit = load.limit](Frame& frame, int lanes) {
      const Offsets offsets = address.in(frame, lanes);
      frame.point(result, load_row(size, frame.inputs[operand], limit, offsets, frame.write(result)));
    };
  }

  Action make_store(const Scalar& store, Register result, Scope& scope) {
    const Register value = argument(store.arguments[0], result.varies, scope);
    return [value, address = make_address(store, 1, scope), size = size_of(store.type)](Frame& frame,
                                                                                        int lanes) {
      store_row(size, frame.read(value), address.in(frame, lanes), frame.output);
    };
  }

  Action make_cast(const Scalar& cast, Register result, Scope& scope) {
    const Register value = compile(cast.arguments[0], scope);
    return [=, from = dag_.scalars[cast.arguments[0]].type, to = cast.type](Frame& frame, int lanes) {
      cast_elements(from, frame.read(value), to, frame.write(result), lanes);
    };
  }

  Action make_operation(const Scalar& operation, Register result, Scope& scope) {
    const Register a = argument(operation.arguments.front(), result.varies, scope);
    const Register b = argument(operation.arguments.back(), result.varies, scope);
    const RowFunction function = row_function(operation.op, dag_.scalars[operation.arguments[0]].type);
    return
        [=](Frame& frame, int lanes) { function(frame.read(a), frame.read(b), frame.write(result), lanes); };
  }

  Action make_check(const Scalar& check, Register result, Scope& scope) {
    const Register value = compile(check.arguments[0], scope);
    const std::optional<Register> active = result.varies ? scope.active : std::nullopt;
    return [=, limit = check.limit](Frame& frame, int lanes) {
      const auto* indices = frame.read<std::int64_t>(value);
      const bool* wanted = flags_of(frame, active);
      for (int i = 0; i < lanes; ++i) {
        if ((indices[i] >= 0 && indices[i] < limit) || (wanted != nullptr && !wanted[i])) continue;
        throw IndexFault(fmt::format("index {} is out of range for an axis of extent {}", indices[i], limit));
      }
      frame.point(result, indices);
    };
  }

  Branch make_branch(ScalarId id, bool as_row, bool masked, Scope& parent) {
    Scope scope{.parent = &parent, .loop = parent.loop, .is_branch = true, .active = parent.active};
    if (masked) scope.active = allocate(Type::boolean, parent.loop->lanes(), true);
    const Register value = argument(id, as_row, scope);
    return {.block = std::move(scope.block), .value = value, .active = masked ? scope.active : std::nullopt};
  }

  Action make_select(const Scalar& select, Register result, Scope& scope) {
    const Register condition = compile(select.arguments[0], scope);
    Branch if_true = make_branch(select.arguments[1], result.varies, condition.varies, scope);
    Branch if_false = make_branch(select.arguments[2], result.varies, condition.varies, scope);
    return [result, condition, if_true = std::move(if_true), if_false = std::move(if_false),
            active = scope.active, size = size_of(select.type)](Frame& frame, int lanes) {
      const auto* flags = frame.read<bool>(condition);
      const auto run_if_wanted = [&](const Branch& branch, bool side) {
        const bool wanted = branch.active ? mask_lanes(flags_of(frame, active), flags, side,
                                                       frame.write<bool>(*branch.active), lanes)
                                          : *flags == side;
        if (wanted) frame.run(branch.block, lanes);
        return wanted;
      };
      const bool any_true = run_if_wanted(if_true, true);
      const bool any_false = run_if_wanted(if_false, false);
      if (any_true && any_false) {
        blend_rows(size, flags, frame.read(if_true.value), frame.read(if_false.value), frame.write(result),
                   lanes);
      } else {
        frame.point(result, frame.read(any_true ? if_true.value : if_false.value));
      }
    };
  }

  /// Each lane has its own result, and the terms come one after another.
  Action make_lanewise_reduction(const Scalar& reduction, Register result, Scope& parent) {
    const std::vector<Variable>& variables = dag_.levels[reduction.level].variables;
    Scope scope{.parent = &parent, .loop = parent.loop, .binds = variables, .active = parent.active};
    const Register identity = compile(reduction.arguments[1], parent);
    const Register term = argument(reduction.arguments[0], true, scope);
    return
        [=, loop = Loop(dag_, variables, 0), block = std::move(scope.block), size = size_of(reduction.type),
         combine = row_function(reduction.op, reduction.type)](Frame& frame, int lanes) {
          void* totals = frame.write(result);
          copy_elements(size, frame.read(identity), 0, totals, 1, lanes);
          for (std::int64_t row = 0; row < loop.rows(); ++row) {
            loop.seek(row, frame.variables);
            frame.run(block, lanes);
            combine(totals, frame.read(term), totals, lanes);
          }
        };
  }

  /// There is one result, so the terms can have the lanes.
  Action make_crosswise_reduction(const Scalar& reduction, Register result, Scope& parent) {
    const Loop& loop = schedules_[reduction.level].loop;
    Scope scope{.parent = &parent, .loop = &loop, .binds = dag_.levels[reduction.level].variables};
    const Register identity = compile(reduction.arguments[1], parent);
    const Register term = argument(reduction.arguments[0], true, scope);
    const Register partial = allocate(reduction.type, loop.lanes(), true);
    return [=, block = std::move(scope.block), size = size_of(reduction.type),
            combine = row_function(reduction.op, reduction.type)](Frame& frame, int) {
      auto* totals = frame.write<std::byte>(partial);
      copy_elements(size, frame.read(identity), 0, totals, 1, loop.lanes());
      for (std::int64_t row = 0; row < loop.rows(); ++row) {
        const int lanes = loop.seek(row, frame.variables);
        frame.run(block, lanes);
        combine(totals, frame.read(term), totals, lanes);
      }
      for (int left = loop.lanes(); left > 1; left -= left / 2) {
        combine(totals, totals + ((left - (left / 2)) * size), totals, left / 2);
      }
      frame.point(result, totals);
    };
  }

  const Dag& dag_;
  const std::vector<Schedule>& schedules_;
  std::vector<bool> compiled_;
  std::size_t registers_ = 0;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

Program::Program(const Assignment& assignment) {
  const Dag dag = lower(assignment);
  schedules_ = schedule(dag);
  Scope setup{.loop = &schedules_[Dag::setup_level].loop};
  const Loop& loop = schedules_[Dag::output_level].loop;
  Scope shared{.parent = &setup, .loop = &loop, .binds = loop.whole_variables()};
  Scope body{.parent = &shared, .loop = &loop, .binds = dag.levels[Dag::output_level].variables};
  std::erase_if(body.binds,
                [&](Variable variable) { return std::ranges::count(shared.binds, variable) > 0; });
  Compiler compiler(dag, schedules_);
  compiler.compile(static_cast<ScalarId>(dag.scalars.size()) - 1, body);
  setup_ = std::move(setup.block);
  shared_ = std::move(shared.block);
  body_ = std::move(body.block);
  variables_ = dag.extents.size();
  registers_ = compiler.registers();
  scratch_bytes_ = compiler.scratch_bytes();
}

void Program::run(std::span<const std::int64_t> parameters, std::span<const void* const> inputs,
                  void* output) const {
  // A job is long enough to dwarf both handing it out and its own setup.
  const Schedule& schedule = schedules_[Dag::output_level];
  const double job_cycles =
      std::max(1e5, 16 * (schedules_[Dag::setup_level].row_cycles + schedule.shared_cycles));
  const auto grain = static_cast<std::int64_t>(job_cycles / schedule.row_cycles) + 1;
  parallel_for(schedule.loop.rows(), grain, [&](std::int64_t begin, std::int64_t end) {
    Frame frame(registers_, scratch_bytes_);
    frame.inputs = inputs;
    frame.output = output;
    frame.variables.assign(parameters.begin(), parameters.end());
    frame.variables.resize(variables_);
    frame.run(setup_, 1);
    frame.run(shared_, schedule.loop.lanes());
    for (std::int64_t row = begin; row < end; ++row)
      frame.run(body_, schedule.loop.seek(row, frame.variables));
  });
}

}  // namespace netrun::ir::evaluator
