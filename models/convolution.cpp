#include <algorithm>

#include "models/site.hpp"

namespace tilesmith::importing {
namespace {

Json pool_key(const Network& network, const Node& node) {
  const Shape &input = usable_shape(network, node.input(0)), &output = usable_shape(network, node.output());
  const Window pool = window_of(node, input, node.integers("kernel_shape", {}));
  if (node.outputs.size() > 1 && !network.readers(node.outputs[1]).empty())
    throw LeftAlone("its indices are used");
  if (const std::string why = pool.why_not_fused(as_images(input), as_images(output)); !why.empty())
    throw LeftAlone(why);
  return pool.fused_key();
}

void fuse_pool(const Network& network, Site& site) {
  const Node* node = network.sole_reader(site.output);
  if (node == nullptr || node->op != "MaxPool") return;
  try {
    const Json pool = pool_key(network, *node);
    site.keys["pool"] = pool;
  } catch (const LeftAlone& reason) {
    site.refused[node] = reason.what();
    return;
  }
  site.fused[node] = "pool";
  site.output = node->output();
  if (site.keys.contains("activation")) return;

  // An activation that never falls gives the same before the pool as after it.
  auto refused = site.refused;
  const auto later = match_activation(network, site.output, refused);
  if (later && later->never_falls) fuse_activation(network, site);
}

}  // namespace

Window window_of(const Node& node, const Shape& input, const Shape& size) {
  const std::size_t axes = input.size() - 2;
  const Shape strides = node.integers("strides", Shape(axes, 1)),
              dilations = node.integers("dilations", Shape(axes, 1));
  const Shape pads = node.integers("pads", Shape(2 * axes, 0));
  const auto fits = [](const Shape& values, std::size_t count, std::int64_t least) {
    return values.size() == count && std::ranges::all_of(values, [&](std::int64_t value) {
             return value >= least && value <= 1 << 20;
           });
  };
  if (axes < 1 || axes > 2 || !fits(size, axes, 1) || !fits(strides, axes, 1) || !fits(dilations, axes, 1) ||
      !fits(pads, 2 * axes, 0))
    throw LeftAlone("its window's attributes are not valid");
  const std::string mode = node.text("auto_pad", "NOTSET");
  Window window;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t length = input[axis + 2], step = strides[axis];
    std::int64_t before = pads[axis], after = pads[axis + axes];
    if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const std::int64_t total = std::max<std::int64_t>(
          0, (length - 1) / step * step + (size[axis] - 1) * dilations[axis] + 1 - length);
      before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      after = total - before;
    }
    const std::size_t to = axis + 2 - axes;
    window.size[to] = size[axis];
    window.stride[to] = step;
    window.dilation[to] = dilations[axis];
    window.padding[2 * to] = before;
    window.padding[2 * to + 1] = after;
  }
  return window;
}

Window filter_of(const Node& node, const Shape& x, const Shape& w) {
  if (x.size() != 3 && x.size() != 4) throw LeftAlone("conv2d has only one or two spatial dimensions");
  const std::int64_t groups = node.integers("group", {1}).at(0);
  if (w.size() != x.size() || groups < 1 || x[1] % groups != 0 || w[0] % groups != 0 ||
      (node.op == "Conv" ? x[1] / groups != w[1] : x[1] != w[0]))
    throw LeftAlone("its weights do not fit its input");
  const Shape size(w.begin() + 2, w.end());
  if (node.integers("kernel_shape", size) != size)
    throw LeftAlone("its kernel_shape is not that of its weights");
  return window_of(node, x, size);
}

Site convolution_site(const Network& network, const Node& node, const ImportChoices& choices) {
  const std::string weights = node.input(1), bias = node.input(2);
  const Shape &x = usable_shape(network, node.input(0)), &w = usable_shape(network, weights);
  if (!network.is_constant(weights) || (!bias.empty() && !network.is_constant(bias)))
    throw LeftAlone("its weights are computed or are inputs, and conv2d packs them once");
  const Window filter = filter_of(node, x, w);
  if (!bias.empty() && usable_shape(network, bias) != Shape{w[0]})
    throw LeftAlone("its weights do not fit its input");

  Site site{"conv2d",
            convolution_keys(choices.layout, as_images(x), w[0], filter, node.integers("group", {1}).at(0)),
            {node.input(0)},
            node.output(),
            &node};
  if (!bias.empty()) site.keys["bias"] = true;
  site.weights.emplace_back([&network, weights, bias,
                             shape = Shape{w[0], w[1], filter.size[0], filter.size[1]},
                             is_nhwc = choices.layout == "nhwc"] {
    const Array filters{shape, network.constant(weights).values};
    return Affine{is_nhwc ? filters.transposed({0, 2, 3, 1}) : filters,
                  bias.empty() ? std::vector<float>(shape[0]) : network.constant(bias).values};
  });
  fuse_epilogue(network, site, 1);
  if (choices.fuses_pools) fuse_pool(network, site);
  return site;
}

}  // namespace tilesmith::importing
