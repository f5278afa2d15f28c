#pragma once

#include <cstdint>
#include <random>
#include <string>

// Scripts with several products each, on seeded odd sizes, that between them reach every path of the Hopper
// kernels.

namespace netrun::testing {

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}

  int operator()(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  /// As "3, 1, 2".
  std::string list(int count, int low, int high);

 private:
  std::mt19937 random_;
};

/// Any window, in `axes` spatial dimensions, with various tails.
std::string convolutions_script(int axes, const std::string& type, std::uint32_t seed);
/// Groups that are narrower than a band, wider, and cut by its edge; and a deconvolution.
std::string groups_script(const std::string& precision, std::uint32_t seed);
/// Stride 1, so that taps can share their input.
std::string sliding_script(std::uint32_t seed);
/// Products in a row with many rows, whose middle result is needed elsewhere or not.
std::string pairs_script();
/// Two convolutions that are added together.
std::string shortcuts_script(std::uint32_t seed);
/// Few input channels, with and without a conversion before and a pool after.
std::string stems_script(const std::string& type, std::uint32_t seed);
std::string matmuls_script(const std::string& type, std::uint32_t seed);
/// More tiles than multiprocessors, so that thread blocks persist and teams take turns.
std::string large_script();
/// So many tiles that blocks can pair up, with an odd one left over.
std::string paired_script();
/// Products of `type`, i8 or fp8: narrow, windowed, with a shortcut, with a long K, and after a pooled stem.
std::string bytes_script(const std::string& type, std::uint32_t seed);
/// `pairs_script` in 8 bits.
std::string byte_pairs_script(const std::string& type);
/// Eight depthwise convolutions, with and without 1x1 convolutions around them and a mean after them.
std::string depthwise_script(const std::string& type, std::uint32_t seed);
/// Two 1x1 convolutions of formulas, and two pairs of products of a few rows.
std::string gates_script(const std::string& type, std::uint32_t seed);

}  // namespace netrun::testing
