#include "ir/serialization.h"

#include <netrun/error.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <limits>

#include "ir/passes/passes.h"
#include "ir/printer.h"
#include "tests/ir/builder.h"

namespace netrun::ir::test {
namespace {

Graph reloaded(const Graph& graph) {
  const SerializedGraph stored = serialize(graph);
  return deserialize(stored.bytes, stored.constants);
}

/// Uses every field that is stored.
Graph full_graph() {
  const Symbol n = Symbol::dimension("n", {1, 8});
  Builder b;
  const ValueId x = b.input(Type::f32, {minimum(floor_div(n, 2), 3) + 1, 3});
  const ValueId y = b.map(b.matmul(x, b.constant({3, 2}), false), [](const Expr& value) {
    return binary(Op::minimum, add(value, literal(-0.0, Type::f32)),
                  literal(std::numeric_limits<double>::infinity(), Type::f32));
  });
  Graph graph = b.finish({y});
  Location inner = graph.nodes[1].locations[0];
  inner.layer = "Block";
  inner.caller = std::make_shared<const Location>(graph.nodes[2].locations[0]);
  graph.dimensions = {{n, {1, 4}, inner}};
  graph.checks = {{less(n, 7), "not UTF-8: \xff", inner}};
  graph.values[y].layout = {.order = {1, 0}, .vector_axis = 0, .lanes = 2, .row_axis = 1, .row_multiple = 4};
  graph.values[y].name = "result";
  graph.outputs[0].formats = {Format::chw2, Format::linear};
  graph.outputs[0].labels = {"cat", "dog"};
  Node& node = graph.nodes[1];
  node.name = "product";
  node.metadata = {"one", "two"};
  node.allows_tf32 = true;
  std::get<Call>(node.operation)
      .attributes.insert(
          {{"size", Extent(n)}, {"sizes", Shape{n, 2}}, {"eps", 2.0}, {"mode", std::string("fast")}});
  return graph;
}

TEST_CASE("random graphs come back the same, and store the same bytes again") {
  for (int seed = 0; seed < 40; ++seed) {
    Graph graph = random_graph(seed, Type::f16);
    if (seed % 2 == 1) graph = optimize(graph, keep_all);
    const Graph loaded = reloaded(graph);
    CAPTURE(seed);
    REQUIRE(fingerprint(loaded) == fingerprint(graph));
    REQUIRE(largest_error(graph, loaded) == 0);
    REQUIRE(serialize(loaded).bytes == serialize(graph).bytes);
  }
}

TEST_CASE("everything around the operations comes back too") {
  const Graph graph = full_graph();
  const Graph loaded = reloaded(graph);
  CHECK(serialize(full_graph()).bytes == serialize(graph).bytes);
  CHECK(to_string(loaded) == to_string(graph));
  CHECK(loaded.outputs[0].formats == graph.outputs[0].formats);
  CHECK(loaded.outputs[0].labels == graph.outputs[0].labels);
  CHECK(loaded.nodes[1].metadata == graph.nodes[1].metadata);
  CHECK(to_string(diagnose(loaded.checks[0].location, "here")) ==
        to_string(diagnose(graph.checks[0].location, "here")));
  CHECK(loaded.nodes[1].locations[0].source == loaded.nodes[2].locations[0].source);
}

// Users' engines hold such bytes, so this file is never made again.
TEST_CASE("a graph stored in the first format still opens") {
  std::ifstream file(NETRUN_SOURCE_DIR "/tests/ir/format_1.cbor", std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const Graph graph = full_graph();
  const Graph loaded = deserialize(std::as_bytes(std::span(bytes)), serialize(graph).constants);
  CHECK(to_string(loaded) == to_string(graph));
  CHECK(fingerprint(loaded) == fingerprint(graph));
}

TEST_CASE("equal constants are stored once, and not copied") {
  Builder b;
  const Tensor first = Random(1).tensor(Type::f32, {100});
  const Tensor different = Random(1).tensor(Type::f32, {100});
  different.elements<float>()[99] += 1;
  const Graph graph =
      b.finish({b.graph.add_constant(first), b.graph.add_constant(Random(1).tensor(Type::f32, {100})),
                b.graph.add_constant(different), b.graph.add_constant(Tensor(Type::f32, {0}))});
  CHECK(serialize(graph).constants.size() == 3);
  const Graph loaded = reloaded(graph);
  CHECK(constant_of(loaded, 1)->data() == first.data());
  CHECK(largest_error(graph, loaded) == 0);
}

TEST_CASE("damaged bytes give an Error, or a graph that passes the verifier") {
  const SerializedGraph stored = serialize(full_graph());
  Random random(0);
  int refused = 0;
  for (std::size_t position = 0; position < stored.bytes.size(); ++position) {
    CHECK_THROWS_AS(deserialize(std::span(stored.bytes).first(position), stored.constants), Error);
    std::vector<std::byte> bytes = stored.bytes;
    bytes[position] ^= static_cast<std::byte>(1 << random.below(8));
    try {
      deserialize(bytes, stored.constants);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > stored.bytes.size() / 2);
  CHECK_THROWS_AS(deserialize(stored.bytes, {}), Error);
  CHECK_THROWS_AS(deserialize(stored.bytes, {{Tensor(Type::f32, {3, 1})}}), Error);
}

TEST_CASE("bytes that nest without end are refused before they fill the stack") {
  // Arrays of one item, then arrays, text and bytes that state no length.
  for (const int head : {0x81, 0x9f, 0x7f, 0x5f})
    CHECK_THROWS_AS(deserialize(std::vector(1000000, static_cast<std::byte>(head)), {}), Error);
}

TEST_CASE("a float is refused where an integer belongs") {
  SerializedGraph stored = serialize(full_graph());
  const auto key = std::as_bytes(std::span(std::string_view("evalue")));
  const auto number = std::ranges::search(stored.bytes, key).end();
  *number = std::byte{0xf9};
  // An f16's infinity.
  stored.bytes.insert(number + 1, {std::byte{0x7c}, std::byte{0}});
  CHECK_THROWS_WITH_AS(deserialize(stored.bytes, stored.constants), doctest::Contains("not an integer"),
                       Error);
}

TEST_CASE("a stored graph is refused if it is too deep or too repetitive to walk") {
  Builder b;
  Graph graph = b.finish({b.input(Type::f32, {})});
  SUBCASE("a chain of callers") {
    Location& location = graph.outputs[0].location;
    for (int i = 0; i < 1000; ++i) location = {.caller = std::make_shared<const Location>(location)};
    CHECK_THROWS_WITH_AS(reloaded(graph), doctest::Contains("nested too deeply"), Error);
  }
  SUBCASE("branches that share their bodies") {
    // The writer walks every use too, so the graph is stored with one side of each branch empty.
    const auto empty = std::make_shared<const Graph>(graph);
    for (int i = 0; i < 22; ++i) {
      const Branch branch{literal(1, Type::boolean), empty, std::make_shared<const Graph>(graph)};
      graph.nodes = {{.operation = branch}};
    }
    std::vector<std::byte> bytes = serialize(graph).bytes;
    // Each branch ends with the positions of its two sides, and the key `in` follows.
    const auto key = std::as_bytes(std::span(std::string_view("bin\x80")));
    for (auto at = bytes.begin();
         (at = std::search(at + 1, bytes.end(), key.begin(), key.end())) != bytes.end();)
      at[-2] = at[-1];
    CHECK_THROWS_WITH_AS(deserialize(bytes, {}), doctest::Contains("too many operations"), Error);
  }
}

TEST_CASE("a stored graph that reads out of range is refused") {
  Builder b;
  const ValueId x = b.input(Type::f32, {4});
  const Graph graph = b.finish({b.formula({5}, [&](const Subscripts& i) { return read(x, Type::f32, i); })});
  CHECK_THROWS_WITH_AS(reloaded(graph), doctest::Contains("out of range"), Error);
}

}  // namespace
}  // namespace netrun::ir::test
