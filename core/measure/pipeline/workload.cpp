#include "core/measure/pipeline/workload.hpp"

#include "core/base/serialize.hpp"

namespace tilesmith {

FileMap embedded_core_kernels();

TILESMITH_JSON_FIELDS(LayerBundle, name, bytes, is_network, weights_file)
TILESMITH_JSON_FIELDS(PipelineWorkload, links, layers, files, items, arch, gather, tolerance)
TILESMITH_JSON_ENUM(PipelinePart)
TILESMITH_JSON_FIELDS(PipelineEntry, part, pinned, chunk, buffers, graph, threads)

Program gather_program(const std::string& target) {
  return {.sources = std::make_shared<const Sources>(
              pick_sources("measure/pipeline/gather.cu", embedded_core_kernels())),
          .entries = {kGatherEntry},
          .target = target};
}

runtime::Image gather_image(const Binary& binary, int arch) {
  return image_of({.launches = {{kGatherEntry}}}, binary, arch);
}

runtime::StageInfo stage_of(const Link& link, const runtime::LayerInfo& layer) {
  const auto place = [&layer](const Buffer& buffer) -> std::size_t {
    return std::ranges::find(layer.inputs, buffer.name, &runtime::Operand::name) - layer.inputs.begin();
  };
  return {place(link.input), place(link.output), static_cast<std::size_t>(link.output.bytes())};
}

runtime::StageInfo stage_of(const Link& link) {
  return {0, 1, static_cast<std::size_t>(link.output.bytes())};
}

}  // namespace tilesmith
