#include "backend/cuda/hopper/product.h"

#include <algorithm>
#include <map>

#include "ir/analysis.h"
#include "ir/packed_rows.h"
#include "ir/quantization.h"
#include "ir/slices.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {
namespace {

/// Narrow bands waste least, as long as they fill a block of K and need not cut a group.
void cut_into_bands(Weights& weights, const ir::Conv& conv) {
  constexpr unsigned wide_band = 128;
  const auto group_columns = static_cast<unsigned>(conv.out_channels / conv.groups);
  const bool is_wide = group_columns % wide_band == 0 || weights.element_bytes() == 1;
  const hopper::Bands bands{.columns = is_wide ? wide_band : wide_band / weights.element_bytes(),
                            .group_columns = group_columns,
                            .group_channels = static_cast<unsigned>(weights.channels),
                            .alignment = 16U / weights.element_bytes()};
  for (std::int64_t first = 0; first < conv.out_channels; first += bands.columns) {
    const std::int64_t last = std::min(first + bands.columns, conv.out_channels) - 1;
    const std::int64_t end = (last / group_columns + 1) * bands.group_channels;
    weights.channels = std::max(weights.channels, end - bands.first_channel(first));
  }
  weights.bands = bands;
}

std::optional<Factor> conv_factor(const ir::Graph& region, const ir::Conv& conv) {
  const Tensor* kernel = ir::constant_of(region, conv.kernel);
  const std::int64_t depth = conv.in_channels / conv.groups;
  if (kernel == nullptr || kernel->size() == 0 || (conv.groups > 1 && depth == 1)) return std::nullopt;
  const std::int64_t taps = kernel->size() / (conv.out_channels * depth);
  Weights weights{*kernel, depth, taps, depth * taps, taps};
  if (conv.groups > 1) cut_into_bands(weights, conv);
  return Factor{.input = conv.input,
                .output = conv.output,
                .weights = weights,
                .images = conv.batch,
                .axes = conv.axes,
                .image_count = region.values[conv.input].shape[0],
                .extents = conv.extents,
                .pitch = ir::slice_pitch(region.values[conv.input].layout)};
}

std::optional<Factor> matmul_factor(const ir::Graph& region, const ir::Matmul& matmul) {
  const Tensor* b = ir::constant_of(region, matmul.b);
  if (b == nullptr || b->size() == 0 || b->shape().size() != 2) return std::nullopt;
  const ir::Shape& shape = region.values[matmul.a].shape;
  const ir::Extent rows = ir::volume({shape.begin(), shape.end() - 1});
  if (shape.back() != matmul.k) return std::nullopt;
  return Factor{.input = matmul.a,
                .output = matmul.output,
                .weights = matmul.transpose_b ? Weights{*b, matmul.k, 1, matmul.k, 1}
                                              : Weights{*b, matmul.k, 1, 1, matmul.n},
                .images = rows.typical(),
                .image_count = rows};
}

std::vector<ir::Expr> reads_of(const BoundFormula& bound, ir::ValueId value) {
  std::vector<ir::Expr> reads = ir::reads_of(bound.formula.body);
  std::erase_if(reads, [&](const ir::Expr& read) { return bound.operands[read->operand] != value; });
  return reads;
}

/// The largest sum that `term` adds to without anything else seeing it, or a part of the sum that holds it.
const ir::ExprNode* enclosing_sum(const ir::Expr& root, const ir::Expr& term) {
  std::multimap<const ir::ExprNode*, const ir::ExprNode*> users;
  ir::visit(root, [&](const ir::Expr& expr) {
    for (const ir::Expr& argument : expr->arguments) users.emplace(argument.get(), expr.get());
  });
  const ir::ExprNode* sum = term.get();
  while (users.count(sum) == 1) {
    const ir::ExprNode* user = users.find(sum)->second;
    const bool keeps_all = compute_type(user->type) == Type::f32 || user->type == sum->type;
    if ((user->op != ir::Op::add && user->op != ir::Op::convert) || !keeps_all) break;
    sum = user;
  }
  return sum;
}

/// If the tail only ever adds the two values together, drops `second`, for `first` to stand for both.
bool merge_terms(BoundFormula& tail, ir::ValueId first, ir::ValueId second) {
  const std::vector<ir::Expr> firsts = reads_of(tail, first);
  const std::vector<ir::Expr> seconds = reads_of(tail, second);
  ir::Expr& body = tail.formula.body;
  if (firsts.size() != 1 || seconds.size() != 1) return false;
  if (enclosing_sum(body, firsts[0]) != enclosing_sum(body, seconds[0])) return false;
  body = ir::rewrite(body, [&](const ir::Expr& expr) {
    const bool is_second = expr->op == ir::Op::read && tail.operands[expr->operand] == second;
    // Adding a negative zero changes nothing, so the compiler removes it.
    return is_second ? ir::literal(-0.0, expr->type) : expr;
  });
  return true;
}

/// Whether the formula reads `value`, and always at its own row and a fixed place in it.
bool reads_by_row(const ir::Graph& region, const BoundFormula& bound, ir::ValueId value) {
  const std::vector<ir::Symbol>& indices = bound.formula.indices;
  const auto is_own = [](const ir::Symbol& index, const ir::Extent& subscript) {
    return subscript == index || (index.extent() == 1 && subscript == 0);
  };
  const ir::Shape own = ir::shape_of(indices);
  const ir::Shape& theirs = region.values[value].shape;
  // The same subscripts in other extents are another row.
  if (!std::equal(own.begin(), own.end() - 1, theirs.begin(), theirs.end() - 1)) return false;
  const std::vector<ir::Expr> reads = reads_of(bound, value);
  return !reads.empty() && std::ranges::all_of(reads, [&](const ir::Expr& read) {
    const auto subscripts = ir::static_subscripts(read);
    return subscripts && subscripts->size() == indices.size() && subscripts->back().constant() &&
           std::equal(indices.begin(), indices.end() - 1, subscripts->begin(), is_own);
  });
}

bool maps_in_place(const ir::Graph& region, const ir::Node& node, ir::ValueId value) {
  const BoundFormula tail{*node.as<ir::Formula>(), node.inputs};
  const std::vector<ir::Expr> reads = reads_of(tail, value);
  return region.values[node.outputs[0]].shape == region.values[value].shape && !reads.empty() &&
         std::ranges::all_of(
             reads, [&](const auto& read) { return ir::reads_in_place(read, tail.formula.indices); });
}

/// False for the read of a pad or a concatenation, whose other elements no element of the source leads to.
bool is_always_inside(const ir::Expr& read, const ir::Shape& shape) {
  return !ir::has_op(ir::read(read->operand, read->type, shape, read->arguments), ir::Op::checked_index);
}

/// Whether each run of channels of a result of this `shape` stays together in the sequel's memory.
bool keeps_runs(const ir::Graph& region, const Sequel& sequel, const ir::Shape& shape) {
  const std::vector<ir::Symbol> indices = ir::make_indices(shape);
  const ir::Symbol run = ir::Symbol::index("run", ir::ceil_div(shape[1], hopper::kRunColumns));
  const ir::Symbol lane = ir::Symbol::index("lane", hopper::kRunColumns);
  ir::Shape at(indices.begin(), indices.end());
  at[1] = ir::Extent(run) * hopper::kRunColumns + lane;
  const std::optional<ir::Inverse> to = sequel.destination(at);
  const ir::Value& output = region.values[sequel.output];
  return to && !(ir::element_offset(output.layout, output.shape, to->place) - lane).uses(lane);
}

bool suits_tensor_cores(Type type) {
  return type == Type::f16 || type == Type::bf16 || type == Type::f32 || type == Type::i8 ||
         type == Type::fp8;
}

/// Takes a region's nodes in order, and says whether each fits the pattern.
class Matcher {
 public:
  explicit Matcher(const ir::Graph& region) : region_(region) {}

  bool add(const ir::Node& node) {
    if (node.as<ir::Constant>() != nullptr) return true;
    if (product_.after_pool || product_.statistics || product_.sequel) return false;
    if (product_.pool) return node.as<ir::Formula>() != nullptr && add_after_pool(node);
    if (const auto live = ir::as_live_rows(node)) return add_live_rows(*live);
    if (const auto moments = ir::as_row_moments(region_, node)) return add_moments(*moments);
    if (const auto statistics = ir::as_row_statistics(node)) return add_statistics(*statistics);
    if (node.as<ir::Formula>() != nullptr)
      return product_.factors.empty() ? add_prologue(node) : add_tail(node) || add_sequel(node);
    if (const auto pool = ir::as_max_pool(region_, node)) return add_pool(*pool);
    const std::optional<Factor> factor = as_factor(region_, node);
    return factor && add_factor(*factor);
  }

  std::optional<Product> finish() {
    std::vector<Factor>& factors = product_.factors;
    if (factors.empty() || !has_all_results()) return {};
    const bool is_by_rows = factors[0].axes.empty() && !product_.prologue;
    if (!is_by_rows && (product_.statistics || !product_.moments.empty())) return {};
    if (!has_tail_) product_.tail = identity_formula(region_, factors[0].output);
    const auto is_for_tail = [&](const ir::RowMoments& moments) {
      return reads_by_row(region_, product_.tail, moments.output);
    };
    if (!std::ranges::all_of(product_.moments, is_for_tail)) return {};
    const ir::Value& result = region_.values[factors[0].output];
    product_.type = factors[0].weights.tensor.type();
    product_.is_widened = size_of(product_.type) == 2 && result.type == Type::f32;
    const auto has_these_types = [&](const Factor& factor) {
      return region_.values[factor.input].type == product_.type &&
             region_.values[factor.output].type == result_type(product_);
    };
    if (!std::ranges::all_of(factors, has_these_types) || !suits_tensor_cores(product_.type)) return {};
    if (factors.size() > 1 && !merge_terms(product_.tail, factors[0].output, factors[1].output)) return {};
    product_.column_axis = factors[0].axes.empty() ? static_cast<int>(result.shape.size()) - 1 : 1;
    product_.columns = result.shape[product_.column_axis].value();
    product_.rows = ir::volume(result.shape).typical() / product_.columns;
    return product_.rows > 0 ? std::optional(product_) : std::nullopt;
  }

 private:
  bool add_prologue(const ir::Node& node) {
    if (product_.prologue) return false;
    product_.prologue = {*node.as<ir::Formula>(), node.inputs};
    product_.output = node.outputs[0];
    return true;
  }

  bool add_factor(const Factor& factor) {
    std::vector<Factor>& factors = product_.factors;
    if (has_tail_ || factors.size() == hopper::kMaxSources) return false;
    if (product_.prologue ? !factors.empty() || factor.input != product_.output : !is_port(factor.input))
      return false;
    if (!factors.empty() && (factor.axes.size() != factors[0].axes.size() ||
                             factor.weights.tensor.type() != factors[0].weights.tensor.type() ||
                             factor.weights.is_tf32 != factors[0].weights.is_tf32 || factor.weights.bands ||
                             factors[0].weights.bands)) {
      return false;
    }
    factors.push_back(factor);
    product_.output = factor.output;
    return true;
  }

  bool add_tail(const ir::Node& node) {
    const auto has_this_tail = [&](const Factor& factor) { return is_tail_of(region_, node, factor); };
    if (has_tail_ || !std::ranges::all_of(product_.factors, has_this_tail)) return false;
    // The prologue's result never reaches memory.
    if (product_.prologue && std::ranges::count(node.inputs, product_.factors[0].input) > 0) return false;
    has_tail_ = true;
    product_.tail = {*node.as<ir::Formula>(), node.inputs};
    product_.output = node.outputs[0];
    return true;
  }

  bool add_sequel(const ir::Node& node) {
    const BoundFormula bound{*node.as<ir::Formula>(), node.inputs};
    const std::vector<ir::Expr> reads = reads_of(bound, product_.output);
    const Factor& conv = product_.factors[0];
    if (reads.size() != 1 || conv.axes.empty() || conv.weights.element_bytes() == 1 ||
        ir::has_reduction(bound.formula.body) || ir::has_op(bound.formula.body, ir::Op::checked_index) ||
        !has_stored_operands(node))
      return false;
    const ir::Shape& shape = region_.values[product_.output].shape;
    product_.sequel = {bound, reads[0], node.outputs[0]};
    return is_always_inside(reads[0], shape) && keeps_runs(region_, *product_.sequel, shape);
  }

  bool has_all_results() const {
    const std::vector<ir::Port>& results = region_.outputs;
    if (product_.sequel && results.size() == 1) return results[0].value == product_.sequel->output;
    return results.size() == (product_.statistics || product_.sequel ? 2 : 1) &&
           results[0].value == product_.output;
  }

  /// Apart from the result so far.
  bool has_stored_operands(const ir::Node& node) const {
    return std::ranges::all_of(node.inputs, [&](ir::ValueId value) {
      return value == product_.output || is_port(value) || ir::constant_of(region_, value) != nullptr;
    });
  }

  bool add_live_rows(const ir::LiveRows& live) {
    if (has_tail_ || product_.factors.empty() || live.input != product_.output) return false;
    product_.starts = live.starts;
    product_.output = product_.factors.back().output = live.output;
    return is_port(live.starts);
  }

  bool add_moments(const ir::RowMoments& moments) {
    product_.moments.push_back(moments);
    return is_port(moments.statistics);
  }

  bool add_statistics(const ir::RowStatistics& statistics) {
    product_.statistics = statistics.output;
    return statistics.input == product_.output;
  }

  bool add_pool(const ir::MaxPool& pool) {
    if (product_.factors.empty() || pool.input != product_.output) return false;
    product_.pool = pool;
    product_.output = pool.output;
    return true;
  }

  bool add_after_pool(const ir::Node& node) {
    if (!maps_in_place(region_, node, product_.output) || !has_stored_operands(node)) return false;
    product_.after_pool = {*node.as<ir::Formula>(), node.inputs};
    product_.output = node.outputs[0];
    return true;
  }

  bool is_port(ir::ValueId value) const {
    return std::ranges::count(region_.inputs, value, &ir::Port::value) > 0;
  }

  const ir::Graph& region_;
  Product product_;
  bool has_tail_ = false;
};

}  // namespace

std::optional<ir::Inverse> Sequel::destination(const ir::Shape& at) const {
  const auto subscripts = ir::static_subscripts(source);
  return subscripts ? ir::invert(formula.formula.indices, *subscripts, at) : std::nullopt;
}

Factor Factor::at(const ir::Dims& dims) const {
  Factor sized{input, output, weights, image_count.at(dims), axes};
  extents.resize(sized.axes, dims);
  sized.pitch = pitch;
  return sized;
}

std::int64_t Factor::rows() const {
  std::int64_t count = images;
  for (const ir::WindowAxis& axis : axes) count *= axis.output;
  return count;
}

std::int64_t Factor::input_positions() const {
  std::int64_t count = images;
  for (const ir::WindowAxis& axis : axes) count *= axis.input;
  return count;
}

std::int64_t Factor::input_channels() const {
  if (!weights.bands) return weights.channels;
  return weights.tensor.shape()[0] / weights.bands->group_columns * weights.bands->group_channels;
}

bool Factor::is_windowed() const {
  if (extents.inputs != extents.outputs ||
      std::ranges::any_of(extents.pre_pads, &ir::Extent::uses_dimensions))
    return true;
  return std::ranges::any_of(axes, [](const ir::WindowAxis& axis) {
    return axis.window != 1 || axis.stride != 1 || axis.pre_pad != 0 || axis.output != axis.input;
  });
}

std::optional<Factor> as_factor(const ir::Graph& region, const ir::Node& node) {
  std::optional<Factor> factor;
  if (const auto conv = ir::as_conv(region, node)) factor = conv_factor(region, *conv);
  if (const auto matmul = ir::as_matmul(region, node)) factor = matmul_factor(region, *matmul);
  if (factor) factor->weights.is_tf32 = node.allows_tf32 && factor->weights.tensor.type() == Type::f32;
  return factor;
}

bool is_tail_of(const ir::Graph& region, const ir::Node& node, const Factor& factor) {
  return maps_in_place(region, node, factor.output);
}

std::optional<PooledConv> pooled_conv_at(const Product& product, const ir::Dims& dims) {
  constexpr std::int64_t most_positions = std::int64_t{1} << 30;
  PooledConv sized{product.factors[0].at(dims)};
  if (product.pool) product.pool->extents.resize(sized.pool = product.pool->axes, dims);
  const std::int64_t positions = sized.conv.input_positions();
  if (positions <= 0 || std::max(positions, sized.conv.rows()) > most_positions) return std::nullopt;
  return sized;
}

Type result_type(const Product& product) {
  return product.is_widened ? Type::f32 : ir::sum_type(product.type);
}

std::optional<Product> match_product(const ir::Graph& region) {
  Matcher matcher(region);
  for (const ir::Node& node : region.nodes) {
    if (!matcher.add(node)) return std::nullopt;
  }
  return matcher.finish();
}

bool is_exact(const Product& product) {
  return product.type == Type::f32 && !product.factors[0].weights.is_tf32;
}

bool needs_gemm(const Product& product) {
  return product.type == Type::f32 || product.factors[0].weights.bands || product.sequel;
}

bool pools_whole_runs(const ir::Graph& region, const Product& product) {
  return product.pool && product.columns % hopper::kRunColumns == 0 && size_of(product.type) == 2 &&
         region.values[product.pool->output].type == product.type;
}

ir::Graph part_of(const ir::Graph& region, const std::function<bool(const ir::Node&)>& wanted) {
  ir::Graph part{.values = region.values, .inputs = region.inputs};
  for (const ir::Node& node : region.nodes) {
    const bool is_constant = node.as<ir::Constant>() != nullptr;
    if (is_constant || wanted(node)) part.nodes.push_back(node);
    if (!is_constant && wanted(node)) part.outputs = {{.value = node.outputs[0]}};
  }
  return part;
}

BoundFormula identity_formula(const ir::Graph& region, ir::ValueId value) {
  const ir::Value& source = region.values[value];
  const std::vector<ir::Symbol> indices = ir::make_indices(source.shape);
  const std::vector<ir::Extent> subscripts(indices.begin(), indices.end());
  return {{indices, ir::read(0, source.type, subscripts)}, {value}};
}

}  // namespace netrun::backend::cuda
