#include "api/report/trace.h"

#include <netrun/spelling.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace netrun::report {
namespace {

using Json = nlohmann::json;

Json event(const char* phase, const std::string& name, double us) {
  return {{"ph", phase}, {"name", name}, {"ts", us}, {"pid", 1}, {"tid", 1}};
}

Json describe(const OutlinedStep& time) {
  Json outputs = Json::array();
  for (const TensorInfo& tensor : time.step.outputs)
    outputs.push_back(spell_tensor(tensor) + ' ' + tensor.format);
  return {{"operations", time.operations},
          {"weights", time.scope},
          {"tactic", spell_tactic(time.step)},
          {"line", spell_place(time.step.source)},
          {"floor_us", time.floor_us},
          {"bound", time.bound},
          {"outputs", outputs},
          {"metadata", time.step.metadata}};
}

}  // namespace

std::string write_trace(const Outline& outline) {
  Json events = Json::array({event("M", "process_name", 0), event("M", "thread_name", 0)});
  events[0]["args"]["name"] = outline.device;
  events[1]["args"]["name"] = outline.dims.empty() ? "steps" : spell_dims(outline.dims);

  double now = 0;
  std::vector<std::string> open;
  const auto enter = [&](const std::vector<std::string>& calls) {
    const std::size_t shared = std::ranges::mismatch(open, calls).in1 - open.begin();
    for (; open.size() > shared; open.pop_back()) events.push_back(event("E", open.back(), now));
    while (open.size() < calls.size())
      events.push_back(event("B", open.emplace_back(calls[open.size()]), now));
  };
  for (const OutlinedStep& time : outline.steps) {
    enter(time.calls);
    events.push_back(event("B", time.step.name, now));
    events.back()["args"] = describe(time);
    now += std::max(time.us, 0.0);
    events.push_back(event("E", time.step.name, now));
  }
  enter({});
  const Json document{{"displayTimeUnit", "ns"}, {"traceEvents", events}};
  return document.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace netrun::report
