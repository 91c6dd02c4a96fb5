#include "search/jobs/rerun.hpp"

#include <fmt/format.h>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "search/gpu/network/field.hpp"

namespace tilesmith {
namespace {

std::vector<ProblemResult> runnable_results(const Store& store, const std::string& run,
                                            const std::vector<std::string>& only, bool with_networks) {
  std::vector<ProblemResult> all = store.current_results();
  std::erase_if(all, [](const ProblemResult& result) { return result.finalists.empty(); });
  if (all.empty()) throw InputError(run + ": this run has no winner yet; finish it with `tilesmith tune`");
  std::vector<ProblemResult> chosen;
  const char* refusal = kPipelinesAreLeftOut;
  for (const std::size_t place : select_by_name(transformed(all, &ProblemResult::name), only)) {
    if (all[place].replayed)
      throw InputError(run + ": this run was replayed, so it holds no binaries; tune it on a GPU");
    if (all[place].network) refusal = kNetworksAreLeftOut;
    if (!all[place].is_composite() || (with_networks && all[place].network))
      chosen.push_back(std::move(all[place]));
  }
  if (chosen.empty()) throw InputError(refusal);
  return chosen;
}

}  // namespace

Rerun::Rerun(const std::filesystem::path& run, const Environment& environment,
             const std::vector<std::string>& only, bool with_networks)
    : store_(run, Store::Access::read),
      results_(runnable_results(store_, run.string(), only, with_networks)),
      catalog_(environment.plugin_dirs),
      rig_(environment, kRerunTimeoutS) {
  const DeviceInfo& tuned = results_.front().device;
  if (tuned.target != device().target) {
    throw InputError(
        fmt::format("{}: its binaries are for {} ({}), but this GPU is {}; tune its best.toml here",
                    run.string(), tuned.target, tuned.name, device().target));
  }
}

// The run may have been made on another machine, with the plugins somewhere else.
VendorCall Rerun::relocated(VendorCall call, const std::string& plugin) const {
  for (const CatalogEntry& entry : catalog_.entries()) {
    if (entry.name != plugin) continue;
    call.plugin_file = entry.plugin.file().string();
    return call;
  }
  throw Error(fmt::format("the plugin '{}' is not loaded; add its folder with --plugin-dir", plugin));
}

void Rerun::load_network(const ProblemResult& result) {
  const NetworkBundle bundle = network_bundle({result}, store_.current_results(), store_);
  NetworkWorkload workload = workload_of(*result.network, bundle.info);
  if (workload.file) workload.file->path = store_.weights_file(result)->string();
  workload.bits_vary = bundle.bits_vary();
  rig_.device().load_network(workload);
  schedule_ = entry_of(bundle.info.schedules.front());
  schedule_.runs = runs_in_a_lap(result.timeline->time_us);
}

void Rerun::load(const ProblemResult& result) {
  if (loaded_ == &result) return;
  entered_.clear();
  loaded_ = nullptr;
  if (result.network) {
    load_network(result);
  } else {
    const bool has_reference = !result.reference_binary.empty();
    rig_.device().load(store_.workload(result),
                       has_reference ? store_.binary(result.reference_binary) : Binary{});
  }
  loaded_ = &result;
}

Entrant Rerun::enter(const ProblemResult& result, const Placing& placing) {
  Device& device = rig_.device();
  if (placing.vendor) return device.enter_vendor(relocated(*placing.vendor, result.plugin));
  if (!result.network) return device.enter(*placing.plan, store_.binary(placing.binary));
  device.verify_network(schedule_);
  return device.enter_network(schedule_);
}

double Rerun::lap_us(const ProblemResult& result, const Placing& placing) {
  try {
    load(result);
    if (!entered_.contains(&placing)) entered_.emplace(&placing, enter(result, placing).id);
    return rig_.device().lap(entered_[&placing]).time_us;
  } catch (const CandidateFault&) {
    entered_.clear();
    throw;
  }
}

}  // namespace tilesmith
