#include "backend/cuda/hopper/chain.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backend/cuda/providers.h"
#include "ir/analysis.h"
#include "ir/parallel.h"
#include "ir/slices.h"

namespace netrun::backend::cuda {
namespace {

using hopper::kTileSide;

/// The kernels number elements in 32 bits, with room for a tile's overhang.
constexpr std::int64_t most_elements = std::int64_t{1} << 30;

std::optional<Factor> depthwise_factor(const ir::Graph& region, const ir::Node& node) {
  const std::optional<ir::Conv> conv = ir::as_conv(region, node);
  if (!conv || conv->groups != conv->in_channels || conv->groups != conv->out_channels) return std::nullopt;
  const Tensor* kernel = ir::constant_of(region, conv->kernel);
  if (kernel == nullptr || kernel->size() == 0) return std::nullopt;
  const std::int64_t taps = kernel->size() / conv->groups;
  return Factor{.input = conv->input,
                .output = conv->output,
                .weights = {*kernel, conv->groups, taps, 0, taps},
                .images = conv->batch,
                .axes = conv->axes,
                .image_count = region.values[conv->input].shape[0],
                .extents = conv->extents,
                .pitch = ir::slice_pitch(region.values[conv->input].layout)};
}

/// Whether `sum` adds up `shape`'s spatial axes, for the image and channel of the first two `indices`.
bool sums_image(const ir::Expr& sum, const std::vector<ir::Symbol>& indices, const ir::Shape& shape) {
  if (sum->op != ir::Op::reduce_sum || sum->type != Type::f32 || indices.size() < 2) return false;
  const ir::Expr& term = sum->arguments[0];
  const ir::Expr& read = term->op == ir::Op::convert ? term->arguments[0] : term;
  std::vector<ir::Symbol> all(indices.begin(), indices.begin() + 2);
  all.insert(all.end(), sum->indices.begin(), sum->indices.end());
  const auto is_single = [](const ir::Symbol& index) { return index.extent() == 1; };
  return read->op == ir::Op::read && std::ranges::equal(all, shape, {}, &ir::Symbol::extent) &&
         ir::reads_in_place(read, all) && std::all_of(indices.begin() + 2, indices.end(), is_single);
}

/// Takes a region's nodes in order, and says whether each fits the pattern.
class Matcher {
 public:
  explicit Matcher(const ir::Graph& region) : region_(region) {}

  bool add(const ir::Node& node) {
    if (node.as<ir::Constant>() != nullptr) return true;
    const auto is_foreign = [&](ir::ValueId value) { return value != last_ && is_inner(value); };
    if (chain_.pool || std::ranges::any_of(node.inputs, is_foreign)) return false;
    const auto* formula = node.as<ir::Formula>();
    if (!(formula != nullptr ? add_formula(node, *formula) : add_product(node))) return false;
    last_ = node.outputs[0];
    return chain_.volumes.emplace_back(ir::volume(region_.values[last_].shape)) != 0;
  }

  std::optional<Chain> finish() const {
    const auto may_leave = [&](ir::ValueId value) {
      return value == last_ || value == chain_.products.back().output;
    };
    if (chain_.products.empty() || !std::ranges::all_of(region_.outputs, may_leave, &ir::Port::value))
      return {};
    return chain_;
  }

 private:
  bool is_inner(ir::ValueId value) const {
    return std::ranges::count(region_.inputs, value, &ir::Port::value) == 0 &&
           ir::constant_of(region_, value) == nullptr;
  }

  bool add_formula(const ir::Node& node, const ir::Formula& formula) {
    // Tails also run on padding and overhang, where a check might fail.
    if (ir::has_op(formula.body, ir::Op::checked_index)) return false;
    if (ir::has_reduction(formula.body)) return !chain_.products.empty() && add_pool(node, formula);
    if (chain_.products.empty()) return !std::exchange(prologue_, BoundFormula{formula, node.inputs});
    Product& product = chain_.products.back();
    if (last_ != product.factors[0].output || !is_tail_of(region_, node, product.factors[0])) return false;
    product.tail = {formula, node.inputs};
    product.output = node.outputs[0];
    return true;
  }

  bool add_product(const ir::Node& node) {
    std::optional<Factor> factor = as_factor(region_, node);
    if (!factor || factor->is_windowed() || factor->weights.bands) {
      factor = depthwise_factor(region_, node);
      if (!factor || std::exchange(chain_.depthwise, chain_.products.size())) return false;
    }
    const ir::Value& result = region_.values[factor->output];
    if ((last_ >= 0 && factor->input != last_) || (result.type != Type::f16 && result.type != Type::bf16))
      return false;
    const int axis = factor->axes.empty() ? static_cast<int>(result.shape.size()) - 1 : 1;
    const std::int64_t columns = result.shape[axis].value();
    if (columns == 0) return false;
    const Product product{.type = result.type,
                          .rows = ir::volume(result.shape).typical() / columns,
                          .columns = columns,
                          .column_axis = axis,
                          .factors = {*factor},
                          .tail = identity_formula(region_, factor->output),
                          .output = factor->output};
    if (chain_.products.empty() && prologue_) chain_.prologue = source_stage(product, *prologue_);
    chain_.products.push_back(product);
    return product.type == chain_.products[0].type && axis == chain_.products[0].column_axis;
  }

  /// Makes a stage whose sums stand for the reduction.
  bool add_pool(const ir::Node& node, const ir::Formula& formula) {
    const Product& product = chain_.products.back();
    const ir::ValueId output = node.outputs[0];
    const int operand = static_cast<int>(node.inputs.size());
    const std::vector<ir::Extent> subscripts(formula.indices.begin(), formula.indices.end());
    BoundFormula tail{formula, node.inputs};
    tail.operands.push_back(output);
    tail.formula.body = ir::rewrite(formula.body, [&](const ir::Expr& expr) {
      const bool is_sum =
          sums_image(expr, formula.indices, region_.values[last_].shape) && reads(node, expr, last_);
      return is_sum ? ir::read(operand, Type::f32, subscripts) : expr;
    });
    if (ir::has_reduction(tail.formula.body) || reads(node, tail.formula.body, last_)) return false;
    chain_.pool = {.type = Type::f32,
                   .rows = product.factors[0].images,
                   .columns = product.columns,
                   .column_axis = 1,
                   .factors = {{.output = output}},
                   .tail = tail,
                   .output = output};
    const ir::Extent& images = product.factors[0].image_count;
    return formula.indices.size() >= 2 && formula.indices[0].extent() == images &&
           formula.indices[1].extent() == product.columns &&
           ir::volume(region_.values[output].shape) == images * product.columns;
  }

  static bool reads(const ir::Node& node, const ir::Expr& expr, ir::ValueId value) {
    return ir::any_node(expr, [&](const ir::ExprNode& part) {
      return part.op == ir::Op::read && part.operand < std::ssize(node.inputs) &&
             node.inputs[part.operand] == value;
    });
  }

  const ir::Graph& region_;
  Chain chain_;
  std::optional<BoundFormula> prologue_;
  ir::ValueId last_ = -1;
};

/// Where the weight of a column and a channel goes, given the columns' tile and the steps of K in all.
std::int64_t tile_position(std::int64_t column, std::int64_t channel, TileOrder order,
                           std::int64_t column_tiles, std::int64_t steps) {
  const bool in_spans = order == TileOrder::by_columns_in_spans;
  const std::int64_t step = in_spans ? channel / 32 * 2 + channel / 4 % 2 : channel / kTileSide;
  const std::int64_t quad_lane = in_spans ? channel / 8 % 4 : channel / 2 % 4;
  const std::int64_t word = column / 2 % 2 * 2 + (in_spans ? channel / 2 % 2 : channel / 8 % 2);
  const std::int64_t lane = (column / 4 % 4 * 2 + column % 2) * 4 + quad_lane;
  const std::int64_t tile = order == TileOrder::by_steps ? step * column_tiles + column / kTileSide
                                                         : column / kTileSide * steps + step;
  return ((tile * hopper::kWarpThreads + lane) * 4 + word) * 2 + channel % 2;
}

Tensor pack_tiles(const Weights& weights, int columns, TileOrder order) {
  const bool by_steps = order == TileOrder::by_steps;
  const int unit = order == TileOrder::by_columns_in_spans ? hopper::kSpanChannels : kTileSide;
  const std::int64_t depth =
      hopper::round_up(static_cast<int>(weights.channels), unit) + (by_steps ? largest_overhang : 0);
  const std::int64_t width = hopper::round_up(columns, kTileSide) + (by_steps ? 0 : largest_overhang);
  Tensor packed(Type::u16, {depth * width});
  const std::span from = weights.tensor.elements<std::uint16_t>();
  const std::span to = packed.elements<std::uint16_t>();
  ir::parallel_for(columns, kTileSide, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t column = begin; column < end; ++column) {
      for (std::int64_t channel = 0; channel < weights.channels; ++channel) {
        to[tile_position(column, channel, order, width / kTileSide, depth / kTileSide)] =
            from[column * weights.column_stride + channel * weights.channel_stride];
      }
    }
  });
  return packed;
}

}  // namespace

bool Chain::has_room_at(const ir::Dims& dims) const {
  return std::ranges::all_of(volumes, [&](const ir::Extent& volume) {
    const std::int64_t elements = volume.at(dims);
    return 0 < elements && elements < most_elements;
  });
}

Product source_stage(const Product& product, BoundFormula formula) {
  const Factor& factor = product.factors[0];
  return {.type = product.type,
          .rows = product.rows,
          .columns = factor.weights.channels,
          .column_axis = product.column_axis,
          .factors = {{}},
          .tail = std::move(formula),
          .output = factor.input};
}

bool ChainCode::add_tail(const ir::Graph& region, const Product* stage, int run_columns,
                         std::string_view name) {
  std::optional<FusedCode> tail = stage != nullptr
                                      ? generate_tail(region, *stage, run_columns, name)
                                      : FusedCode{.text = fmt::format("using {} = hopper::NoTail;\n", name)};
  if (!tail) return false;
  for (Address& address : tail->tensors) {
    if (address.kind == Address::Kind::constant) address = add_constant(tail->constants[address.position]);
  }
  text_ += tail->text;
  tails_.push_back(*std::move(tail));
  return true;
}

Address ChainCode::add_constant(Packing packing) {
  constants_.push_back(std::move(packing));
  return {Address::Kind::constant, constants_.size() - 1};
}

Arguments ChainCode::with_tails(Arguments arguments, const Bindings& bindings) const {
  for (const FusedCode& tail : tails_) arguments.add(tail.bind(bindings));
  return arguments;
}

Packing tile_packing(const Product& product, TileOrder order) {
  const Weights& weights = product.factors[0].weights;
  return {{weights.tensor},
          fmt::format("mma tiles of {}x{} by {} {} in order {}", product.columns, weights.channels,
                      weights.column_stride, weights.channel_stride, static_cast<int>(order)),
          [weights, columns = static_cast<int>(product.columns), order] {
            return pack_tiles(weights, columns, order);
          }};
}

std::string initializer(const hopper::WarpGrid& grid) {
  return fmt::format("{{{}, {}, {}, {}}}", grid.row_warps, grid.column_warps, grid.row_tiles,
                     grid.column_tiles);
}

double tail_instructions(const FusedCode& tail) { return 1.5 + 0.2 * tail.element_operations; }

std::vector<Tactic> offer_chain(const Step& step, const Target& target) {
  Matcher matcher(step.region);
  const auto fits = [&](const ir::Node& node) { return matcher.add(node); };
  if (!target.is_hopper() || !std::ranges::all_of(step.region.nodes, fits)) return {};
  const std::optional<Chain> chain = matcher.finish();
  if (!chain) return {};
  return (chain->depthwise ? depthwise_tactics : thin_tactics)(step.region, *chain, target);
}

}  // namespace netrun::backend::cuda
