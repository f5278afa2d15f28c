#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/device.h"
#include "tests/random/trial/random_device.h"

namespace netrun::testing::random {

/// Where scripts are tried.
struct Bench {
  /// If it is a mere target, the evaluator runs the lowered graph in its place.
  std::shared_ptr<backend::Device> device;
  /// One of these makes the offers for each script.
  std::vector<std::shared_ptr<backend::Device>> planners;
  /// Empty allows all.
  std::vector<std::string> providers;
  /// For a recipe.
  std::int64_t most_elements = 0;
  /// Whether a mere target compiles the kernels.
  bool compiles = false;
  Tamper tamper;
};

/// `cpu`, `cuda`, or a target such as `sm_90`. A GPU also plans as if it had few multiprocessors, which gives
/// small networks the large tiles and the long loops of large ones.
Bench open_bench(const std::string& device);

/// One step of a plan.
struct Use {
  std::string tactic;
  std::string kind;
  Type precision = Type::f32;
  bool is_general = false;
};

struct Failure {
  enum class Kind : std::uint8_t { refused, exception, step, output, bits };

  Kind kind = Kind::exception;
  std::string message;
};

struct Outcome {
  ir::Dims dims;
  std::vector<Use> steps;
  std::optional<Failure> failure;
};

/// Runs a script with the shape, the inputs and the tactics that `seed` picks, in memory that is full of NaN.
/// Each step and each output must match the reference, and a whole run must give the bits of one that goes a
/// step at a time.
Outcome try_script(const std::string& script, std::uint64_t seed, const Bench& bench);

/// The steps that the same trial would have, without compiling or running them.
std::vector<Use> foresee_steps(const std::string& script, std::uint64_t seed, Bench bench);

/// A smaller script than that of `random_recipe(seed)`, which fails in the same way.
std::string shrink_failure(std::uint64_t seed, const Failure& failure, const Bench& bench, int most_tries);

}  // namespace netrun::testing::random
