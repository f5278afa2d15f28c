#include <cstdlib>

#include "backend/cache.h"
#include "io/file.h"
#include "tests/backend/fixture.h"

namespace netrun::backend::test {
namespace {

std::string contents_of(const std::filesystem::path& path) { return std::string(io::map_file(path).text()); }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const std::size_t position = text.find(from);
  REQUIRE(position != std::string::npos);
  return text.replace(position, from.size(), to);
}

/// An engine that was tuned away from the cost model's choice, and saved with its tactics.
struct Saved : Fixture {
  Saved() {
    device->offers["cf"] = {{"promising", 1, 2}, {"fast", 1.5, 1}};
    const Engine engine(graph, device, {.tune_seconds = 1000});
    engine.build();
    engine.save(engine_path);
    engine.save_tactics(tactics_path);
    std::filesystem::remove_all(scratch / "cache");
    const auto offers = device->offers;
    device = std::make_shared<FakeDevice>();
    device->offers = offers;
  }

  std::shared_ptr<const Plan> replay(const std::string& text) {
    options.tactics_file = scratch.write("edited.yaml", text);
    return Engine(graph, device, options).build({});
  }
  std::shared_ptr<const Plan> replay_edited(const std::string& from, const std::string& to) {
    return replay(replaced(contents_of(tactics_path), from, to));
  }
  std::shared_ptr<const Plan> load() const {
    return Engine(read_engine_file(engine_path), device, options).plan({});
  }

  ir::Graph graph = conv_chain({4, 5});
  std::filesystem::path engine_path = scratch / "a.engine";
  std::filesystem::path tactics_path = scratch / "a.yaml";
};

const std::string by_hand = R"(version: 1
target: fake
plans:
  - dims: {batch: 1}
    steps:
      - {name: reformat.1, provider: netrun, tactic: plain}
      - {name: conv.2, provider: netrun, tactic: plain}
      - {name: formula.3, provider: netrun, tactic: plain}
      - {name: conv.4+formula.5, provider: netrun, tactic: fast}
)";

}  // namespace

TEST_CASE_FIXTURE(Fixture, "the cache misses a damaged entry, and ignores a folder that it cannot write") {
  CHECK(digest("") == "99aa06d3014798d86001c324468d497f");
  const std::string contents("a\0b", 3);
  CHECK(!cache_get("kind", "key"));
  cache_put("kind", "key", contents);
  CHECK(cache_get("kind", "key") == contents);
  CHECK(!cache_get("other", "key"));

  const std::string entry = "cache/kind/" + digest("key");
  const std::string good = contents_of(scratch / entry);
  for (const std::string& damaged : {good.substr(0, 34), good.substr(0, 5), std::string(), good + "x"}) {
    scratch.write(entry, damaged);
    CHECK(!cache_get("kind", "key"));
  }

  ::setenv("NETRUN_CACHE_DIR", scratch.write("file", "").c_str(), 1);
  cache_put("kind", "key", contents);
  CHECK(!cache_get("kind", "key"));
}

TEST_CASE_FIXTURE(Saved, "a tactics file replays without timing anything") {
  CHECK(contents_of(tactics_path).find("measured_us: 1.00") != std::string::npos);
  options.tune_seconds = 1000;
  CHECK(tactics_of(*replay(contents_of(tactics_path)), "cf") == Names(2, "fast"));
  CHECK(tactics_of(*replay_edited("\"fast\"", "promising"), "cf") == Names{"promising", "fast"});
  const auto planned = replay(by_hand);
  CHECK(patterns_of(*planned) == Names{"f", "c", "f", "cf"});
  check_results(graph, planned);
  CHECK(device->log.timings == 0);
}

TEST_CASE_FIXTURE(Saved, "a tactics entry that does not fit is an error that names it") {
  const auto edit = [&](const std::string& from, const std::string& to) {
    replay(replaced(by_hand, from, to));
  };
  CHECK_ERROR(edit("fast", "gone"), "edited.yaml:9:9: error: step 'conv.4+formula.5' has no tactic 'gone'");
  CHECK_ERROR(edit("conv.2,", "conv.9,"), "step 'conv.9' is not a step of this network");
  CHECK_ERROR(edit("conv.2,", "reformat.1,"), "step 'reformat.1' is listed twice");
  CHECK_ERROR(
      edit("conv.2, provider: netrun, tactic: plain", "conv.2+formula.3, provider: netrun, tactic: fast"),
      "step 'formula.3' is part of another step");
  CHECK_ERROR(edit("      - {name: conv.2", "#"), "no entry for step 'conv.2'");
  CHECK_ERROR(edit("batch: 1", "batch: 2"), "has no plan for batch=1");
  CHECK_ERROR(edit("batch: 1", "batch: 99"), "outside its range");
  CHECK_ERROR(edit("batch: 1", ""), "needs a value for every dimension");
  CHECK_ERROR(edit("batch: 1", "batch: one"), "'dims' must be a mapping");
  CHECK_ERROR(edit("version: 1", "version: 2"), "version 1, not 2");
  CHECK_ERROR(edit("fake", "sm_90"), "for 'sm_90', but the device is 'fake'");
  CHECK_ERROR(edit("tactic:", "tactics:"), "unknown key 'tactics'");
  CHECK_ERROR(edit("{batch", "[{batch"), "not valid YAML");
  CHECK_ERROR(replay(""), "not a tactics file");
  CHECK_ERROR(replay_edited("type: f32", "type: f16"), "step 'reformat.1' has other inputs");
  device->offers["cf"][1].flaw = Offer::Flaw::unsupported;
  CHECK_ERROR(replay(by_hand), "cannot run tactic 'fast' here: the library is missing");
}

TEST_CASE_FIXTURE(Fixture, "tactics are saved even if random inputs put an index out of range") {
  Builder b;
  const ValueId ids = b.input(Type::i64, {8});
  const ValueId table = b.constant({3});
  const ValueId y = b.formula({8}, [&](const auto& i) {
    return ir::read(table, Type::f32, {3}, {ir::test::add(b.at(ids, i), ir::integer(-100))});
  });
  const Engine engine(b.finish({y}), device, options);
  engine.build();
  engine.save_tactics(scratch / "a.yaml");
  CHECK(contents_of(scratch / "a.yaml").find("estimated_us") != std::string::npos);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find("an index is out of range") != std::string::npos);
}

TEST_CASE_FIXTURE(Fixture, "any name survives a tactics file") {
  ir::Graph graph = conv_chain({4});
  graph.nodes[1].name = "a: \"b\" #\n\\ é";
  const Engine engine(graph, device, options);
  engine.build();
  engine.save_tactics(scratch / "a.yaml");
  options.tactics_file = scratch / "a.yaml";
  CHECK(plan(graph)->steps[1].name.starts_with(graph.nodes[1].name));
}

TEST_CASE_FIXTURE(Saved, "an engine file runs without compiling or tuning") {
  CHECK(is_engine_file(engine_path));
  CHECK(!is_engine_file(tactics_path));
  const auto planned = load();
  CHECK(tactics_of(*planned, "cf") == Names(2, "fast"));
  check_results(graph, planned);
  CHECK(device->log.compiled.empty());
  CHECK(warnings.empty());
  check_results(graph, Engine(read_engine_file(engine_path), device, options).plan({{"batch", 5}}));
}

TEST_CASE_FIXTURE(Saved, "the same graph and tactics give the same bytes, on a mere target too") {
  Engine(read_engine_file(engine_path), device, options).save(scratch / "again.engine");
  CHECK(contents_of(scratch / "again.engine") == contents_of(engine_path));

  device->runs = false;
  options.tactics_file = tactics_path;
  const Engine engine(conv_chain({4, 5}), device, options);
  engine.build();
  engine.save(scratch / "target.engine");
  CHECK(contents_of(scratch / "target.engine") == contents_of(engine_path));
  CHECK_ERROR(Execution(engine.plan({})), "only a target");
}

TEST_CASE_FIXTURE(Saved, "an image is not used with the tactics of another release") {
  EngineFile file = read_engine_file(engine_path);
  REQUIRE(!file.images.empty());
  file.tactics.insert(file.tactics.find_first_of("0123456789", file.tactics.find("release:")), "9");
  write_engine_file(engine_path, file);
  const auto planned = load();
  CHECK(tactics_of(*planned, "cf") == Names(2, "fast"));
  check_results(graph, planned);
}

TEST_CASE_FIXTURE(Saved, "an engine is lowered again where its tactics do not fit") {
  SUBCASE("on another target") { device->target_name = "other"; }
  SUBCASE("after a tactic was renamed") { device->offers["cf"][1].name = "renamed"; }
  SUBCASE("with tactics of another version") {
    EngineFile file = read_engine_file(engine_path);
    file.tactics = "version: 0";
    write_engine_file(engine_path, file);
  }
  const auto planned = load();
  CHECK(tactics_of(*planned, "cf") == Names(2, "promising"));
  check_results(graph, planned);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find("lowered again") != std::string::npos);
}

// The file holds `conv_chain({4, 5})`. It stands for users' engines, so it must never be written again.
TEST_CASE_FIXTURE(Fixture, "an engine of format version 1 still runs") {
  const Engine engine(read_engine_file(NETRUN_SOURCE_DIR "/tests/backend/format1.engine"), device, options);
  check_results(conv_chain({4, 5}), engine.plan({{"batch", 3}}));
}

TEST_CASE_FIXTURE(Saved, "a truncated, altered or newer engine is refused") {
  const std::string good = contents_of(engine_path);
  const auto read = [&](const std::string& bytes) { read_engine_file(scratch.write("bad.engine", bytes)); };
  CHECK_ERROR(read(""), "is not a netrun engine");
  for (std::size_t size = 8; size < good.size(); size += 53)
    CHECK_ERROR(read(good.substr(0, size)), "is truncated");
  CHECK_ERROR(read(good + '\0'), "is damaged");
  CHECK_ERROR(read(std::string(good).replace(8, 1, "\x02")), "has engine format 2");
  for (std::size_t position = 0; position < good.size(); position += position < 64 ? 1 : 7) {
    CAPTURE(position);
    std::string altered = good;
    altered[position] ^= 1;
    CHECK_ERROR(read(altered), "bad.engine");
  }
}

}  // namespace netrun::backend::test
