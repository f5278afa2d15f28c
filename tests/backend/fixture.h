#pragma once

#include <doctest/doctest.h>

#include "backend/engine/engine.h"
#include "backend/running/execution.h"
#include "tests/backend/fake_device.h"
#include "tests/ir/builder.h"
#include "tests/scratch.h"

namespace netrun::backend::test {

using ir::ValueId;
using ir::test::Builder;
using Names = std::vector<std::string>;

/// A fake device, an empty disk cache, and options that gather what the callbacks are told.
struct Fixture {
  Fixture();

  std::shared_ptr<const Plan> plan(const ir::Graph& graph) const {
    return Engine(graph, device, options).plan({});
  }
  std::shared_ptr<const Plan> tuned(const ir::Graph& graph, double seconds = 1000);

  testing::Scratch scratch;
  std::shared_ptr<FakeDevice> device = std::make_shared<FakeDevice>();
  Options options;
  Names warnings;
  std::vector<Trial> trials;
};

/// `relu(conv(x))`, with a constant 3x3 kernel.
ValueId conv_relu(Builder& builder, ValueId x, std::int64_t channels);
/// One such layer for each entry, on f32[batch, 3, 4, 4]. `batch` is a dimension of the graph.
ir::Graph conv_chain(const std::vector<std::int64_t>& channels);

Names patterns_of(const Plan& plan);
/// Of the steps with that pattern.
Names tactics_of(const Plan& plan, const std::string& pattern);

/// Runs the plan twice, and compares its outputs with the evaluator's on the graph as it was written.
void check_results(const ir::Graph& graph, const std::shared_ptr<const Plan>& plan);

}  // namespace netrun::backend::test
