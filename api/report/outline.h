#pragma once

#include <netrun/pictures.h>

namespace netrun::report {

/// A tensor on its way from one step or input to a step or output.
struct Feed {
  /// The position of a step, or else of an input.
  int from = 0;
  bool is_input = false;
  TensorInfo tensor;
};

struct OutlinedStep : StepTime {
  /// What was fused into it, as the script spells it: `Conv`, `+`, `relu`.
  std::vector<std::string> operations;
  /// The calls of the script's own layers that led to it, outermost first, as `Block (model.net:12)`.
  std::vector<std::string> calls;
  /// The scope of the first layer in it that reads weights, or empty.
  std::string scope;
  /// Equal for steps that do the same with other weights.
  std::string likeness;
  std::vector<Feed> feeds;
};

/// A piece of the arena, which is in use from step `first` to step `last`.
struct Tenancy {
  std::string name;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
  bool is_workspace = false;
};

/// All that the pictures show of a plan.
struct Outline {
  std::string device;
  Dims dims;
  Inspection inspection;
  /// In the order of a run.
  std::vector<OutlinedStep> steps;
  /// For each output.
  std::vector<std::vector<Feed>> results;
  std::vector<Tenancy> arena;
  std::vector<Listing> listings;
  /// Of all steps; 0 if they were not timed.
  double total_us = 0;
};

/// `profile` may be empty.
Outline outline(const Engine& engine, const Dims& given, const Profile& profile);

}  // namespace netrun::report
