#include "cli/commands.h"

#include <fmt/format.h>
#include <netrun/checkpoint.h>

#include "cli/calibration.h"
#include "cli/console.h"
#include "cli/onnx.h"
#include "cli/results.h"
#include "cli/serving.h"
#include "cli/trtexec.h"
#include "cli/writing.h"

namespace netrun::cli {
namespace {

/// One command's way from its files to its result. All that the user gave is checked before anything is
/// built.
class Job {
 public:
  explicit Job(const Arguments& arguments)
      : arguments_(arguments),
        console_(arguments.verbose),
        device_(open_device()),
        network_(read_network()) {}

  void run() {
    const Files files = output_files();
    prepare_inputs();
    Context context = build(/*tunes=*/false).create_context();
    console_.say(fmt::format("Running on {}", describe(setting())));
    const Tensors outputs = context.run(inputs_, dims_);
    console_.finish_phase("running");
    context.save_outputs(files);
    // An output that updates an input is left out if that input was.
    std::vector<PortInfo> ports = network_.signature().outputs;
    std::erase_if(ports, [&](const PortInfo& port) { return !outputs.contains(port.name); });
    print(RunResult{setting(), ports, outputs});
  }

  void check() {
    if (!arguments_.inputs.empty() || !arguments_.dims.empty()) settle_shape();
    check_ranges(network_);
    print(network_.signature());
  }

  void build_engine() {
    check_destination(arguments_.engine);
    dims_ = dims_to_run(arguments_, network_.signature());
    if (!arguments_.inputs.empty()) settle_shape();
    const Engine engine = build(/*tunes=*/true);
    engine.save(arguments_.engine);
    build_seconds_ += console_.finish_phase("writing the engine");
    print(BuildResult{engine.device_name(), engine.shapes(), arguments_.engine, build_seconds_});
  }

  void serve() {
    dims_ = dims_to_run(arguments_, network_.signature());
    const Engine engine = build(/*tunes=*/true);
    console_.say(fmt::format("Built for {}; starting the workers", engine.device_name()));
    become_server(engine, arguments_);
  }

  void bench() {
    const Files files = output_files();
    if (!arguments_.engine.empty()) check_destination(arguments_.engine);
    check_pictures();
    prepare_inputs();
    const Engine engine = build(/*tunes=*/true);
    if (!arguments_.engine.empty()) engine.save(arguments_.engine);
    Context context = engine.create_context();
    BenchResult result{setting(), context.bench(inputs_, dims_, arguments_.effort), build_seconds_};
    console_.finish_phase("timing");
    context.save_outputs(files);
    if (arguments_.profile || !arguments_.report.empty() || !arguments_.trace.empty()) {
      const Measurement measurement{dims_, result.benchmark, context.profile(inputs_, dims_)};
      console_.finish_phase("profiling");
      if (!arguments_.report.empty()) save_report(arguments_.report, engine, measurement);
      if (!arguments_.trace.empty()) save_trace(arguments_.trace, engine, measurement);
      if (arguments_.profile) {
        result.profile = measurement.profile;
        result.listings = list_script(engine, measurement);
      }
    }
    print(result);
  }

  bool verify() {
    prepare_inputs();
    const Files files = assign_files(arguments_.expected, network_.signature().outputs, "--expect");
    const VerifyOptions options{network_.load_expected(files, dims_), arguments_.all_tactics};
    const Verification verification = build(/*tunes=*/false).create_context().verify(inputs_, dims_, options);
    console_.finish_phase("verifying");
    print(VerifyResult{setting(), verification});
    // Later failures often follow from the first.
    for (std::size_t i = 0; i < verification.failures.size(); ++i) {
      const std::string message = to_string(verification.failures[i]);
      i == 0 ? console_.say(message) : console_.detail(message);
    }
    return verification.passed();
  }

  void inspect() {
    check_pictures();
    settle_shape();
    const Engine engine = build(/*tunes=*/false);
    if (!arguments_.svg.empty()) save_graph(arguments_.svg, engine, dims_);
    print(InspectResult{setting(), engine.inspect(dims_), network_.layers(dims_)});
  }

  bool calibrate() {
    check_destination(arguments_.ranges);
    dims_ = arguments_.dims;
    CalibrationOptions options = arguments_.calibration;
    options.build = build_options(/*tunes=*/false);
    const Calibration calibration =
        netrun::calibrate(network_, samples_in(arguments_.data, network_, arguments_.dims), options);
    console_.finish_phase("calibrating");
    calibration.save(arguments_.ranges);
    print(CalibrateResult{device_->name(), calibration, arguments_.ranges});
    const bool passed = !calibration.accuracy || calibration.accuracy->meets_budget;
    if (!passed)
      console_.say("error: the layers that '@precision' holds in 8 bits leave the cosine below --min-cosine");
    return passed;
  }

 private:
  /// Comes first, so that the GPU opens while the script is read.
  std::optional<Device> open_device() const {
    if (arguments_.command == Command::check) return std::nullopt;
    if (arguments_.target.empty()) return Device::open(arguments_.device);
    const bool only_plans = arguments_.command == Command::build || arguments_.command == Command::inspect ||
                            arguments_.command == Command::serve;
    if (only_plans && arguments_.device.empty()) return Device::target(arguments_.target);
    return Device::open_as(arguments_.device, arguments_.target);
  }

  Network read_network() {
    Network network = read_with_shapes(arguments_);
    if (arguments_.command == Command::calibrate && !arguments_.script.precision &&
        !has_eight_bit_precision(network)) {
      ScriptOptions in_int8 = arguments_.script;
      in_int8.precision = "int8";
      network = Network::from_file(arguments_.file, in_int8);
    }
    for (const Diagnostic& warning : network.warnings()) console_.say(to_string(warning));
    build_seconds_ += console_.finish_phase("reading the network");
    return network;
  }

  void protect_network(const std::filesystem::path& destination) const {
    for (const std::filesystem::path& file : network_.files()) {
      if (std::error_code ignored; !std::filesystem::equivalent(destination, file, ignored)) continue;
      throw UsageError(fmt::format("writing '{}' would replace the network's own file, which is being read",
                                   destination.string()));
    }
  }

  void check_destination(const std::filesystem::path& path) const {
    protect_network(path);
    check_writable(path);
  }

  void check_pictures() const {
    for (const std::string& path : {arguments_.svg, arguments_.report, arguments_.trace}) {
      if (!path.empty()) check_destination(path);
    }
    if (!arguments_.svg.empty() || !arguments_.report.empty()) check_graphviz();
  }

  Files output_files() const {
    Files files = assign_files(arguments_.outputs, network_.signature().outputs, "--output");
    for (const auto& [name, path] : files) protect_network(path);
    network_.check_output_files(files);
    return files;
  }

  /// Reads the inputs that were given, and finds every dimension.
  void settle_shape() {
    const Files files = assign_files(arguments_.inputs, network_.signature().inputs, "--input");
    const Dims given = dims_to_run(arguments_, network_.signature());
    if (!files.empty()) inputs_ = network_.load_inputs(files, given);
    dims_ = network_.resolve_dims(inputs_, given);
  }

  void prepare_inputs() {
    settle_shape();
    if (inputs_.empty() && !network_.signature().inputs.empty()) {
      inputs_ = network_.random_inputs(dims_, arguments_.script.seed);
      console_.say(
          fmt::format("No --input was given, so the inputs are random (--seed {})", arguments_.script.seed));
    }
    console_.finish_phase("preparing the inputs");
  }

  BuildOptions build_options(bool tunes) {
    return {
        .device = device_,
        .dims = dims_to_tune(arguments_, network_.signature(), dims_),
        .providers = arguments_.providers,
        .max_workspace = arguments_.max_workspace,
        .tune_seconds = tunes ? arguments_.tune_seconds : arguments_.tune_seconds.value_or(0),
        .tactics = arguments_.tactics,
        .timing_cache = arguments_.timing_cache,
        .seed = arguments_.script.seed,
        .on_progress =
            [this](auto stage, auto done, auto total) {
              console_.progress(stage, done, total);
              return true;
            },
        .on_warning = [this](const Diagnostic& warning) { console_.say(to_string(warning)); },
        .on_log = [this](std::string_view line) { console_.detail(line); },
    };
  }

  Engine build(bool tunes) {
    if (!arguments_.save_tactics.empty()) check_destination(arguments_.save_tactics);
    device_name_ = device_->name();
    build_seconds_ += console_.finish_phase("waiting for the device");
    Engine engine = network_.build(build_options(tunes));
    build_seconds_ += console_.finish_phase("planning, compiling and tuning");
    if (!arguments_.save_tactics.empty()) {
      engine.save_tactics(arguments_.save_tactics);
      console_.finish_phase("writing the tactics");
    }
    return engine;
  }

  Setting setting() const { return {device_name_, dims_}; }

  template <class Result>
  void print(const Result& result) const {
    arguments_.json ? print_json(result) : print_text(result);
    std::fflush(stdout);  // Keeps the order where both streams go to one file.
  }

  const Arguments& arguments_;
  Console console_;
  double build_seconds_ = 0;
  std::optional<Device> device_;
  std::string device_name_;
  Network network_;
  Tensors inputs_;
  Dims dims_;
};

}  // namespace

bool execute(const Arguments& arguments) {
  for (const std::string& library : arguments.plugins) load_plugins(library);
  if (arguments.command == Command::import) {
    import_model(arguments);
    return true;
  }
  if (arguments.command == Command::fmt) return format_scripts(arguments);
  if (arguments.command == Command::lsp) return serve_on_standard_streams();
  if (arguments.command == Command::inspect && is_checkpoint(arguments.file)) {
    list_weights(arguments);
    return true;
  }
  Job job(arguments);
  switch (arguments.command) {
    case Command::run:
      job.run();
      break;
    case Command::check:
      job.check();
      break;
    case Command::build:
      job.build_engine();
      break;
    case Command::bench:
      job.bench();
      break;
    case Command::serve:
      job.serve();
      break;
    case Command::verify:
      return job.verify();
    case Command::calibrate:
      return job.calibrate();
    case Command::inspect:
      job.inspect();
      break;
    case Command::import:
    case Command::fmt:
    case Command::lsp:
      break;
  }
  return true;
}

}  // namespace netrun::cli
