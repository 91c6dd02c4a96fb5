#pragma once

#include "core/config/settings.hpp"
#include "search/gpu/stage.hpp"

namespace tilesmith {

/// The vendors' libraries that one problem races against.
class VendorBaselines {
 public:
  VendorBaselines(Stage& stage, const SearchSettings& settings);

  /// Has the scouts look for the best algorithms, unless they are already at it.
  void start();

  std::size_t size() const { return calls_.size(); }
  const std::string& name(std::size_t place) const { return calls_[place].name; }

  /// With its fastest algorithms. Throws a CandidateFault with the reason if none works.
  VendorCall best(std::size_t place);

  /// Calls `race` while it holds the GPU, with a worker that has the tuned size loaded and suits these
  /// `entrants`.
  void host_race(const std::vector<VendorCall>& entrants, const std::function<void(RemoteDevice&)>& race);

 private:
  Stage& stage_;
  bool is_large_ = false;  ///< Only the main worker has room for it.
  std::vector<VendorCall> calls_;
  std::vector<std::shared_future<std::optional<VendorCall>>> scouted_;
};

}  // namespace tilesmith
