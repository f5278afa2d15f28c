#pragma once

#include <netrun/engine.h>

#include <filesystem>
#include <string>
#include <vector>

// Ways to see a plan and where its time goes. Graphs are laid out by Graphviz's `dot` program.

namespace netrun {

/// What `Context::bench` and `Context::profile` found at one shape.
struct Measurement {
  Dims dims;
  Benchmark benchmark;
  Profile profile;
};

/// A file of the script that some step came from.
struct Listing {
  std::string file;
  /// All of its lines, with or without time.
  std::vector<LineTime> lines;
};

/// The script first, then what it imports. An engine file keeps their text.
std::vector<Listing> list_script(const Engine& engine, const Measurement& measurement);

/// Throws the `Error` that drawing would if Graphviz is missing, so that a long job can fail before it
/// starts.
void check_graphviz();

/// An SVG of the plan for one shape: a box for each step, with repeated runs of steps drawn once.
void save_graph(const std::filesystem::path& path, const Engine& engine, const Dims& given = {});
/// One HTML page that needs no other file: the graph, the listing, each step beside its floor, and the arena.
void save_report(const std::filesystem::path& path, const Engine& engine, const Measurement& measurement);
/// The steps, end to end and inside the layer calls that made them, in the JSON format that Perfetto opens.
void save_trace(const std::filesystem::path& path, const Engine& engine, const Measurement& measurement);

}  // namespace netrun
