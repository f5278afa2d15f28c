#include <fmt/format.h>
#include <netrun/calibration.h>

#include <algorithm>

#include "api/runtime/port_files.h"

namespace netrun {
namespace {

namespace fs = std::filesystem;

/// Leaves out labels and notes, and hidden files, such as the `._cat.jpg` that macOS adds to archives.
std::vector<fs::path> sample_files(const fs::path& folder) try {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && api::kind_of(entry->path()) != api::FileKind::unknown) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
} catch (const fs::filesystem_error& error) {
  throw Error(fmt::format("cannot read the folder '{}': {}", folder.string(), error.code().message()));
}

}  // namespace

Samples samples_in(const fs::path& folder, const Network& network, const Dims& given) {
  const std::vector<fs::path> files = sample_files(folder);
  if (files.empty())
    throw Error(fmt::format("'{}' holds no images, .npy, .safetensors or .bin files", folder.string()));
  const std::vector<PortInfo>& ports = network.signature().inputs;
  for (const fs::path& file : files) {
    if (ports.size() > 1 && api::kind_of(file) != api::FileKind::safetensors) {
      throw Error(
          fmt::format("'{}' cannot be a sample: the network has {} inputs, so each sample is a .safetensors "
                      "file with them all",
                      file.string(), ports.size()));
    }
  }
  return {.count = files.size(), .load = [=](std::size_t sample) {
            Files inputs;
            for (const PortInfo& port : network.signature().inputs) inputs[port.name] = files.at(sample);
            try {
              Tensors tensors = network.load_inputs(inputs, given);
              network.resolve_dims(tensors, given);
              return tensors;
            } catch (const Error& error) {
              Diagnostic problem = error.diagnostics().front();
              problem.notes.push_back(fmt::format("in the sample '{}'", files.at(sample).string()));
              throw Error(problem);
            }
          }};
}

}  // namespace netrun
