#include "tests/cuda/scripts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <vector>

namespace netrun::testing {
namespace {

const std::string random_weights = "weights w = random\n";

}  // namespace

std::string Dice::list(int count, int low, int high) {
  std::vector<int> values(count);
  for (int& value : values) value = (*this)(low, high);
  return fmt::format("{}", fmt::join(values, ", "));
}

std::string convolutions_script(int axes, const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  const std::string format = axes == 1 ? "" : axes == 2 ? "@format(hwc8)" : "@format(dhwc8)";
  std::string script = random_weights;
  for (int i = 0; i < 4; ++i) {
    script += fmt::format("input x{}: {}[{}, {}, {}]\n", i, type, dice(1, 3), dice(9, 200),
                          dice.list(axes, 7, 60 / axes));
    // The last has columns that are no whole runs, and a linear result.
    const bool is_ragged = i == 3;
    script += fmt::format(
        "output y{0} = x{0} |> Conv(w.conv[{0}], {1}, [{2}], stride = [{3}], dilation = [{4}], pre_pad = "
        "[{5}], "
        "post_pad = [{6}]) |> relu {7}\n",
        i, 8 * dice(1, 18) - (is_ragged ? 3 : 0), dice.list(axes, 1, 3), dice.list(axes, 1, 3),
        dice.list(axes, 1, 2), dice.list(axes, 0, 3), dice.list(axes, 0, 2), is_ragged ? "" : format);
  }
  return script;
}

std::string groups_script(const std::string& precision, std::uint32_t seed) {
  Dice dice(seed);
  std::string script = random_weights + fmt::format("precision {}\n", precision);
  const std::vector<std::array<int, 3>> groupings{
      {40, 4, 4}, {2, 72, 128}, {dice(3, 9), dice(2, 30), dice(9, 50)}};
  for (int i = 0; const auto [groups, channels, columns] : groupings) {
    script += fmt::format(R"(input x{0}: f32[{1}, {2}, {3}]
output y{0} = x{0} |> relu |> Conv(w.conv[{0}], {4}, 3, {5}, pad = 1, groups = {6}) |> relu
)",
                          i, dice(3, 5), groups * channels, dice.list(2, 21, 33), groups * columns, 1 + i % 2,
                          groups);
    ++i;
  }
  return script + "output up = x1 |> Deconv(w.up, 24, [3, 4], 2, pad = 1)\n";
}

std::string sliding_script(std::uint32_t seed) {
  Dice dice(seed);
  return random_weights + fmt::format(R"(input line: f16[3, {}, {}]
input image: f16[3, {}, {}] @format(hwc8)
input clip: f16[2, {}, {}] @format(dhwc8)
input banner: f16[2, 40, 7, 403] @format(hwc8)
input film: f16[1, 72, 5, 19, 21] @format(dhwc8)
output y1 = Conv(line, w.a, 40, 5, pre_pad = [0], post_pad = [0])
output y2 = Conv(image, w.b, 136, [3, 4], dilation = [2, 1], pre_pad = [1, 4], post_pad = [3, 0]) @format(hwc8)
output y3 = Conv(clip, w.c, 64, [2, 3, 3], pad = 1) @format(dhwc8)
output y4 = Conv(banner, w.d, 32, 3, [2, 1], pad = 1) @format(hwc8)
output y5 = Conv(film, w.e, 40, 3, pad = 1) @format(dhwc8)
)",
                                      dice(65, 200), dice(50, 300), dice(260, 330), dice.list(2, 9, 30),
                                      dice(9, 100), dice.list(3, 4, 10));
}

std::string shortcuts_script(std::uint32_t seed) {
  Dice dice(seed);
  std::string script = random_weights;
  for (int i = 0; i < 3; ++i) {
    const int batch = dice(1, 3);
    const int side = dice(3, 15);
    const int stride = 1 + i % 2;
    script += fmt::format(R"(input wide{0}: f16[{1}, {2}, {3}, {3}] @format(hwc8)
input narrow{0}: f16[{1}, {4}, {5}, {5}] @format(hwc8)
output y{0} = relu(Conv(wide{0}, w.a[{0}], {6}, 1, {7}) + Conv(narrow{0}, w.b[{0}], {6}, {8}, pad = {8} // 2)) @format(hwc8)
)",
                          i, batch, dice(9, 300), side * stride, dice(9, 100), side, 8 * dice(1, 20), stride,
                          i == 0 ? 1 : 3);
  }
  return script;
}

std::string stems_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return random_weights + fmt::format(R"(input image: {0}[2, 3, {1}]
input photo: u8[1, {2}, 3]
input planes: {0}[3, 7, {3}] @format(hwc8)
output pooled = image |> Conv(w.a, 64, 7, 2, pad = 3) |> relu |> max_pool(3, stride = 2, pad = 1) @format(hwc8)
scaled = (cast(transpose(photo, [0, 3, 1, 2]), {0}) - 128) / 64
output shifted = scaled |> Conv(w.b, 24, [5, 3], 2, pre_pad = [1, 2], post_pad = [0, 1])
  |> max_pool([2, 3], stride = [2, 1], pad = 1, pad_mode = explicit_round_up)
output halved = image |> Conv(w.d, 40, [3, 5], [1, 2], pad = 1) |> max_pool([2, 3], stride = 2, pad_mode = explicit_round_up)
output narrow = scaled |> Conv(w.e, 32, 3) |> relu |> max_pool([3, 2], stride = 2)
output plain = planes |> Conv(w.c, 37, 3, pad = 1, dilation = [2, 1]) |> sigmoid
)",
                                      type, dice.list(2, 20, 90), dice.list(2, 20, 90), dice.list(2, 5, 40));
}

std::string matmuls_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return random_weights + fmt::format(R"(input x: {0}[{1}, {2}, {3}]
input skip: {0}[{1}, {2}, {4}]
input gate: {0}[{1}, 1, {4}]
input row: {0}[1, {5}]
output residual = gelu(Linear(x, w.a, {4})) * gate + skip
output wide: f32 = matmul(row, param(w.b.weight, [{5}, 1001]))
)",
                                      type, dice(2, 3), dice(20, 90), dice(60, 700), 8 * dice(5, 30),
                                      dice(500, 1100));
}

std::string pairs_script() {
  return random_weights + R"(input x: f16[10, 72, 83, 79] @format(hwc8)
input wide: f16[10, 40, 165, 158] @format(hwc8)
input rows: bf16[35003, 50]
input skip: bf16[35003, 384]
output middle = relu(Conv(x, w.a, 256, 1) + Conv(wide, w.b, 256, 1, 2)) @format(hwc8)
output narrow = middle |> Conv(w.c, 56, 1) |> relu @format(hwc8)
output ragged = Linear(relu(Linear(rows, w.d, 384) + skip), w.e, 101)
)";
}

std::string large_script() {
  return random_weights + R"(input x: f16[7, 72, 91, 83] @format(hwc8)
input rows: f16[40001, 136]
input skip: f16[40001, 264]
output windows = x |> Conv(w.a, 56, 3, pad = 1) |> relu @format(hwc8)
output residual = relu(Linear(rows, w.b, 264) + skip)
)";
}

std::string paired_script() {
  return random_weights + R"(input rows: f16[8300, 456]
input x: f16[5, 136, 47, 43] @format(hwc8)
output plain = Linear(rows, w.a, 760) |> gelu
output windows = x |> Conv(w.b, 136, 3, pad = 1) |> relu @format(hwc8)
)";
}

namespace {

std::string quantized_layers(const std::string& type) {
  return random_weights + fmt::format(R"(const byte = {}
layer real(q) = dequantize(q, 1 / 32)
layer stored(x) = quantize(x, 1 / 32, byte)
layer rounded(w, shape) = dequantize(quantize(param(w.weight, shape), 1 / 512, byte), 1 / 512)
layer QConv(q: [_, c, *_], w, n, window, stride = 1) =
  conv(real(q), rounded(w, [n, c, window, window]), param(w.bias, [n]), stride, pad = window // 2)
layer QLinear(q: [_, k], w, n) = matmul(real(q), rounded(w, [k, n])) + param(w.bias, [n])
)",
                                      type);
}

}  // namespace

std::string bytes_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return quantized_layers(type) + fmt::format(R"(input image: f16[2, 3, {}]
input rows: f32[{}, {}]
pooled = image |> Conv(w.stem, 56, 7, 2, pad = 3) |> relu |> max_pool(3, stride = 2, pad = 1) |> stored
wide = QConv(pooled, w.a, 200, 3) |> relu |> stored
narrow = QConv(wide, w.b, {}, 3, 2) |> relu |> stored
joined = relu(QConv(narrow, w.c, 136, 1) + QConv(wide, w.d, 136, 1, 2)) |> stored
output residual = relu(QConv(joined, w.e, 136, 3) + real(joined)) |> stored
output long: f16 = QLinear(stored(rows), w.f, 203) |> gelu
)",
                                              dice.list(2, 40, 90), dice(100, 300), dice(2100, 2500),
                                              dice(9, 90));
}

std::string byte_pairs_script(const std::string& type) {
  return quantized_layers(type) + R"(input rows: f32[35003, 50]
input skip: f32[35003, 256]
output middle = relu(QLinear(stored(rows), w.a, 256) + real(stored(skip))) |> stored
output narrow = QLinear(middle, w.b, 56) |> relu |> stored
)";
}

std::string depthwise_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  std::string script = random_weights + R"(
layer Filter(x: [_, c, *_], w, window, stride = 1) = Conv(x, w, c, window, stride, pad = window // 2, groups = c)
layer Expand(x, w, channels) = x |> Conv(w, channels, 1) |> sigmoid
output residual = a + (a |> Expand(w.a0, 136) |> Filter(w.a1, 3) |> relu6 |> Conv(w.a2, 24, 1)) @format(hwc8)
output ragged = b |> Expand(w.b0, 53) |> Filter(w.b1, 5, 2) |> sigmoid |> Conv(w.b2, 37, 1) @format(hwc8)
output separable = c |> Filter(w.c1, 3, 2) |> silu |> Conv(w.c2, 44, 1) |> relu @format(hwc8)
output wide = d |> Expand(w.d0, 200) |> Filter(w.d1, 5) |> silu @format(hwc8)
output wide_mean = mean(wide, axes = [2, 3], keep = true)
output only_mean: f32 = e |> Filter(w.e1, 7) |> relu |> mean(axes = [2, 3])
output uneven = f * Conv(f, w.f1, 75, [2, 3], pre_pad = [1, 1], post_pad = [0, 3], dilation = [1, 2], groups = 75) @format(hwc8)
output deep = h |> Expand(w.h0, 420) |> Filter(w.h1, 3) |> relu |> Conv(w.h2, 72, 1) @format(hwc8)
output signal = g |> Conv(w.g, 19, 3) |> relu |> Expand(w.g0, 40) |> Filter(w.g1, 9)
)";
  std::string inputs;
  for (char name = 'a';
       const int channels : {24, dice(9, 50), 8 * dice(9, 14), dice(9, 90), dice(30, 99), 75}) {
    inputs += fmt::format("input {}: {}[{}, {}, {}] @format(hwc8)\n", name++, type, dice(2, 3), channels,
                          dice.list(2, 5, 45));
  }
  return inputs +
         fmt::format("input g: {0}[2, 19, {1}]\ninput h: {0}[1, 70, 5, 9] @format(hwc8)\n", type,
                     dice(50, 200)) +
         script;
}

std::string gates_script(const std::string& type, std::uint32_t seed) {
  Dice dice(seed);
  return random_weights + fmt::format(R"(input x: {0}[3, {1}, {2}] @format(hwc8)
input gate: {0}[3, {1}, 1, 1] @format(hwc8)
input skip: {0}[3, 40, {2}] @format(hwc8)
input odd: {0}[2, 45, {3}] @format(hwc8)
input means: {0}[{4}, {5}, 1, 1] @format(hwc8)
input row: {0}[1, {6}]
output gated = skip + Conv(x * gate, w.a, 40, 1) @format(hwc8)
output activated = odd |> sigmoid |> Conv(w.b, 131, 1) |> relu @format(hwc8)
output excited = means |> Conv(w.c, 10, 1) |> silu |> Conv(w.d, {5}, 1) |> sigmoid @format(hwc8)
output logits: f32 = row |> Linear(w.e, 36) |> relu |> Linear(w.f, 333)
)",
                                      type, 8 * dice(9, 60), dice.list(2, 5, 45), dice.list(2, 3, 20),
                                      dice(17, 40), dice(70, 300), 8 * dice(30, 140));
}

}  // namespace netrun::testing
