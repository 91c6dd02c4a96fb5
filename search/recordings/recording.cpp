#include "search/recordings/recording.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/config/detail/source_text.hpp"
#include "core/kernel/reading/document.hpp"
#include "core/kernel/reading/field.hpp"
#include "search/recordings/measurements.hpp"
#include "search/recordings/other_tuners.hpp"

namespace tilesmith {
namespace {

/// T4's `invalidity` for each Status. Reading takes the first status of a name.
constexpr std::array kInvalidity{"correct", "constraints", "compile",     "runtime",
                                 "runtime", "timeout",     "correctness", "correct"};

constexpr const char* kNoRecording =
    "not a T4 results file, such as a run's recording.t4.json, or one of Kernel Tuner or KTT";

/// Of a candidate that was measured more than once, keeps the fastest success.
void drop_repeats(std::vector<Trial>& trials) {
  std::map<std::string, std::size_t> places;
  std::vector<Trial> kept;
  for (Trial& trial : trials) {
    const auto [place, is_new] = places.try_emplace(trial.candidate.identity(), kept.size());
    if (is_new) {
      kept.push_back(std::move(trial));
    } else if (time_of(trial).value_or(HUGE_VAL) < time_of(kept[place->second]).value_or(HUGE_VAL)) {
      kept[place->second] = std::move(trial);
    }
  }
  trials = std::move(kept);
}

Json to_milliseconds(const std::vector<double>& samples_us) {
  return transformed(samples_us, [](double sample) { return std::round(sample * 1e4) / 1e7; });
}

Json t4_result(const std::string& problem, const Trial& trial) {
  // Whether a `require` rejects it is for the replaying config to say.
  const Status status = trial.is_verified() ? Status::ok : trial.status;
  Json result{{"problem", problem},
              {"family", trial.candidate.family},
              {"configuration", trial.candidate.params()},
              {"times", {{"compilation_time", std::round(trial.compile_s * 1e3)}}},
              {"invalidity", kInvalidity.at(static_cast<std::size_t>(status))},
              {"correctness", status == Status::ok ? 1 : 0}};
  if (status != Status::ok) {
    result["status"] = status;
    result["message"] = trial.message;
    return result;
  }
  result["times"]["runtimes"] = to_milliseconds(trial.samples_us);
  result["objectives"] = Json::array({"time"});
  Json& measurements = result["measurements"];
  for (const auto& [name, reading] : trial.metrics) {
    if (name == kTimeMetric) {
      measurements.push_back(
          {{"name", "time"}, {"value", to_milliseconds({*reading.value})[0]}, {"unit", "ms"}});
    } else if (reading.value) {
      measurements.push_back(t4_measurement(name, *reading.value));
    } else if (!reading.applies) {
      measurements.push_back({{"name", name}, {"value", reading.reason}});
    }
  }
  return result;
}

class RecordingReader {
 public:
  Recording read(const Field& root) && {
    if (root.find("tune_params_keys")) {
      read_kernel_tuner(root, recording_);
    } else if (root.find("Metadata")) {
      read_ktt(root, recording_);
    } else {
      read_t4(root);
    }
    return std::move(recording_);
  }

 private:
  void read_t4(const Field& root) {
    if (const auto metadata = root.find("metadata")) read_metadata(*metadata);
    if (is_own_ && !root.string_or("schema_version", "1.").starts_with("1."))
      root.at("schema_version").fail("this tilesmith reads version 1; use a newer one");
    if (!root.find("results")) root.fail(kNoRecording);
    const Field results = root.at("results");
    if (!results.is_list()) results.fail("expected a list");
    for (const Field& result : results.items())
      problem(result.string_or("problem", "")).trials.push_back(read_trial(result));
  }

  Recording::Problem& problem(const std::string& name) {
    const auto [place, is_new] = places_.try_emplace(name, recording_.problems.size());
    if (is_new) recording_.problems.push_back({.name = name});
    return recording_.problems[place->second];
  }

  void read_metadata(const Field& metadata) {
    if (const auto unit = metadata.find("timeunit")) unit_us_ = read_time_unit(*unit);
    const auto own = metadata.find("tilesmith");
    if (const auto device = metadata.find("device"); device && device->is_string())
      recording_.device.name = device->as_string();
    if (!own) return;
    is_own_ = true;
    recording_.device = own->at("device").json().get<DeviceInfo>();
    recording_.compiler = own->string_or("compiler", recording_.compiler);
    for (const Field& entry : own->items_of("problems")) {
      Recording::Problem& recorded = problem(entry.at("name").as_string());
      recorded.sizes = json_text(entry.at("sizes").json());
      for (const Field& baseline : entry.items_of("baselines")) {
        recorded.baselines.push_back({.name = baseline.at("name").as_string(),
                                      .label = baseline.string_or("label", ""),
                                      .samples_us = read_times(baseline.at("runtimes"), unit_us_)});
      }
    }
  }

  static std::vector<double> read_times(const Field& field, double unit_us) {
    auto samples = transformed(field.items(), [&](const Field& time) { return read_time_us(time, unit_us); });
    if (samples.empty()) field.fail("expected at least one time");
    return samples;
  }

  Trial read_trial(const Field& result) const {
    Trial trial{.candidate = {.family = result.string_or("family", "")},
                .message = result.string_or("message", "")};
    for (const Field& param : result.at("configuration").members()) {
      trial.candidate.names.push_back(param.key());
      trial.candidate.values.push_back(param.as_value());
    }
    const std::string invalidity =
        result.at("invalidity").as_choice({kInvalidity.begin(), kInvalidity.end()});
    trial.status = static_cast<Status>(index_in(kInvalidity, invalidity));
    if (const auto times = result.find("times")) {
      trial.compile_s =
          read_seconds(*times, "compilation_time", unit_us_) + read_seconds(*times, "compilation", unit_us_);
    }
    if (trial.status == Status::ok) {
      read_measurements(result, trial);
    } else if (const auto finer = result.find("status");
               finer && kInvalidity.at(static_cast<std::size_t>(finer->as_enum<Status>())) == invalidity) {
      trial.status = finer->as_enum<Status>();
    }
    return trial;
  }

  void read_measurements(const Field& result, Trial& trial) const {
    const Field times = result.at("times");
    const bool has_runtimes = !times.items_of("runtimes").empty();
    std::optional<Field> time;
    for (const Field& measurement : result.items_of("measurements")) {
      if (!measurement.find("name") || !measurement.find("value")) continue;  // The schema needs neither.
      const std::string name = measurement.at("name").as_string();
      const Field value = measurement.at("value");
      if (fold_spelling(name) == "time") {
        time = measurement;
      } else if (value.is_string()) {
        trial.metrics[name] = {.reason = value.as_string(), .applies = false};
      } else if (value.json().is_number()) {
        const auto unit = measurement.find("unit");
        add_measurement(trial.metrics, name, value.as_number(),
                        unit && unit->is_string() ? unit->as_string() : "");
      }
    }
    // Another tuner ranked by its "time", which need not be the median of the runtimes.
    if (has_runtimes && (is_own_ || !time))
      return trial.set_samples(read_times(times.at("runtimes"), unit_us_));
    if (!time) result.fail("a correct result needs `times.runtimes` or a measurement named \"time\"");
    const double unit_us = time->string_or("unit", "").empty() ? unit_us_ : read_time_unit(time->at("unit"));
    const Field value = time->at("value");
    if (value.is_list()) return trial.set_samples(read_times(value, unit_us));
    read_outcome(value, unit_us, trial);
  }

  Recording recording_ = Recording::of_unknown_origin();
  std::map<std::string, std::size_t> places_;
  double unit_us_ = 1e3;
  bool is_own_ = false;
};

}  // namespace

Recording Recording::of_unknown_origin() {
  Recording recording{.device = typical_device(), .compiler = "unknown"};
  recording.device.name = "an unnamed GPU";
  return recording;
}

Recording parse_recording(const std::string& text, const std::string& name) {
  const auto refusal = [&name](const std::exception& error) {
    return InputError(fmt::format("{}: {}: {}", name, kNoRecording, error.what()));
  };
  Document document{name, {}, {}};
  try {
    document.root = parse_tolerantly(detail::as_utf8(text, name));
  } catch (const std::bad_alloc&) {
    throw InputError(name + ": it does not fit in memory; split it");
  } catch (const std::exception& error) {
    throw refusal(error);
  }
  try {
    Recording recording = RecordingReader().read(Field(document));
    for (Recording::Problem& problem : recording.problems) drop_repeats(problem.trials);
    return recording;
  } catch (const Json::exception& error) {
    throw refusal(error);
  }
}

std::string format_recording(const Recording& recording) {
  Json problems = Json::array();
  std::string results;  // One on each line, which keeps the file small and easy to search.
  for (const Recording::Problem& problem : recording.problems) {
    Json baselines = Json::array();
    for (const Placing& baseline : problem.baselines) {
      baselines.push_back({{"name", baseline.name},
                           {"label", baseline.label},
                           {"runtimes", to_milliseconds(baseline.samples_us)}});
    }
    problems.push_back(
        {{"name", problem.name}, {"sizes", Json::parse(problem.sizes)}, {"baselines", baselines}});
    for (const Trial& trial : problem.trials)
      results += (results.empty() ? "\n" : ",\n") + json_text(t4_result(problem.name, trial));
  }
  const Json own{{"device", recording.device},
                 {"compiler", recording.compiler},
                 {"replayed", recording.replayed},
                 {"problems", problems}};
  return fmt::format("{{\"schema_version\":\"1.0.0\",\n\"metadata\":{},\n\"results\":[{}\n]}}\n",
                     json_text({{"timeunit", "milliseconds"}, {"tilesmith", own}}), results);
}

}  // namespace tilesmith
