#include <fmt/format.h>
#include <netrun/calibration.h>

#include <algorithm>

#include "api/calibration/graphs.h"
#include "api/calibration/histogram.h"
#include "api/calibration/search.h"
#include "api/network_graph.h"
#include "api/ranges.h"
#include "api/runtime/state.h"
#include "backend/files/ranges_file.h"
#include "ir/passes/passes.h"
#include "ir/quantization.h"

namespace netrun {
namespace {

using api::Agreement;
using api::Site;

constexpr double default_percentile = 99.999;
/// Every fourth sample is held out, up to a number that measures a mean well enough.
constexpr std::size_t samples_for_each_held_out = 4;
constexpr std::size_t most_held_out = 32;
/// Each site is tried alone on this many items. The order that they give is then checked on the held-out
/// ones.
constexpr std::int64_t probe_items = 2;

void check_options(const CalibrationOptions& options, const Samples& samples) {
  if (options.percentile && options.method.value_or(RangeMethod::percentile) != RangeMethod::percentile)
    throw Error("a percentile is only for the method 'percentile'");
  if (options.percentile && !(*options.percentile > 0 && *options.percentile <= 100))
    throw Error(fmt::format("a percentile lies above 0 and up to 100, unlike {}", *options.percentile));
  if (!(options.min_cosine >= 0 && options.min_cosine <= 1))
    throw Error(fmt::format("the least cosine lies between 0 and 1, unlike {}", options.min_cosine));
  if (samples.count == 0) throw Error("calibration needs samples");
  if (samples.count == 1 && options.min_cosine > 0)
    throw Error("calibration needs a second sample to measure its accuracy on, unless the least cosine is 0");
}

/// A site with what it would cost and save in 8 bits.
struct Candidate {
  Site site;
  double harm = 0;
  double work = 0;
};

class Calibrator {
 public:
  Calibrator(const Network& network, const Samples& samples, const CalibrationOptions& options)
      : network_(network),
        graph_(api::graph_of(network)),
        samples_(samples),
        options_(options),
        sites_(api::find_sites(graph_)),
        layers_(api::name_layers(graph_)) {
    if (!options_.build.device) options_.build.device = Device::open();
    options_.build.tune_seconds = 0;
    // Spread over the whole set, whose neighbours are often alike.
    const std::size_t count = samples.count;
    const std::size_t held =
        options.min_cosine > 0 ? std::clamp<std::size_t>(count / samples_for_each_held_out, 1, most_held_out)
                               : 0;
    for (std::size_t i = 0; i < count; ++i)
      ((i + 1) * held / count > i * held / count ? held_out_ : observed_).push_back(i);
  }

  Calibration run() && {
    if (sites_.empty()) {
      throw Error(
          "no layer can run in 8 bits: that takes 'precision int8' or 'fp8', and a convolution or matmul "
          "with constant weights and 16 input channels");
    }
    const auto is_float_port = [&](const ir::Port& port) { return is_float(graph_.values[port.value].type); };
    if (!held_out_.empty() && std::ranges::none_of(graph_.outputs, is_float_port))
      throw Error(
          "accuracy is measured on float outputs, and there is none; add one, or set the least cosine to 0");
    result_ = {.type = sites_.front().type,
               .layers = ir::quantizable_products(graph_).size(),
               .observed = observed_.size(),
               .held_out = held_out_.size()};
    find_ranges();
    if (!held_out_.empty()) meet_budget();
    return std::move(result_);
  }

 private:
  Context context_for(ir::Graph graph) const {
    return Engine(std::make_shared<Engine::State>(std::move(graph), options_.build)).create_context();
  }

  void report(std::string_view stage, std::size_t done, std::size_t total) const {
    api::backend_options(options_.build).report_progress(stage, done, total);
  }

  Tensors run_on(Context& context, const Tensors& inputs) const {
    return context.run(inputs, options_.build.dims);
  }

  Tensors float_outputs(const Tensors& results) const {
    Tensors outputs;
    for (const ir::Port& port : graph_.outputs) {
      if (is_float(graph_.values[port.value].type)) outputs.emplace(port.name, results.at(port.name));
    }
    return outputs;
  }

  ir::Range range_from(const api::Histogram& histogram, Type type) const {
    const RangeMethod method = options_.method.value_or(
        type == Type::i8 || options_.percentile ? RangeMethod::percentile : RangeMethod::min_max);
    if (method == RangeMethod::min_max) return histogram.min_max();
    return method == RangeMethod::entropy
               ? histogram.entropy()
               : histogram.percentile(options_.percentile.value_or(default_percentile));
  }

  /// Also keeps the float results for the held-out samples, since the engine is at hand.
  void find_ranges() {
    const ir::Graph stated = ir::propagate_ranges(graph_);
    std::vector<Site> open = sites_;
    std::erase_if(open, [&](const Site& site) { return stated.values[site.tensor].range.has_value(); });
    Context context = context_for(api::observing_graph(graph_, open));
    std::vector<api::Histogram> histograms(open.size());
    std::size_t done = 0;
    for (const std::size_t sample : observed_) {
      const Tensors results = run_on(context, samples_.load(sample));
      for (std::size_t i = 0; i < open.size(); ++i) {
        if (!histograms[i].add(results.at(api::observed_port(open[i]))))
          throw Error(fmt::format("'{}' holds NaN or an infinity for sample {} of {}, so it has no range",
                                  open[i].name, sample + 1, samples_.count));
      }
      report("observing", ++done, samples_.count);
    }
    for (const std::size_t sample : held_out_) {
      expected_.push_back(float_outputs(run_on(context, samples_.load(sample))));
      report("observing", ++done, samples_.count);
    }
    for (std::size_t i = 0; i < open.size(); ++i) {
      const ir::Range range = range_from(histograms[i], open[i].type);
      graph_.values[open[i].tensor].range = range;
      result_.ranges[open[i].name] = {range.min, range.max};
    }
    graph_ = ir::propagate_ranges(graph_);
  }

  /// On the held-out samples, with the first `count` candidates in floats.
  const Agreement::Score& score_keeping(std::size_t count) {
    if (const auto found = scores_.find(count); found != scores_.end()) return found->second;
    std::set<int> kept;
    for (const Candidate& candidate : std::span(candidates_).first(count))
      kept.insert(candidate.site.products.begin(), candidate.site.products.end());
    Context context = context_for(api::quantized_graph(graph_, kept));
    Agreement agreement;
    for (std::size_t i = 0; i < held_out_.size(); ++i) {
      agreement.add(run_on(context, samples_.load(held_out_[i])), expected_[i]);
      report(fmt::format("checking with {} layers kept", kept.size()), i + 1, held_out_.size());
    }
    return scores_[count] = agreement.worst();
  }

  double multiply_adds(const Site& site, const Dims& dims) const {
    ir::Substitution values;
    for (const ir::Dimension& dimension : graph_.dimensions)
      values.emplace(dimension.symbol, dims.at(dimension.symbol.name()));
    const auto size_of = [&](const ir::Shape& shape) {
      return static_cast<double>(ir::volume(shape).substitute(values).typical());
    };
    double total = 0;
    for (const int position : site.products) {
      const ir::Node& node = graph_.nodes[position];
      const ir::Shape& result = graph_.values[node.outputs[0]].shape;
      const ir::Extent& channels = node.as<ir::Call>()->layer == "conv" ? result[1] : result.back();
      total += size_of(result) * size_of(graph_.values[node.inputs[1]].shape) / size_of({channels});
    }
    return std::max(total, 1.0);
  }

  /// A few of the samples that gave the ranges, far apart.
  std::vector<Tensors> probes() const {
    std::vector<Tensors> probes{samples_.load(observed_.front())};
    const std::vector<std::int64_t>& shape = expected_.front().begin()->second.shape();
    const bool is_batch = shape.size() > 1 && shape.front() >= probe_items;
    if (!is_batch && observed_.size() > 1) probes.push_back(samples_.load(observed_[observed_.size() / 2]));
    return probes;
  }

  /// Rounds each site's tensor alone, and orders the sites by the error that this causes for the work it
  /// saves.
  void rank_sites() {
    std::vector<Site> sites = sites_;
    std::erase_if(sites, [](const Site& site) { return site.products.empty() || site.is_required; });
    if (sites.empty()) return;
    const std::vector<Tensors> inputs = probes();
    const Dims dims = network_.resolve_dims(inputs.front(), options_.build.dims);
    Context context = context_for(api::switchable_graph(graph_, sites));
    const auto run_with = [&](Tensors probe, std::optional<std::size_t> rounded) {
      const Tensor switches(Type::boolean, {std::ssize(sites)});
      if (rounded) switches.elements<bool>()[*rounded] = true;
      probe[api::switches_port] = switches;
      return float_outputs(run_on(context, probe));
    };
    std::vector<Tensors> exact;
    for (const Tensors& probe : inputs) exact.push_back(run_with(probe, std::nullopt));
    for (std::size_t nth = 0; nth < sites.size(); ++nth) {
      Agreement agreement;
      for (std::size_t i = 0; i < inputs.size(); ++i) agreement.add(run_with(inputs[i], nth), exact[i]);
      // The floor keeps an order and a sum even where nothing shows on so few samples.
      candidates_.push_back(
          {sites[nth], std::max(agreement.total_error(), 1e-12), multiply_adds(sites[nth], dims)});
      report("ranking layers", nth + 1, sites.size());
    }
    std::ranges::stable_sort(candidates_, std::greater(),
                             [](const Candidate& one) { return one.harm / one.work; });
  }

  void meet_budget() {
    const double budget = 1 - options_.min_cosine;
    if (score_keeping(0).error > budget) rank_sites();
    std::vector<double> harms;
    for (const Candidate& candidate : candidates_) harms.push_back(candidate.harm);
    const std::size_t count =
        api::count_to_keep(harms, budget, [&](std::size_t n) { return score_keeping(n).error; });
    const Agreement::Score& score = score_keeping(count);
    result_.accuracy = {.cosine = score.mean,
                        .output = score.output,
                        .cosine_with_none_kept = score_keeping(0).mean,
                        .meets_budget = score.mean >= options_.min_cosine};
    describe_kept(count);
  }

  void describe_kept(std::size_t count) {
    Candidate all;
    for (const Candidate& candidate : candidates_) {
      all.harm += candidate.harm;
      all.work += candidate.work;
    }
    for (const auto& [site, harm, work] : std::span(candidates_).first(count)) {
      const auto readers = static_cast<double>(site.products.size());
      for (const int position : site.products) {
        const Diagnostic place = ir::diagnose(graph_.nodes[position].locations.at(0), {});
        result_.kept.push_back({.name = layers_.at(position),
                                .source = {place.file, place.line, place.source_line},
                                .error_share = harm / all.harm / readers,
                                .work_share = work / all.work / readers});
      }
    }
  }

  const Network& network_;
  ir::Graph graph_;
  const Samples& samples_;
  CalibrationOptions options_;
  std::vector<Site> sites_;
  std::map<int, std::string> layers_;
  /// The samples, by what they serve.
  std::vector<std::size_t> observed_;
  std::vector<std::size_t> held_out_;

  std::vector<Tensors> expected_;
  /// In the order in which they are kept.
  std::vector<Candidate> candidates_;
  std::map<std::size_t, Agreement::Score> scores_;
  Calibration result_;
};

}  // namespace

Calibration calibrate(const Network& network, const Samples& samples, const CalibrationOptions& options) {
  check_options(options, samples);
  return Calibrator(network, samples, options).run();
}

void check_ranges(const Network& network) { api::require_ranges(api::graph_of(network)); }

bool has_eight_bit_precision(const Network& network) {
  return std::ranges::any_of(api::graph_of(network).nodes,
                             [](const ir::Node& node) { return ir::permit_of(node).has_value(); });
}

void Calibration::save(const std::filesystem::path& path) const {
  backend::RangesFile file{.precision = type == Type::i8 ? "int8" : "fp8"};
  for (const auto& [name, range] : ranges)
    file.tensors.push_back({.name = name, .range = {range.first, range.second}});
  for (const KeptLayer& layer : kept) {
    file.kept.push_back({.name = layer.name,
                         .reason = fmt::format("{:.1f}% of the error, {:.1f}% of the work",
                                               100 * layer.error_share, 100 * layer.work_share)});
  }
  std::string remark = fmt::format("Ranges from {} samples.", observed);
  if (accuracy)
    remark += fmt::format(" The mean cosine with floats is {:.5f} on {} others.", accuracy->cosine, held_out);
  backend::write_ranges_file(path, file, remark);
}

}  // namespace netrun
