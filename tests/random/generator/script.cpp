#include "tests/random/generator/script.h"

#include <algorithm>
#include <cmath>

namespace netrun::testing::random {
namespace {

/// In a smaller output, one value that is near 0 by chance would decide the relative error.
constexpr std::int64_t least_compared = 16;

std::string quantized_layers(const std::string& type, Dice& dice) {
  const std::string zero_point = type == "u8" ? fmt::format(", {}", 128 - dice.between(0, 30)) : "";
  const char* scale = dice.one_of({"1 / 32", "0.037"});
  const char* scales = dice.one_of({"1 / 256", "param(w.scale, shape[:1]) / 256, axis = 0"});
  const std::string layers = R"(layer rounded(x) = dequantize(quantize(x, {0}, {1}{2}), {0}{2})
layer coded(w, shape) = dequantize(quantize(param(w.weight, shape), type = {3}, scale = {4}), {4})
layer affine(x, kernel, bias) = matmul(x, kernel, transpose_b = true) + bias
)";
  return fmt::format(fmt::runtime(layers), scale, type, zero_point, type == "u8" ? "i8" : type, scales);
}

}  // namespace

Script::Script(Dice first, std::int64_t most_elements) : dice(std::move(first)) {
  type_ = dice.one_of({"f32", "f16", "f16", "f16", "bf16"});
  elements_ = dice.size(most_elements / 12, most_elements);
  most_channels_ = static_cast<int>(std::min(2 * std::sqrt(static_cast<double>(elements_)), 520.0));
  has_layers_ = dice.chance(80);
  is_ranged_ = dice.chance(has_layers_ ? 25 : 45);
  choose_precision();
  declarations_ += "weights w = random\n";
}

void Script::choose_precision() {
  enum : std::uint8_t { unstated, floats, by_ranges, by_codes };
  switch (dice.weighted(std::array{60, 22, 9, 9})) {
    case floats:
      declarations_ = fmt::format("precision {}\n", dice.one_of({"f32", "f16", "f16", "bf16", "tf32"}));
      break;
    case by_ranges:
      declarations_ = fmt::format("precision {}\n", dice.one_of({"int8", "fp8"}));
      states_ranges_ = true;
      break;
    case by_codes:
      code_type_ = dice.one_of({"i8", "i8", "u8", "fp8"});
      if (dice.chance(50)) declarations_ = "precision f16\n";
      declarations_ += quantized_layers(code_type_, dice);
      break;
    default:
      break;
  }
}

ir::Extent Script::extent(std::int64_t most) {
  if (!is_ranged_ || !dice.chance(60) || most < 2) return std::max<std::int64_t>(most, 1);
  const int least = dice.size(1, most - 1);
  const std::string name = fmt::format("d{}", ++names_);
  declarations_ += fmt::format("dim {} in {}..{} @tune({})\n", name, least, most, dice.between(least, most));
  return ir::Symbol::dimension(name, {least, most});
}

int Script::channels(const ir::Extent& places) {
  const std::int64_t most = std::clamp<std::int64_t>(2 * elements_ / places.bounds().max, 8, most_channels_);
  const int unit = dice.one_of({1, 1, 8, 8, 64});
  const int count = dice.size(std::max<std::int64_t>(most / 12, 2), most);
  return unit > most ? count : (count + unit - 1) / unit * unit;
}

std::string Script::format_for(const ir::Shape& shape, int percent) {
  if (shape.size() < 3 || !dice.chance(percent)) return "";
  if (shape.size() == 4 && dice.chance(50)) return " @format(hwc8)";
  if (shape.size() > 3 && dice.chance(shape.size() == 4 ? 15 : 70))
    return fmt::format(" @format({})", dice.one_of({"dhwc8", "dhwc", "cdhw32"}));
  return fmt::format(" @format({})", dice.one_of({"hwc", "hwc8", "hwc16", "chw2", "chw4", "chw16", "chw32",
                                                  "dla_linear", "linear, hwc8", "chw4, hwc"}));
}

Term Script::input(const ir::Shape& shape) {
  const std::string name = fresh_name();
  declarations_ += fmt::format("input {}: {}{}{}{}\n", name, type_, ir::to_string(shape),
                               format_for(shape, is_image ? 65 : 10), states_ranges_ ? " @range(-6, 6)" : "");
  return terms_.emplace_back(Term{name, shape});
}

std::string Script::exact_input(const std::string& type, const ir::Shape& shape) {
  std::string name = fresh_name();
  declarations_ += fmt::format("input {}: {}{}{}\n", name, type, ir::to_string(shape), format_for(shape, 15));
  return name;
}

std::string Script::scope() { return fmt::format("w.p{}", ++names_); }

std::string Script::fresh_name() { return fmt::format("t{}", ++names_); }

void Script::add_line(const std::string& line) { statements_ += line + "\n"; }

Term Script::let(const std::string& expression, ir::Shape shape) {
  const std::string name = fresh_name();
  std::string attributes = states_ranges_ ? " @range(-6, 6)" : "";
  if (dice.chance(2)) attributes += fmt::format(" @precision({})", dice.one_of({"f32", "f16"}));
  add_line(fmt::format("{} = {}{}", name, expression, attributes));
  Term term = terms_.emplace_back(Term{name, std::move(shape), expression.ends_with("rounded")});
  // A second reader in the middle of a block rules out some fusions, and gives others a second result.
  if (dice.chance(4)) output(term);
  return term;
}

void Script::output(const Term& term) {
  const auto is_large = [](const Term& one) { return ir::volume(one.shape).bounds().min >= least_compared; };
  const std::string name = fresh_name();
  if (!is_large(term)) {
    const Term beside = input({least_compared});
    return add_line(fmt::format("output {} = concat([reshape({}, [-1]), {}])", name, term, beside));
  }
  const std::string type = dice.chance(15) ? fmt::format(": {}", dice.one_of({"f32", "f16", "bf16"})) : "";
  add_line(fmt::format("output {}{} = {}{}", name, type, term, format_for(term.shape, is_image ? 65 : 10)));
}

Term Script::like(const ir::Shape& shape) {
  std::vector<Term> alike;
  std::ranges::copy_if(terms_, std::back_inserter(alike),
                       [&](const Term& term) { return term.shape == shape && term.name != x.name; });
  return alike.empty() || dice.chance(20) ? input(shape) : alike[dice.between(0, std::ssize(alike) - 1)];
}

std::string Script::activation() {
  std::string text;
  if (dice.chance(75)) {
    text = dice.chance(25) ? dice.one_of({"sigmoid", "tanh", "hard_swish", "hard_sigmoid", "leaky_relu(0.2)",
                                          "elu", "mish", "softplus", "softsign", "abs", "sin", "clip(-1, 2)",
                                          "gelu(approximate = \"tanh\")"})
                           : dice.one_of({"relu", "relu", "relu6", "silu", "gelu"});
    text = " |> " + text;
  }
  return is_quantized() && dice.chance(75) ? text + " |> rounded" : text;
}

std::string Script::product(const Term& term, const std::vector<std::int64_t>& kernel,
                            const std::string& plain, const std::string& sizes, const std::string& on_codes,
                            const std::string& options) {
  const std::string w = scope();
  if (!is_quantized() || dice.chance(10))
    return fmt::format("{} |> {}({}, {}{})", term, plain, w, sizes, options);
  return fmt::format("{0}{1} |> {2}(coded({3}, {4}), param({3}.bias, [{5}]){6})", term,
                     term.is_rounded ? "" : " |> rounded", on_codes, w, kernel, kernel.front(), options);
}

std::string Script::finish() {
  output(x);
  return declarations_ + statements_;
}

ir::Shape with(ir::Shape shape, int axis, const ir::Extent& extent) {
  shape.at(axis < 0 ? axis + shape.size() : axis) = extent;
  return shape;
}

}  // namespace netrun::testing::random
