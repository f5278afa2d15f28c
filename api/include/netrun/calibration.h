#pragma once

#include <netrun/network.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace netrun {

/// Inputs like those that a network will meet. They are loaded one at a time, and some more than once.
struct Samples {
  std::size_t count = 0;
  std::function<Tensors(std::size_t)> load;
};

/// One sample for each image, `.npy` or `.safetensors` file under `folder`, in the order of their paths. A
/// network of several inputs takes `.safetensors` files that hold them all.
Samples samples_in(const std::filesystem::path& folder, const Network& network, const Dims& given = {});

/// How a range follows from the magnitudes that a tensor was seen to have.
enum class RangeMethod : std::uint8_t { min_max, percentile, entropy };

struct CalibrationOptions {
  /// By default, `percentile` for int8 and `min_max` for fp8.
  std::optional<RangeMethod> method;
  /// The share of nonzero elements that `percentile` keeps in range, in percent; by default 99.999. Stating
  /// it chooses that method.
  std::optional<double> percentile;
  /// The least mean cosine between each float output in 8 bits and in floats. With 0 nothing is measured, and
  /// all samples serve to find ranges.
  double min_cosine = 0.99;
  /// For the device, the dimensions that no input has, and the callbacks.
  BuildOptions build;
};

/// A layer that stays in 16 bits, since it would do the most harm for the work that it saves.
struct KeptLayer {
  std::string name;
  SourceLine source;
  /// Among all layers that could run in 8 bits. Those that read one tensor split its error evenly.
  double error_share = 0;
  double work_share = 0;
};

struct Accuracy {
  /// The mean over held-out items, for the output that fares worst.
  double cosine = 1;
  std::string output;
  /// The same if no layer were kept.
  double cosine_with_none_kept = 1;
  bool meets_budget = true;
};

struct Calibration {
  /// i8 or fp8.
  Type type = Type::i8;
  std::map<std::string, DynamicRange> ranges;
  /// How many layers could run in 8 bits, and those that do not, the most harmful first.
  std::size_t layers = 0;
  std::vector<KeptLayer> kept;
  /// The samples that gave the ranges, and those that gave the accuracy.
  std::size_t observed = 0;
  std::size_t held_out = 0;
  std::optional<Accuracy> accuracy;

  /// Writes the file that `ScriptOptions::ranges` reads.
  void save(const std::filesystem::path& path) const;
};

/// Finds the ranges that a network of `precision int8` or `fp8` lacks, and the layers to keep in 16 bits.
Calibration calibrate(const Network& network, const Samples& samples, const CalibrationOptions& options = {});

/// Throws the `Error` that `build` would if an 8-bit layer reads a tensor with no range.
void check_ranges(const Network& network);

/// Whether any layer has `precision int8` or `fp8`.
bool has_eight_bit_precision(const Network& network);

}  // namespace netrun
