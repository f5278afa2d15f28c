#include "backend/checking/verify.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu.h"
#include "backend/engine/engine.h"
#include "tests/ir/builder.h"

namespace netrun::backend {
namespace {

using namespace ir;
using namespace ir::test;

using Sabotage = std::function<void(const Bindings&, const Launch&)>;

/// The CPU, with one more tactic for the steps that hold a given line.
class FaultyDevice final : public Device {
 public:
  FaultyDevice(int line, double estimated_us, Sabotage sabotage)
      : line_(line), estimated_us_(estimated_us), sabotage_(std::move(sabotage)) {}

  std::vector<Tactic> offer(const Step& step) const override {
    std::vector<Tactic> tactics = cpu_->offer(step);
    if (tactics.empty() || std::ranges::count(lines_of(step), line_) == 0) return tactics;
    Tactic faulty = tactics.front();
    faulty.name = "faulty";
    faulty.estimated_us = estimated_us_;
    faulty.bind = [bind = faulty.bind, sabotage = sabotage_](const Bindings& bindings,
                                                             Stream& stream) -> Launch {
      if (!sabotage) throw Unsupported("not today");
      return std::bind_front(sabotage, bindings, bind(bindings, stream));
    };
    tactics.push_back(faulty);
    return tactics;
  }

  std::string target() const override { return cpu_->target(); }
  std::string name() const override { return "faulty"; }
  bool can_run() const override { return true; }
  Limits limits() const override { return cpu_->limits(); }
  std::optional<CallLayouts> claim(const Graph& graph, const Node& call) const override {
    return cpu_->claim(graph, call);
  }
  Binaries compile(std::span<const std::string> sources) override { return cpu_->compile(sources); }
  void adopt(const Binaries& binaries) override { cpu_->adopt(binaries); }
  Buffer allocate(std::size_t bytes) override { return cpu_->allocate(bytes); }
  std::unique_ptr<Stream> create_stream() override { return cpu_->create_stream(); }

 private:
  std::shared_ptr<Device> cpu_ = cpu::open_device();
  int line_;
  double estimated_us_;
  Sabotage sabotage_;
};

// Estimates that make the planner take the faulty tactic, or leave it.
constexpr double chosen = 0;
constexpr double passed_over = 1e9;

/// Three matmuls, on lines 2, 4 and 6.
Graph three_layers(Type type, int seed = 0) {
  Builder builder(seed);
  ValueId x = builder.input(type, {64, 32});
  for (int layer = 0; layer < 3; ++layer) {
    x = builder.matmul(x, builder.graph.add_constant(builder.random.tensor(type, {32, 32})), false);
  }
  return builder.finish({x});
}

Verification verify_on(std::shared_ptr<Device> device, const Graph& graph,
                       const VerifyOptions& options = {}) {
  Execution execution(Engine(graph, std::move(device)).plan({}));
  return verify(graph, execution, inputs_for(graph), options);
}

void spoil_one_element(const Bindings& bindings, const Launch& launch) {
  launch();
  static_cast<float*>(bindings.outputs[0])[100] += 0.05F;
}

TEST_CASE("a wrong step is named, and the steps after it are not") {
  for (const int line : {2, 4, 6}) {
    const Verification report =
        verify_on(std::make_shared<FaultyDevice>(line, chosen, spoil_one_element), three_layers(Type::f32));
    const std::vector<Diagnostic> failures = report.failures();
    REQUIRE(failures.size() == 2);
    CHECK(failures[0].line == line);
    CHECK(failures[0].message.find("netrun/faulty") != std::string::npos);
    CHECK(failures[0].message.find("element 100 ") != std::string::npos);
    CHECK(report.outputs[0].failure);
  }
}

TEST_CASE("a wrong tactic that was not chosen shows when all are tried") {
  const Sabotage write_nothing = [](const Bindings&, const Launch&) {};
  for (const Sabotage& sabotage : {Sabotage(spoil_one_element), write_nothing}) {
    const auto device = std::make_shared<FaultyDevice>(4, passed_over, sabotage);
    CHECK(verify_on(device, three_layers(Type::f32)).failures().empty());
    const auto failures = verify_on(device, three_layers(Type::f32), {.all_tactics = true}).failures();
    REQUIRE(failures.size() == 1);
    CHECK(failures[0].line == 4);
  }
}

TEST_CASE("a tactic that declines is skipped") {
  const Verification report = verify_on(std::make_shared<FaultyDevice>(4, passed_over, nullptr),
                                        three_layers(Type::f16), {.all_tactics = true});
  CHECK(report.failures().empty());
  REQUIRE(report.skipped.size() == 1);
  CHECK(report.skipped[0].tactic == "netrun/faulty");
  CHECK(report.skipped[0].reason == "not today");
}

TEST_CASE("an overflow departs at its line") {
  Builder builder;
  const ValueId x = builder.input(Type::f16, {8});
  const ValueId y =
      builder.map(x, [](const Expr& e) { return unary(Op::exp, multiply(e, literal(100, e->type))); });
  const auto failures = verify_on(cpu::open_device(), builder.finish({y})).failures();
  REQUIRE_FALSE(failures.empty());
  CHECK(failures[0].line == 1);
  CHECK(failures[0].message.find("is inf") != std::string::npos);
}

TEST_CASE("a plan that computes another network has right steps and a wrong output") {
  for (const Type type : {Type::f32, Type::f16, Type::bf16}) {
    Execution execution(Engine(three_layers(type, 1), cpu::open_device()).plan({}));
    const Graph graph = three_layers(type);
    const Verification report = verify(graph, execution, inputs_for(graph));
    CHECK(report.failures().size() == 1);
    CHECK(report.outputs[0].failure);
  }
}

TEST_CASE("outputs are compared with expected ones") {
  const Graph graph = three_layers(Type::f32);
  const Tensor right = Execution(Engine(graph, cpu::open_device()).plan({})).run(inputs_for(graph))[0];
  CHECK(verify_on(cpu::open_device(), graph, {.expected = {{"y0", right.to(Type::f16)}}}).failures().empty());
  right.elements<float>()[7] += 1;
  CHECK(verify_on(cpu::open_device(), graph, {.expected = {{"y0", right}}}).expected.at(0).failure);
}

}  // namespace
}  // namespace netrun::backend
