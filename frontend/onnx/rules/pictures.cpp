#include <algorithm>
#include <cmath>

#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

/// Exporters give an empty tensor for an input that they leave out.
bool is_given(Operation& op, std::size_t position) {
  return op.has_input(position) && ir::volume(op.input(position).shape()) != 0;
}

std::vector<double> stated_scales(Operation& op) {
  if (op.has("scales")) {
    const std::vector<float> scales = op.reals("scales");
    return {scales.begin(), scales.end()};
  }
  const std::size_t position = op.opset() < 11 ? 1 : 2;
  return is_given(op, position) ? op.input_reals(position) : std::vector<double>{};
}

/// Applies `keep_aspect_ratio_policy` to the sizes, and gives the scale that they then share.
std::optional<double> keep_aspect_ratio(Operation& op, const Shape& old, Shape& sizes) {
  const Code policy = translated(op, "keep_aspect_ratio_policy", "stretch",
                                 {{"stretch", ""}, {"not_larger", "min"}, {"not_smaller", "max"}});
  if (policy.is_none() || sizes.empty()) return std::nullopt;
  std::vector<double> scales;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (!old[i].constant() || !sizes[i].constant())
      op.refuse("keep_aspect_ratio_policy on an open dimension");
    if (old[i] == 0) throw Error("it cannot resize an empty axis");
    scales.push_back(static_cast<double>(sizes[i].value()) / static_cast<double>(old[i].value()));
  }
  const double scale = policy == onnx::quoted("min") ? std::ranges::min(scales) : std::ranges::max(scales);
  for (std::size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = static_cast<std::int64_t>(std::llround(scale * static_cast<double>(old[i].value())));
  return scale;
}

/// The arguments `size`, `scales` and `region`, from the first axis that changes; none if no axis does.
Codes resize_extents(Operation& op, bool crops) {
  const Value x = op.input(0);
  const Integers axes = from_start(op.integers("axes", axes_between(0, x.rank())), x.rank());
  std::vector<double> scales = stated_scales(op);
  Shape sizes = is_given(op, 3) ? op.input_extents(3) : Shape{};
  if (op.opset() >= 11) op.optional_input(1);
  const std::vector<double> region = crops ? op.input_reals(1) : std::vector<double>{};
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    throw Error("it needs either a scale or a size for each axis");
  if (crops && region.size() != 2 * axes.size())
    throw Error("its region needs a start and an end for each axis");
  Shape old;
  for (const std::int64_t axis : axes) old.push_back(x.shape()[axis]);
  if (const std::optional<double> shared = keep_aspect_ratio(op, old, sizes))
    scales.assign(axes.size(), *shared);

  Codes all_sizes(x.shape().begin(), x.shape().end());
  Codes all_scales(x.rank(), 1);
  Codes all_regions(x.rank(), list({0, 1}));
  std::int64_t first = x.rank();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const bool is_cropped = crops && (region[i] != 0 || region[i + axes.size()] != 1);
    if (!is_cropped && (scales.empty() ? sizes[i] == old[i] : scales[i] == 1)) continue;
    first = std::min(first, axes[i]);
    if (!sizes.empty()) all_sizes[axes[i]] = sizes[i];
    if (!scales.empty()) all_scales[axes[i]] = static_cast<float>(scales[i]);
    if (crops)
      all_regions[axes[i]] =
          list({static_cast<float>(region[i]), static_cast<float>(region[i + axes.size()])});
  }
  if (first == x.rank()) return {};
  const auto stated = [&](const Codes& all, bool is_stated) {
    return is_stated ? list({all.begin() + first, all.end()}) : Code();
  };
  return {named("size", stated(all_sizes, !sizes.empty())),
          named("scales", stated(all_scales, !scales.empty())), named("region", stated(all_regions, crops))};
}

/// Before opset 11 the standard is silent. ONNX Runtime rounds up along an axis that shrinks.
std::string old_rounding(Operation& op) {
  const std::vector<double> scales = stated_scales(op);
  const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  if (!shrinks || op.text("mode", "nearest") != "nearest") return "floor";
  if (std::ranges::max(scales) > 1) op.refuse("axes that grow and shrink, before opset 11");
  return "ceil";
}

Code resize(Operation& op) {
  const Value x = op.input(0);
  const Code mode =
      translated(op, "mode", "nearest",
                 {{"nearest", ""}, {"linear", "linear"}, {"bilinear", "linear"}, {"cubic", "cubic"}});
  const bool is_old = op.opset() < 11;
  const char* const attribute = "coordinate_transformation_mode";
  const std::string theirs = op.text(attribute, is_old ? "asymmetric" : "half_pixel");
  const Code coordinates = translated(op, attribute, theirs,
                                      {{"asymmetric", "asymmetric"},
                                       {"half_pixel", "half_pixel"},
                                       {"pytorch_half_pixel", "half_pixel"},
                                       {"half_pixel_symmetric", "half_pixel_symmetric"},
                                       {"align_corners", "align_corners"},
                                       {"tf_crop_and_resize", "crop"}});
  const Code rounding = translated(op, "nearest_mode", is_old ? old_rounding(op) : "round_prefer_floor",
                                   {{"floor", ""},
                                    {"ceil", "ceil"},
                                    {"round_prefer_floor", "half_down"},
                                    {"round_prefer_ceil", "half_up"}});
  const bool is_nearest = mode.is_none();
  const bool antialias = op.flag("antialias") && !is_nearest;
  const bool excludes = op.flag("exclude_outside");
  const float cubic = op.real("cubic_coeff_a", -0.75F);
  const float fill = op.real("extrapolation_value", 0);

  Codes arguments = resize_extents(op, theirs == "tf_crop_and_resize");
  if (arguments.empty()) return x;
  arguments.insert(arguments.begin(), x);
  arguments.insert(
      arguments.end(),
      {named("mode", mode), named("antialias", antialias, false),
       named("coordinates", coordinates, onnx::quoted(is_nearest ? "asymmetric" : "half_pixel")),
       named("rounding", is_nearest ? rounding : Code()),
       named("single", theirs == "pytorch_half_pixel" ? onnx::quoted("first") : Code()),
       named("exclude_outside", excludes, antialias),
       named("cubic", mode == onnx::quoted("cubic") ? cubic : Code(), antialias ? -0.5F : -0.75F),
       named("fill", fill, 0.0F)});
  const Value y = op.evaluate(call("resize", std::move(arguments)));
  return y.type() == x.type() ? y : call("cast", {call("round", {y}), x.type()});
}

Code align_corners(Operation& op) { return named("align_corners", op.flag("align_corners"), false); }

Code grid_sample(Operation& op) {
  const Value x = op.input(0);
  const Code mode = translated(
      op, "mode", "linear",
      {{"nearest", "nearest"}, {"linear", ""}, {"bilinear", ""}, {"cubic", "cubic"}, {"bicubic", "cubic"}});
  const Code padding = translated(op, "padding_mode", "zeros",
                                  {{"zeros", ""}, {"border", "border"}, {"reflection", "reflection"}});
  return in_type(op,
                 call("grid_sample",
                      {x, op.input(1), named("mode", mode), named("padding", padding), align_corners(op)}),
                 x.type());
}

Code roi_align(Operation& op) {
  const Code aligned =
      translated(op, "coordinate_transformation_mode", op.opset() < 16 ? "output_half_pixel" : "half_pixel",
                 {{"half_pixel", "aligned"}, {"output_half_pixel", ""}});
  return call("roi_align", {op.input(0), op.input(1), op.input(2),
                            compact({op.integer("output_height", 1), op.integer("output_width", 1)}),
                            named("scale", op.real("spatial_scale", 1), 1.0F),
                            named("samples", op.integer("sampling_ratio", 0), 0),
                            named("aligned", !aligned.is_none(), false),
                            named("mode", translated(op, "mode", "avg", {{"avg", ""}, {"max", "max"}}))});
}

Rule blocks(Word layer) {
  return [layer](Operation& op) {
    const bool channels_first = translated(op, "mode", "DCR", {{"DCR", "DCR"}, {"CRD", ""}}).is_none();
    return call(layer, {op.input(0), op.integer("blocksize"), named("channels_first", channels_first, true)});
  };
}

}  // namespace

void add_picture_rules(Rules& rules) {
  rules["Resize"] = resize;
  rules["Upsample"] = resize;
  rules["GridSample"] = grid_sample;
  rules["AffineGrid"] = [](Operation& op) {
    return call("affine_grid", {op.input(0), op.input_extents(1), align_corners(op)});
  };
  rules["RoiAlign"] = roi_align;
  rules["DepthToSpace"] = blocks("pixel_shuffle");
  rules["SpaceToDepth"] = blocks("pixel_unshuffle");
}

}  // namespace netrun::onnx
