#include "search/gpu/profiling.hpp"

namespace tilesmith {

void profile_trials(Stage& stage, const std::vector<Trial*>& trials,
                    const std::vector<std::string>& metrics) {
  for (const Trial* trial : trials) {
    if (trial->status == Status::ok)
      stage.prefetch(stage.build(trial->candidate, stage.tuned_size()).program);
  }
  const auto held = stage.hold(Activity::counters);
  Device& device = stage.rig().device();
  std::vector<Trial*> entered;
  std::vector<std::size_t> ids;
  for (Trial* trial : trials) {
    if (trial->status != Status::ok) continue;
    try {
      ids.push_back(stage.enter(trial->candidate, stage.tuned_size()).id);
      entered.push_back(trial);
    } catch (const CandidateFault& fault) {
      device.clear();
      if (!entered.empty() && is_out_of_memory(fault.what())) {  // They may fit one by one.
        for (Trial* each : trials) profile_trials(stage, {each}, metrics);
        return;
      }
      trial->fail(fault.status(), fault.what());
      return profile_trials(stage, trials, metrics);
    }
  }
  if (entered.empty()) return;

  std::vector<Metrics> readings(entered.size());
  try {
    readings = device.profile(ids, metrics);
  } catch (const CandidateFault& fault) {
    // Profiling alone, the others are not denied their counters by the one that is to blame.
    if (entered.size() > 1) {
      for (Trial* trial : entered) profile_trials(stage, {trial}, metrics);
      return;
    }
    for (const std::string& metric : metrics) readings[0][metric] = {.reason = fault.what()};
  }
  device.clear();
  for (std::size_t i = 0; i < entered.size(); ++i) {
    for (const auto& [name, reading] : readings[i]) entered[i]->metrics[name] = reading;
  }
}

}  // namespace tilesmith
