#pragma once

#include "core/kernel/plugins/catalog.hpp"
#include "core/measure/network/workload.hpp"
#include "search/gpu/rig.hpp"
#include "search/store/store.hpp"

namespace tilesmith {

inline constexpr double kRerunTimeoutS = 120;
inline constexpr const char* kPipelinesAreLeftOut =
    "this command leaves pipelines out; name their layers, or use `tilesmith trace` on your program";
inline constexpr const char* kNetworksAreLeftOut =
    "this command leaves networks out; name their layers, or use `tilesmith trace` on your program";

/// Runs the winners and baselines of a finished run again, from nothing but its store. Pipelines are left
/// out.
class Rerun {
 public:
  /// Throws an InputError unless the run has winners that this GPU can run.
  Rerun(const std::filesystem::path& run, const Environment& environment,
        const std::vector<std::string>& only, bool with_networks = true);

  const std::vector<ProblemResult>& results() const { return results_; }
  const DeviceInfo& device() const { return rig_.info(); }

  const Store& store() const { return store_; }
  Rig& rig() { return rig_; }

  /// Puts the workload of one of `results` on the GPU, unless it is there.
  void load(const ProblemResult& result);

  /// One lap of a placing in `results`, which is verified first. Of a network, only the guards and the
  /// replays are checked. Throws an Error if it fails.
  double lap_us(const ProblemResult& result, const Placing& placing);

 private:
  VendorCall relocated(VendorCall call, const std::string& plugin) const;
  void load_network(const ProblemResult& result);
  Entrant enter(const ProblemResult& result, const Placing& placing);

  Store store_;
  std::vector<ProblemResult> results_;
  Catalog catalog_;
  Rig rig_;
  const ProblemResult* loaded_ = nullptr;
  NetworkEntry schedule_;  ///< Of the network that is loaded.
  std::map<const Placing*, std::size_t> entered_;
};

}  // namespace tilesmith
