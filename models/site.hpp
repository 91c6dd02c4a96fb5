#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "core/base/json.hpp"
#include "models/network.hpp"
#include "models/window.hpp"

namespace tilesmith::importing {

/// A node that no layer can stand for. The message says why.
struct LeftAlone : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A place in the network where one layer does the work of some nodes.
struct Site {
  std::string plugin;
  Json keys;  ///< Without `dtype`.
  std::vector<std::string> inputs;
  std::string output;

  const Node* head = nullptr;                  ///< The Conv, Gemm or MatMul.
  std::map<const Node*, std::string> fused;    ///< The others, each with what it became.
  std::map<const Node*, std::string> refused;  ///< Neighbours that could not be fused, each with why.

  /// One for each product that has stored weights. They are read only when they are wanted.
  std::vector<std::function<Affine()>> weights;
  /// Only of a quantised product, whose `weights` are its scales.
  std::function<std::vector<FixedWeights>()> fixed_weights;
};

struct ImportChoices {
  std::string layout;
  bool fuses_pools = true;
};

// These throw LeftAlone.
Site convolution_site(const Network& network, const Node& node, const ImportChoices& choices);
Site product_site(const Network& network, const Node& node);

/// How a Conv or a pool with a window of this `size` slides over an `input` of one or two spatial dimensions.
/// Throws LeftAlone.
Window window_of(const Node& node, const Shape& input, const Shape& size);
/// The same for a Conv with weights of the shape `w`, which must fit its input.
Window filter_of(const Node& node, const Shape& x, const Shape& w);

/// What a BatchNormalization does to each channel, given its scale, bias, mean and variance.
std::vector<ScaleAndShift> batch_norm_effects(const Node& node,
                                              const std::vector<std::vector<float>>& statistics);

/// Throws LeftAlone if it could not be inferred.
const Shape& known_shape(const Network& network, const std::string& name);
/// The shape of a tensor that a layer could read or write. Throws LeftAlone if there is none.
const Shape& usable_shape(const Network& network, const std::string& name);

struct ActivationMatch {
  std::string name;  ///< As a layer's `activation`.
  std::vector<const Node*> nodes;
  std::string output;
  bool never_falls;
};

/// Finds the nodes that turn `input` into one of the layers' activations, if nothing else needs it or their
/// intermediate values. Exporters write one activation in many ways, so the nodes are tried on sample values.
/// A node that fails for one of its constants is added to `refused`, with why.
std::optional<ActivationMatch> match_activation(const Network& network, const std::string& input,
                                                std::map<const Node*, std::string>& refused);

/// Fuses what follows: scales and shifts of the channels on this `axis`, and then an activation.
void fuse_epilogue(const Network& network, Site& site, std::size_t axis);
void fuse_activation(const Network& network, Site& site);

/// Turns each run of linear layers that an `mlp` can stand for into one.
void join_mlps(const Network& network, std::vector<Site>& sites);

}  // namespace tilesmith::importing
