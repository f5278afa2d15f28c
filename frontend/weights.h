#pragma once

#include <map>
#include <optional>
#include <string>

#include "frontend/recorder.h"
#include "io/checkpoint.h"

namespace netrun::frontend {

/// The tensors of one `weights` declaration, and which of them the script has read.
class WeightSet {
 public:
  /// `source` names the file in messages.
  WeightSet(std::string source, io::Checkpoint checkpoint);
  /// Random weights. With no seed they are all zero, for when only types and shapes matter.
  explicit WeightSet(std::optional<std::uint64_t> seed);

  /// Empty for random weights.
  const Tensors& tensors() const { return tensors_; }
  /// Whether there is a tensor or a scope of this name.
  bool has(const std::string& path) const;
  TensorValue read(Recorder& recorder, const std::string& path, const std::optional<ir::Shape>& shape);

  /// Goes before the names by which a refit knows them.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  void ignore(std::string scope) { ignored_.push_back(std::move(scope)); }
  /// The warning about float tensors that were neither read nor ignored, if there are any.
  std::optional<Failure> unread() const;

 private:
  Tensor make_up(const std::string& path, const std::optional<ir::Shape>& shape) const;
  Tensor look_up(const std::string& path, const std::optional<ir::Shape>& shape) const;
  [[noreturn]] void fail_missing(const std::string& path) const;

  bool random_ = false;
  std::optional<std::uint64_t> seed_;
  std::string source_;
  std::string prefix_;
  Tensors tensors_;
  bool is_flat_ = false;
  std::map<std::string, TensorValue> read_;
  std::vector<std::string> ignored_;
};

Scope child_scope(const Scope& scope, const std::string& name);

/// An f32 tensor that depends only on the arguments, scaled for the role that its name and rank suggest.
Tensor random_weight(const std::string& name, const std::vector<std::int64_t>& shape, std::uint64_t seed);

}  // namespace netrun::frontend
