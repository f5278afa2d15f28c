#include "backend/cuda/hopper/halo.h"

#include <algorithm>
#include <ranges>

#include "backend/cuda/hopper/source.h"
#include "backend/cuda/hopper/weights.h"

namespace netrun::backend::cuda {
namespace {

/// Beyond this, a stage would be mostly halo.
constexpr std::int64_t longest_reach = 768;

/// A window that runs past the end of one line reads the padding before the next, so that serves as both.
ir::WindowAxis padded_axis(const ir::WindowAxis& axis) {
  const std::int64_t extent = axis.input + std::max(axis.pre_pad, axis.overhang());
  return {.input = axis.input, .output = std::max(extent, axis.output), .pre_pad = axis.pre_pad};
}

}  // namespace

std::vector<HaloForm> halo_forms(std::span<const Factor> factors) {
  if (factors.size() > 1) return {};
  const Factor& conv = factors[0];
  HaloForm form{.padded = conv,
                .halo = {.channel_blocks = static_cast<int>(block_count(conv.weights) / conv.weights.taps)}};
  std::ranges::transform(conv.axes.rbegin(), conv.axes.rend(), form.halo.outputs,
                         [](const ir::WindowAxis& axis) { return static_cast<unsigned>(axis.output); });
  std::vector<HaloForm> forms;
  std::int64_t inner_rows = 1;
  for (ir::WindowAxis& padded : std::views::reverse(form.padded.axes)) {
    const ir::WindowAxis axis = padded;
    const int inner_taps = form.halo.taps;
    if (axis.stride != 1 || axis.pre_pad < 0 || inner_taps * axis.window > hopper::kMaxHaloTaps ||
        form.reach() + (axis.window - 1) * axis.dilation * inner_rows > longest_reach)
      break;
    padded = padded_axis(axis);
    form.halo.taps *= static_cast<int>(axis.window);
    for (int tap = inner_taps; tap < form.halo.taps; ++tap)
      form.halo.tap_rows[tap] =
          form.halo.tap_rows[tap % inner_taps] + tap / inner_taps * axis.dilation * inner_rows;
    form.padded.weights.taps /= axis.window;
    form.rows = form.padded.rows();
    inner_rows *= padded.output;
    if (axis.window > 1 && is_within_limits(form.padded)) forms.insert(forms.begin(), form);
  }
  return forms;
}

}  // namespace netrun::backend::cuda
