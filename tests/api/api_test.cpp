#include <doctest/doctest.h>
#include <netrun/netrun.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>

#include "tests/scratch.h"

namespace netrun {
namespace {

using testing::Scratch;
using Numbers = std::vector<double>;

constexpr const char* affine = R"(dim n in 1..8 @tune(1, 4)
input image: f16[n, 2]
output logits: f32 = 2 * image + 1
)";

template <class Element>
Tensor tensor_of(Type type, std::vector<std::int64_t> shape, const std::vector<Element>& elements) {
  Tensor tensor(type, std::move(shape));
  std::copy(elements.begin(), elements.end(), tensor.elements<Element>().begin());
  return tensor;
}

Tensor rows(const Numbers& numbers) {
  return tensor_of(Type::f64, {static_cast<std::int64_t>(numbers.size() / 2), 2}, numbers).to(Type::f32);
}

Numbers numbers_in(const Tensor& tensor) {
  const Tensor wide = tensor.to(Type::f64);
  return {wide.elements<double>().begin(), wide.elements<double>().end()};
}

Engine on_cpu(const std::string& script, const Dims& dims = {}) {
  return Network::from_string(script).build({.device = Device::open("cpu"), .dims = dims, .tune_seconds = 0});
}

TEST_CASE("a script file runs from an input file to an output file") {
  const Scratch scratch;
  save_tensor(scratch / "cat.npy", rows({1, 2}));

  const Network network = Network::from_file(scratch.write("model.net", affine));
  const Engine engine = network.build();
  Context context = engine.create_context();
  const Tensors results = context.run({{"image", load_tensor(scratch / "cat.npy")}});
  save_tensor(scratch / "logits.npy", results.at("logits"));

  CHECK(numbers_in(load_tensor(scratch / "logits.npy")) == Numbers{3, 5});
}

TEST_CASE("an ONNX model runs at any size, and so does its imported script") {
  // y = Relu(x) for float[n, 2], in protobuf's wire format.
  using namespace std::string_view_literals;
  const Scratch scratch;
  const auto model = scratch.write(
      "relu.onnx",
      "\10\11\72\64\12\16\12\1x\22\1y\42\4Relu\72\0\22\1gZ\24\12\1x\22\17\12\15\10\1\22\11\12\3\22\1n\12\2\10\2b\11\12\1y\22\4\12\2\10\1B\4\12\0\20\22"sv);
  REQUIRE(import_onnx(model, scratch / "relu.net") == std::vector{scratch / "relu.net"});
  for (const auto& file : {model, scratch / "relu.net"}) {
    Context context =
        Network::from_file(file).build({.device = Device::open("cpu"), .tune_seconds = 0}).create_context();
    CHECK(numbers_in(context.run({{"x", rows({-1, 2, 3, -4})}}).at("y")) == Numbers{0, 2, 3, 0});
  }
}

TEST_CASE("an engine plans its profiles, and other shapes when they come") {
  const Engine engine = on_cpu(affine);
  CHECK(engine.shapes() == std::vector<Dims>{{{"n", 1}}, {{"n", 4}}});
  Context context = engine.create_context();
  const Tensors first = context.run({{"image", rows({1, 2, 3, 4})}});
  CHECK(numbers_in(context.run({{"image", rows({0, 0, 0, 0})}}).at("logits")) == Numbers{1, 1, 1, 1});
  CHECK(numbers_in(context.run({{"image", rows({5, 6})}}).at("logits")) == Numbers{11, 13});
  CHECK(numbers_in(first.at("logits")) == Numbers{3, 5, 7, 9});
  CHECK(engine.shapes().size() == 2);
  CHECK(on_cpu(affine, {{"n", 3}}).shapes() == std::vector<Dims>{{{"n", 3}}});
}

TEST_CASE("a saved engine runs, and its context outlives it") {
  const Scratch scratch;
  on_cpu(affine).save(scratch / "model.engine");
  Context context = Engine::load(scratch / "model.engine", {.device = Device::open("cpu")}).create_context();
  CHECK(numbers_in(context.run({{"image", rows({1, 2})}}).at("logits")) == Numbers{3, 5});
}

/// In place, as `cp` and `numpy.save` do.
void write_over(const std::filesystem::path& path) {
  const auto written = std::filesystem::last_write_time(path);
  const std::string zeros(std::filesystem::file_size(path), '\0');
  std::ofstream(path, std::ios::binary) << zeros;
  // The file system's clock may not have ticked yet.
  std::filesystem::last_write_time(path, written + std::chrono::seconds(1));
}

constexpr const char* weighted = R"(weights w = "w.safetensors"
dim n in 1..8
input image: f32[n, 2]
output logits = image * param(w.gain, [1, 2])
)";

TEST_CASE("what has been loaded outlives the contents of its file") {
  const Scratch scratch;
  for (const char* name : {"x.npy", "w.safetensors"}) save_tensor(scratch / name, rows({2, 3}), "gain");
  const BuildOptions options{.device = Device::open("cpu"), .tune_seconds = 0};
  Network::from_file(scratch.write("a.net", weighted)).build(options).save(scratch / "a.engine");

  const Tensor array = load_tensor(scratch / "x.npy");
  const Tensor picked = load_tensor(scratch / "w.safetensors");
  const Tensors checkpoint = load_checkpoint(scratch / "w.safetensors");
  const Engine engine = Engine::load(scratch / "a.engine", options);
  const Network stored = Network::from_file(scratch / "a.engine");
  for (const char* name : {"x.npy", "w.safetensors", "a.engine"}) write_over(scratch / name);

  for (const Tensor& tensor : {array, picked, checkpoint.at("gain"), engine.weights().at("gain")})
    CHECK(numbers_in(tensor) == Numbers{2, 3});
  for (const Engine& loaded : {engine, stored.build(options)})
    CHECK(numbers_in(loaded.create_context().run({{"image", rows({5, 7})}}).at("logits")) == Numbers{10, 21});
}

TEST_CASE("a network is not built from weights that have been written over") {
  const Scratch scratch;
  const BuildOptions options{.device = Device::open("cpu"), .tune_seconds = 0};
  save_tensor(scratch / "w.safetensors", rows({2, 3}), "gain");
  const Network first = Network::from_file(scratch.write("a.net", weighted));
  save_tensor(scratch / "w.safetensors", rows({4, 5}), "gain");
  const Network second = Network::from_file(scratch / "a.net");
  write_over(scratch / "a.net");
  CHECK(numbers_in(second.build(options).weights().at("gain")) == Numbers{4, 5});

  write_over(scratch / "w.safetensors");
  CHECK(numbers_in(first.build(options).weights().at("gain")) == Numbers{2, 3});
  CHECK_ERROR(second.build(options), "w.safetensors' has been written over");
  CHECK_ERROR(second.with_ranges({}).build(options), "has been written over");
}

TEST_CASE("an engine replaces another, but no network or weights") {
  const Scratch scratch;
  const Engine engine = on_cpu(affine, {{"n", 1}});
  for (const char* name :
       {"a.net", "a.onnx", "a.safetensors", "a.safetensors.index.json", "a.npz", "a.wts"}) {
    CHECK_ERROR(engine.save(scratch.write(name, "kept")), "would replace");
    CHECK(std::filesystem::file_size(scratch / name) == 4);
  }
  engine.save(scratch.write("a.engine", "old"));
  CHECK(std::filesystem::file_size(scratch / "a.engine") > 3);
}

TEST_CASE("threads share an engine") {
  const Engine engine = on_cpu(affine);
  const auto work = [&](int count) {
    return numbers_in(engine.create_context().run({{"image", rows(Numbers(2 * count, count))}}).at("logits"));
  };
  std::vector<std::future<Numbers>> results;
  for (int count = 1; count <= 6; ++count) results.push_back(std::async(std::launch::async, work, count));
  for (int count = 1; count <= 6; ++count) {
    CHECK(results[count - 1].get() == Numbers(2 * count, 2 * count + 1));
  }
}

TEST_CASE("wrong inputs are errors, after which the context still works") {
  Context context = on_cpu(affine).create_context();
  CHECK_ERROR(context.save_outputs({}), "no outputs to save");
  CHECK_ERROR(context.run({}), ":2:");
  CHECK_ERROR(context.run({{"imgae", rows({1, 2})}}), "no input named 'imgae'; it has 'image'");
  CHECK_ERROR(context.run({{"image", Tensor(Type::f16, {1, 3})}}), ":2:");
  CHECK_THROWS_AS(context.run({{"image", Tensor(Type::f16, {9, 2})}}), Error);
  CHECK(numbers_in(context.run({{"image", rows({1, 2})}}).at("logits")) == Numbers{3, 5});
}

/// What an input of `type` holds once it is given one element.
template <class Element>
double converted(const std::string& type, Type given, Element element) {
  Context context = on_cpu("input x: " + type + "[1]\noutput y = x").create_context();
  return numbers_in(context.run({{"x", tensor_of<Element>(given, {1}, {element})}}).at("y")).front();
}

TEST_CASE("floats may round, but not overflow or become integers") {
  CHECK(converted("f16", Type::f64, 2049.0) == 2048);
  CHECK(converted("f16", Type::f64, 1e-30) == 0);
  CHECK(converted("f16", Type::f32, -INFINITY) == -INFINITY);
  CHECK(std::isnan(converted("f16", Type::f32, NAN)));
  CHECK_ERROR(converted("f16", Type::f64, 65520.0), "element 0 is 65520, which f16 cannot hold");
  CHECK_ERROR(converted("f32", Type::f64, -1e39), "f32 cannot hold");
  CHECK_ERROR(converted("fp8", Type::f64, 500.0), "fp8 cannot hold");
  CHECK_ERROR(converted("i32", Type::f64, 1.0), "floats never become integers");
}

TEST_CASE("integers are kept exactly") {
  using Limits = std::numeric_limits<std::int64_t>;
  CHECK(converted<std::int64_t>("i8", Type::i64, -128) == -128);
  CHECK(converted<std::int64_t>("bool", Type::i64, 1) == 1);
  CHECK(converted<std::uint8_t>("f16", Type::u8, 255) == 255);
  CHECK_ERROR(converted<std::int64_t>("i8", Type::i64, 128), "i8 cannot hold");
  CHECK_ERROR(converted<std::int64_t>("u64", Type::i64, -1), "u64 cannot hold");
  CHECK_ERROR(converted<std::int64_t>("bool", Type::i64, 2), "bool cannot hold");
  CHECK_ERROR(converted<std::int64_t>("f16", Type::i64, 2049), "f16 cannot hold");
  CHECK_ERROR(converted<std::int64_t>("f64", Type::i64, Limits::min() + 1), "f64 cannot hold");
}

TEST_CASE("devices are named exactly") {
  for (const char* name : {"cpu", "cuda", "cuda:12"}) CHECK(Device::is_name(name));
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda0"}) {
    CHECK_ERROR(Device::open(name), name);
  }
  CHECK_THROWS_AS(Device::open("cuda:999").name(), Error);
}

}  // namespace
}  // namespace netrun
