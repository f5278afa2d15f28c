#pragma once

#include <netrun/tensor.h>

#include <filesystem>
#include <string>

#include "io/locator.h"

namespace netrun::io {

struct Checkpoint {
  Tensors tensors;
  /// The file stores no shapes, so each tensor is a vector, which takes whichever shape it is read with.
  bool is_flat = false;
};

bool has_checkpoint_extension(const std::filesystem::path& path);

/// Reads `.safetensors`, the `.json` index of their shards, `.npz` or `.wts`. A folder or a repository stands
/// for its `model.safetensors` or the index of that.
Checkpoint read_checkpoint(const std::string& reference, const Locator& locator = Locator());

}  // namespace netrun::io
