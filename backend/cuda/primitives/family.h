#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/cuda/launch.h"
#include "backend/cuda/target.h"
#include "ir/primitives.h"
#include "kernels/primitives/arguments.cuh"

// The kernels of each `ir::Primitive`. They take sizes as arguments, so their code depends only on types.

namespace netrun::backend::cuda {

using Extents = std::vector<std::int64_t>;

/// The shapes of a node's operands.
struct Sizes {
  std::vector<Extents> inputs;
  std::vector<Extents> outputs;
};

/// Their addresses.
struct Addresses {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  std::byte* workspace = nullptr;
  primitives::Fault fault{};
};

/// One with no blocks is left out.
struct KernelCall {
  template <class KernelArguments>
  KernelCall(std::string kernel, std::int64_t blocks, unsigned threads, const KernelArguments& given,
             std::size_t shared_bytes = 0)
      : source(std::move(kernel)),
        shape{
            .grid = {static_cast<unsigned>(blocks), 1, 1}, .threads = threads, .shared_bytes = shared_bytes},
        arguments(Arguments().add(given)) {}

  std::string source;
  LaunchShape shape;
  Arguments arguments;
};
using KernelCalls = std::vector<KernelCall>;

/// One way to compute a primitive at one size.
struct Method {
  std::string name;
  double estimated_us = 0;
  std::size_t workspace = 0;
  std::vector<std::string> sources;
  std::function<KernelCalls(const Addresses&)> calls;
};

/// All the ways to compute one node.
struct Family {
  /// Of all methods, at any size.
  std::vector<std::string> sources;
  /// Never empty.
  std::function<std::vector<Method>(const Sizes&)> methods;
};

Family scan_family(const ir::Primitive& primitive, Type type, const Target& target);
Family compaction_family(const Target& target);
/// Only the lowest `key_bits` of an element may be set, if they are given.
Family sort_family(Type type, bool descending, const Target& target, std::optional<int> key_bits = {});
/// `data` and `index` tell what holds at every size.
Family scatter_family(const ir::Primitive& scatter, const ir::Value& data, const ir::Value& index,
                      const Target& target);
Family store_family(Type type, const Target& target);
Family assertion_family(const Target& target);
Family nms_family(bool has_classes, const Target& target);

/// A translation unit whose kernel passes its `arguments` to `function` of `kernels/primitives/header.cuh`.
std::string kernel_source(std::string_view header, std::string_view function, std::string_view arguments,
                          unsigned most_threads);

/// The template arguments `T, Total, Join` of a scan or a scatter.
std::string join_arguments(Type type, ir::Op op);

/// Cuts rows into segments of whole tiles, enough of them to fill the GPU but at most `most` in a row.
primitives::Segments cut_rows(std::int64_t rows, std::int64_t length, std::int64_t tile, std::int64_t most,
                              const Target& target);

/// The time of so many kernels that move so many bytes in all.
double streaming_us(int kernels, double bytes, const Target& target);

}  // namespace netrun::backend::cuda
