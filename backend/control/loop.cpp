#include <algorithm>
#include <numeric>
#include <utility>

#include "backend/control/routine.h"
#include "backend/operands.h"
#include "backend/running/host_state.h"
#include "ir/control.h"
#include "ir/limits.h"

namespace netrun::backend {
namespace {

/// A loop of more launches than this is not recorded whole: the host starts each round, without waiting.
constexpr double most_recorded_launches = 30'000;
/// What `Bindings` promise.
constexpr std::size_t binding_alignment = 256;
constexpr int tuned_variants = 3;

double launches_in(const ir::Node& node, const ir::Dims& dims) {
  const auto* loop = node.as<ir::Loop>();
  if (loop == nullptr || loop->is_conditional) return node.as<ir::Constant>() != nullptr ? 0 : 1;
  double each = 0;
  for (const ir::Node& inner : loop->body->nodes) each += launches_in(inner, dims);
  return each * static_cast<double>(loop->count.value_or(0).at(dims));
}

/// The numbers of the rounds, so that no kernel has to count.
Packing round_numbers(std::int64_t count) {
  return {.recipe = "rounds " + std::to_string(count), .pack = [count] {
            Tensor numbers(Type::i64, {count});
            std::iota(numbers.elements<std::int64_t>().begin(), numbers.elements<std::int64_t>().end(), 0);
            return numbers;
          }};
}

/// Where one output of the loop lies while it runs.
struct Result {
  enum class Home : std::uint8_t {
    /// Rounds write the loop's output and the spare in turn.
    alternating,
    /// A cache that each round scatters into: the output.
    in_place,
    /// A carried value that is stacked as well: the latest row of `twin`.
    in_stack,
    /// A stack that each round writes its row of.
    rows,
    /// A stack whose row is copied from the spare.
    copied_rows,
    /// A stack whose row is copied from the carried value `twin`.
    copied_twin,
  };

  Home home = Home::alternating;
  /// Of the body's output.
  std::size_t bytes = 0;
  /// In the workspace.
  std::size_t spare = 0;
  /// The other of two outputs that carry and stack one value. The body gives it once, as the stack's.
  std::optional<std::size_t> twin;
};
using Home = Result::Home;

/// What holds of a loop at every size.
struct Outline {
  explicit Outline(const ir::Node& whole);

  const ir::Loop& loop() const { return *node.as<ir::Loop>(); }
  bool is_given_by_body(std::size_t output) const { return output >= carried || !results[output].twin; }

  ir::Node node;
  std::size_t carried = 0;
  bool reads_round = false;
  /// With their twins, and `in_place` where that is their home.
  std::vector<Result> results;
  /// Has the outputs that are `is_given_by_body`.
  ir::Graph body;
};

bool is_scattered(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId value) {
  const int producer = uses.producer(value);
  const auto* primitive = producer < 0 ? nullptr : graph.nodes[producer].as<ir::Primitive>();
  return primitive != nullptr && primitive->kind == ir::Primitive::Kind::scatter;
}

Outline::Outline(const ir::Node& whole)
    : node(whole), carried(loop().carried), results(whole.outputs.size()), body(*loop().body) {
  const ir::Uses uses(body);
  const ir::ValueId round = body.inputs.back().value;
  reads_round = !uses.consumers(round).empty() || uses.is_output(round);
  const std::vector<ir::Port> ports = std::exchange(body.outputs, {});
  for (std::size_t i = 0; i < ports.size(); ++i) {
    for (std::size_t stack = carried; i < carried && stack < ports.size(); ++stack) {
      if (ports[stack].value != ports[i].value || results[stack].twin || results[i].twin) continue;
      results[i].twin = stack;
      results[stack].twin = i;
    }
    if (!is_given_by_body(i)) continue;
    body.outputs.push_back(ports[i]);
    if (i < carried && is_scattered(body, uses, ports[i].value)) {
      results[i].home = Home::in_place;
      body.outputs.back().alias = static_cast<int>(i);
    }
  }
}

/// How a loop runs at one size.
struct Schedule {
  Schedule(std::shared_ptr<const Outline> shared, const ir::Dims& dims);

  std::shared_ptr<const Outline> outline;
  /// The most that can run, and whether reaching that many is a fault.
  std::int64_t rounds = 0;
  bool is_open = false;
  bool is_conditional = false;
  /// All rounds are recorded one after another, each with its own addresses.
  bool is_unrolled = false;
  std::vector<Result> results;
  /// The workspace holds the round's number, then the spares, and from here on the body's arena.
  std::size_t arena = block_alignment;
  ir::Location location;

 private:
  Home home_of(std::size_t output) const;
};

Schedule::Schedule(std::shared_ptr<const Outline> shared, const ir::Dims& dims)
    : outline(std::move(shared)), results(outline->results) {
  const ir::Loop& loop = outline->loop();
  const std::int64_t count = loop.count.value_or(limits::rounds + 1).at(dims);
  rounds = std::min(count, limits::rounds);
  is_open = count > rounds;
  is_conditional = loop.is_conditional && rounds > 0;
  is_unrolled = !is_conditional && launches_in(outline->node, dims) <= most_recorded_launches;
  if (!outline->node.locations.empty()) location = outline->node.locations.front();

  for (std::size_t i = 0; i < results.size(); ++i) {
    Result& result = results[i];
    ir::Value value = loop.body->values[loop.body->outputs[i].value];
    value.shape = ir::to_shape(ir::values(value.shape, dims));
    result.bytes = storage_of(value).bytes;
    result.home = home_of(i);
    if (result.home == Home::alternating || result.home == Home::copied_rows)
      result.spare = std::exchange(arena, arena + align_block(result.bytes));
  }
}

Home Schedule::home_of(std::size_t output) const {
  const Result& result = results[output];
  const bool can_bind_rows = is_unrolled && result.bytes % binding_alignment == 0;
  if (output < outline->carried) return can_bind_rows && result.twin ? Home::in_stack : result.home;
  if (can_bind_rows) return Home::rows;
  return result.twin ? Home::copied_twin : Home::copied_rows;
}

/// A loop on the addresses of one execution.
class BoundLoop {
 public:
  /// `constants` are the numbers of the rounds, then those of the plan.
  BoundLoop(std::shared_ptr<const Schedule> schedule, const std::shared_ptr<const Plan>& plan,
            std::vector<void*> inputs, std::span<void* const> constants, const Bindings& bindings,
            Stream& stream)
      : schedule_(std::move(schedule)),
        inputs_(std::move(inputs)),
        bindings_(bindings),
        stream_(&stream),
        numbers_(static_cast<std::int64_t*>(std::exchange(constants, constants.subspan(1)).front())),
        routine_(plan, constants, workspace(schedule_->arena), bindings, stream) {
    // Otherwise only the first round differs from the one two later.
    const std::int64_t distinct = schedule_->is_unrolled ? schedule_->rounds : 3;
    for (std::int64_t round = 0; round < distinct; ++round) {
      if (schedule_->is_unrolled) {
        passes_.push_back(bind_round(round));
      } else {
        replays_.emplace_back(stream, bind_round(round));
      }
    }
  }

  void run() {
    begin();
    std::int64_t round = 0;
    for (; goes_on(round); ++round) run_round(round);
    end(round);
  }

 private:
  std::byte* workspace(std::size_t offset) const {
    return static_cast<std::byte*>(bindings_.workspace) + offset;
  }

  std::byte* row(std::size_t stack, std::int64_t round) const {
    return static_cast<std::byte*>(bindings_.outputs[stack]) + round * schedule_->results[stack].bytes;
  }

  /// Where a round leaves a result; round -1 stands for the start.
  void* target(std::size_t output, std::int64_t round) const {
    const Result& result = schedule_->results[output];
    if (result.home == Home::in_place) return bindings_.outputs[output];
    if (result.home == Home::copied_twin) return target(*result.twin, round);
    if (round < 0) return inputs_[output];
    if (result.home == Home::in_stack) return row(*result.twin, round);
    if (result.home == Home::rows) return row(output, round);
    // The last of all the rounds writes the output itself.
    const bool is_spare = result.home == Home::copied_rows || (schedule_->rounds - round) % 2 == 0;
    return is_spare ? workspace(result.spare) : bindings_.outputs[output];
  }

  std::vector<Launch> bind_round(std::int64_t round) {
    std::vector<void*> inputs = inputs_;
    // One number is read as one, so it needs no more than its own alignment.
    inputs.push_back(schedule_->is_unrolled && schedule_->outline->reads_round ? numbers_ + round
                                                                               : bindings_.workspace);
    std::vector<void*> outputs;
    for (std::size_t i = 0; i < schedule_->results.size(); ++i) {
      if (i < schedule_->outline->carried) inputs[i] = target(i, round - 1);
      if (schedule_->outline->is_given_by_body(i)) outputs.push_back(target(i, round));
    }
    return routine_.bind(inputs, outputs);
  }

  void begin() {
    for (std::size_t i = 0; const Result& result : schedule_->results) {
      if (result.home == Home::in_place) stream_->copy(bindings_.outputs[i], inputs_[i], result.bytes);
      ++i;
    }
  }

  bool goes_on(std::int64_t round) {
    if (round == schedule_->rounds && !schedule_->is_open) return false;
    if (schedule_->is_conditional && fetch<std::uint8_t>(*stream_, target(0, round - 1)) == 0) return false;
    if (round < schedule_->rounds) return true;
    bindings_.host->report(Error(ir::diagnose(schedule_->location, ir::endless_loop_message())),
                           bindings_.fault, *stream_);
    return false;
  }

  void run_round(std::int64_t round) {
    if (schedule_->is_unrolled) {
      for (const Launch& launch : passes_[round]) launch();
    } else {
      if (schedule_->outline->reads_round)
        stream_->copy(bindings_.workspace, numbers_ + round, sizeof(std::int64_t));
      replays_[round == 0 ? 0 : 2 - (round % 2)].enqueue();
    }
    for (std::size_t i = 0; const Result& result : schedule_->results) {
      if (result.home == Home::copied_rows || result.home == Home::copied_twin)
        stream_->copy(row(i, round), target(i, round), result.bytes);
      ++i;
    }
  }

  void end(std::int64_t rounds) {
    for (std::size_t i = 0; i < schedule_->results.size(); ++i) {
      const std::size_t bytes = schedule_->results[i].bytes;
      if (i >= schedule_->outline->carried) {
        stream_->fill(row(i, rounds), std::byte{0}, (schedule_->rounds - rounds) * bytes);
      } else if (const void* last = target(i, rounds - 1); last != bindings_.outputs[i]) {
        stream_->copy(bindings_.outputs[i], last, bytes);
      }
    }
  }

  std::shared_ptr<const Schedule> schedule_;
  std::vector<void*> inputs_;
  Bindings bindings_;
  Stream* stream_;
  std::int64_t* numbers_;
  Routine routine_;
  /// For each round of an unrolled loop, and for the first three of any other.
  std::vector<std::vector<Launch>> passes_;
  std::vector<Replay> replays_;
};

Tactic sized_tactic(const Operands& operands, const std::shared_ptr<const Schedule>& schedule,
                    const std::shared_ptr<const Plan>& plan) {
  Tactic tactic{.name = (schedule->is_conditional ? "wait-"
                         : schedule->is_unrolled  ? "unrolled-"
                                                  : "replayed-") +
                        name_of(*plan),
                .workspace = schedule->arena + plan->memory.arena_bytes};
  tactic.bind = [=](const Bindings& bindings, Stream& stream) -> Launch {
    const auto constants = std::span(bindings.constants).subspan(operands.constants().size());
    Launch run = std::bind_front(
        &BoundLoop::run, std::make_shared<BoundLoop>(schedule, plan, operands.addresses(bindings), constants,
                                                     bindings, stream));
    if (schedule->is_unrolled) return run;
    return [run, &stream] { stream.interrupt(run); };
  };
  return tactic;
}

Tactic loop_tactic(const Step& step, const std::shared_ptr<const Outline>& outline, const Body& body) {
  const Operands operands(step, outline->node);
  const ir::Loop& loop = outline->loop();
  const ir::Extent count = loop.count.value_or(limits::rounds);
  Tactic tactic{.provider = "netrun", .constants = operands.constants()};
  tactic.constants.push_back(
      round_numbers(outline->reads_round ? std::min(count.bounds().max, limits::rounds) : 1));
  // Nobody knows how long a conditional loop runs.
  constexpr std::int64_t likely_rounds = 16;
  const double round_us = include_plan(tactic, body.plan()) + (loop.is_conditional ? wait_us : 0);
  tactic.estimated_us =
      round_us *
      static_cast<double>(std::min(count.typical(), loop.is_conditional ? likely_rounds : limits::rounds));
  return with_sizes(std::move(tactic), step, {body}, [=](const ir::Dims& dims) {
    // That says that there are too many rounds.
    if (count.at(dims) > limits::rounds && !outline->loop().is_conditional) fit_step(step, dims);
    // The checks of a body that does not run need not hold.
    const auto plan = count.at(dims) > 0 ? body.at(dims) : std::make_shared<const Plan>();
    return sized_tactic(operands, std::make_shared<const Schedule>(outline, dims), plan);
  });
}

}  // namespace

std::vector<Tactic> offer_loop(const Step& step, const ir::Node& node, const BodyPlanner& planner) {
  const auto outline = std::make_shared<const Outline>(node);
  const bool is_tuned = !outline->loop().is_conditional && !step.is_general();
  std::vector<Tactic> tactics;
  for (const Body& body : plan_body(step, outline->body, planner, is_tuned ? tuned_variants : 0))
    tactics.push_back(loop_tactic(step, outline, body));
  return tactics;
}

}  // namespace netrun::backend
