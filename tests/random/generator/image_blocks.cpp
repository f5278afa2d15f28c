// The blocks of convolutional networks.

#include <algorithm>
#include <cmath>

#include "tests/random/generator/blocks.h"

namespace netrun::testing::random {
namespace {

/// A window, and what it makes of a shape.
struct Sweep {
  std::vector<std::int64_t> window;
  /// Named arguments, each after a comma.
  std::string options;
  ir::Shape shape;
};

int axes_of(const Term& x) { return x.rank() - 2; }
std::int64_t channels_of(const Term& x) { return x.shape[1].value(); }
ir::Extent places_of(const ir::Shape& shape) { return ir::volume(with(shape, 1, 1)); }

std::vector<int> space_of(const Term& x) {
  std::vector<int> axes(axes_of(x));
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

/// An odd window, padded to keep the size at stride 1.
Sweep centred(const Term& x, int window, int stride = 1) {
  Sweep sweep{.window = std::vector<std::int64_t>(axes_of(x), window), .shape = x.shape};
  if (stride > 1) sweep.options += fmt::format(", stride = {}", stride);
  if (window > 1) sweep.options += fmt::format(", pad = {}", window / 2);
  for (const int axis : space_of(x)) sweep.shape[axis] = ir::ceil_div(x.shape[axis], stride);
  return sweep;
}

/// Any window. That of a pool always has a real cell.
Sweep uneven(Dice& dice, const Term& x, bool is_pool) {
  Sweep sweep{.shape = x.shape};
  std::vector<int> strides, dilations, befores, afters;  // NOLINT(readability-isolate-declaration)
  const bool is_same = dice.chance(15);
  for (const int axis : space_of(x)) {
    const int window = dice.size(1, 9 / axes_of(x));
    const int stride = strides.emplace_back(dice.size(1, 3));
    const int span = dilations.emplace_back(is_pool ? 1 : dice.size(1, 2)) * (window - 1) + 1;
    int& before = befores.emplace_back(dice.between(0, is_pool ? span / 2 : span));
    int& after = afters.emplace_back(dice.between(0, span / 2));
    if (x.shape[axis].bounds().min + before + after < span) before = after = span / 2;
    sweep.window.push_back(window);
    sweep.shape[axis] = is_same ? ir::ceil_div(x.shape[axis], stride)
                                : ir::floor_div(x.shape[axis] + before + after - span, stride) + 1;
  }
  sweep.options = fmt::format(", stride = {}, dilation = {}", strides, dilations);
  sweep.options += is_same ? fmt::format(", pad_mode = {}", dice.one_of({"same_upper", "same_lower"}))
                           : fmt::format(", pre_pad = {}, post_pad = {}", befores, afters);
  return sweep;
}

int odd_window(Dice& dice, const Term& x) { return axes_of(x) == 3 ? 3 : dice.one_of({3, 3, 3, 5, 7}); }
int some_stride(Dice& dice) { return dice.chance(30) ? 2 : 1; }

/// The start of a pipe: a convolution, and perhaps a batch norm.
std::string conv(Script& script, const Term& x, std::int64_t channels, const Sweep& sweep,
                 std::int64_t groups = 1) {
  std::vector<std::int64_t> kernel{channels, channels_of(x) / groups};
  kernel.insert(kernel.end(), sweep.window.begin(), sweep.window.end());
  const std::string options = sweep.options + (groups > 1 ? fmt::format(", groups = {}", groups) : "");
  const std::string text =
      script.product(x, kernel, "Conv", fmt::format("{}, {}", channels, sweep.window), "conv", options);
  return script.dice.chance(30) ? fmt::format("{} |> BatchNorm({})", text, script.scope()) : text;
}

Term conv_unit(Script& script, const Term& x, std::int64_t channels, const Sweep& sweep,
               std::int64_t groups = 1) {
  const std::string text = conv(script, x, channels, sweep, groups);
  return script.let(text + script.activation(), with(sweep.shape, 1, channels));
}

Term pointwise(Script& script, const Term& x, std::int64_t channels) {
  return conv_unit(script, x, channels, centred(x, 1));
}

int divisor_of(Dice& dice, std::int64_t number) {
  int divisor = dice.between(1, 8);
  while (number % divisor != 0) --divisor;
  return divisor;
}

Term pooled(Script& script, const Term& x) {
  Dice& dice = script.dice;
  const Sweep sweep = dice.chance(45) ? uneven(dice, x, true) : centred(x, 3, 2);
  const char* how =
      dice.one_of({"max_pool({}{})", "max_pool({}{})", "max_pool({}{})", "avg_pool({}{}, exclude_pad = true)",
                   "avg_pool({}{}, exclude_pad = false)", "blend_pool({}{}, factor = 0.25)"});
  return script.let(x.name + " |> " + fmt::format(fmt::runtime(how), sweep.window, sweep.options),
                    sweep.shape);
}

Term excited(Script& script, const Term& x) {
  ir::Shape means = x.shape;
  for (const int axis : space_of(x)) means[axis] = 1;
  const Term mean = script.let(fmt::format("mean({}, axes = {}, keep = true)", x, space_of(x)), means);
  const Term narrow = pointwise(script, mean, script.dice.size(2, 48));
  const std::string gate = conv(script, narrow, channels_of(x), centred(narrow, 1));
  return script.let(fmt::format("{} * {}({})", x, script.dice.one_of({"sigmoid", "hard_sigmoid"}), gate),
                    x.shape);
}

/// An image of about `places` elements in each channel.
ir::Shape image_shape(Script& script, int channels, std::int64_t places, int axes) {
  const int batch = script.dice.size(1, std::min<std::int64_t>(places / 4, 9));
  const auto side = std::llround(std::pow(static_cast<double>(places) / batch, 1.0 / axes));
  ir::Shape shape{script.extent(batch), channels};
  for (int axis = 0; axis < axes; ++axis)
    shape.push_back(script.extent(script.dice.between(1 + side / 2, side * 3 / 2)));
  return shape;
}

void start_with_features(Script& script) {
  script.is_image = true;
  const int channels = script.channels(8);
  const int axes = script.dice.one_of({2, 2, 2, 2, 2, 1, 3});
  script.x = script.input(image_shape(script, channels, script.elements() / channels, axes));
}

Term picture(Script& script) {
  script.is_image = true;
  const ir::Shape shape =
      image_shape(script, script.dice.one_of({3, 3, 3, 1, 4, 7}), script.elements() / 8, 2);
  if (!script.dice.chance(30)) return script.input(shape);
  const std::string photo = script.exact_input("u8", {shape[0], shape[2], shape[3], shape[1]});
  return script.let(fmt::format("(cast(transpose({}, [0, 3, 1, 2]), {}) - 128) / 64", photo, script.type()),
                    shape);
}

void start_with_stem(Script& script) {
  Dice& dice = script.dice;
  const Term x = picture(script);
  const Sweep sweep =
      dice.chance(35) ? uneven(dice, x, false) : centred(x, odd_window(dice, x), dice.between(1, 2));
  script.x = conv_unit(script, x, script.channels(places_of(sweep.shape)), sweep);
  if (dice.chance(60)) script.x = pooled(script, script.x);
}

void to_tokens(Script& script) {
  const Term x = script.x;
  const ir::Extent tokens = ir::volume({x.shape.begin() + 2, x.shape.end()});
  script.x = script.let(fmt::format("{} |> flatten(2) |> transpose([0, 2, 1])", x),
                        {x.shape[0], tokens, x.shape[1]});
  script.is_image = false;
}

void start_with_patches(Script& script) {
  const Term x = picture(script);
  Sweep sweep{.shape = x.shape};
  for (const int axis : space_of(x)) {
    sweep.window.push_back(
        std::min<std::int64_t>(script.dice.one_of({2, 4, 8, 16}), x.shape[axis].bounds().min));
    sweep.shape[axis] = ir::floor_div(x.shape[axis], sweep.window.back());
  }
  sweep.options = fmt::format(", stride = {}", sweep.window);
  script.x = conv_unit(script, x, script.channels(places_of(sweep.shape)), sweep);
  to_tokens(script);
}

void convolution(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  const Sweep sweep =
      dice.chance(50) ? uneven(dice, x, false) : centred(x, dice.chance(60) ? 3 : 1, some_stride(dice));
  const int groups = dice.chance(20) ? divisor_of(dice, channels_of(x)) : 1;
  const int channels = script.channels(places_of(sweep.shape));
  script.x = conv_unit(script, x, (channels + groups - 1) / groups * groups, sweep, groups);
}

/// With an identity or a projection for its shortcut.
void residual(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  const bool projects = dice.chance(50);
  const int stride = projects ? some_stride(dice) : 1;
  const bool is_bottleneck = dice.chance(50);
  Term y = is_bottleneck && dice.chance(60) ? pointwise(script, x, script.channels(places_of(x.shape))) : x;
  y = conv_unit(script, y, script.channels(places_of(y.shape)), centred(y, 3, stride));
  const std::int64_t channels = projects ? script.channels(places_of(y.shape)) : channels_of(x);
  const std::string branch = conv(script, y, channels, centred(y, is_bottleneck ? 1 : 3));
  const std::string shortcut = projects ? conv(script, x, channels, centred(x, 1, stride)) : x.name;
  script.x = script.let(fmt::format("(({}) + ({})){}", branch, shortcut, script.activation()),
                        with(y.shape, 1, channels));
}

/// The end of one bottleneck and the start of the next.
void pointwise_pair(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  const ir::Shape wide = with(x.shape, 1, 128 * dice.between(1, 3));
  if (!script.fits(with(x.shape, 1, wide[1].value() / 4))) return;
  std::string text = conv(script, x, wide[1].value(), centred(x, 1));
  if (dice.chance(50)) text = fmt::format("(({}) + {})", text, script.like(wide));
  const Term middle = script.let(text + script.activation(), wide);
  if (dice.chance(40)) script.output(middle);
  script.x = pointwise(script, middle, dice.size(8, 128));
}

/// Any part of: expand, depthwise, squeeze and excite, project, add.
void inverted_residual(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  Term y = dice.chance(65) ? pointwise(script, x, script.channels(places_of(x.shape))) : x;
  const Sweep sweep =
      dice.chance(20) ? uneven(dice, y, false) : centred(y, odd_window(dice, y), some_stride(dice));
  y = conv_unit(script, y, channels_of(y) * (dice.chance(5) ? 2 : 1), sweep, channels_of(y));
  if (dice.chance(30)) y = excited(script, y);
  if (dice.chance(50) && with(y.shape, 1, x.shape[1]) == x.shape) {
    y = script.let(fmt::format("{} + ({})", x, conv(script, y, channels_of(x), centred(y, 1))), x.shape);
  } else if (dice.chance(60)) {
    y = pointwise(script, y, script.channels(places_of(y.shape)));
  }
  script.x = y;
}

void squeeze_and_excite(Script& script) { script.x = excited(script, script.x); }

void pool(Script& script) { script.x = pooled(script, script.x); }

/// Convolutions side by side, as in Inception and DenseNet.
void branches(Script& script) {
  const Term x = script.x;
  std::vector<Term> parts;
  if (script.dice.chance(50)) parts.push_back(x);
  for (int count = script.dice.between(2, 3); std::ssize(parts) < count;) {
    const int channels = script.channels(places_of(x.shape) * 2);
    parts.push_back(conv_unit(script, x, channels, centred(x, script.dice.one_of({1, 1, 3}))));
  }
  ir::Extent channels;
  for (const Term& part : parts) channels = channels + part.shape[1];
  script.x = script.let(fmt::format("concat([{}], 1)", fmt::join(parts, ", ")), with(x.shape, 1, channels));
}

void enlarge(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  ir::Shape shape = x.shape;
  for (const int axis : space_of(x)) shape[axis] = 2 * shape[axis];
  if (dice.chance(50)) {
    const int window = dice.between(2, axes_of(x) == 3 ? 2 : 4);
    shape[1] = script.channels(places_of(shape));
    if (!script.fits(shape)) return;
    const std::string text =
        fmt::format("{} |> Deconv({}, {}, {}, 2, pad = {}, output_pad = {})", x, script.scope(),
                    shape[1].value(), window, (window - 1) / 2, window % 2);
    script.x = script.let(text + script.activation(), shape);
  } else if (axes_of(x) == 2 && channels_of(x) % 4 == 0 && dice.chance(40)) {
    script.x = script.let(fmt::format("pixel_shuffle({}, 2)", x), with(shape, 1, channels_of(x) / 4));
  } else if (script.fits(shape)) {
    script.x = script.let(fmt::format("resize({}, {}, mode = \"{}\")", x,
                                      ir::to_string(ir::Shape(shape.begin() + 2, shape.end())),
                                      dice.one_of({"nearest", "linear", "linear", "cubic"})),
                          shape);
  }
}

void pool_to_size(Script& script) {
  ir::Shape shape = script.x.shape;
  const int size = script.dice.between(1, 5);
  for (const int axis : space_of(script.x)) shape[axis] = size;
  transform(script, shape, script.dice.one_of({"adaptive_avg_pool({0}, {1})", "adaptive_max_pool({0}, {1})"}),
            size);
}

/// A convolution of a padded tensor, which exporters often write.
void padded_convolution(Script& script) {
  ir::Shape shape = script.x.shape;
  const int before = script.dice.between(0, 2);
  shape.back() = shape.back() + before + 1;
  transform(script, shape, "pad({0}, [{1}, 1], {2})", before,
            script.dice.one_of({"value = 0", "value = 0", "value = 0.5", "\"replicate\""}));
  convolution(script);
}

void shuffle_channels(Script& script) {
  const Term x = script.x;
  const int groups = divisor_of(script.dice, channels_of(x));
  const ir::Shape grouped{x.shape[0], groups, channels_of(x) / groups, -1};
  script.x = script.let(fmt::format("{} |> reshape({}) |> transpose([0, 2, 1, 3]) |> reshape({})", x,
                                    ir::to_string(grouped), ir::to_string(x.shape)),
                        x.shape);
}

void norm(Script& script) {
  Dice& dice = script.dice;
  const Term x = script.x;
  const char* how = dice.one_of({"BatchNorm({0})", "local_response_norm(3, alpha = 0.5)", "PReLU({0}, {2})"});
  // The deviation of a few values may be near 0, which magnifies every error.
  if (ir::volume({x.shape.begin() + 2, x.shape.end()}).bounds().min >= 16 && dice.chance(60))
    how = dice.one_of({"GroupNorm({0}, {1}, eps = 0.01)", "InstanceNorm({0}, eps = 0.01)"});
  const std::string text =
      fmt::format(fmt::runtime(how), script.scope(), divisor_of(dice, channels_of(x)), channels_of(x));
  script.x = script.let(x.name + " |> " + text + script.activation(), x.shape);
}

void classify(Script& script) {
  const Term x = script.x;
  const char* reduction = script.dice.one_of({"mean", "mean", "max"});
  const Term features =
      script.let(fmt::format("{}({}, axes = {})", reduction, x, space_of(x)), {x.shape[0], x.shape[1]});
  const int classes = script.channels(1);
  script.x = script.let(linear(script, features, classes), {x.shape[0], classes});
  script.is_image = false;
}

}  // namespace

std::span<const Block> image_starts() {
  static constexpr std::array<Block, 3> blocks{
      {{40, start_with_features}, {16, start_with_stem}, {3, start_with_patches}}};
  return blocks;
}

std::span<const Block> image_blocks() {
  static constexpr std::array<Block, 14> blocks{{{18, convolution},
                                                 {14, residual},
                                                 {10, pointwise_pair},
                                                 {24, inverted_residual},
                                                 {4, squeeze_and_excite},
                                                 {6, pool},
                                                 {6, branches},
                                                 {6, enlarge},
                                                 {1, pool_to_size},
                                                 {3, padded_convolution},
                                                 {2, shuffle_channels},
                                                 {5, norm},
                                                 {4, classify},
                                                 {3, to_tokens}}};
  return blocks;
}

}  // namespace netrun::testing::random
