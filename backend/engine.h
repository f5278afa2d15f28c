#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backend/constant_pool.h"
#include "backend/dimensions.h"
#include "backend/engine_file.h"
#include "backend/options.h"
#include "backend/plan.h"
#include "backend/tactics_file.h"

namespace netrun::backend {

/// A network on a device, with a plan for each shape that has been asked for. Thread-safe.
class Engine {
 public:
  /// `graph` has symbolic extents, as the front end made it. Reads the tactics file, and plans nothing yet.
  Engine(ir::Graph graph, std::shared_ptr<Device> device, Options options = {});
  /// Uses the file's tactics and code where they fit the device; otherwise warns, and lowers again.
  Engine(EngineFile file, std::shared_ptr<Device> device, Options options = {});

  const ir::Graph& graph() const { return graph_; }
  const std::shared_ptr<Device>& device() const { return device_; }

  /// The plan for a shape from `resolve_dims` or `profiles_of`, made on first use without tuning: from
  /// recorded tactics, else cached choices, else the cost model.
  std::shared_ptr<const Plan> plan(const ir::Dims& dims) const;
  /// As `plan`, but tunes if `Options::tune_seconds` allows, the device can run and no tactics are recorded.
  /// A shape that the tactics file lacks is an `Error`.
  std::shared_ptr<const Plan> build(const ir::Dims& dims) const;
  /// Builds each of `profiles_of(graph())`.
  void build() const;

  /// Those made so far, ordered by dimensions.
  std::vector<std::shared_ptr<const Plan>> plans() const;

  /// Writes an engine file with those plans, compiling them if the device is a mere target.
  void save(const std::filesystem::path& path) const;
  /// Writes their tactics file, with each step's time measured if the device can run.
  void save_tactics(const std::filesystem::path& path) const;

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    bool tuned = false;
  };

  std::shared_ptr<const Plan> find(const ir::Dims& dims, bool tuned) const;
  std::shared_ptr<const Plan> find_or_make(const ir::Dims& dims, bool tuned) const;
  Plan make_plan(const ir::Dims& dims, bool tuned) const;

  ir::Graph graph_;
  std::shared_ptr<Device> device_;
  Options options_;
  /// From the user's tactics file, which must fit, and from an engine file, which need not.
  std::vector<PlanRecord> required_;
  std::vector<PlanRecord> stored_;

  /// Planning takes long, so it has its own lock, and plans that exist can be had meanwhile.
  mutable std::mutex planning_mutex_;
  mutable ConstantPool constants_;
  mutable std::mutex plans_mutex_;
  mutable std::map<ir::Dims, Entry> plans_;
};

}  // namespace netrun::backend
