#pragma once

#include <optional>
#include <string>

#include "backend/files/engine_file.h"
#include "backend/files/tactics_file.h"
#include "backend/planning/alternatives.h"
#include "backend/running/constant_pool.h"

// An image is a plan as it was after lowering and packing, so that loading an engine needs neither. It only
// saves time: an engine's graph and tactics say the same.

namespace netrun::backend {

/// False if an extent depends on data, since what waits for it is planned during the run.
bool can_have_image(const ir::Graph& graph);

/// Makes the images of one engine, and packs only once what its plans share.
class ImageWriter {
 public:
  /// What the images refer to is added to `data`.
  explicit ImageWriter(FileData& data) : data_(&data) {}

  /// Returns the image's text. `binaries` are the plan's own, and the plan must outlive the writer.
  std::string write(const Plan& plan, const Binaries& binaries);

 private:
  void pack(std::span<const Tactic* const> tactics);

  FileData* data_;
  std::map<ConstantPool::Key, std::string> checksums_;
};

/// What a planner starts from. Each unit is a step of the plan, with the one tactic that it had.
struct RestoredPlan {
  /// A large constant that tactics only pack holds zeros here.
  ir::Graph graph;
  Alternatives alternatives;
};

/// `record` has the plan's tactics. Nothing if the device would now compile or pack one of them otherwise.
std::optional<RestoredPlan> restore_image(const std::string& text, const FileData& data,
                                          const PlanRecord& record, Device& device);

}  // namespace netrun::backend
