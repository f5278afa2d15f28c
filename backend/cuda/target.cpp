#include "backend/cuda/target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <array>
#include <vector>

namespace netrun::backend::cuda {
namespace {

constexpr int oldest_architecture = 80;

// A100, A10, L40S and H100 SXM.
constexpr std::array<Hardware, 4> typical_hardware{{
    {80, 108, 163 << 10, 40 << 20, 1'410'000, 1'593'000, 5120},
    {86, 72, 99 << 10, 6 << 20, 1'695'000, 6'251'000, 384},
    {89, 142, 99 << 10, 96 << 20, 2'520'000, 9'001'000, 384},
    {90, 132, 227 << 10, 50 << 20, 1'980'000, 2'619'000, 5120},
}};

// The shares of the nominal rates that an H100 reaches in a large copy and a large matrix product.
constexpr double memory_efficiency = 0.9;
constexpr double matrix_efficiency = 0.75;

/// Of one multiprocessor, on 16-bit floats.
double matrix_operations_per_clock(int architecture) {
  if (architecture == 80) return 2048;
  return architecture == 90 ? 4096 : 1024;
}

}  // namespace

Target make_target(const Hardware& hardware) {
  if (hardware.architecture < oldest_architecture) {
    throw Error(fmt::format("this GPU is sm_{}, and netrun needs sm_{} or newer; use --device cpu",
                            hardware.architecture, oldest_architecture));
  }
  const double clocks_per_us = hardware.multiprocessors * (hardware.clock_khz / 1e3);
  const double transfers_per_us = 2 * (hardware.memory_clock_khz / 1e3);
  return {
      .architecture = hardware.architecture,
      .multiprocessors = hardware.multiprocessors,
      .shared_bytes = static_cast<std::size_t>(hardware.shared_bytes),
      .l2_bytes = static_cast<std::size_t>(hardware.l2_bytes),
      .limits =
          {
              .bytes_per_us = memory_efficiency * transfers_per_us * hardware.memory_bus_bits / 8,
              .matrix_operations_per_us =
                  matrix_efficiency * clocks_per_us * matrix_operations_per_clock(hardware.architecture),
              .scalar_operations_per_us = clocks_per_us * (hardware.architecture == 80 ? 128 : 256),
              .launch_us = hardware.architecture >= 90 ? 1.0 : 1.8,
          },
  };
}

Target typical_target(const std::string& architecture) {
  std::vector<std::string> known;
  for (const Hardware& hardware : typical_hardware) {
    known.push_back(fmt::format("sm_{}", hardware.architecture));
    if (known.back() == architecture) return make_target(hardware);
  }
  throw Error(
      fmt::format("unknown target '{}'; the GPU targets are {}", architecture, fmt::join(known, ", ")));
}

}  // namespace netrun::backend::cuda
