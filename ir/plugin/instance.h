#pragma once

#include <mutex>

#include "ir/plugin/object.h"
#include "ir/plugin/ports.h"
#include "ir/plugin/resources.h"

// The order in which a plugin's functions are called, once types and formats are agreed.

namespace netrun::ir {

/// Where a plugin's code runs.
struct PluginPlace {
  PluginResources::Sources sources;
  /// Makes the GPU's context current for as long as the result lives.
  std::function<std::shared_ptr<void>()> enter = [] { return nullptr; };
};

/// The object of one step in a plan: configured at once, initialized for its first clone, and terminated at
/// the end. Thread-safe.
class PluginInstance {
 public:
  PluginInstance(const NetrunPlugin& functions, PluginCall call, std::vector<Value> ports,
                 std::size_t input_count, const Location& where, bool on_gpu);
  ~PluginInstance();
  PluginInstance(const PluginInstance&) = delete;
  PluginInstance& operator=(const PluginInstance&) = delete;

  struct Way {
    std::string name;
    std::size_t workspace = 0;
  };
  const std::vector<Way>& tactics() const { return tactics_; }

  /// Does nothing after its first success. `make_place` gives resources that no context owns.
  void initialize(const std::function<PluginPlace()>& make_place);

 private:
  friend class PluginClone;
  PluginObject clone();

  PluginCall call_;
  std::vector<Value> ports_;
  std::size_t input_count_;
  bool on_gpu_;
  std::vector<Way> tactics_;
  std::mutex mutex_;
  PluginPlace place_;
  /// Null until it is initialized.
  std::unique_ptr<PluginResources> resources_;
  std::unique_ptr<PluginObject> object_;
};

/// A context's copy of an initialized instance: attached, and configured for one shape.
class PluginClone {
 public:
  PluginClone(std::shared_ptr<PluginInstance> instance, PluginResources::Sources sources,
              const Dims& dimensions, int tactic);
  ~PluginClone();
  PluginClone(const PluginClone&) = delete;
  PluginClone& operator=(const PluginClone&) = delete;

  /// Their `data` is for the caller to set.
  std::span<NetrunTensor> tensors() { return ports_.tensors(); }
  bool capturable() const { return object_->capturable(); }
  void run(void* workspace, void* stream);

 private:
  void configure(const Dims& dimensions);
  void release();

  std::shared_ptr<PluginInstance> instance_;
  PluginPorts ports_;
  int tactic_;
  std::unique_ptr<PluginResources> resources_;
  std::unique_ptr<PluginObject> object_;
};

}  // namespace netrun::ir
