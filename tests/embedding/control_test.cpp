#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

constexpr const char* cache_script = R"(dim n in 1..4
input cache: f32[4]
input at: i64[n]
input item: f32[]
updated = put(cache, at, item)
output stored = updated @alias(cache)
output seen = updated * 1
)";

Context context_for(const std::string& script, const Device& device) {
  return Network::from_string(script).build(untuned(device)).create_context();
}

Tensor scalar(const Tensor& one) { return one.reshaped({}); }

Tensors write(const std::vector<std::int64_t>& at, float item) {
  return {{"at", integers(at)}, {"item", scalar(floats({item}))}};
}

DEVICE_TEST(keeps_cache, "a context keeps an aliased input from run to run, whatever the other shapes are") {
  const Engine engine = Network::from_string(cache_script).build(untuned(Device::open(device_name)));
  Context context = engine.create_context();
  CHECK_FALSE(context.run(write({1}, 5)).contains("stored"));
  CHECK(same_bits(context.run(write({0, 3}, 6)).at("seen"), floats({6, 5, 0, 6})));
  CHECK(same_bits(engine.create_context().run(write({2}, 7)).at("seen"), floats({0, 0, 7, 0})));

  Tensors inputs = write({2}, 8);
  inputs["cache"] = floats({1, 2, 3, 4});
  CHECK(same_bits(context.run(inputs).at("stored"), floats({1, 2, 8, 4})));
  CHECK(same_bits(context.run(write({0}, 9)).at("seen"), floats({9, 2, 8, 4})));
}

DEVICE_TEST(updates_host_buffer, "an aliased output updates the host's buffer in place") {
  const Device device = Device::open(device_name);
  const Engine engine = Network::from_string(cache_script).build(untuned(device));
  Host host(device);
  Context context = engine.create_context();
  TensorViews inputs = host.upload(write({1}, 5));
  inputs["cache"] = host.upload(floats({1, 2, 3, 4}));
  TensorViews outputs = host.outputs_for(context, inputs);
  CHECK_ERROR(context.prepare(inputs, outputs), "must be that of the input that it updates");
  outputs["stored"] = inputs["cache"];
  context.prepare(inputs, outputs);
  context.enqueue(host.stream());
  CHECK(same_bits(host.read(inputs["cache"]), floats({1, 5, 3, 4})));
  CHECK(engine.inspect().arena_bytes == 0);
}

TEST_CASE("an input that is updated in place shares its buffer with no other") {
  Context context = context_for(R"(input cache: f32[4]
input other: f32[4]
updated = put(cache, 0, 7)
output stored = updated @alias(cache)
output change = updated - other
)",
                                Device::open("cpu"));
  const Tensor cache = floats({1, 2, 3, 4});
  const Tensor change = floats({0, 0, 0, 0});
  CHECK_ERROR(context.prepare({{"cache", view_of(cache)}, {"other", view_of(cache)}},
                              {{"stored", view_of(cache)}, {"change", view_of(change)}}),
              "overlaps that of 'other'");
}

DEVICE_TEST(reads_old_values,
            "steps see the old value of an aliased input, in whatever order they are written") {
  Context context = context_for(R"(input a: f32[2]
input b: f32[2]
input c: f32[2]
output new_a = b @alias(a)
output new_b = put(a, 0, 7) @alias(b)
output new_c = put(c, 1, 9) @alias(c)
output old_c = c + 1
)",
                                Device::open(device_name));
  const Tensors outputs = context.run({{"a", floats({1, 2})}, {"b", floats({3, 4})}, {"c", floats({5, 6})}});
  CHECK(same_bits(outputs.at("new_a"), floats({3, 4})));
  CHECK(same_bits(outputs.at("new_b"), floats({7, 2})));
  CHECK(same_bits(outputs.at("new_c"), floats({5, 9})));
  CHECK(same_bits(outputs.at("old_c"), floats({6, 7})));
}

DEVICE_TEST(measures_outputs, "an output's extent follows the data, run after run and after a fault") {
  const Device device = Device::open(device_name);
  Host host(device);
  Context context = context_for("input x: f32[4]\ninput n: i64[]\noutput y = 2 * x[:n]\n", device);
  const TensorViews inputs = host.upload(Tensors{{"x", floats({1, 2, 3, 4})}, {"n", scalar(integers({0}))}});
  const TensorViews outputs = host.outputs_for(context, inputs);
  CHECK(outputs.at("y").shape == std::vector<std::int64_t>{4});
  context.prepare(inputs, outputs);
  CHECK_ERROR(context.output_shape("y"), "no run has found it yet");
  for (const std::int64_t count : {2, 0, -1, 9, 3, 2}) {
    host.write(inputs.at("n"), integers({count}));
    host.write(outputs.at("y"), floats({0, 0, 0, 0}));
    context.enqueue(host.stream());
    if (count < 0) {
      CHECK_ERROR(context.check(), "outside its range");
      continue;
    }
    std::vector<float> expected{2, 4, 6, 8};
    expected.resize(std::min<std::int64_t>(count, 4));
    CHECK(context.output_shape("y") == std::vector<std::int64_t>{std::ssize(expected)});
    expected.resize(4);
    CHECK(same_bits(host.read(outputs.at("y")), floats(expected)));
  }
}

DEVICE_TEST(repeats_loops, "a loop runs afresh for each input") {
  Context context = context_for(R"(input n: i64[]
seen = []
for i in range(200) while n != 1 {
  seen += [n]
  n = n // 2 if n % 2 == 0 else 3 * n + 1
}
output path = stack(seen)
)",
                                Device::open(device_name));
  const auto path = [&](std::int64_t n) { return context.run({{"n", scalar(integers({n}))}}).at("path"); };
  CHECK(path(27).size() == 111);
  CHECK(same_bits(path(5), integers({5, 16, 8, 4, 2})));
  CHECK(path(1).size() == 0);
  CHECK(same_bits(path(4), integers({4, 2})));
}

}  // namespace
}  // namespace netrun::testing
