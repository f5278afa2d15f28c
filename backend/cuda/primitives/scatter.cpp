#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/primitives/family.h"
#include "backend/memory_plan.h"

namespace netrun::backend::cuda {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace): this file is the kernels' other half.

constexpr std::size_t widest_word = 16;
/// Past this many updates in a line, comparing each with all the others is never the quickest.
constexpr std::int64_t most_compared = 4096;

const std::string& copy_source() {
  static const std::string source = kernel_source("scatter", "copy", "CopyArguments", kPlainThreads);
  return source;
}

/// Has no blocks if the data is where it belongs.
KernelCall copy_call(const Addresses& at, std::size_t bytes) {
  const std::int64_t blocks =
      at.inputs[0] == at.outputs[0] ? 0 : ceil_div(bytes, widest_word * kPlainThreads);
  return {copy_source(), blocks, kPlainThreads, CopyArguments{at.inputs[0], at.outputs[0], bytes}};
}

/// How many neighbouring elements a thread can replace as one word.
std::size_t elements_per_word(const ir::Primitive& scatter, const ir::Value& data, const ir::Value& index) {
  const auto inner = [&](const ir::Value& value) {
    return ir::volume({value.shape.begin() + scatter.axis + 1, value.shape.end()});
  };
  std::size_t elements = scatter.combine || inner(index) != 1 ? 1 : widest_word / size_of(data.type);
  while (!inner(data).divisible_by(static_cast<std::int64_t>(elements))) elements /= 2;
  return elements;
}

std::string scatter_source(std::string_view function, const ir::Primitive& scatter, Type type,
                           std::size_t elements) {
  const std::size_t bytes = elements * size_of(type);
  const std::string word = bytes == widest_word ? "uint4" : fmt::format("u{}", 8 * bytes);
  const std::string types =
      scatter.combine ? join_arguments(type, *scatter.combine) : fmt::format("{0}, {0}, Replace", word);
  return kernel_source("scatter", fmt::format("{}<{}>", function, types), "ScatterArguments", kPlainThreads);
}

/// The methods for one size.
class Scatter {
 public:
  /// What does not depend on the size.
  struct Kernels {
    ir::Primitive primitive;
    Type type;
    std::size_t word_elements;
    Target target;
    std::string few = scatter_source("scatter_few", primitive, type, word_elements);
    std::string lines = scatter_source("scatter_lines", primitive, type, 1);
    std::string list = kernel_source("scatter", "list_targets", "ScatterArguments", kPlainThreads);
    std::string sorted = scatter_source("scatter_sorted", primitive, type, word_elements);
  };

  Scatter(std::shared_ptr<const Kernels> kernels, const Sizes& sizes)
      : kernels_(std::move(kernels)),
        data_(ir::lines_along(sizes.inputs[0], kernels_->primitive.axis)),
        index_(ir::lines_along(sizes.inputs[1], kernels_->primitive.axis)),
        bytes_(data_.size() * size_of(kernels_->type)) {
    data_.inner /= static_cast<std::int64_t>(kernels_->word_elements);
    words_ = data_.outer * index_.length * data_.inner;
  }

  std::vector<Method> methods() const {
    std::vector<Method> methods;
    if (index_.length <= most_compared) methods.push_back(by_comparing());
    if (index_.length <= 1) return methods;
    if (data_.inner == 1 && kernels_->word_elements == 1 && line_bytes() <= kernels_->target.shared_bytes)
      methods.push_back(in_shared_memory());
    methods.push_back(by_sorting());
    return methods;
  }

 private:
  ScatterArguments arguments(const Addresses& at) const {
    return {.data = at.inputs[0],
            .index = static_cast<const long long*>(at.inputs[1]),
            .updates = at.inputs[2],
            .result = at.outputs[0],
            .outer = static_cast<unsigned>(data_.outer),
            .length = static_cast<unsigned>(data_.length),
            .count = static_cast<unsigned>(index_.length),
            .inner = static_cast<unsigned>(data_.inner),
            .index_outer = static_cast<unsigned>(index_.outer),
            .index_inner = static_cast<unsigned>(index_.inner),
            .wraps = kernels_->primitive.reverse,
            .fault = at.fault};
  }

  /// For so many kernels that copy the data and go through the updates once.
  double base_us(int kernels) const {
    const std::size_t update_bytes = words_ * kernels_->word_elements * size_of(kernels_->type);
    return streaming_us(kernels, static_cast<double>((2 * bytes_) + (2 * update_bytes) + (8 * index_.size())),
                        kernels_->target);
  }

  std::size_t line_bytes() const {
    return (data_.length * (size_of(compute_type(kernels_->type)) + sizeof(unsigned))) + sizeof(unsigned);
  }

  Method by_comparing() const {
    // A thread's comparisons follow one another, and a multiprocessor does several warps' at once.
    constexpr double each_us = 0.03;
    const double turns =
        std::max(1.0, static_cast<double>(words_) / (256.0 * kernels_->target.multiprocessors));
    return {"compare",
            base_us(2) + (each_us * turns * static_cast<double>(index_.length)),
            0,
            {copy_source(), kernels_->few},
            [*this](const Addresses& at) -> KernelCalls {
              return {copy_call(at, bytes_),
                      {kernels_->few, ceil_div(words_, kPlainThreads), kPlainThreads, arguments(at)}};
            }};
  }

  Method in_shared_memory() const {
    constexpr double round_us = 0.1;
    const double rounds = 3 + (static_cast<double>(std::min<std::int64_t>(index_.length, kPlainThreads)) /
                               static_cast<double>(data_.length + 1));
    const std::int64_t chunks =
        ceil_div(index_.length, kPlainThreads) + ceil_div(data_.length, 2 * std::int64_t{kPlainThreads});
    const std::int64_t waves = ceil_div(data_.outer, 4 * std::int64_t{kernels_->target.multiprocessors});
    return {"shared",
            base_us(1) + (round_us * rounds * static_cast<double>(chunks * waves)),
            0,
            {kernels_->lines},
            [*this](const Addresses& at) -> KernelCalls {
              return {{kernels_->lines, data_.outer, kPlainThreads, arguments(at), line_bytes()}};
            }};
  }

  Method by_sorting() const {
    const Extents rows{index_.outer * index_.inner, index_.length};
    // The length itself is the target of an index that is out of range.
    const int bits = std::bit_width(static_cast<std::uint64_t>(data_.length));
    const Method sort =
        sort_family(Type::u32, false, kernels_->target, bits).methods({{rows}, {rows, rows}}).front();
    const std::size_t keys = align_block(index_.size() * sizeof(unsigned));
    const auto calls = [*this, sort, keys](const Addresses& at) {
      std::byte* sorted = at.workspace + keys;
      std::byte* order = sorted + keys;
      ScatterArguments scatter = arguments(at);
      scatter.targets = reinterpret_cast<unsigned*>(at.workspace);
      KernelCalls all{copy_call(at, bytes_),
                      {kernels_->list, ceil_div(index_.size(), kPlainThreads), kPlainThreads, scatter}};
      std::ranges::copy(sort.calls({{at.workspace}, {sorted, order}, order + 2 * keys}),
                        std::back_inserter(all));
      scatter.targets = reinterpret_cast<unsigned*>(sorted);
      scatter.order = reinterpret_cast<const long long*>(order);
      all.emplace_back(kernels_->sorted, ceil_div(words_, kPlainThreads), kPlainThreads, scatter);
      return all;
    };
    std::vector sources{copy_source(), kernels_->list, kernels_->sorted};
    std::ranges::copy(sort.sources, std::back_inserter(sources));
    return {"sort", base_us(3) + sort.estimated_us, (4 * keys) + sort.workspace, sources, calls};
  }

  std::shared_ptr<const Kernels> kernels_;
  /// Its inner extent counts words.
  ir::Lines data_;
  ir::Lines index_;
  std::size_t bytes_;
  /// Of the updates.
  std::int64_t words_ = 0;
};

}  // namespace

Family scatter_family(const ir::Primitive& scatter, const ir::Value& data, const ir::Value& index,
                      const Target& target) {
  const auto kernels = std::make_shared<const Scatter::Kernels>(
      scatter, data.type, elements_per_word(scatter, data, index), target);
  std::vector sources{copy_source(), kernels->few, kernels->lines, kernels->list, kernels->sorted};
  std::ranges::copy(sort_family(Type::u32, false, target).sources, std::back_inserter(sources));
  return {sources, [kernels](const Sizes& sizes) { return Scatter(kernels, sizes).methods(); }};
}

Family store_family(Type type, const Target& target) {
  const auto methods = [=](const Sizes& sizes) -> std::vector<Method> {
    const std::size_t bytes = ir::volume(ir::to_shape(sizes.inputs[0])).value() * size_of(type);
    return {{"copy",
             streaming_us(1, 2.0 * static_cast<double>(bytes), target),
             0,
             {copy_source()},
             [bytes](const Addresses& at) { return KernelCalls{copy_call(at, bytes)}; }}};
  };
  return {{copy_source()}, methods};
}

Family assertion_family(const Target& target) {
  const std::string source = kernel_source("scatter", "check", "AssertionArguments", 1);
  const auto calls = [source](const Addresses& at) -> KernelCalls {
    return {{source, 1, 1,
             AssertionArguments{static_cast<const bool*>(at.inputs[0]), static_cast<bool*>(at.outputs[0]),
                                at.fault}}};
  };
  return {{source}, [=](const Sizes&) {
            return std::vector<Method>{{"check", target.limits.launch_us, 0, {source}, calls}};
          }};
}

}  // namespace netrun::backend::cuda
