#pragma once

#include <deque>

#include "core/measure/pipeline/workload.hpp"
#include "core/runtime/network.hpp"

namespace tilesmith {

/// A pipeline's layers and networks, loaded by the runtime as an export would load them.
class LoadedChain {
 public:
  /// `resident` has the addresses of each link's `resident` buffers.
  LoadedChain(const PipelineWorkload& workload, const std::vector<std::vector<const void*>>& resident,
              runtime::Stream stream);

  /// Throws a CandidateFault unless each layer has a kernel for whole chunks, and for the rest.
  void require_chunk(std::int64_t chunk) const;

  const runtime::PipelineInfo& info() const { return info_; }
  const std::vector<runtime::Chain::Link>& links() const { return links_; }
  runtime::Chain chain() const { return {info_.stages, links_}; }

 private:
  template <class Info, class Part>
  struct Loaded {
    Info info;
    Part part;
  };

  void add_layer(const LayerBundle& bundle, const Link& link, const std::vector<const void*>& resident,
                 runtime::Stream stream);
  void add_network(const LayerBundle& bundle, const Link& link, const std::vector<const void*>& resident,
                   runtime::Stream stream);

  std::int64_t items_;
  runtime::PipelineInfo info_;
  std::deque<Loaded<runtime::LayerInfo, runtime::Layer>> layers_;
  std::deque<Loaded<runtime::NetworkInfo, runtime::Network>> networks_;
  std::vector<std::string> names_;  ///< For each link.
  std::vector<runtime::Chain::Link> links_;
};

/// Throws an Error unless `status` is ok.
void check_status(runtime::Status status, const char* doing);

}  // namespace tilesmith
