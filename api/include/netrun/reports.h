#pragma once

#include <netrun/error.h>
#include <netrun/type.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

// Plain descriptions of networks, plans and measurements.

namespace netrun {

/// The values of dimensions, by name.
using Dims = std::map<std::string, std::int64_t>;

/// The least and the greatest value that a float tensor is expected to hold.
using DynamicRange = std::pair<double, double>;

struct DimensionInfo {
  std::string name;
  std::int64_t min = 0;
  std::int64_t max = 0;
  std::vector<std::int64_t> tuned;
};

/// An input or output as the script declares it.
struct PortInfo {
  std::string name;
  Type type = Type::f32;
  /// Each extent in script syntax, such as `3` or `batch`.
  std::vector<std::string> shape;
  std::vector<Format> formats;
  /// Names for the positions of the last axis, or empty.
  std::vector<std::string> labels;
  /// Of an output with `@alias`: the input in whose buffer it lies.
  std::optional<std::string> alias;
};

struct Signature {
  std::vector<DimensionInfo> dimensions;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
};

/// A tensor as it lies in a plan's memory. Shape and strides are in logical order, and strides count vectors.
struct TensorInfo {
  std::string name;
  Type type = Type::f32;
  std::vector<std::int64_t> shape;
  /// The name of a `Format`, or a description of an inner layout.
  std::string format;
  std::vector<std::int64_t> strides;
  /// -1 if there is none.
  int vectorized_dim = -1;
  int components_per_element = 1;
  std::size_t bytes = 0;
  /// Where the caller keeps an input or output: `device`, or with `@host`, `host`.
  std::string location = "device";
  /// Its values are extents.
  bool is_shape_tensor = false;
  /// A step needs its values, or computes them from data.
  bool is_execution_tensor = true;
  /// One stored item serves the whole batch.
  bool is_broadcast = false;
  /// `shape` is only an upper bound.
  bool has_extent_from_data = false;
  /// Of an output with `@alias`: the input in whose buffer it lies.
  std::optional<std::string> alias;
  std::optional<DynamicRange> range;
};

struct SourceLine {
  std::string file;
  int line = 0;
  std::string text;
};

/// A tensor of the network as the script made it, before any device has laid it out.
struct ValueInfo {
  /// Unique. An input or output has its own name, and any other tensor a number too, as in `y%12`.
  std::string name;
  Type type = Type::f32;
  std::vector<std::int64_t> shape;
  std::optional<DynamicRange> range;
};

/// Constants of the language, such as padding modes, are given by name.
using Argument = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;

/// One use of a library layer, or one of the script's own formulas or operators.
struct LayerInfo {
  /// Its `@name`, else the name of its result.
  std::string name;
  /// Such as `Conv`, `max_pool` or `formula`.
  std::string kind;
  SourceLine source;
  std::vector<std::string> metadata;
  /// Those that are not tensors. Windows, strides and pads have an entry for each spatial axis, and
  /// `pre_pad` and `post_pad` are what the padding mode came to.
  std::map<std::string, Argument> arguments;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

/// One launch.
struct StepInfo {
  std::string name;
  /// The line to blame, and the numbers of all that were fused into it.
  SourceLine source;
  std::vector<int> lines;
  std::string provider;
  std::string tactic;
  Type precision = Type::f32;
  std::size_t workspace = 0;
  /// What it adds to a run by the cost model, and by the clock where it was timed.
  double estimated_us = 0;
  std::optional<double> measured_us;
  /// The `@metadata` of all that was fused into it.
  std::vector<std::string> metadata;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

struct Inspection {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<StepInfo> steps;
  /// What each context needs for the tensors between steps and for workspace.
  std::size_t arena_bytes = 0;
  /// The packed weights, which contexts share; 0 for a mere target, where nothing is packed.
  std::size_t weight_bytes = 0;
};

/// Percentiles of the mean time of a run in groups of back-to-back runs.
struct Benchmark {
  double median_ms = 0;
  double p99_ms = 0;
  /// The dimension that is the first axis of every input and output, or 1 if there is none.
  std::int64_t batch = 1;
  /// How many were timed.
  std::int64_t runs = 0;
};

struct StepTime {
  StepInfo step;
  /// What the step adds to a run, and the least that the device allows.
  double us = 0;
  double floor_us = 0;
  /// What sets the floor: `operations`, `bytes` or `launch`.
  std::string bound;
};

struct LineTime {
  SourceLine source;
  /// Of the steps that are blamed on the line.
  double self_us = 0;
  /// Of all steps that the line has a part in, itself or through the layers that it calls.
  double total_us = 0;
};

struct Profile {
  /// The largest gap between time and floor first.
  std::vector<StepTime> steps;
  /// In the order of the files.
  std::vector<LineTime> lines;
};

/// One result beside its reference.
struct Comparison {
  /// Of the step or the output.
  std::string name;
  /// For a step, as `provider/name`.
  std::string tactic;
  /// The norm of the difference over the norm of the reference, and the most that it may be.
  double error = 0;
  double limit = 0;
  /// Single elements can fail a result whose `error` is within its limit.
  bool passed = false;
};

struct Verification {
  std::vector<Comparison> steps;
  std::vector<Comparison> outputs;
  /// Of the outputs that `VerifyOptions::expected` has.
  std::vector<Comparison> expected;
  /// A line for each tactic that turned out not to run here, with the reason.
  std::vector<std::string> skipped;
  /// One for each comparison that failed. The first names the first source line that departs.
  std::vector<Diagnostic> failures;

  bool passed() const { return failures.empty(); }
};

}  // namespace netrun
