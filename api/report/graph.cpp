#include "api/report/graph.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/spelling.h>

#include <algorithm>
#include <set>

#include "api/report/folding.h"
#include "api/report/graphviz.h"
#include "api/report/markup.h"
#include "frontend/editor/text.h"

namespace netrun::report {
namespace {

constexpr int max_characters = 64;
constexpr std::size_t operations_in_a_row = 6;
constexpr std::size_t max_operations = 3 * operations_in_a_row;
/// Graphviz's time grows steeply with the boxes that edges pass by, to a minute for a DenseNet.
constexpr int max_boxes_passed = 600;

constexpr const char* opening = R"(digraph netrun {
  graph [fontname="Helvetica,Arial,sans-serif" fontsize=12 ranksep=0.22 nodesep=0.3 pad=0.2 labelloc=t]
  node [fontname="Helvetica,Arial,sans-serif" fontsize=11 shape=plain]
  edge [fontname="Helvetica,Arial,sans-serif" fontsize=9 color="#64748b" fontcolor="#475569" arrowsize=0.6]
)";

/// For one of Graphviz's HTML-like labels, which must not be empty, and where `\N` would be the node's name.
std::string label(const std::string& text) {
  const std::size_t end = editor::offset_of(text, max_characters + 1);
  std::string escaped;
  for (const char character : escape(text.substr(0, end)))
    escaped.append(character == '\\' ? 2 : 1, character);
  if (end < text.size()) escaped += "…";
  return escaped.empty() ? " " : escaped;
}

std::string note_row(const std::string& text) {
  return fmt::format(R"(<tr><td><font point-size="9" color="#475569"> {} </font></td></tr>)", label(text));
}

std::string operation_rows(std::vector<std::string> operations) {
  if (operations.size() > max_operations) {
    operations[max_operations - 1] = fmt::format("and {} more", operations.size() - max_operations + 1);
    operations.resize(max_operations);
  }
  std::string rows;
  for (std::size_t start = 0; start < operations.size(); start += operations_in_a_row) {
    rows +=
        R"(<tr><td><table border="0" cellborder="1" cellspacing="2" cellpadding="3" color="#cbd5e1"><tr>)";
    for (std::size_t i = start; i < std::min(start + operations_in_a_row, operations.size()); ++i)
      rows += fmt::format(R"(<td bgcolor="white">{}</td>)", label(operations[i]));
    rows += "</tr></table></td></tr>";
  }
  return rows;
}

const std::string& title_of(const OutlinedStep& step) {
  return step.scope.empty() ? step.step.name : step.scope;
}

class GraphWriter {
 public:
  explicit GraphWriter(const Outline& outline) : outline_(outline), stretches_(fold(outline.steps)) {
    for (const Stretch& stretch : stretches_) {
      for (int i = 0; i < stretch.length * stretch.rounds; ++i) {
        stands_for_.push_back(stretch.first + i % stretch.length);
        rounds_.emplace_back(stretch.first, i / stretch.length);
        members_[stands_for_.back()].push_back(&outline.steps[stretch.first + i]);
      }
    }
    for (const auto& [step, members] : members_) most_us_ = std::max(most_us_, time_of(step));
    route_feeds();
  }

  std::string write() && {
    const std::string title =
        outline_.device + (outline_.dims.empty() ? "" : ", " + spell_dims(outline_.dims));
    dot_ += fmt::format("  label=<{}>\n", label(title));
    add_ports("input", outline_.inspection.inputs);
    for (const Stretch& stretch : stretches_) add_stretch(stretch);
    add_ports("output", outline_.inspection.outputs);
    for (const Link& link : drawn_) add_edge(*link.feed, fmt::format("step{}", link.reader));
    for (std::size_t i = 0; i < outline_.results.size(); ++i) {
      for (const Feed& feed : outline_.results[i]) add_edge(feed, fmt::format("output{}", i));
    }
    return dot_ + "}\n";
  }

 private:
  struct Link {
    const Feed* feed = nullptr;
    int reader = 0;
    int boxes_passed = 0;
  };

  int count_boxes_between(int first, int last) const {
    return static_cast<int>(std::distance(members_.find(first), members_.find(last))) - 1;
  }

  /// The shortest feeds become edges, and the rest notes in their readers' boxes.
  void route_feeds() {
    std::vector<Link> links;
    std::map<int, int> first_readers;
    for (int i = 0; i < std::ssize(outline_.steps); ++i) {
      for (const Feed& feed : outline_.steps[i].feeds) {
        if (crosses_rounds(feed, i)) continue;
        const int reader = stands_for_[i];
        // An input is drawn beside its first reader.
        const int from = feed.is_input ? first_readers.try_emplace(feed.from, reader).first->second
                                       : stands_for_[feed.from];
        links.push_back({&feed, reader, from < reader ? count_boxes_between(from, reader) : 0});
      }
    }
    std::ranges::stable_sort(links, {}, &Link::boxes_passed);
    for (int passed = 0; const Link& link : links) {
      passed += link.boxes_passed;
      if (passed <= max_boxes_passed) {
        drawn_.push_back(link);
        continue;
      }
      const Feed& feed = *link.feed;
      const std::string& source = feed.is_input ? outline_.inspection.inputs[feed.from].name
                                                : title_of(outline_.steps[stands_for_[feed.from]]);
      far_feeds_[link.reader].insert(fmt::format("reads {} from {}", spell_tensor(feed.tensor), source));
    }
  }

  double time_of(int step) const {
    double us = 0;
    for (const OutlinedStep* member : members_.at(step)) us += member->us;
    return us;
  }

  bool crosses_rounds(const Feed& feed, int reader) const {
    return !feed.is_input && rounds_[feed.from].first == rounds_[reader].first &&
           rounds_[feed.from] != rounds_[reader];
  }

  void add_ports(const char* kind, const std::vector<TensorInfo>& ports) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      dot_ += fmt::format(
          R"(  {}{} [shape=box style="rounded,filled" height=0.3 color="#0f766e" fillcolor="#ccfbf1" label=<{}>])",
          kind, i, label(ports[i].name));
      dot_ += '\n';
    }
  }

  void add_stretch(const Stretch& stretch) {
    if (stretch.rounds == 1) return add_step(stretch.first);
    dot_ +=
        fmt::format(R"(  subgraph cluster{} {{ style="rounded,dashed" color="#2563eb" fontcolor="#2563eb")"
                    " labeljust=r fontsize=14 label=<<b>× {}</b>>\n",
                    stretch.first, stretch.rounds);
    for (int i = 0; i < stretch.length; ++i) add_step(stretch.first + i);
    dot_ += "  }\n";
  }

  void add_step(int position) {
    const std::vector<const OutlinedStep*>& members = members_.at(position);
    const StepInfo& step = members.front()->step;
    std::string rows = fmt::format("<tr><td><b>  {}  </b></td></tr>", label(title_of(*members.front())));
    if (members.size() > 1) rows += note_row("to " + title_of(*members.back()));
    rows += operation_rows(members.front()->operations);
    if (!members.front()->scope.empty()) rows += note_row(step.name);
    for (const std::string& text : far_feeds_[position]) rows += note_row(text);
    std::set<std::string> notes;
    for (const OutlinedStep* member : members) {
      std::vector<std::string> texts = member->step.metadata;
      texts.push_back(spell_tactic(member->step));
      for (const std::string& text : texts) rows += notes.insert(text).second ? note_row(text) : "";
    }
    std::string place = spell_place(step.source);
    std::string fill = "#f1f5f9";
    if (most_us_ > 0) {
      const double us = time_of(position);
      place += fmt::format("   {} µs, {:.1f}%", spell_us(us), 100 * us / outline_.total_us);
      fill = fmt::format("0.07 {:.3f} 1", 0.03 + 0.5 * std::max(us, 0.0) / most_us_);
    }
    dot_ +=
        fmt::format(R"(  step{} [label=<<table style="rounded" color="#475569" bgcolor="{}" cellborder="0")"
                    R"( cellspacing="0" cellpadding="2">{}{}</table>>])",
                    position, fill, rows, note_row(place));
    dot_ += '\n';
  }

  void add_edge(const Feed& feed, const std::string& to) {
    const std::string from =
        feed.is_input ? fmt::format("input{}", feed.from) : fmt::format("step{}", stands_for_[feed.from]);
    const std::string edge = fmt::format("  {} -> {} [label=<  {}  <br/>  {}  >]\n", from, to,
                                         label(spell_tensor(feed.tensor)), label(feed.tensor.format));
    if (edges_.insert(edge).second) dot_ += edge;
  }

  const Outline& outline_;
  std::vector<Stretch> stretches_;
  /// For each step: the one that is drawn for it, and the first step of its stretch with its round.
  std::vector<int> stands_for_;
  std::vector<std::pair<int, int>> rounds_;
  /// For each drawn step, all that it stands for.
  std::map<int, std::vector<const OutlinedStep*>> members_;
  double most_us_ = 0;
  std::vector<Link> drawn_;
  std::map<int, std::set<std::string>> far_feeds_;
  std::set<std::string> edges_;
  std::string dot_ = opening;
};

}  // namespace

std::string draw_graph(const Outline& outline) { return render(GraphWriter(outline).write()); }

}  // namespace netrun::report
