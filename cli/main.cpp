#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/completion.hpp"
#include "cli/standard_output.hpp"
#include "core/base/data_type.hpp"
#include "core/base/error.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/base/mpi_launch.hpp"
#include "core/base/text.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith::cli {
namespace {

using Command = ExitCode (*)(Flags&);

/// The first signal stops the job in good order. A second one kills it, which loses nothing either.
void stop_on_signals() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { set_interrupted(true); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
}

std::string strategy_choices() {
  return fmt::format("TEXT:{{{}}}", fmt::join(StrategyRegistry().names(), ","));
}

/// An option that takes one value each time that it is given.
template <class Item>
CLI::Option* add_repeatable(CLI::App& command, const std::string& name, std::vector<Item>& items,
                            const std::string& help) {
  return command.add_option(name, items, help)->allow_extra_args(false);
}

void add_only(CLI::App& command, std::vector<std::string>& names) {
  add_repeatable(command, "--only", names, "Take only this layer or kernel; can be repeated");
}

void add_warm_start(CLI::App& command, std::vector<std::filesystem::path>& paths) {
  add_repeatable(command, "--warm-start", paths, "Learn from this run or recording; can be repeated");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", TILESMITH_VERSION);
    app_.require_subcommand(1);
    app_.footer("`tilesmith COMMAND --help` gives the flags of a command, and an example.");
    add_init();
    add_tune();
    add_check();
    add_bench();
    add_profile();
    add_trace();
    add_import();
    add_export();
    add_report();
    add_compare();
    add_command("plugins", "List plugins with their problem keys, families and parameters, and strategies",
                "--json", plugins);
    add_command("devices", "List GPUs, and which counters, sensors and baselines work", "--json", devices);
    add_command("cache", "Show the cache of compiled kernels, or clear it", "--clear", cache)
        .add_flag("--clear", flags_.clear, "Remove the compiled kernels");
    add_command("schema", "Print a JSON Schema of configs, for editors", "> tilesmith.schema.json", schema);
    add_command("completion", "Print the script that completes commands in a shell", "bash > tilesmith.bash",
                completion)
        .add_option("shell", flags_.shell, "The shell")
        ->required()
        ->transform(CLI::IsMember({"bash", "fish", "zsh"}, CLI::ignore_case));
  }

  int run(int argc, char** argv) {
    if (argc > 1 && argv[1] == std::string_view("--complete")) {  // The scripts in shells/ ask this.
      std::cout << complete(app_, {argv + 2, argv + argc});
      return kDone;
    }
    const auto has = [&](std::string_view word) { return std::find(argv, argv + argc, word) != argv + argc; };
    const bool assists = argc > 1 && argv[1] == std::string_view("tune") && !has("--no-mpi") &&
                         detect_launch().value_or(MpiLaunch()).rank != 0;
    try {
      if (argc > 1 && argv[1][0] != '-') require_command(argv[1]);
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (assists || app_.exit(error) == 0) return kDone;  // Rank 0 speaks for all.
      if (has("--json")) print_json_error(error);
      return kBadInput;
    }
    if (assists) flags_.json = false;
    stop_on_signals();
    try {
      return command_(flags_);
    } catch (const Interrupted& error) {
      return fail(error, kInterrupted);
    } catch (const InputError& error) {
      return fail(error, kBadInput);
    } catch (const std::exception& error) {
      return fail(error, kFailed);
    }
  }

 private:
  void require_command(const std::string& word) const {
    const std::vector<std::string> names = transformed(app_.get_subcommands({}), &CLI::App::get_name);
    if (contains(names, word)) return;
    throw CLI::ParseError(fmt::format("'{}' is not a command; {}", word, suggestion(word, names)), kBadInput);
  }

  int fail(const std::exception& error, ExitCode code) const {
    std::cerr << "error: " << error.what() << '\n';
    if (flags_.json) print_json_error(error);
    return code;
  }

  CLI::App& add_command(const std::string& name, const std::string& help, const std::string& example,
                        Command command) {
    CLI::App& added = *app_.add_subcommand(name, help);
    added.footer(fmt::format("Example:\n  tilesmith {} {}", name, example));
    added.callback([this, command] { command_ = command; });
    added.add_flag("--json", flags_.json, "Print one JSON document");
    add_repeatable(added, "--plugin-dir", flags_.environment.plugin_dirs, "Load plugins from this folder too")
        ->check(CLI::ExistingDirectory);
    added.add_option("--cache-dir", flags_.environment.cache_dir,
                     "Keep compiled kernels here [~/.cache/tilesmith]");
    return added;
  }

  CLI::Option* add_device(CLI::App& command) {
    return command.add_option("--device", flags_.device, "The GPU to use [0]")->check(CLI::Range(0, 1023));
  }

  /// How to import an ONNX model.
  void add_model_flags(CLI::App& command) {
    importing::ImportOptions& options = flags_.import;
    add_repeatable(command, "--batch", options.batches, "Batch sizes, such as 1,32 [the model's, or 1]")
        ->delimiter(',')
        ->check(CLI::Range(std::int64_t{1}, importing::kLargestBatch));
    add_repeatable(command, "--dim", flags_.dims, "A symbolic dimension, as NAME=SIZE; can be repeated");
    const CLI::Range tokens(std::int64_t{1}, std::int64_t{1} << 24);
    add_repeatable(command, "--length", options.lengths, "The tokens of a call, such as 32,128")
        ->delimiter(',')
        ->check(tokens);
    command
        .add_option("--max-length", options.max_length,
                    "Serve any length up to this [the largest of several lengths]")
        ->check(tokens);
    command.add_option("--cache", options.cache, "Keep the keys and values of so many tokens in place")
        ->check(tokens);
    command.add_option("--dtype", options.dtype, "The layers' type [the model's]")
        ->transform(CLI::IsMember({"f32", "tf32", "f16", "bf16"}, CLI::ignore_case))
        ->transform(CLI::Transformer(data_type_aliases(), CLI::ignore_case).description(""));
    command.add_option("--layout", options.layout, "The convolutions' layout [nchw for f32, else nhwc]")
        ->transform(CLI::IsMember({"nchw", "nhwc"}, CLI::ignore_case));
    add_repeatable(command, "--no-fuse", flags_.unfused,
                   "Leave pools apart, the layers of MLPs, or those of blocks")
        ->delimiter(',')
        ->transform(CLI::IsMember({"pool", "mlp", "block"}, CLI::ignore_case));
    command.add_option("--total-budget", options.total_budget,
                       "Search time for all layers together, such as 6m");
  }

  CLI::App& add_config_command(const std::string& name, const std::string& help, const std::string& example,
                               Command command) {
    CLI::App& added = add_command(name, help, example, command);
    added.add_option("config", flags_.config, "A TOML config, a T1 file or an ONNX model")->required();
    add_model_flags(added);
    added.add_option("-j,--jobs", flags_.environment.jobs, "Compile processes [one for each core]")
        ->check(CLI::Range(1, 1024));
    return added;
  }

  void add_init() {
    init::InitOptions& options = flags_.init;
    CLI::App& command = add_command("init", "List the kernels of a .cu file, and write a config for one",
                                    "blur.cu --kernel blur_rows --out blur.toml", init_config);
    command.add_option("source", options.source, "A .cu file")->required();
    command.add_option("--kernel", options.kernel,
                       "Its name, such as blur or 'blur<float, 4>', or its number [1]");
    command.add_option("-o,--out", flags_.out, "The .toml file to write [KERNEL.toml]");
    add_repeatable(command, "-I,--include-dir", options.include_dirs,
                   "Look for headers here too; can be repeated")
        ->check(CLI::ExistingDirectory);
    add_repeatable(command, "-D,--define", options.defines,
                   "A macro or a template parameter, as NAME=VALUE; can be repeated");
    command.add_option("--arch", options.arch, "The architecture to compile for [sm_90a]");
  }

  void add_tune() {
    CLI::App& command = add_config_command("tune", "Find the best kernel for each problem of a config",
                                           "layers.toml --out runs/layers --budget 30s", tune);
    add_only(command, flags_.tune.only);
    command.add_option("-o,--out", flags_.tune.out, "The run's folder; the same command resumes there")
        ->required();
    command.add_option("--budget", flags_.budget, "Search time for each problem, such as 30s [automatic]");
    command.add_option("--max-trials", flags_.search.max_trials, "Trials for each problem")
        ->check(CLI::Range(1, INT32_MAX));
    command
        .add_option("--strategy", flags_.search.strategy, "How to search; it may be a plugin's too [auto]")
        ->type_name(strategy_choices());
    add_warm_start(command, flags_.tune.warm_start);
    command.add_flag("--no-baselines", flags_.search.no_baselines,
                     "Skip the race against cuDNN and cuBLASLt");
    command.add_flag("--no-counters", flags_.search.no_counters, "Skip the finalists' hardware counters");
    command.add_flag("--fresh", flags_.search.fresh, "Ignore the winners that earlier runs remember");
    command.add_option("--winners-dir", flags_.environment.winners_dir,
                       "Remember winners here [winners/ in the cache]");
    command.add_option("--seed", flags_.search.seed, "Seeds the strategy")->check(CLI::NonNegativeNumber);
    CLI::Option* replay =
        command.add_option("--replay", flags_.tune.replay, "Search a recording instead of using a GPU");
    command.add_flag("--paced", flags_.tune.paced, "Let each replayed trial take its recorded time")
        ->needs(replay);
    CLI::Option* device = add_device(command);
    add_repeatable(command, "--devices", flags_.devices, "Several GPUs to use: all, or such as 0,2")
        ->delimiter(',')
        ->excludes(device);
    command.add_flag("--no-mpi", flags_.no_mpi, "Tune alone, even when started by mpirun or srun");
  }

  void add_check() {
    CLI::App& command = add_config_command("check", "Validate a config and count its spaces, without a GPU",
                                           "layers.toml --compile 2", check);
    add_only(command, flags_.check.only);
    command.add_option("--arch", flags_.check.arch, "The architecture to check for [sm_90a]");
    command.add_option("--compile", flags_.check.compile, "Compile this many candidates of each family [0]")
        ->check(CLI::Range(0, INT32_MAX));
  }

  void add_bench() {
    CLI::App& command = add_command("bench", "Time a run's winners and baselines under Google Benchmark",
                                    "runs/layers --benchmark_out=times.json", bench);
    command.add_option("run", flags_.run, "The --out folder of `tune`")->required();
    add_only(command, flags_.only);
    add_device(command);
    command.allow_extras()->footer(
        "Flags that begin with --benchmark_ go to Google Benchmark, such as --benchmark_out=FILE.\n\n" +
        command.get_footer());
    command.parse_complete_callback([this, &command] { flags_.benchmark_flags = command.remaining(); });
  }

  void add_profile() {
    CLI::App& command = add_command("profile", "Show what holds a winner or a chosen candidate back",
                                    "runs/layers --only conv1 --lines", profile);
    command.add_option("input", flags_.profile.input, "The --out folder of `tune`, or a config")->required();
    add_only(command, flags_.profile.only);
    add_device(command);
    command.add_option("--family", flags_.profile.pick.family, "The candidate's family [the winner's]");
    add_repeatable(command, "--set", flags_.settings, "A parameter's value, as NAME=VALUE; can be repeated");
    add_repeatable(
        command, "--against", flags_.against,
        "Compare with the candidate that has this family or these values instead, as in 'wmma BM=64'");
    command.add_flag("--lines", flags_.profile.lines, "Count by line of source too");
    command.add_flag("--values", flags_.profile.values, "Look for patterns in its buffers too");
    command.add_option("-o,--out", flags_.out, "Write an HTML page here [a run's own report.html]");
  }

  void add_trace() {
    CLI::App& command = add_command("trace", "Show where a CUDA program's time goes",
                                    "--out runs/trace -- ./app input.bin", trace_program);
    command.add_option("-o,--out", flags_.out, "The trace's folder")->required();
    command.add_flag("--force", flags_.trace.replace, "Replace a trace that is already there");
    command.add_flag("--all-calls", flags_.trace.all_calls,
                     "Also record trivial calls, such as cudaGetLastError");
    command.add_flag("--sample", flags_.trace.samples_stacks,
                     "Sample the CPU's stacks, for a flame graph and the causes of the GPU's idle gaps");
    command.add_option("--config", flags_.traced_config,
                       "Write the matrix products and convolutions that it calls to this .toml file");
    command
        .add_flag("--no-libraries", flags_.trace.no_libraries,
                  "Do not follow the calls to cuBLAS, cuBLASLt and cuDNN")
        ->excludes("--config");
    CLI::Option* values =
        command
            .add_flag("--values", flags_.values,
                      "Find wasted work from the values that it moves, instead of timing it")
            ->excludes("--all-calls", "--sample", "--config");
    command
        .add_flag("--no-sampling", flags_.no_sampling,
                  "Analyse every call, and not ever fewer of each call path")
        ->needs(values);
    command
        .add_option("--mantissa-bits", flags_.value_settings.mantissa_bits,
                    "The bits that an approximate pattern keeps [10]")
        ->check(CLI::Range(1, 52))
        ->needs(values);
    command
        .add_option("--gpu-memory", flags_.gpu_mebibytes,
                    "MiB for snapshots, past which they are sampled [128]")
        ->check(CLI::Range(1, 1 << 20))
        ->needs(values);
    command.add_option("program", flags_.trace.command, "The program and its arguments, after --")
        ->required();
    command.positionals_at_end();
  }

  void add_import() {
    importing::ImportOptions& options = flags_.import;
    CLI::App& command = add_command("import", "Write the config for an ONNX model or for its layers",
                                    "model.onnx --batch 1,32 --dtype f16 --out layers.toml", import_onnx);
    command.add_option("model", options.model, "An .onnx file")->required();
    command.add_option("-o,--out", options.out, "The .toml file to write")->required();
    add_model_flags(command);
    CLI::Option* network = command.add_flag("--network", flags_.as_network,
                                            "Write the whole model as one network, with its weights");
    command.add_flag("--weights", options.writes_weights, "Write the weights too, and verify with them")
        ->excludes(network);
    command.add_flag("--all", flags_.all_nodes, "Give each node that is left alone its own line")
        ->excludes(network);
    command.add_flag("--force", options.replace, "Replace a config that is already there");
  }

  void add_export() {
    CLI::App& command = add_command("export", "Write a run's winners as a library for C, C++ and PyTorch",
                                    "runs/layers --out libs/layers", export_library);
    command.add_option("run", flags_.library.run, "The --out folder of `tune`")->required();
    command.add_option("-o,--out", flags_.library.out, "The library's folder")->required();
    command.add_option("--name", flags_.library.name,
                       "The library's name, and the prefix of its functions [the folder's]");
    add_only(command, flags_.library.only);
  }

  void add_report() {
    ReportOptions& options = flags_.report;
    CLI::App& command =
        add_command("report", "Write runs or traces as one HTML page, as a table, or in another format",
                    "runs/before runs/after --out both.html", report);
    command.add_option("runs", options.runs, "--out folders of `tune` or `trace`")->required();
    command.add_option("--format", options.format, "The report's format [by the name of --out, or html]")
        ->transform(CLI::IsMember({"html", "t4", "csv", "json", "text", "timeline", "config", "dot"},
                                  CLI::ignore_case));
    command.add_option("-o,--out", flags_.out, "The file to write [standard output]");
    command
        .add_option("--node", options.slice.node,
                    "Slice a value-flow graph to what leads to and from this node")
        ->check(CLI::NonNegativeNumber);
    command.add_option("--object", options.slice.object, "Slice it to this object")
        ->check(CLI::NonNegativeNumber);
    command
        .add_option("--prune", options.slice.least_share,
                    "Drop its edges with less than this share of the largest's bytes")
        ->check(CLI::Range(0.0, 1.0));
    add_only(command, options.only);
  }

  void add_compare() {
    ComparisonOptions& options = flags_.compare;
    CLI::App& command =
        add_command("compare-strategies", "Score strategies on recorded spaces, without a GPU",
                    "runs/layers/recording.t4.json --seeds 10", compare);
    command.add_option("files", options.files, "Results of tilesmith, Kernel Tuner or KTT, or in T4")
        ->required();
    add_repeatable(command, "--evals", options.evals, "Score after this many trials [25,50,100,200]")
        ->delimiter(',')
        ->check(CLI::Range(1, INT32_MAX));
    command.add_option("--seeds", options.seeds, "Runs of each strategy on each space [20]")
        ->check(CLI::Range(1, 100'000));
    add_repeatable(command, "--strategy", options.strategies,
                   "Score only this one; can be repeated [all but exhaustive]")
        ->type_name(strategy_choices())
        ->delimiter(',');
    command
        .add_option("--in-flight", options.in_flight, "Trials under way at once, as in a compile pool [1]")
        ->check(CLI::Range(1, 100'000));
    command.add_option("--config", options.config,
                       "The recorded config, for its start candidates and launch plans");
    add_only(command, options.only);
    add_warm_start(command, options.warm_start);
    command.add_flag("--counter-guidance", options.counter_guidance,
                     "Steer by the leaders' recorded counters");
    command.add_option("--curves", flags_.out, "Write best-so-far curves to this .csv, .json or .html file");
  }

  CLI::App app_{"Finds the fastest correct version of a CUDA kernel for your GPU and your problem.",
                "tilesmith"};
  Flags flags_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace tilesmith::cli

int main(int argc, char** argv) {
  namespace cli = tilesmith::cli;
  cli::StandardOutput output;
  const int code = cli::CommandLine().run(argc, argv);
  const std::string failure = output.failure();
  if (failure.empty()) return code;
  std::cerr << "error: cannot write to standard output: " << failure << '\n';
  return code == cli::kDone ? cli::kFailed : code;
}
