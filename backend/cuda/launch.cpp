#include "backend/cuda/launch.h"

#include <utility>

#include "backend/cuda/stream.h"

namespace netrun::backend::cuda {
namespace {

/// A programmatic edge joins kernel nodes only, and a library's step may end in a copy or a fill.
bool follows_kernel(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* before = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &before, &edges, &count),
        "query a stream");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1) return false;
  CUgraphNodeType type{};
  check(driver().cuGraphNodeGetType(*before, &type), "query a CUDA graph");
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

std::vector<CUlaunchAttribute> attributes_for(const LaunchShape& shape, bool starts_early) {
  std::vector<CUlaunchAttribute> attributes;
  if (starts_early) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                          .value = {.programmaticStreamSerializationAllowed = 1}});
  }
  if (shape.cluster > 1) {
    attributes.push_back(
        {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value = {.clusterDim = {shape.cluster, 1, 1}}});
  }
  return attributes;
}

}  // namespace

Launch bind_kernel(Stream& stream, const std::string& source, const LaunchShape& shape, Arguments arguments) {
  Context& context = context_of(stream);
  const Context::Scope scope(context);
  return [function = context.kernel(source), native = native_stream(stream), shape,
          arguments = std::move(arguments), can_overlap = context.target().architecture >= 90] {
    std::vector<void*> parameters;
    parameters.reserve(arguments.values().size());
    for (const auto& bytes : arguments.values()) parameters.push_back(const_cast<std::byte*>(bytes.data()));
    std::vector<CUlaunchAttribute> attributes = attributes_for(shape, can_overlap && follows_kernel(native));
    const CUlaunchConfig config{
        .gridDimX = shape.grid[0],
        .gridDimY = shape.grid[1],
        .gridDimZ = shape.grid[2],
        .blockDimX = shape.threads,
        .blockDimY = shape.thread_layers[0],
        .blockDimZ = shape.thread_layers[1],
        .sharedMemBytes = static_cast<unsigned>(shape.shared_bytes),
        .hStream = native,
        .attrs = attributes.data(),
        .numAttrs = static_cast<unsigned>(attributes.size()),
    };
    check(driver().cuLaunchKernelEx(&config, function, parameters.data(), nullptr), "launch a kernel");
  };
}

}  // namespace netrun::backend::cuda
