#include "backend/cuda/hopper/halo.h"

#include <algorithm>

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

std::optional<HaloForm> halo_form(std::span<const Factor> factors) {
  const Factor& conv = factors[0];
  const std::int64_t taps = conv.weights.taps;
  const auto slides = [](const ir::WindowAxis& axis) { return axis.stride == 1 && axis.pre_pad >= 0; };
  if (factors.size() > 1 || taps == 1 || taps > hopper::kMaxHaloTaps ||
      !std::ranges::all_of(conv.axes, slides))
    return std::nullopt;

  HaloForm form{.padded = conv, .halo = {.taps = static_cast<int>(taps)}};
  form.padded.weights.taps = 1;
  std::ranges::transform(conv.axes, form.padded.axes.begin(), padded_axis);
  std::int64_t inner_rows = 1;
  std::int64_t inner_taps = 1;
  std::int64_t reach = 0;
  for (std::size_t nth = 0; nth < conv.axes.size(); ++nth) {
    const std::size_t position = conv.axes.size() - 1 - nth;
    const ir::WindowAxis& axis = conv.axes[position];
    reach += (axis.window - 1) * axis.dilation * inner_rows;
    if (reach > longest_reach) return std::nullopt;
    for (std::int64_t tap = 0; tap < taps; ++tap)
      form.halo.tap_rows[tap] += tap / inner_taps % axis.window * axis.dilation * inner_rows;
    form.halo.outputs[nth] = static_cast<unsigned>(axis.output);
    inner_rows *= form.padded.axes[position].output;
    inner_taps *= axis.window;
  }
  form.rows = conv.images * inner_rows;
  return form;
}

}  // namespace netrun::backend::cuda
