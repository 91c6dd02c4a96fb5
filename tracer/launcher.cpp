#include "tracer/launcher.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gnu/libc-version.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/base/at_scope_end.hpp"
#include "core/base/error.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/stopwatch.hpp"
#include "core/gpu/counters/nvml.hpp"
#include "core/measure/values/probe_program.hpp"
#include "tracer/child.hpp"
#include "tracer/cpu_counters.hpp"
#include "tracer/folder.hpp"
#include "tracer/hooks/static_tls.hpp"
#include "tracer/sampling/sampler.hpp"
#include "tracer/value_file.hpp"

namespace tilesmith::trace {
namespace {

/// Reads every GPU of the machine, since only the finished trace tells which the program used.
class SensorLog {
 public:
  /// Without NVML, it logs a warning and no more.
  explicit SensorLog(Writer& writer) : writer_(writer) {
    try {
      gpus_ = GpuSensors::all();
    } catch (const Error& error) {
      writer_.add_fact(fact::kWarning, std::string("no power, clocks or memory: ") + error.what());
    }
    for (std::uint32_t i = 0; i < gpus_.size(); ++i) {
      writer_.add({.kind = Kind::gpu,
                   .name = writer_.text(gpus_[i].name()),
                   .note = writer_.text(gpus_[i].uuid()),
                   .device = i});
    }
  }

  /// Reading the energy takes the driver milliseconds, in which it may hold up the program.
  void sample(bool with_energy) {
    for (std::uint32_t i = 0; i < gpus_.size(); ++i) {
      const auto add = [&, time = now()](const char* name, std::optional<std::uint64_t> value) {
        if (!value) return;
        writer_.add({.kind = Kind::sample,
                     .name = writer_.text(name),
                     .device = i,
                     .start = time,
                     .end = time,
                     .amount = *value});
      };
      if (with_energy) add(sensor::kMillijoules, gpus_[i].millijoules());
      add(sensor::kMilliwatts, gpus_[i].milliwatts());
      add(sensor::kSmMhz, gpus_[i].sm_mhz());
      add(sensor::kMemoryMhz, gpus_[i].memory_mhz());
      add(sensor::kMemoryBytes, gpus_[i].used_bytes());
    }
  }

 private:
  Writer& writer_;
  std::vector<GpuSensors> gpus_;
};

/// Gives why the program's calls to NVIDIA's libraries cannot be followed, or else nothing.
std::string add_hooks(std::map<std::string, std::string>& variables, const std::filesystem::path& hooks) {
  if (!std::filesystem::exists(hooks)) return hooks.string() + " is missing; it is only built for x86-64";
  if (hooks.string().find(':') != std::string::npos) return "the path of tilesmith has a colon";
  // An older loader slows down every call between libraries once it is audited.
  if (::strverscmp(::gnu_get_libc_version(), "2.35") < 0) return "they need glibc 2.35 or later";
  const auto put_first = [&](const char* name, const std::string& value) {
    const char* others = std::getenv(name);
    variables[name] = others != nullptr && *others != '\0' ? fmt::format("{}:{}", value, others) : value;
  };
  put_first("LD_AUDIT", hooks.string());
  put_first("GLIBC_TUNABLES", fmt::format("{}{}", kTlsTunable, kLateTlsBytes + kUsualTlsBytes));
  return {};
}

std::map<std::string, std::string> tracing_variables(const LaunchOptions& options, const OutFolder& folder,
                                                     Writer& writer) {
  const std::string library = std::filesystem::absolute(options.library).string();
  std::map<std::string, std::string> variables{{"CUDA_INJECTION64_PATH", library},
                                               {"NVTX_INJECTION64_PATH", library},
                                               {kStemVariable, folder.stem() + "."}};
  if (options.all_calls) variables[kAllCallsVariable] = "1";
  if (std::optional<ValueSettings> settings = options.values) {
    settings->probe_file = (std::filesystem::absolute(options.folder) / folder.probe_name()).string();
    variables[kValuesVariable] = json_text(*settings);
  } else if (!options.no_libraries) {
    const std::string obstacle =
        add_hooks(variables, std::filesystem::path(library).replace_filename("hooks.so"));
    if (!obstacle.empty()) writer.add_fact(fact::kWarning, "no ranges for library calls: " + obstacle);
  }
  return variables;
}

/// Null after a warning that says why.
std::unique_ptr<Sampler> try_sampling(Writer& writer) {
  try {
    return std::make_unique<Sampler>();
  } catch (const Error& error) {
    writer.add_fact(fact::kWarning, std::string("no CPU stacks: ") + error.what());
    return nullptr;
  }
}

std::string sample_until_the_end(const Child& child, SensorLog& sensors, Writer& writer) {
  constexpr double kPeriodS = 0.1;  // NVML's own.
  int samples = 0;
  for (Stopwatch since_sample;; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (const auto ending = child.ending()) return *ending;
    if (since_sample.seconds() < kPeriodS) continue;
    since_sample = {};
    sensors.sample(++samples % 20 == 0);
    writer.flush();
  }
}

}  // namespace

std::string probe_ptx(CompileOptions options) {
  options.processes = 1;
  const Compiled compiled = CompilePool(std::move(options)).submit(values::probe_program("compute_75")).get();
  if (!compiled.binary) throw Error("the kernels that look at values do not compile: " + compiled.errors);
  return {compiled.binary->cubin.begin(), compiled.binary->cubin.end()};
}

LaunchOutcome run_traced(const LaunchOptions& options) {
  if (!std::filesystem::exists(options.library))
    throw Error(options.library.string() + " is missing; build or install it");
  OutFolder folder(options.folder, options.replace, options.command);
  Writer writer(folder.stem() + kExtension, fmt::format("{}", fmt::join(options.command, " ")));
  SensorLog sensors(writer);
  sensors.sample(true);
  const CpuCounters counters;
  const std::unique_ptr<Sampler> sampler = options.samples_stacks ? try_sampling(writer) : nullptr;
  throw_if_interrupted();

  if (options.values) folder.outputs().write(folder.probe_name(), options.probe_ptx);
  const AtScopeEnd remove_probe([&] {
    if (options.values) folder.outputs().remove(folder.probe_name());
  });

  const std::uint64_t started = now();
  writer.add_fact(fact::kLauncher, "");
  const std::map<std::string, std::string> variables = tracing_variables(options, folder, writer);
  const Child child(options.command, variables, options.keep_stdout_clear);
  folder.remove_earlier_files();  // Only now, so that a misspelt command costs none.
  writer.flush();
  const std::string failure = sample_until_the_end(child, sensors, writer);

  writer.add_fact(fact::kWall, "", now() - started);
  if (!failure.empty()) writer.add_fact(fact::kFailure, failure);
  // The loader exits with 127.
  const bool may_be_the_hooks = failure.starts_with("died") || failure == "exited with code 127";
  if (may_be_the_hooks && variables.contains("LD_AUDIT") && !Child::was_interrupted())
    writer.add_fact(fact::kWarning, "if the program fails only under `trace`, try --no-libraries");
  sensors.sample(true);
  counters.write(writer);
  if (sampler) sampler->write(writer);
  if (options.values) keep_symbols(folder.stem() + ".");
  return {.failure = failure,
          .interrupted = !failure.empty() && Child::was_interrupted(),
          .is_last = folder.finish(writer),
          .notes = folder.outputs().notes()};
}

}  // namespace tilesmith::trace
