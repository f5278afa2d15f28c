#include "backend/cpu/onednn/primitive.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>

#include "ir/calls.h"

namespace netrun::backend::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Description = dnnl::memory::desc;

constexpr std::size_t scratch_alignment = 1024;
constexpr auto f32 = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Description laid_out(const Dims& dims, const ir::Layout& layout = {}) {
  return {dims, f32, ir::values(*ir::scalar_strides(layout, ir::to_shape(dims)))};
}

Description in_any_layout(const Dims& dims) { return {dims, f32, dnnl::memory::format_tag::any}; }

dnnl::memory memory_at(const Description& description, const void* address) {
  return {description, engine(), const_cast<void*>(address)};
}

/// There are no post-ops: oneDNN's relu turns NaN into 0, and once the evaluator makes a pass for the
/// activation, it may as well do the whole tail.
dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // An environment variable could otherwise trade f32 for bf16.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  return attributes;
}

Primitive::Run instantiate(const dnnl::primitive_desc& chosen) {
  return [primitive = dnnl::primitive(chosen), chosen](const void* input, const void* weights, void* output,
                                                       void* scratch) {
    dnnl::stream stream(engine());
    primitive.execute(stream, {{DNNL_ARG_SRC, memory_at(chosen.src_desc(), input)},
                               {DNNL_ARG_WEIGHTS, memory_at(chosen.weights_desc(), weights)},
                               {DNNL_ARG_DST, memory_at(chosen.dst_desc(), output)},
                               {DNNL_ARG_SCRATCHPAD, memory_at(chosen.scratchpad_desc(), scratch)}});
    stream.wait();
  };
}

void reorder(dnnl::memory from, dnnl::memory to) {
  dnnl::stream stream(engine());
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
}

std::optional<Primitive> wrap(const dnnl::primitive_desc& chosen, const Description& plain_weights) {
  // oneDNN's reference loops are far slower than the evaluator.
  if (!chosen || std::string_view(chosen.impl_info_str()).starts_with("ref")) return std::nullopt;
  const Description packed_weights = chosen.weights_desc();
  return Primitive{
      .scratch_bytes = chosen.scratchpad_desc().get_size(),
      .weights_bytes = packed_weights.get_size(),
      .weights_recipe = fmt::format("onednn {} from {} to {} in blocks {} of {}", plain_weights.get_dims(),
                                    plain_weights.get_strides(), packed_weights.get_strides(),
                                    packed_weights.get_inner_blks(), packed_weights.get_inner_idxs()),
      .weights_layout = std::make_shared<const Description>(packed_weights),
      .pack_weights =
          [=](const void* weights, void* packed) {
            reorder(memory_at(plain_weights, weights), memory_at(packed_weights, packed));
          },
      .instantiate = [=] { return instantiate(chosen); }};
}

/// `describe` gives the code for a layout of the weights. If the best code does not read them as `like` packs
/// them, each run rearranges them in its scratch memory.
std::optional<Primitive> choose(const std::function<dnnl::primitive_desc(const Description&)>& describe,
                                const Description& plain_weights, const Primitive* like) {
  const dnnl::primitive_desc best = describe(in_any_layout(plain_weights.get_dims()));
  std::optional<Primitive> own = wrap(best, plain_weights);
  if (!own || like == nullptr) return own;
  const Description stored = *static_cast<const Description*>(like->weights_layout.get());
  if (stored == best.weights_desc()) return own;
  Primitive primitive = *like;
  const dnnl::primitive_desc direct = describe(stored);
  if (direct && std::string_view(direct.impl_info_str()) == best.impl_info_str()) {
    primitive.scratch_bytes = direct.scratchpad_desc().get_size();
    primitive.instantiate = [direct] { return instantiate(direct); };
    return primitive;
  }
  const std::size_t offset =
      (own->weights_bytes + scratch_alignment - 1) / scratch_alignment * scratch_alignment;
  primitive.scratch_bytes = offset + own->scratch_bytes;
  primitive.instantiate = [=]() -> Primitive::Run {
    return [=, run = instantiate(best)](const void* input, const void* weights, void* output, void* scratch) {
      reorder(memory_at(stored, weights), memory_at(best.weights_desc(), scratch));
      run(input, scratch, output, static_cast<std::byte*>(scratch) + offset);
    };
  };
  return primitive;
}

std::optional<Primitive> find_conv(const ir::Graph& graph, const ir::Conv& conv, const Primitive* like) {
  Dims strides;
  Dims gaps;
  Dims pre_pads;
  Dims post_pads;
  for (const ir::WindowAxis& axis : conv.axes) {
    // oneDNN cannot crop.
    if (axis.pre_pad < 0 || axis.overhang() <= -axis.stride) return std::nullopt;
    strides.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    pre_pads.push_back(axis.pre_pad);
    post_pads.push_back(std::max<std::int64_t>(axis.overhang(), 0));
  }
  const Dims input = ir::values(graph.values[conv.input].shape);
  const Dims output = ir::values(graph.values[conv.output].shape);
  Dims kernel = ir::values(graph.values[conv.kernel].shape);
  if (conv.groups > 1) {
    kernel.front() /= conv.groups;
    kernel.insert(kernel.begin(), conv.groups);
  }
  const ir::Layout channels_last = ir::channels_last(static_cast<int>(input.size()), 1);
  const auto describe = [&](const Description& weights) {
    return dnnl::convolution_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        laid_out(input, channels_last), weights, laid_out(output, channels_last), strides, gaps, pre_pads,
        post_pads, attributes(), /*allow_empty=*/true);
  };
  return choose(describe, laid_out(kernel), like);
}

std::optional<Primitive> find_matmul(const ir::Graph& graph, const ir::Matmul& matmul,
                                     const Primitive* like) {
  Dims a = ir::values(graph.values[matmul.a].shape);
  Dims b = ir::values(graph.values[matmul.b].shape);
  Dims output = ir::values(graph.values[matmul.output].shape);
  if (ir::volume(ir::to_shape(b)) == matmul.k * matmul.n) {
    // Every item shares the weights, so together they are one tall matrix.
    const std::int64_t rows = ir::volume(ir::to_shape(a)).value() / matmul.k;
    a = {rows, matmul.k};
    b.erase(b.begin(), b.end() - 2);
    output = {rows, matmul.n};
  }
  if (output.size() > DNNL_MAX_NDIMS) return std::nullopt;
  a.insert(a.begin(), output.size() - a.size(), 1);
  b.insert(b.begin(), output.size() - b.size(), 1);
  Dims strides = laid_out(b).get_strides();
  if (matmul.transpose_b) {
    std::swap(b[b.size() - 2], b.back());
    std::swap(strides[b.size() - 2], strides.back());
  }
  const auto describe = [&](const Description& weights) {
    return dnnl::matmul::primitive_desc(engine(), laid_out(a), weights, laid_out(output), attributes(),
                                        /*allow_empty=*/true);
  };
  return choose(describe, {b, f32, strides}, like);
}

}  // namespace

void netrun_find_primitive(const ir::Graph& graph, const ir::Node& call, const Primitive* like,
                           std::optional<Primitive>& primitive) {
  if (const auto conv = ir::as_conv(graph, call)) primitive = find_conv(graph, *conv, like);
  if (const auto matmul = ir::as_matmul(graph, call)) primitive = find_matmul(graph, *matmul, like);
}

}  // namespace netrun::backend::cpu
