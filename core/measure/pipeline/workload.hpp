#pragma once

#include "core/kernel/link.hpp"
#include "core/kernel/lowering.hpp"
#include "core/runtime/pipeline.hpp"

// What a worker is told about a pipeline.

namespace tilesmith {

inline constexpr const char* kGatherEntry = "gather_rows";

/// The kernel that shuffles on the GPU.
Program gather_program(const std::string& target);
runtime::Image gather_image(const Binary& binary, int arch);

runtime::StageInfo stage_of(const Link& link, const runtime::LayerInfo& layer);
/// Of a network, which has one input and one output.
runtime::StageInfo stage_of(const Link& link);

struct LayerBundle {
  std::string name;
  std::vector<std::uint8_t> bytes;  ///< An encoded runtime::LayerInfo or runtime::NetworkInfo.
  bool is_network = false;
  std::string weights_file;  ///< A network's. Without one, its weights are its link's `resident` buffers.
};
TILESMITH_DECLARE_JSON(LayerBundle);

/// What all candidates of a pipeline are checked and timed on.
struct PipelineWorkload {
  std::vector<Link> links;
  std::vector<LayerBundle> layers;  ///< For each link.
  std::vector<ArrayFiles> files;    ///< Likewise.
  std::int64_t items = 0;
  int arch = 0;
  std::optional<Binary> gather;        ///< Set if the items are shuffled.
  std::optional<Tolerance> tolerance;  ///< Set if some kernel's bits vary from run to run.
};
TILESMITH_DECLARE_JSON(PipelineWorkload);

/// The copies alone and the layers alone give the limit of the whole.
enum class PipelinePart { whole, copies, layers };
constexpr auto spellings(PipelinePart /*tag*/) {
  return std::array{"whole", "copies", "layers"};
}
TILESMITH_DECLARE_JSON(PipelinePart);

struct PipelineEntry {
  PipelinePart part = PipelinePart::whole;
  bool pinned = true;  ///< The caller's memory.
  // As in the runtime's Schedule.
  std::int64_t chunk = 1;
  int buffers = 1;
  bool graph = false;
  int threads = 0;

  runtime::Schedule schedule() const { return {chunk, buffers, graph, threads}; }
};
TILESMITH_DECLARE_JSON(PipelineEntry);

}  // namespace tilesmith
