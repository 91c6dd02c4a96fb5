#include "plugins/common/blocks/layer_by_layer.hpp"
#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

LayerByLayer layers_of(const Problem& p, bool is_reference) {
  LayerByLayer layers(p.dtype, is_reference);
  const std::string in_rows = fmt::format("batch * {}", p.filter.in_pixels());
  const std::string out_rows = fmt::format("batch * {}", p.filter.out_pixels());
  const auto x = layers.input("x", in_rows, p.channels);
  const auto expanded = p.expands ? layers.workspace("expanded", in_rows, p.hidden) : x;
  if (p.stem) layers.stem("expand", expanded, p.activation);
  if (p.expands && !p.stem) layers.linear("expand", x, expanded, {.activation = p.activation});
  const auto filtered = layers.workspace("filtered", out_rows, p.hidden);
  layers.depthwise(expanded, filtered, p.activation);
  if (p.gated()) layers.excite(filtered, filtered, p.squeeze, p.squeeze_activation, p.gate_activation);
  layers.linear("project", filtered, layers.output("y", out_rows, p.filters),
                {.residual = buffer_if(p.residual, "x"), .activation = p.out_activation});
  return layers;
}

}  // namespace

Reference reference_of(const Problem& p) {
  return layers_of(p, /*is_reference=*/true).as_reference("inverted_residual/reference.cu");
}

std::optional<Family> naive_family(const Problem& p) {
  return layers_of(p, /*is_reference=*/false).as_naive_family();
}

}  // namespace tilesmith::plugin::inverted_residual
