#include "cli/arguments.h"

#include <fmt/format.h>
#include <netrun/checkpoint.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "cli/trtexec.h"

namespace netrun::cli {
namespace {

/// A raw buffer has no shape of its own, so it tells the importer nothing.
std::optional<Tensor> find_input(const std::vector<std::string>& words, const std::string& name) {
  const std::string prefix = name + '=';
  const auto word =
      std::ranges::find_if(words, [&](const std::string& text) { return text.starts_with(prefix); });
  const bool is_bare = word == words.end() && words.size() == 1 && std::filesystem::exists(words[0]);
  if (word == words.end() && !is_bare) return std::nullopt;
  const std::filesystem::path file = is_bare ? words[0] : word->substr(prefix.size());
  return is_raw_file(file) ? std::nullopt : std::optional(load_tensor(file, name));
}

/// Lets the importer see the sizes and the inputs that the command line gives.
void share_with_importer(Arguments& arguments) {
  if (!is_onnx_file(arguments.file)) return;
  OnnxOptions& options = arguments.script.onnx;
  options.sizes = arguments.dims;
  options.read_input = [words = arguments.inputs](const std::string& name) {
    return find_input(words, name);
  };
}

using Words = std::vector<std::string>;

constexpr const char* examples = R"(Examples:
  netrun examples/classify.net --input cat.jpg
  netrun check model.net
  netrun bench model.net --dim batch=8 --profile
  netrun build model.net -o model.engine
  netrun import model.onnx -o model.net
  netrun model.engine --input image=x.npy --output logits=y.npy

FILE is a .net script, an engine or an .onnx model. `netrun FILE` means `netrun run FILE`.
`netrun COMMAND --help` lists a command's options.)";

/// Adds `NAME=VALUE` to `map`.
template <class Map, class Parse>
void add_assignment(Map& map, const std::string& word, std::string_view option, Parse parse) {
  const std::size_t equals = word.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw UsageError(fmt::format("{} takes NAME=VALUE, not '{}'", option, word));
  }
  const std::string name = word.substr(0, equals);
  if (!map.emplace(name, parse(word.substr(equals + 1))).second) {
    throw UsageError(fmt::format("{} gives '{}' twice", option, name));
  }
}

/// In decimal only: CLI11 would read `010` as 8.
template <class Number>
Number parse_number(const std::string& text, std::string_view option) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0' || !std::isfinite(number) || text.starts_with('-')) {
    throw UsageError(fmt::format("{} takes {} from 0 up, not '{}'", option,
                                 std::is_integral_v<Number> ? "an integer" : "a number", text));
  }
  return number;
}

std::int64_t parse_extent(const std::string& text) { return parse_number<std::int64_t>(text, "--dim"); }

DimRange parse_range(const std::string& text) {
  const std::size_t dots = text.find("..");
  return {parse_extent(text.substr(0, dots)), parse_extent(text.substr(dots + 2))};
}

/// Declares the commands and their options, which fill in one `Arguments`.
class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "netrun " NETRUN_VERSION);
    app_.require_subcommand(1);
    app_.footer(examples);
    app_.get_formatter()->column_width(30);
    app_.get_formatter()->long_option_alignment_ratio(0.2F);
    app_.get_formatter()->enable_footer_formatting(false);
    add_run();
    add_check();
    add_build();
    add_bench();
    add_verify();
    add_inspect();
    add_import();
    add_calibrate();
    add_fmt();
    add_lsp();
    add_serve();
  }

  std::optional<Arguments> parse(Words words) {
    // An unset shell variable must not quietly stand for an option's default.
    if (std::find(words.begin(), words.end(), "") != words.end()) throw UsageError("an argument is empty");
    name_the_command(words);
    words = translate_trtexec(words, arguments_.shapes);
    std::reverse(words.begin(), words.end());  // As CLI11 takes them.
    try {
      app_.parse(words);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    for (const std::string& word : dims_) {
      if (word.find("..", word.find('=')) == std::string::npos) {
        add_assignment(arguments_.dims, word, "--dim", parse_extent);
      } else {
        add_assignment(arguments_.script.onnx.ranges, word, "--dim", parse_range);
      }
    }
    for (const std::string& word : settings_) {
      add_assignment(arguments_.script.settings, word, "--set", std::identity());
    }
    if (!readable_.empty()) arguments_.script.readable = readable_;
    if (arguments_.command == Command::inspect && is_checkpoint(arguments_.file))
      refuse_options_for_weights();
    share_with_importer(arguments_);
    return arguments_;
  }

 private:
  void name_the_command(Words& words) {
    if (words.empty()) throw UsageError("name a script or an engine to run, or a command");
    const std::string first = words.front();
    if (first == "-h" || first == "--help" || first == "--version" ||
        app_.get_subcommand_no_throw(first) != nullptr)
      return;
    if (first.find_first_of("-./") == std::string::npos && !std::filesystem::exists(first)) {
      throw UsageError(fmt::format("'{}' is neither a command nor a file", first));
    }
    words.insert(words.begin(), "run");
  }

  /// An option that takes one value each time that it is given.
  static CLI::Option* add_repeated(CLI::App& app, const char* name, Words& words, const char* form,
                                   const char* help) {
    return app.add_option(name, words, help)->option_text(form)->allow_extra_args(false);
  }

  template <class Number, class Target>
  static CLI::Option* add_number(CLI::App& app, const char* name, Target& target, const char* help) {
    const auto store = [name, &target](const std::string& text) {
      target = parse_number<Number>(text, name);
    };
    return app.add_option_function<std::string>(name, store, help);
  }

  static CLI::Option* add_path(CLI::App& app, const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->option_text("FILE");
  }

  /// Each line of `example` is what follows the command's name in one use of it.
  CLI::App& add_bare_command(Command command, const char* name, const char* summary, const char* example) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    std::string footer = "Examples:";
    std::istringstream uses(example);
    for (std::string use; std::getline(uses, use);) footer += fmt::format("\n  netrun {} {}", name, use);
    app.footer(footer);
    app.callback([this, command] { arguments_.command = command; });
    return app;
  }

  /// With the options that say how to read an ONNX model.
  CLI::App& add_plain_command(Command command, const char* name, const char* summary, const char* example) {
    CLI::App& app = add_bare_command(command, name, summary, example);
    add_path(app, "FILE", arguments_.file,
             command == Command::import ? "An .onnx model" : "A .net script, an engine or an .onnx model")
        ->required()
        ->option_text(" ");
    add_repeated(app, "--input", arguments_.inputs, "[NAME=]FILE",
                 "An input: .npy, .safetensors, .bin, JPEG or PNG");
    add_repeated(app, "--dim", dims_, "NAME=N",
                 "A dimension that no input gives; for ONNX also NAME=MIN..MAX");
    app.add_option("--layers", arguments_.script.onnx.layers, "A script that supplies ONNX operators")
        ->option_text("FILE");
    app.add_flag("--keep-names", arguments_.script.onnx.keep_names, "Keeps every ONNX tensor under its name");
    add_repeated(app, "--plugin", arguments_.plugins, "LIBRARY", "Loads the plugins of a shared library");
    add_repeated(app, "--allow-read", readable_, "PATH",
                 "Confines FILE to these folders, files and hf://owner");
    return app;
  }

  CLI::App& add_command(Command command, const char* name, const char* summary, const char* example) {
    CLI::App& app = add_plain_command(command, name, summary, example);
    add_repeated(app, "--set", settings_, "NAME=VALUE", "Replaces a const of the script");
    app.add_option("--weights", arguments_.script.weights,
                   "Replaces its weights: a file, hf://owner/name or random")
        ->option_text("SOURCE");
    app.add_option("--precision", arguments_.script.precision,
                   "Replaces its precision: f32, tf32, f16, bf16, int8 or fp8")
        ->option_text("P")
        ->check(CLI::IsMember({"f32", "tf32", "f16", "bf16", "int8", "fp8"}));
    app.add_option("--device", arguments_.device, "cpu, cuda or cuda:N; by default the GPU if there is one")
        ->option_text("D")
        ->check(
            [](const std::string& text) { return Device::is_name(text) ? "" : "use cpu, cuda or cuda:N"; });
    add_number<std::uint64_t>(app, "--seed", arguments_.script.seed, "Of random weights and inputs")
        ->option_text("N");
    app.add_flag("--json", arguments_.json, "Prints the result as JSON");
    app.add_flag("--verbose", arguments_.verbose, "Shows each phase's time and the tuner's trials");
    if (command != Command::calibrate) {
      app.add_option("--ranges", arguments_.script.ranges,
                     "Runs in 8 bits, by a file from calibrate or TensorRT")
          ->option_text("FILE");
    }
    return app;
  }

  void add_planning(CLI::App& app) {
    app.add_option("--target", arguments_.target,
                   "Plans for a GPU such as sm_90; build, inspect and serve then need none")
        ->option_text("ARCH");
    add_repeated(app, "--providers", arguments_.providers, "LIST",
                 "Allows only these of netrun,cudnn,cublas,onednn,plugin")
        ->delimiter(',')
        ->check(CLI::IsMember({"netrun", "cudnn", "cublas", "onednn", "plugin"}));
    add_number<double>(app, "--tune-seconds", arguments_.tune_seconds,
                       "The tuner's budget; 0 trusts the cost model")
        ->option_text("S");
    add_number<std::size_t>(app, "--max-workspace", arguments_.max_workspace,
                            "Rules out tactics that need more")
        ->option_text("BYTES");
    const auto use_cache = [this](const std::string& folder) { arguments_.timing_cache = folder; };
    app.add_option_function<std::string>("--timing-cache", use_cache, "The folder that keeps tuned choices")
        ->option_text("DIR");
    app.add_flag_callback(
           "--no-timing-cache", [use_cache] { use_cache(""); }, "Neither reads nor keeps tuned choices")
        ->excludes("--timing-cache");
    add_path(app, "--tactics", arguments_.tactics, "Replays the choices in a tactics file");
    add_path(app, "--save-tactics", arguments_.save_tactics, "Records the choices in a tactics file");
  }

  void add_outputs(CLI::App& app) {
    add_repeated(app, "--output", arguments_.outputs, "[NAME=]FILE",
                 "Saves an output: .npy, .safetensors or .bin");
  }

  void add_run() {
    CLI::App& app = add_command(Command::run, "run", "Runs a network and prints its outputs",
                                "model.net --input image=x.npy --output logits=y.npy\n"
                                "model.net --weights random --dim batch=4\n"
                                "model.engine --input x.npy --device cpu --json");
    add_outputs(app);
    add_planning(app);
  }

  void add_check() {
    add_command(Command::check, "check", "Reports errors, and the shapes of inputs and outputs",
                "model.net\n"
                "model.net --weights random\n"
                "model.onnx --json");
  }

  void add_build() {
    CLI::App& app = add_command(Command::build, "build", "Tunes a network and writes an engine",
                                "model.net -o model.engine\n"
                                "model.net -o model.engine --precision f16 --target sm_90\n"
                                "model.net -o model.engine --dim batch=8 --save-tactics tactics.yaml");
    add_path(app, "-o", arguments_.engine, "The engine file to write")->required();
    app.footer(app.get_footer() + trtexec_help);
    add_planning(app);
  }

  void add_bench() {
    CLI::App& app = add_command(Command::bench, "bench", "Tunes a network and measures its speed",
                                "model.net --dim batch=8 --profile\n"
                                "model.engine --report report.html --trace trace.json");
    app.add_flag("--profile", arguments_.profile, "Gives the time of each step and each source line");
    add_path(app, "--report", arguments_.report, "Writes the profile, the graph and the memory plan as HTML");
    add_path(app, "--trace", arguments_.trace, "Writes the profile as JSON for Perfetto");
    add_number<double>(app, "--warmUp", arguments_.effort.warm_up_ms, "Warms up for at least so long")
        ->option_text("MS");
    add_number<std::int64_t>(app, "--iterations", arguments_.effort.runs, "Times at least so many runs")
        ->option_text("N");
    add_number<double>(app, "--duration", arguments_.effort.seconds, "Times for at least so long")
        ->option_text("S");
    add_path(app, "-o", arguments_.engine, "Also writes the engine");
    app.footer(app.get_footer() + trtexec_help);
    add_outputs(app);
    add_planning(app);
  }

  void add_verify() {
    CLI::App& app =
        add_command(Command::verify, "verify", "Checks each step and the outputs against the reference",
                    "model.net --input x.npy --expect logits=torch.npy\n"
                    "model.net --all-tactics");
    add_repeated(app, "--expect", arguments_.expected, "[NAME=]FILE",
                 "Also compares an output with this file");
    app.add_flag("--all-tactics", arguments_.all_tactics, "Checks every tactic of every step");
    add_planning(app);
  }

  void add_inspect() {
    CLI::App& app = add_command(Command::inspect, "inspect",
                                "Lists tensors, steps, tactics and memory, or a file's weights",
                                "model.net --target sm_90\n"
                                "model.net --svg graph.svg\n"
                                "model.safetensors");
    add_planning(app);
    add_path(app, "--svg", arguments_.svg, "Also draws the steps, with Graphviz");
  }

  void add_import() {
    CLI::App& app =
        add_plain_command(Command::import, "import", "Writes an ONNX model as a script and its weights",
                          "model.onnx -o imported.net --dim batch=1..32\n"
                          "model.onnx -o imported.net --keep-names");
    add_path(app, "-o", arguments_.engine, "The script to write; by default beside the model");
  }

  void add_calibrate() {
    CLI::App& app = add_command(Command::calibrate, "calibrate", "Finds the ranges that int8 and fp8 need",
                                "model.net --data photos -o ranges.yaml\n"
                                "model.net --data photos -o ranges.yaml --precision fp8");
    CalibrationOptions& options = arguments_.calibration;
    app.remove_option(app.get_option("--input"));
    add_path(app, "--data", arguments_.data, "A folder of images or tensor files")
        ->option_text("DIR")
        ->required();
    add_path(app, "-o", arguments_.ranges, "The ranges file to write")->required();
    static const std::map<std::string, RangeMethod> methods{{"min_max", RangeMethod::min_max},
                                                            {"percentile", RangeMethod::percentile},
                                                            {"entropy", RangeMethod::entropy}};
    const auto set_method = [&options](const std::string& name) { options.method = methods.at(name); };
    app.add_option_function<std::string>("--method", set_method,
                                         "min_max (as for fp8), percentile (as for int8) or entropy")
        ->option_text("M")
        ->check(CLI::IsMember(methods));
    add_number<double>(app, "--percentile", options.percentile,
                       "The share of elements in range, by default 99.999")
        ->option_text("P");
    add_number<double>(app, "--min-cosine", options.min_cosine,
                       "The accuracy to reach, by default 0.99; 0 skips the check")
        ->option_text("C");
  }

  void add_fmt() {
    CLI::App& app = add_bare_command(Command::fmt, "fmt", "Evens out the spaces and indentation of scripts",
                                     "model.net\n--check .\n- < model.net");
    app.add_option("FILE", arguments_.scripts, "Scripts to rewrite, folders of them, or - for standard input")
        ->required()
        ->option_text(" ");
    app.add_flag("--check", arguments_.only_check, "Writes nothing, and fails if a script would change");
  }

  void add_lsp() {
    CLI::App& app =
        add_bare_command(Command::lsp, "lsp", "Is a language server, for an editor to start", "--stdio");
    app.add_flag("--stdio", "Speaks on standard input and output, as it always does");
  }

  void add_serve() {
    CLI::App& app = add_command(Command::serve, "serve", "Answers Triton's HTTP client on each GPU, with Ray",
                                "model.net\n"
                                "model.engine --port 9000 --max-delay-ms 2\n"
                                "model.net --device cpu --workers 2");
    app.remove_option(app.get_option("--input"));
    app.remove_option(app.get_option("--json"));
    app.get_option("--device")->description("cpu or cuda")->check(CLI::IsMember({"cpu", "cuda"}));
    const auto add = [&](const char* name, const char* form, const char* help) {
      const auto store = [this, name](const std::string& text) { arguments_.server[name] = text; };
      return app.add_option_function<std::string>(name, store, help)->option_text(form);
    };
    const auto integer = [](const char* name, std::int64_t least, std::int64_t most) {
      return [=](const std::string& text) {
        const auto number = parse_number<std::int64_t>(text, name);
        return least <= number && number <= most ? "" : fmt::format("use {} to {}", least, most);
      };
    };
    add("--name", "NAME", "The model's name; by default the file's");
    add("--host", "ADDRESS", "Listens there, not on 127.0.0.1");
    add("--port", "N", "By default 8000; 0 takes a free one")->check(integer("--port", 0, 65535));
    add("--address", "HOST:PORT", "Uses this Ray cluster, or with auto the local one");
    add("--workers", "N", "By default one for each GPU")->check(integer("--workers", 1, 4096));
    add("--threads", "N", "The cores for each worker")->check(integer("--threads", 1, 4096));
    add("--max-batch", "N", "Joins requests up to so many rows")->check(integer("--max-batch", 1, 1 << 30));
    add("--max-delay-ms", "MS", "Waits so long for a batch to fill; by default 0")
        ->check(integer("--max-delay-ms", 0, 60'000));
    add("--max-request-bytes", "N", "Refuses larger requests; by default 64 MiB")
        ->check(integer("--max-request-bytes", 1, std::int64_t{1} << 40));
    add_planning(app);
  }

  void refuse_options_for_weights() const {
    for (const CLI::Option* option : app_.get_subcommand("inspect")->parse_order()) {
      if (option->get_name() != "FILE" && option->get_name() != "--json")
        throw UsageError(fmt::format("{} is for a network, not for a file of weights", option->get_name()));
    }
  }

  CLI::App app_{"Runs neural networks that are written in .net scripts.", "netrun"};
  Arguments arguments_;
  Words dims_;
  Words settings_;
  Words readable_;
};

}  // namespace

std::optional<Arguments> parse_arguments(Words words) { return Parser().parse(std::move(words)); }

Files assign_files(const Words& words, const std::vector<PortInfo>& ports, std::string_view option) {
  Files files;
  for (const std::string& word : words) {
    const std::string before_equals = word.substr(0, word.find('='));
    const bool names_port = std::any_of(ports.begin(), ports.end(),
                                        [&](const PortInfo& port) { return port.name == before_equals; });
    // `runs/lr=3/x.npy` is a file, while `imgae=x.npy` is a misspelt name.
    if (before_equals != word && (names_port || before_equals.find('/') == std::string::npos)) {
      add_assignment(files, word, option, std::identity());
      continue;
    }
    if (ports.empty()) throw UsageError(fmt::format("the network takes no {}", option));
    if (ports.size() > 1 && !word.ends_with(".safetensors")) {
      throw UsageError(
          fmt::format("say which tensor '{1}' is, as in {0} {2}={1}", option, word, ports.front().name));
    }
    for (const PortInfo& port : ports) {
      if (!files.emplace(port.name, word).second) {
        throw UsageError(fmt::format("{} gives '{}' twice", option, port.name));
      }
    }
  }
  return files;
}

}  // namespace netrun::cli
