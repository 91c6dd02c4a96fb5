#include "core/measure/pipeline/chain.hpp"

#include <fmt/format.h>

#include "core/gpu/driver.hpp"
#include "core/kernel/status.hpp"
#include "core/runtime/archive.hpp"

namespace tilesmith {

LoadedChain::LoadedChain(const PipelineWorkload& workload,
                         const std::vector<std::vector<const void*>>& resident, runtime::Stream stream)
    : items_(workload.items),
      info_{.x_bytes = static_cast<std::size_t>(workload.links.front().input.bytes())} {
  if (workload.gather) info_.gather.cubin = gather_image(*workload.gather, workload.arch);
  for (std::size_t place = 0; place < workload.links.size(); ++place) {
    const LayerBundle& bundle = workload.layers[place];
    names_.push_back(bundle.name);
    in_runtime("loading a layer", [&] {
      bundle.is_network ? add_network(bundle, workload.links[place], resident[place], stream)
                        : add_layer(bundle, workload.links[place], resident[place], stream);
    });
  }
}

void LoadedChain::add_layer(const LayerBundle& bundle, const Link& link,
                            const std::vector<const void*>& resident, runtime::Stream stream) {
  auto& [info, layer] = layers_.emplace_back();
  std::vector<const void*> weights, others;
  for (std::size_t i = 0; i < link.resident.size(); ++i)
    (link.resident[i].weights ? weights : others).push_back(resident[i]);
  info = runtime::decode<runtime::LayerInfo>(std::string(bundle.bytes.begin(), bundle.bytes.end()));
  check_status(layer.set_up(info, weights, stream), "loading a layer");
  info_.stages.push_back(stage_of(link, info));
  links_.emplace_back(&layer, others);
}

void LoadedChain::add_network(const LayerBundle& bundle, const Link& link,
                              const std::vector<const void*>& resident, runtime::Stream stream) {
  auto& [info, network] = networks_.emplace_back();
  info = runtime::decode<runtime::NetworkInfo>(std::string(bundle.bytes.begin(), bundle.bytes.end()));
  check_status(bundle.weights_file.empty() ? network.set_up_with(info, resident, stream)
                                           : network.set_up(info, bundle.weights_file.c_str(), stream),
               "loading a network");
  info_.stages.push_back(stage_of(link));
  links_.emplace_back(&network, std::vector<const void*>());
}

void LoadedChain::require_chunk(std::int64_t chunk) const {
  for (const std::int64_t size : {chunk, items_ % chunk}) {
    for (std::size_t place = 0; size > 0 && place < links_.size(); ++place) {
      if (runtime::Chain({info_.stages[place]}, {links_[place]}).check_size(size) != runtime::Status::ok)
        throw CandidateFault(Status::pruned,
                             fmt::format("no kernel of '{}' is valid for {} items", names_[place], size));
    }
  }
}

void check_status(runtime::Status status, const char* doing) {
  if (status == runtime::Status::out_of_memory) check_cuda(CUDA_ERROR_OUT_OF_MEMORY, doing);
  if (status == runtime::Status::cuda_error)
    check_cuda(static_cast<CUresult>(runtime::last_driver_result()), doing);
  if (status == runtime::Status::bad_weights) throw Error(runtime::last_weights_error());
  if (status != runtime::Status::ok) throw Error(fmt::format("{}: {}", doing, runtime::describe(status)));
}

}  // namespace tilesmith
