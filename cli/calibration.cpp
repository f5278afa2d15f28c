#include "cli/calibration.h"

#include <fmt/format.h>
#include <netrun/spelling.h>

#include "cli/table.h"

namespace netrun::cli {
namespace {

void print_kept(const Calibration& calibration) {
  fmt::print("\nThese stay in 16 bits, since they cause the most error for the work that they do:\n");
  Table table("<<>>", "  ");
  table.add({"layer", "line", "error", "work"});
  for (const KeptLayer& layer : calibration.kept) {
    table.add({layer.name, spell_place(layer.source), fmt::format("{:.1f}%", 100 * layer.error_share),
               fmt::format("{:.1f}%", 100 * layer.work_share)});
  }
  table.print();
}

}  // namespace

void print_text(const CalibrateResult& result) {
  const Calibration& calibration = result.calibration;
  fmt::print("Wrote {}: {} ranges from {} samples, on {}\n", result.path, calibration.ranges.size(),
             calibration.observed, result.device);
  fmt::print("{} of {} layers may run in {}\n", calibration.layers - calibration.kept.size(),
             calibration.layers, to_string(calibration.type));
  if (!calibration.accuracy) return fmt::print("Their accuracy was not measured\n");
  const Accuracy& accuracy = *calibration.accuracy;
  fmt::print("Mean cosine of '{}' with floats, on {} other samples: {:.5f}", accuracy.output,
             calibration.held_out, accuracy.cosine);
  if (calibration.kept.empty()) return fmt::print("\n");
  fmt::print(" ({:.5f} with no layer kept)\n", accuracy.cosine_with_none_kept);
  print_kept(calibration);
}

}  // namespace netrun::cli
