#include "search/gpu/baselines.hpp"

#include "search/gpu/vendor_choice.hpp"

namespace tilesmith {

VendorBaselines::VendorBaselines(Stage& stage, const SearchSettings& settings) : stage_(stage) {
  const std::optional<PluginProblem>& layer = stage.problem().layer;
  if (!layer || !settings.baselines) return;
  for (const std::string& name : layer->baselines)
    calls_.push_back({layer->file.string(), name, layer->keys, {}});
}

void VendorBaselines::start() {
  is_large_ = stage_.rig().scouts().make_way_for(stage_.workload());
  if (is_large_) stage_.rig().track().make_way();
  while (scouted_.size() < calls_.size()) {
    const auto scout = [&stage = stage_, call = calls_[scouted_.size()],
                        reference = stage_.prefetch(stage_.reference())] {
      const std::optional<Binary>& binary = reference.get().binary;
      return binary ? stage.rig().scouts().choose(call, stage.workload(), *binary) : std::nullopt;
    };
    scouted_.push_back(std::async(std::launch::async, scout));
  }
}

VendorCall VendorBaselines::best(std::size_t place) {
  start();
  if (const std::optional<VendorCall>& found = scouted_[place].get()) return *found;
  const auto held = stage_.hold(Activity::baselines);
  VendorCall chosen = choose_vendor_algorithms(stage_.rig().device(), calls_[place]);
  stage_.rig().recover_from_vendor();
  return chosen;
}

void VendorBaselines::host_race(const std::vector<VendorCall>& entrants,
                                const std::function<void(RemoteDevice&)>& race) {
  if (!entrants.empty() && !is_large_) {
    const std::optional<Binary>& reference = stage_.prefetch(stage_.reference()).get().binary;
    if (reference && stage_.rig().track().host(entrants, stage_.workload(), *reference, race)) return;
  }
  const auto held = stage_.hold(Activity::races);
  race(stage_.rig().device());
  if (!entrants.empty()) stage_.rig().recover_from_vendor();
}

}  // namespace tilesmith
