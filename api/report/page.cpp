#include "api/report/page.h"

#include <fmt/format.h>
#include <netrun/spelling.h>

#include <algorithm>

#include "api/report/graph.h"
#include "api/report/markup.h"

namespace netrun::report {
namespace {

constexpr const char* head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  body { font: 14px/1.45 system-ui, sans-serif; color: #0f172a; max-width: 1200px; margin: 2em auto; padding: 0 1em }
  h1 { margin: 0 } h2 { margin: 1.6em 0 0.2em } h3 { margin: 1em 0 0.3em; font-size: 1em }
  p, dt, th, .faint { color: #475569 } p { margin: 0.2em 0 0.8em } nav a { margin-right: 1em }
  dl { display: flex; flex-wrap: wrap; gap: 1em 3em } dd { margin: 0; font-size: 1.5em }
  .pane { overflow: auto; border: 1px solid #e2e8f0; border-radius: 6px }
  .pane > svg { display: block; margin: auto } #steps .pane { max-height: 36em }
  table { border-collapse: collapse; width: 100% }
  th, td { padding: 1px 8px; text-align: left; white-space: nowrap }
  th { position: sticky; top: 0; background: #f8fafc; font-weight: 600 } tr:hover { background: #f1f5f9 }
  .number { text-align: right; font-variant-numeric: tabular-nums; width: 1% }
  .code { font: 12.5px/1.6 ui-monospace, monospace; white-space: pre }
  .bar { display: flex; width: 160px; height: 11px } .dark { background: #475569 } .light { background: #fb923c }
  .tensor { fill: #93c5fd } .workspace { fill: #fb923c } .tensor:hover, .workspace:hover { fill: #2563eb }
  #memory rect { stroke: white; stroke-width: 0.6 } #memory text { font-size: 12px; fill: #475569 }
</style>
)";

std::string number_cell(const std::string& text) {
  return fmt::format(R"(<td class="number">{}</td>)", text);
}

/// As long as `whole` is of `most`, with `part` of it dark.
std::string bar_cell(double part, double whole, double most) {
  const auto percent = [&](double us) { return most > 0 ? 100 * std::max(us, 0.0) / most : 0; };
  return fmt::format(R"(<td class="number"><div class="bar"><i class="dark" style="width:{:.2f}%"></i>)"
                     R"(<i class="light" style="width:{:.2f}%"></i></div></td>)",
                     percent(std::min(part, whole)), percent(whole - part));
}

std::string section(const char* id, const char* title, const char* legend, const std::string& body) {
  return fmt::format("<section id=\"{}\">\n<h2>{}</h2>\n<p>{}</p>\n{}</section>\n", id, title, legend, body);
}

std::string pane(const std::string& body) { return fmt::format("<div class=\"pane\">{}</div>\n", body); }

std::string summary(const Outline& outline, const Benchmark& benchmark) {
  double floor_us = 0;
  for (const OutlinedStep& step : outline.steps) floor_us += step.floor_us;
  std::string text;
  const auto add = [&](const char* name, const std::string& value) {
    text += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", name, value);
  };
  add("median", fmt::format("{:.4f} ms", benchmark.median_ms));
  add("p99", fmt::format("{:.4f} ms", benchmark.p99_ms));
  add("sum of the floors", fmt::format("{:.4f} ms", floor_us / 1000));
  add("steps", std::to_string(outline.steps.size()));
  add("arena", spell_bytes(outline.inspection.arena_bytes));
  add("weights", spell_bytes(outline.inspection.weight_bytes));
  return "<dl>\n" + text + "</dl>\n";
}

std::string listing_table(const Listing& listing, std::size_t file, double total_us) {
  std::string rows = R"(<tr><th class="number">self µs<th class="number">total µs<th><th><th></tr>)";
  for (const LineTime& line : listing.lines) {
    const auto time_cell = [](double us) { return number_cell(us == 0 ? "" : spell_us(us)); };
    rows += fmt::format(
        R"(<tr id="line-{}-{}">{}{}{}<td class="number faint">{}</td><td class="code">{}</td></tr>)", file,
        line.source.line, time_cell(line.self_us), time_cell(line.total_us),
        bar_cell(line.self_us, line.total_us, total_us), line.source.line, escape(line.source.text));
    rows += '\n';
  }
  return fmt::format("<h3>{}</h3>\n{}", escape(listing.file), pane("<table>" + rows + "</table>"));
}

std::string step_table(const Outline& outline) {
  std::vector<const OutlinedStep*> steps;
  double most_us = 0;
  for (const OutlinedStep& step : outline.steps) {
    steps.push_back(&step);
    most_us = std::max(most_us, step.us);
  }
  std::ranges::stable_sort(steps, std::greater{}, [](const auto* step) { return step->us - step->floor_us; });
  std::string rows =
      R"(<tr><th class="number">µs<th class="number">floor<th><th>bound by<th>step<th>weights<th>line)"
      "<th>tactic<th>metadata</tr>";
  for (const OutlinedStep* time : steps) {
    const StepInfo& step = time->step;
    const auto file = std::ranges::find(outline.listings, step.source.file, &Listing::file);
    std::string metadata;
    for (const std::string& text : step.metadata) metadata += (metadata.empty() ? "" : "; ") + text;
    rows += fmt::format(
        "<tr>{}{}{}<td>{}</td><td>{}</td><td>{}</td><td><a "
        "href=\"#line-{}-{}\">{}</a></td><td>{}</td><td>{}</td></tr>\n",
        number_cell(spell_us(time->us)), number_cell(spell_us(time->floor_us)),
        bar_cell(time->floor_us, time->us, most_us), escape(time->bound), escape(step.name),
        escape(time->scope), file - outline.listings.begin(), step.source.line,
        escape(spell_place(step.source)), escape(spell_tactic(step)), escape(metadata));
  }
  return pane("<table>" + rows + "</table>");
}

std::string arena_chart(const Outline& outline) {
  if (outline.inspection.arena_bytes == 0) return "<p>This plan keeps nothing between its steps.</p>\n";
  constexpr double left = 70;
  constexpr double bottom = 300;
  constexpr double height = 280;
  const auto bytes = static_cast<double>(outline.inspection.arena_bytes);
  const int steps = static_cast<int>(outline.steps.size());
  const double step_width = 1100.0 / steps;
  std::string shapes;
  for (const Tenancy& piece : outline.arena) {
    shapes += fmt::format(
        R"(<rect class="{}" x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"><title>{}: {} at {}</title></rect>)",
        piece.is_workspace ? "workspace" : "tensor", left + piece.first * step_width,
        bottom - height * (piece.offset + piece.bytes) / bytes, (piece.last - piece.first + 1) * step_width,
        height * piece.bytes / bytes, escape(piece.name), spell_bytes(piece.bytes), piece.offset);
    shapes += '\n';
  }
  for (const double share : {0.0, 0.5, 1.0}) {
    shapes += fmt::format(R"(<text x="{}" y="{}" text-anchor="end">{}</text>)", left - 8,
                          bottom + 4 - share * height, spell_bytes(share * bytes));
  }
  for (int step = 0; step < steps; step += 1 + steps / 16) {
    shapes += fmt::format(R"(<text x="{:.2f}" y="{}" text-anchor="middle">{}</text>)",
                          left + (step + 0.5) * step_width, bottom + 18, step + 1);
  }
  return pane(R"(<svg viewBox="0 0 1190 330">)" + shapes + "</svg>");
}

}  // namespace

std::string write_page(const Outline& outline, const Benchmark& benchmark) {
  const std::string name = outline.listings.empty()
                               ? "netrun"
                               : std::filesystem::path(outline.listings[0].file).filename().string();
  std::string page = head;
  page +=
      fmt::format("<title>{0}</title>\n<h1>{0}</h1>\n<p>{1}{2}{3}</p>\n", escape(name),
                  escape(outline.device), outline.dims.empty() ? "" : ", ", escape(spell_dims(outline.dims)));
  page += R"(<nav><a href="#script">Script</a><a href="#steps">Steps</a><a href="#memory">Memory</a>)"
          R"(<a href="#graph">Graph</a></nav>)";
  page += summary(outline, benchmark);

  std::string listings;
  for (std::size_t i = 0; i < outline.listings.size(); ++i)
    listings += listing_table(outline.listings[i], i, outline.total_us);
  page +=
      section("script", "Script",
              "Dark: the steps that are blamed on the line. Orange: those that it was fused into, or that "
              "its layer calls made.",
              listings);
  page +=
      section("steps", "Steps",
              "Dark: the floor, which is the least time that a step's operations, its bytes or one launch "
              "allow. Orange: the gap. The largest gap comes first.",
              step_table(outline));
  page += section(
      "memory", "Memory",
      "The arena's addresses, step by step. Blue: tensors. Orange: workspace. Point at one for its name.",
      arena_chart(outline));
  page +=
      section("graph", "Graph",
              "Each box is one launch, shaded by its time. Steps in a dashed frame repeat, and show the time "
              "of all rounds.",
              pane(draw_graph(outline)));
  return page + "</html>\n";
}

}  // namespace netrun::report
