#pragma once

#include <netrun/tensor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

// How calibration measures error, and how it finds the fewest layers to keep with few measurements.

namespace netrun::api {

/// The cosines between two sets of results, for each item of each float output. The items of an output with
/// more than one axis lie along its first.
class Agreement {
 public:
  /// Compares the outputs that `expected` has. Items that differ in shape, or are not finite, count as 0.
  void add(const Tensors& actual, const Tensors& expected);

  struct Score {
    std::string output;
    double mean = 1;
    /// 1 less the mean, plus its standard error, since other inputs will fare a little differently.
    double error = 0;
  };
  /// That of the output with the largest error.
  Score worst() const;
  /// 1 less the mean, summed over the outputs.
  double total_error() const;

 private:
  std::vector<Score> scores() const;

  std::map<std::string, std::vector<double>> cosines_;
};

/// How many layers to keep, from the front of a list with these `harms`, for `error_keeping` that many to be
/// within `budget`; all of them if no fewer will do. The error is about linear in the harm that is left.
std::size_t count_to_keep(const std::vector<double>& harms, double budget,
                          const std::function<double(std::size_t)>& error_keeping);

}  // namespace netrun::api
