#include <algorithm>

#include "models/site.hpp"

namespace tilesmith::importing {
namespace {

/// How a Conv or a MaxPool slides over an image. One in a single dimension has a height of 1.
struct Sliding {
  Shape size, stride, dilation;
  Shape padding;  ///< Top, bottom, left, right.

  Sliding(const Node& node, const Shape& input, const Shape& window) {
    const std::size_t axes = input.size() - 2;
    const Shape strides = node.integers("strides", Shape(axes, 1)),
                dilations = node.integers("dilations", Shape(axes, 1));
    const Shape pads = node.integers("pads", Shape(2 * axes, 0));
    const auto fits = [](const Shape& values, std::size_t count, std::int64_t least) {
      return values.size() == count && std::ranges::all_of(values, [&](std::int64_t value) {
               return value >= least && value <= 1 << 20;
             });
    };
    if (!fits(window, axes, 1) || !fits(strides, axes, 1) || !fits(dilations, axes, 1) ||
        !fits(pads, 2 * axes, 0))
      throw LeftAlone("its window's attributes are not valid");
    if (axes == 1) *this = {};
    const std::string mode = node.text("auto_pad", "NOTSET");
    for (std::size_t axis = 0; axis < axes; ++axis)
      add_axis(mode, input[axis + 2], window[axis], strides[axis], dilations[axis],
               {pads[axis], pads[axis + axes]});
  }

 private:
  Sliding() : size{1}, stride{1}, dilation{1}, padding{0, 0} {}

  void add_axis(const std::string& mode, std::int64_t length, std::int64_t window, std::int64_t step,
                std::int64_t spacing, Shape pads) {
    if (mode == "VALID") pads = {0, 0};
    if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const std::int64_t total =
          std::max<std::int64_t>(0, (length - 1) / step * step + (window - 1) * spacing + 1 - length);
      pads = {total / 2, total - total / 2};
      if (mode == "SAME_LOWER") std::swap(pads[0], pads[1]);
    }
    size.push_back(window);
    stride.push_back(step);
    dilation.push_back(spacing);
    padding.insert(padding.end(), pads.begin(), pads.end());
  }
};

/// The shortest way in which a config can write these.
Json shortest(const Shape& values) {
  if (values.size() == 4 && values[0] == values[1] && values[2] == values[3])
    return shortest({values[0], values[2]});
  return values.size() == 2 && values[0] == values[1] ? Json(values[0]) : Json(values);
}

Json pool_key(const Network& network, const Node& node) {
  const Shape &input = usable_shape(network, node.input(0)), &output = usable_shape(network, node.output());
  const Sliding pool(node, input, node.integers("kernel_shape", {}));
  if (node.outputs.size() > 1 && !network.readers(node.outputs[1]).empty())
    throw LeftAlone("its indices are used");
  if (pool.dilation != Shape{1, 1}) throw LeftAlone("a fused pool has no dilation");
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const auto side = [&](const Shape& shape) {
      return axis == 0 && shape.size() == 3 ? 1 : shape[shape.size() - 2 + axis];
    };
    const std::int64_t padding = pool.padding[2 * axis], room = side(input) + 2 * padding - pool.size[axis];
    if (2 * padding > pool.size[axis] || room < 0 || room / pool.stride[axis] + 1 != side(output))
      throw LeftAlone("a fused pool pads both ends alike, by at most half a window, and rounds down");
  }
  const Shape padding{pool.padding[0], pool.padding[2]};
  if (pool.stride == pool.size && padding == Shape{0, 0}) return shortest(pool.size);
  return {{"size", shortest(pool.size)}, {"stride", shortest(pool.stride)}, {"padding", shortest(padding)}};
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

Site convolution_site(const Network& network, const Node& node, const ImportChoices& choices) {
  const std::string weights = node.input(1), bias = node.input(2);
  const Shape &x = usable_shape(network, node.input(0)), &w = usable_shape(network, weights);
  if (x.size() != 3 && x.size() != 4) throw LeftAlone("conv2d has only one or two spatial dimensions");
  if (!network.is_constant(weights) || (!bias.empty() && !network.is_constant(bias)))
    throw LeftAlone("its weights are computed or are inputs, and conv2d packs them once");
  const std::int64_t groups = node.integers("group", {1}).at(0);
  if (w.size() != x.size() || groups < 1 || x[1] % groups != 0 || x[1] / groups != w[1] ||
      w[0] % groups != 0 || (!bias.empty() && usable_shape(network, bias) != Shape{w[0]}))
    throw LeftAlone("its weights do not fit its input");
  const Shape window(w.begin() + 2, w.end());
  if (node.integers("kernel_shape", window) != window)
    throw LeftAlone("its kernel_shape is not that of its weights");
  const Sliding filter(node, x, window);

  Site site{"conv2d",
            {{"layout", choices.layout},
             {"batch", x[0]},
             {"channels", x[1]},
             {"height", x.size() == 4 ? x[2] : 1},
             {"width", x.back()},
             {"filters", w[0]},
             {"filter_size", shortest(filter.size)}},
            {node.input(0)},
            node.output(),
            &node};
  if (filter.stride != Shape{1, 1}) site.keys["stride"] = shortest(filter.stride);
  if (filter.dilation != Shape{1, 1}) site.keys["dilation"] = shortest(filter.dilation);
  if (filter.padding != Shape(4, 0)) site.keys["padding"] = shortest(filter.padding);
  if (groups != 1) site.keys["groups"] = groups;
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
