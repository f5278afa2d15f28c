#include "ir/plugin/negotiate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/plugin/ports.h"

namespace netrun::ir {
namespace {

/// A class that refuses only at its last port would otherwise be asked about every combination of the others.
constexpr int most_questions = 20'000;

/// Its own type, then the other floats, those that lose least first.
std::vector<Type> type_choices(Type own, std::span<const Type> allowed) {
  std::vector<Type> types{own};
  if (!is_float(own)) return types;
  for (const Type type : {Type::f32, Type::f64, Type::f16, Type::bf16}) {
    if (type != own && (allowed.empty() || std::ranges::count(allowed, type) > 0)) types.push_back(type);
  }
  return types;
}

std::vector<Format> all_formats() {
  std::vector<Format> formats;
  for (int number = 0; number <= static_cast<int>(Format::dhwc); ++number)
    formats.push_back(static_cast<Format>(number));
  return formats;
}

/// Tries the choices for one port after another, and goes back when a port has none left.
class Search {
 public:
  Search(const PluginObject& object, PluginCall& call, std::span<Value> ports, std::size_t input_count,
         std::span<const Format> preferred, bool on_gpu)
      : object_(object),
        call_(call),
        ports_(ports),
        input_count_(input_count),
        preferred_(preferred),
        on_gpu_(on_gpu),
        dimensions_(largest_dimensions(call, ports)),
        allowed_(call.formats.empty() && object.functions().supports != nullptr ? all_formats()
                                                                                : call.formats) {
    call.port_formats.assign(ports.size(), Format::linear);
  }

  bool settle(std::size_t position) {
    if (position == ports_.size()) return true;
    Value& port = ports_[position];
    const Type own = port.type;
    for (const Type type : type_choices(own, call_.types)) {
      port.type = type;
      for (const Format format : format_choices(allowed_, port, preferred_)) {
        call_.port_formats[position] = format;
        if (accepts(position) && settle(position + 1)) return true;
      }
    }
    port.type = own;
    call_.port_formats[position] = Format::linear;
    return false;
  }

 private:
  bool accepts(std::size_t position) {
    if (++questions_ > most_questions) return false;
    const PluginPorts described(call_, ports_, input_count_, dimensions_, on_gpu_);
    return object_.supports(static_cast<int>(position), described.get());
  }

  const PluginObject& object_;
  PluginCall& call_;
  std::span<Value> ports_;
  std::size_t input_count_;
  std::span<const Format> preferred_;
  bool on_gpu_;
  Dims dimensions_;
  std::vector<Format> allowed_;
  int questions_ = 0;
};

}  // namespace

std::vector<Format> format_choices(std::span<const Format> allowed, const Value& port,
                                   std::span<const Format> preferred) {
  std::vector<Format> choices;
  for (const Format format : allowed) {
    if (layout_of(format, port.type, port.shape)) choices.push_back(format);
  }
  if (choices.empty()) return {Format::linear};
  std::ranges::stable_sort(choices, {}, [&](Format format) { return std::ranges::find(preferred, format); });
  return choices;
}

void negotiate(const PluginObject& object, PluginCall& call, std::span<Value> ports, std::size_t input_count,
               std::span<const Format> preferred, bool on_gpu) {
  if (Search(object, call, ports, input_count, preferred, on_gpu).settle(0)) return;
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < ports.size(); ++i)
    texts.push_back(
        fmt::format("{}: {}{}", call.ports[i], to_string(ports[i].type), to_string(ports[i].shape)));
  throw object.error(fmt::format("supports no types and formats for {} on the {}", fmt::join(texts, ", "),
                                 on_gpu ? "GPU" : "CPU"));
}

}  // namespace netrun::ir
