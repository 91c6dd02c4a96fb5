#include "reports/network_summary.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/or_null.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

double gap_us(const StepResult& step) {
  return std::max(step.time_us - step.floor_us.value_or(0), 0.0);
}

Json step_json(const NetworkStep& step, const StepResult& result) {
  return {{"layer", step.layer},
          {"problem", step.problem},
          {"output", step.name},
          {"fused", step.is_fused()},
          {"family", result.kernel.family},
          {"params", result.kernel.params()},
          {"overlaps", result.overlaps},
          {"prefetched", result.prefetched},
          {"launches", result.launches},
          {"time_us", result.time_us},
          {"alone_us", result.alone_us},
          {"floor_us", or_null(result.floor_us)}};
}

std::string worst_steps(const NetworkProblem& network, const std::vector<StepResult>& steps) {
  constexpr std::size_t kShown = 5, kLongestName = 40;
  std::vector<std::size_t> places(steps.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, std::greater(), [&](std::size_t place) { return gap_us(steps[place]); });
  places.resize(std::min(places.size(), kShown));
  std::vector<std::vector<std::string>> rows{{"Step", "Layer", "Kernel", "Time", "Floor", "Gap"}};
  for (const std::size_t place : places) {
    const StepResult& step = steps[place];
    rows.push_back({std::to_string(place + 1), shorten(network.steps.at(step.step).layer, kLongestName),
                    shorten(step.kernel.family, kLongestName), format_time(step.time_us),
                    step.floor_us ? format_time(*step.floor_us) : "-", format_time(gap_us(step))});
  }
  const std::string which =
      places.size() < steps.size() ? fmt::format("{} of its {}", kShown, steps.size()) : "its";
  return fmt::format("  {} {}, from the largest gap between time and floor:\n{}", which,
                     plural(steps.size(), "step"), format_table(rows, "><<>>>", "    "));
}

}  // namespace

bool is_only_fused(const ProblemResult& part, const std::vector<ProblemResult>& all) {
  bool is_fused = false;
  for (const ProblemResult& result : all) {
    if (!result.network) continue;
    for (const NetworkStep& step : result.network->steps) {
      if (step.problem != part.name) continue;
      if (!step.is_fused()) return false;
      is_fused = true;
    }
  }
  return is_fused;
}

Json network_json(const ProblemResult& result) {
  const NetworkResult timeline = result.timeline.value_or(NetworkResult());
  const auto figure = [&](const Json& value) { return result.timeline ? value : Json(); };
  const auto describe = [&](const StepResult& step) {
    return step_json(result.network->steps.at(step.step), step);
  };
  Json sizes{{"batch", result.network->batch}};
  if (result.network->has_length()) sizes["length"] = result.network->length;
  return {{"name", result.network->name},
          {"problem", result.name},
          {"sizes", sizes},
          {"time_us", figure(timeline.time_us)},
          {"floor_us", or_null(timeline.floor_us)},
          {"launches", figure(timeline.launches)},
          {"error", figure(timeline.error)},
          {"allowed_error", figure(timeline.allowed_error)},
          {"unfused_us", figure(timeline.start_us)},
          {"workspace_bytes", figure(timeline.workspace_bytes)},
          {"steps", transformed(timeline.steps, describe)}};
}

std::string network_text(const ProblemResult& result) {
  const NetworkResult& timeline = *result.timeline;
  const std::string floor =
      timeline.floor_us ? ", against a floor of " + format_time(*timeline.floor_us) : "";
  return fmt::format(
      "{}: {} in {}{}\n  {} unfused and with each layer's own winner\n"
      "  relative error {:.1e}, where {:.1e} is allowed; {} of workspace\n{}",
      result.name, format_time(timeline.time_us), counted(timeline.launches, "launch", "launches"), floor,
      format_time(timeline.start_us), timeline.error, timeline.allowed_error,
      format_bytes(static_cast<double>(timeline.workspace_bytes)),
      worst_steps(*result.network, timeline.steps));
}

}  // namespace tilesmith
