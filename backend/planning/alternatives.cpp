#include "backend/planning/alternatives.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "backend/aliases.h"
#include "backend/cache.h"
#include "backend/control/control.h"
#include "backend/planning/regions.h"
#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/parallel.h"
#include "ir/printer.h"

namespace netrun::backend {
namespace {

/// A unit takes in one producer a round and is asked about all the others again, so n of them cost n cubed.
constexpr int most_producers = 12;

/// A producer unit, and its only consumer or a by-product.
using Pair = std::pair<int, int>;

/// A unit while the merging goes on.
struct Draft {
  Unit unit;
  /// Ascending.
  std::vector<int> nodes;
  /// The least estimates for it as one step, and as its parts.
  double whole_us = std::numeric_limits<double>::infinity();
  double split_us = std::numeric_limits<double>::infinity();

  double best_us() const { return std::min(whole_us, split_us); }
  bool is_hopeless() const { return whole_us > hopeless_factor * split_us; }
};

bool reads_in_place(const ir::Node& node, ir::ValueId value) {
  const auto* formula = node.as<ir::Formula>();
  if (formula == nullptr) return false;
  return std::ranges::all_of(ir::reads_of(formula->body), [&](const ir::Expr& read) {
    return node.inputs[read->operand] != value || ir::reads_in_place(read, formula->indices);
  });
}

std::vector<Pair> uncrowded(std::vector<Pair> pairs) {
  std::map<int, int> producers;
  for (const auto& [producer, consumer] : pairs) ++producers[consumer];
  std::erase_if(pairs, [&](Pair pair) { return producers[pair.second] > most_producers; });
  return pairs;
}

class Merger {
 public:
  Merger(const ir::Graph& graph, const Device& device, const Restrictions& restrictions)
      : graph_(graph),
        device_(device),
        restrictions_(restrictions),
        regions_(graph),
        aliases_(find_aliases(graph)),
        root_of_(graph.nodes.size(), -1) {}

  Alternatives run() && {
    add_single_nodes();
    // Tails go first, since a call's tactics are built to take them.
    merge(tails(), false);
    // A merge rules out others, so hopeless ones wait until no better one is left.
    while (merge(uncrowded(pairs()), false) || merge(uncrowded(pairs()), true)) {
    }
    Alternatives alternatives{.roots = roots()};
    for (Draft& draft : drafts_) alternatives.units.push_back(std::move(draft.unit));
    return alternatives;
  }

 private:
  Draft make_draft(std::vector<int> nodes) const {
    Draft draft{.unit = {.step = regions_.cut(nodes)}, .nodes = std::move(nodes)};
    const std::span<const std::string> providers = restrictions_.providers;
    for (Tactic& tactic : offer_step(draft.unit.step, {device_, restrictions_})) {
      if (!providers.empty() && std::ranges::count(providers, tactic.provider) == 0) continue;
      if (draft.unit.step.is_general() && !tactic.is_general) continue;
      draft.whole_us = std::min(draft.whole_us, tactic.estimated_us);
      draft.unit.tactics.push_back(std::move(tactic));
    }
    std::ranges::sort(draft.unit.tactics, {},
                      [](const Tactic& tactic) { return std::tie(tactic.provider, tactic.name); });
    return draft;
  }

  Draft make_merged_draft(Pair pair) const {
    const Draft& producer = drafts_[pair.first];
    const Draft& consumer = drafts_[pair.second];
    std::vector<int> nodes;
    std::ranges::merge(producer.nodes, consumer.nodes, std::back_inserter(nodes));
    Draft draft = make_draft(std::move(nodes));
    draft.unit.parts = {pair.first, pair.second};
    draft.split_us = producer.best_us() + consumer.best_us();
    return draft;
  }

  void add_root(Draft draft) {
    for (const int node : draft.nodes) root_of_[node] = static_cast<int>(drafts_.size());
    drafts_.push_back(std::move(draft));
  }

  void add_single_nodes() {
    const auto needs_writing = [&](ir::ValueId value) {
      return !aliases_.is_view[value] && ir::volume(graph_.values[value].shape) != 0;
    };
    std::vector<int> nodes;
    for (int i = 0; const ir::Node& node : graph_.nodes) {
      if (node.as<ir::Constant>() == nullptr &&
          (std::ranges::any_of(node.outputs, needs_writing) || ir::has_effect(node)))
        nodes.push_back(i);
      ++i;
    }
    std::vector<Draft> drafts(nodes.size());
    ir::parallel_for(std::ssize(nodes), [&](std::int64_t i) { drafts[i] = make_draft({nodes[i]}); });
    for (Draft& draft : drafts) add_root(std::move(draft));
  }

  bool is_root(int unit) const { return root_of_[drafts_[unit].nodes.back()] == unit; }

  /// No reader of a unit comes before its last node, so the order of last nodes is an order to run them in.
  std::vector<int> roots() const {
    std::vector<int> roots;
    for (int node = 0; node < std::ssize(root_of_); ++node) {
      if (root_of_[node] >= 0 && drafts_[root_of_[node]].nodes.back() == node)
        roots.push_back(root_of_[node]);
    }
    return roots;
  }

  /// Whether the step that ends just before `node` may compute that node's unit too, even though its result
  /// has more readers: a call on it, a reduction of it, or an elementwise function of it.
  bool is_by_product(int node) const {
    if (node == std::ssize(graph_.nodes)) return false;
    const std::vector<int>& nodes = drafts_[root_of_[node]].nodes;
    // Another reader between its nodes would need the result before the merged step has run.
    const auto is_foreign = [&](int root) { return root >= 0 && root != root_of_[node]; };
    if (nodes.front() != node || std::any_of(&root_of_[node], &root_of_[nodes.back()], is_foreign))
      return false;
    const auto* formula = graph_.nodes[node].as<ir::Formula>();
    if (formula == nullptr) return true;
    const auto is_mapped = [&](ir::ValueId input) { return reads_in_place(graph_.nodes[node], input); };
    return nodes.size() == 1 &&
           (ir::has_reduction(formula->body) || std::ranges::any_of(graph_.nodes[node].inputs, is_mapped));
  }

  /// Whether `reader` may also reach a result of `producer` by another name, which only memory connects.
  bool reads_through_view(int reader, int producer) const {
    const std::vector<ir::ValueId>& results = drafts_[producer].unit.step.outputs;
    return std::ranges::any_of(drafts_[reader].unit.step.inputs, [&](ir::ValueId input) {
      const auto shares = [&](ir::ValueId result) {
        return aliases_.owners[result] == aliases_.owners[input];
      };
      return aliases_.is_view[input] && std::ranges::any_of(results, shares);
    });
  }

  std::vector<Pair> pairs() const {
    std::vector<Pair> pairs;
    for (const int producer : roots()) {
      std::set<int> readers;
      for (const ir::ValueId value : drafts_[producer].unit.step.outputs) {
        if (regions_.uses().is_output(value)) readers.insert(-1);
        for (const int node : regions_.uses().consumers(value)) readers.insert(root_of_[node]);
      }
      if (readers.size() == 1 && *readers.begin() >= 0) pairs.emplace_back(producer, *readers.begin());
      int next = drafts_[producer].nodes.back() + 1;
      while (next < std::ssize(root_of_) && root_of_[next] < 0) ++next;
      if (readers.size() > 1 && is_by_product(next) && readers.contains(root_of_[next]) &&
          !reads_through_view(root_of_[next], producer))
        pairs.emplace_back(producer, root_of_[next]);
    }
    const auto is_fusable = [&](int unit) {
      return ir::is_fusable(graph_.nodes[drafts_[unit].nodes.back()]);
    };
    std::erase_if(pairs, [&](Pair pair) { return !is_fusable(pair.first) || !is_fusable(pair.second); });
    return pairs;
  }

  /// Each formula that reads calls in place, with the last of those calls.
  std::vector<Pair> tails() const {
    std::map<int, int> call_of;
    for (const auto& [producer, consumer] : pairs()) {
      const ir::Node& call = graph_.nodes[drafts_[producer].nodes.back()];
      const ir::Node& reader = graph_.nodes[drafts_[consumer].nodes.back()];
      if (call.as<ir::Call>() != nullptr && reads_in_place(reader, call.outputs.front()))
        call_of[consumer] = producer;
    }
    std::vector<Pair> tails;
    for (const auto& [tail, call] : call_of) tails.emplace_back(call, tail);
    return tails;
  }

  /// Asks the device about each pair once.
  void request_offers(std::vector<Pair> pairs) {
    std::erase_if(pairs, [&](Pair pair) { return !asked_.insert(pair).second; });
    std::vector<Draft> drafts(pairs.size());
    ir::parallel_for(std::ssize(pairs), [&](std::int64_t i) { drafts[i] = make_merged_draft(pairs[i]); });
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (!drafts[i].unit.tactics.empty()) offered_.emplace(pairs[i], std::move(drafts[i]));
    }
  }

  /// Of pairs that share a unit, the one that saves most is merged. Returns whether any was.
  bool merge(std::vector<Pair> pairs, bool even_hopeless) {
    request_offers(pairs);
    std::erase_if(pairs, [&](Pair pair) {
      return !offered_.contains(pair) || (offered_.at(pair).is_hopeless() && !even_hopeless);
    });
    std::ranges::stable_sort(
        pairs, {}, [&](Pair pair) { return offered_.at(pair).whole_us - offered_.at(pair).split_us; });
    for (const Pair& pair : pairs) {
      Draft draft = std::move(offered_.extract(pair).mapped());
      if (is_root(pair.first) && is_root(pair.second)) add_root(std::move(draft));
    }
    return !pairs.empty();
  }

  const ir::Graph& graph_;
  const Device& device_;
  Restrictions restrictions_;
  Regions regions_;
  Aliases aliases_;
  std::vector<Draft> drafts_;
  /// By node; -1 for one that does not run.
  std::vector<int> root_of_;
  std::set<Pair> asked_;
  std::map<Pair, Draft> offered_;
};

void form_groups(Alternatives& alternatives) {
  std::vector<Unit>& units = alternatives.units;
  std::vector<std::string> texts(units.size());
  ir::parallel_for(std::ssize(units),
                   [&](std::int64_t i) { texts[i] = ir::fingerprint(units[i].step.region); });

  std::map<std::string, int> by_key;
  for (int i = 0; i < std::ssize(units); ++i) {
    for (const Tactic& tactic : units[i].tactics)
      texts[i] += fmt::format("\n{} {}", tactic.provider, tactic.name);
    for (const int part : units[i].parts) texts[i] += "\n" + alternatives.groups[units[part].group].key;
    const auto [entry, is_new] = by_key.emplace(digest(texts[i]), alternatives.groups.size());
    if (is_new) alternatives.groups.push_back({entry->first, i});
    units[i].group = entry->second;
  }
}

}  // namespace

Alternatives find_alternatives(const ir::Graph& graph, const Device& device, const Restrictions& restrictions,
                               const std::function<void(Unit&)>& narrow) {
  Alternatives alternatives = Merger(graph, device, restrictions).run();
  if (narrow) std::ranges::for_each(alternatives.units, narrow);
  form_groups(alternatives);
  return alternatives;
}

}  // namespace netrun::backend
