#include "backend/planning/concatenations.h"

#include <algorithm>
#include <map>

#include "ir/calls.h"
#include "ir/passes/editing.h"
#include "ir/slices.h"

namespace netrun::backend {
namespace {

using ir::ValueId;

class Placer {
 public:
  explicit Placer(ir::Graph& graph) : graph_(graph), uses_(graph) {}

  void place(int position) {
    const ValueId result = graph_.nodes[position].outputs[0];
    if (!has_tolerant_readers(result)) {
      ir::Node& node = graph_.nodes[position];
      ir::Formula formula = ir::open_formula(node.as<ir::Call>()->definition->nodes.back());
      node.operation = std::move(formula);
    } else if (const std::optional<ValueId> whole = common_whole(graph_.nodes[position].inputs)) {
      put(result, {*whole, seats_.at(graph_.nodes[position].inputs[0]).channel});
    } else {
      seats_.emplace(result, Seat{result, 0});
      put_parts(position);
    }
  }

  /// A run of the channels of a tensor that lies in a concatenation is there already.
  void place_run(const ir::Node& node) {
    const std::vector<ir::ChannelRun> runs = ir::channel_runs(graph_, node);
    if (runs.size() != 1 || !seats_.contains(runs[0].source) || !is_movable(node.outputs[0])) return;
    const ir::Layout layout = ir::compact(graph_.values[runs[0].source].layout);
    const Seat seat = seats_.at(runs[0].source);
    if (graph_.values[node.outputs[0]].layout == layout && runs[0].first % layout.lanes == 0)
      put(node.outputs[0], {seat.whole, seat.channel + runs[0].first});
  }

 private:
  struct Seat {
    ValueId whole = -1;
    std::int64_t channel = 0;
  };

  std::int64_t channels(ValueId value) const { return graph_.values[value].shape[1].value(); }

  bool takes_slices(const ir::Node& node) const {
    return node.as<ir::Formula>() != nullptr || ir::as_conv(graph_, node) || ir::as_max_pool(graph_, node);
  }

  bool has_tolerant_readers(ValueId value) const {
    return !uses_.is_output(value) && std::ranges::all_of(uses_.consumers(value), [&](int reader) {
      return takes_slices(graph_.nodes[reader]) || ir::is_concatenation(graph_.nodes[reader]);
    });
  }

  bool is_movable(ValueId value) const {
    return !seats_.contains(value) && uses_.producer(value) >= 0 &&
           takes_slices(graph_.nodes[uses_.producer(value)]) && has_tolerant_readers(value);
  }

  /// The tensor in which `parts` already follow each other.
  std::optional<ValueId> common_whole(const std::vector<ValueId>& parts) const {
    if (!seats_.contains(parts[0])) return std::nullopt;
    Seat next = seats_.at(parts[0]);
    for (const ValueId part : parts) {
      const auto seat = seats_.find(part);
      if (seat == seats_.end() || seat->second.whole != next.whole || seat->second.channel != next.channel)
        return std::nullopt;
      next.channel += channels(part);
    }
    return next.whole;
  }

  void put(ValueId value, Seat seat) {
    graph_.values[value].layout = ir::slice_of(graph_.values[seat.whole].layout, channels(seat.whole));
    seats_.emplace(value, seat);
  }

  void put_parts(int position) {
    const ir::Node call = graph_.nodes[position];
    Seat seat{call.outputs[0], 0};
    for (std::size_t nth = 0; nth < call.inputs.size(); ++nth) {
      ValueId part = call.inputs[nth];
      if (!is_movable(part)) {
        part = ir::add_formula(graph_, ir::conversion_of(graph_, part, graph_.values[part].type), call);
        graph_.nodes.back().name = "copy";
      }
      put(graph_.nodes[position].inputs[nth] = part, seat);
      seat.channel += channels(part);
    }
  }

  ir::Graph& graph_;
  /// Of the graph before any copy was added.
  ir::Uses uses_;
  std::map<ValueId, Seat> seats_;
};

}  // namespace

void place_concatenations(ir::Graph& graph) {
  std::multimap<std::int64_t, int, std::greater<>> by_width;
  for (int position = 0; const ir::Node& node : graph.nodes) {
    if (ir::is_concatenation(node))
      by_width.emplace(graph.values[node.outputs[0]].shape[1].value(), position);
    ++position;
  }
  if (by_width.empty()) return;
  Placer placer(graph);
  for (const auto& [width, position] : by_width) placer.place(position);
  for (const ir::Node& node : graph.nodes) placer.place_run(node);
  ir::sort_nodes(graph);
}

}  // namespace netrun::backend
