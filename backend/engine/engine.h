#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backend/dimensions.h"
#include "backend/files/engine_file.h"
#include "backend/files/tactics_file.h"
#include "backend/options.h"
#include "backend/plan.h"
#include "backend/running/constant_pool.h"

namespace netrun::backend {

class GeneralPlans;

/// A network on a device, with a plan for each shape that was built, and general plans for the rest.
/// Thread-safe.
class Engine {
 public:
  /// `graph` has symbolic extents, as the front end made it. Reads the tactics file, and plans nothing yet.
  Engine(ir::Graph graph, std::shared_ptr<Device> device, Options options = {});
  /// Uses the file's tactics and code where they fit the device; otherwise warns, and lowers again.
  Engine(EngineFile file, std::shared_ptr<Device> device, Options options = {});

  const ir::Graph& graph() const { return graph_; }
  const std::shared_ptr<Device>& device() const { return device_; }

  /// The plan for a shape from `resolve_dims` or `profiles_of`, without tuning. If the shape has none of its
  /// own, a general plan is fitted to it on each call. Failing that, one is made on first use: from recorded
  /// tactics, else cached choices, else the cost model.
  std::shared_ptr<const Plan> plan(const ir::Dims& dims) const;
  /// As `plan`, but tunes if `Options::tune_seconds` allows, the device can run and no tactics are recorded.
  /// A shape that the tactics file lacks is an `Error`.
  std::shared_ptr<const Plan> build(const ir::Dims& dims) const;
  /// Builds each of `profiles_of(graph())`, and the general plans.
  void build() const;
  /// Makes the general plans, if the network has a range of shapes and all its steps can serve one.
  void build_general() const;
  /// The code of those, and of their stages.
  Binaries general_code() const;
  /// Readies all the plans of an engine file, which are otherwise loaded on first use.
  void load_plans() const;
  /// As `plan`, but with every constant of its steps, of which a plan from an image lacks the large ones.
  std::shared_ptr<const Plan> plan_to_verify(const ir::Dims& dims) const;

  /// Those of single shapes that were made so far, ordered by dimensions.
  std::vector<std::shared_ptr<const Plan>> plans() const;

  /// The graph and the tactics of all plans, without code or images.
  EngineFile choices() const;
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
  Plan make_plan(ir::Graph lowered, const ir::Dims& dims, bool tuned) const;
  Plan follow_or_choose(ir::Graph lowered, const ir::Dims& dims, bool tuned) const;
  std::optional<Plan> restore_plan(const ir::Dims& dims, bool is_general) const;
  std::vector<std::shared_ptr<const Plan>> all_plans() const;
  std::shared_ptr<GeneralPlans> new_general_plans() const;
  /// Also for a file's general plans, which new weights can rule out by switching a branch.
  void give_up_general(const std::string& reason) const;
  void make_ready(GeneralPlans& general) const;
  std::shared_ptr<GeneralPlans> general_plans() const;
  std::shared_ptr<const Plan> fit(const ir::Dims& dims) const;

  ir::Graph graph_;
  std::shared_ptr<Device> device_;
  Options options_;
  /// From the user's tactics file, which must fit, and from an engine file, which need not.
  std::vector<PlanRecord> required_;
  std::vector<PlanRecord> stored_;
  /// By position in `stored_`.
  std::map<std::size_t, std::string> images_;
  FileData image_data_;

  /// Planning takes long, so it has its own lock, and plans that exist can be had meanwhile.
  mutable std::mutex planning_mutex_;
  mutable ConstantPool constants_;
  mutable std::mutex plans_mutex_;
  mutable std::map<ir::Dims, Entry> plans_;
  mutable std::shared_ptr<GeneralPlans> general_;
};

}  // namespace netrun::backend
