#include "models/window.hpp"

#include <nlohmann/json.hpp>

namespace tilesmith::importing {

std::int64_t Window::places(std::size_t axis, std::int64_t length) const {
  const std::int64_t room = length + padding[2 * axis] + padding[2 * axis + 1] - reach(axis);
  return room < 0 ? 0 : room / stride[axis] + 1;
}

std::string Window::why_not_fused(const Shape& input, const Shape& output) const {
  if (dilation != Shape{1, 1}) return "a fused pool has no dilation";
  const Window even{size, stride, dilation, {padding[0], padding[0], padding[2], padding[2]}};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    if (2 * padding[2 * axis] > size[axis] || even.places(axis, input[axis + 2]) != output[axis + 2])
      return "a fused pool pads both ends alike, by at most half a window, and rounds down";
  }
  return {};
}

Json Window::fused_key() const {
  const Shape before{padding[0], padding[2]};
  if (stride == size && before == Shape{0, 0}) return shortest(size);
  return {{"size", shortest(size)}, {"stride", shortest(stride)}, {"padding", shortest(before)}};
}

Shape as_images(Shape shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return shape;
}

Json shortest(const Shape& values) {
  if (values.size() == 4 && values[0] == values[1] && values[2] == values[3])
    return shortest({values[0], values[2]});
  return values.size() == 2 && values[0] == values[1] ? Json(values[0]) : Json(values);
}

Json convolution_keys(const std::string& layout, const Shape& images, std::int64_t filters,
                      const Window& filter, std::int64_t groups) {
  Json keys{{"layout", layout},
            {"batch", images[0]},
            {"channels", images[1]},
            {"height", images[2]},
            {"width", images[3]},
            {"filters", filters},
            {"filter_size", shortest(filter.size)}};
  if (filter.stride != Shape{1, 1}) keys["stride"] = shortest(filter.stride);
  if (filter.dilation != Shape{1, 1}) keys["dilation"] = shortest(filter.dilation);
  if (filter.padding != Shape(4, 0)) keys["padding"] = shortest(filter.padding);
  if (groups != 1) keys["groups"] = groups;
  return keys;
}

}  // namespace tilesmith::importing
