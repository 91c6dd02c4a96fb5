#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// An argument of a pipeline's `create`: a layer, or one of its inputs that stay on the GPU.
struct PipelineArgument {
  std::string id;
  std::size_t stage = 0;
  const Parameter* resident = nullptr;  ///< Null for the layer itself.
};
std::vector<PipelineArgument> pipeline_arguments(const Bundle& bundle, const Pipeline& pipeline);

/// Its part of the public header.
std::string pipeline_declarations(const Bundle& bundle, const Pipeline& pipeline);
std::string pipeline_source(const Bundle& bundle, const Pipeline& pipeline);

}  // namespace tilesmith::exports
