#include "models/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/base/lists.hpp"

namespace tilesmith::importing {

Shape axes_between(std::size_t first, std::size_t last) {
  Shape axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape picked(const Shape& shape, const Shape& axes) {
  return transformed(axes, [&](std::int64_t axis) { return shape.at(axis); });
}

Shape inverse_of(const Shape& order) {
  Shape inverse(order.size());
  for (std::int64_t place = 0; place < std::ssize(order); ++place) inverse.at(order[place]) = place;
  return inverse;
}

View View::dense(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return {shape, strides};
}

View View::broadcast(const Shape& own, const Shape& shape) {
  Shape strides = dense(own).strides;
  for (std::size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), shape.size() - own.size(), 0);
  return {shape, strides};
}

View View::coalesced() const {
  View fewer{{}, {}, offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!fewer.shape.empty() && fewer.strides.back() == strides[axis] * shape[axis]) {
      fewer.shape.back() *= shape[axis];
      fewer.strides.back() = strides[axis];
    } else {
      fewer.shape.push_back(shape[axis]);
      fewer.strides.push_back(strides[axis]);
    }
  }
  return fewer;
}

bool View::is_dense(std::int64_t count) const {
  return coalesced() == dense({count}).coalesced();
}

std::pair<std::int64_t, std::int64_t> View::reach() const {
  std::pair ends{offset, offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? ends.first : ends.second) += (shape[axis] - 1) * strides[axis];
  return ends;
}

Shape View::memory_order() const {
  Shape order = axes_between(0, shape.size());
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); });
  return order;
}

std::optional<View> View::then(const View& outer) const {
  const View inner = coalesced();
  const Shape units = dense(inner.shape).strides;
  View result{{}, {}, offset};
  // The range of each inner coordinate. While none carries into the next, the steps simply add up.
  Shape lowest(units.size());
  for (std::size_t axis = 0; axis < units.size(); ++axis) {
    lowest[axis] = outer.offset / units[axis] % inner.shape[axis];
    result.offset += lowest[axis] * inner.strides[axis];
  }
  Shape highest = lowest;
  for (std::size_t axis = 0; axis < outer.shape.size(); ++axis) {
    const std::ptrdiff_t place = std::ssize(result.shape);
    std::int64_t left = outer.shape[axis], stride = outer.strides[axis];
    if (left == 1 || stride == 0) {
      result.shape.push_back(left);
      result.strides.push_back(0);
      continue;
    }
    while (left > 1) {
      const std::size_t moved =
          std::ranges::count_if(units, [&](std::int64_t unit) { return unit > std::abs(stride); });
      if (moved == units.size() || stride % units[moved] != 0) return std::nullopt;
      const std::int64_t step = stride / units[moved], room = inner.shape[moved];
      const std::int64_t taken = (left - 1) * std::abs(step) < room ? left : room / std::abs(step);
      if (taken < 2 || left % taken != 0) return std::nullopt;
      (step > 0 ? highest : lowest)[moved] += (taken - 1) * step;
      if (lowest[moved] < 0 || highest[moved] >= room) return std::nullopt;
      result.shape.insert(result.shape.begin() + place, taken);
      result.strides.insert(result.strides.begin() + place, step * inner.strides[moved]);
      left /= taken;
      stride *= taken;
    }
  }
  return result;
}

std::optional<View> View::reshaped(const Shape& sides) const {
  const std::optional<View> view = refined(sides);
  return view && view->shape == sides ? view : std::nullopt;
}

std::optional<View> View::along(const Shape& sides, const Shape& axes) const {
  const std::optional<View> view = refined(sides);
  if (!view) return std::nullopt;
  const Shape origins = origins_of(view->shape, sides);
  Shape kept;
  for (std::int64_t axis = 0; axis < std::ssize(origins); ++axis) {
    if (contains(axes, origins[axis])) {
      kept.push_back(axis);
    } else if (view->strides[axis] != 0) {
      return std::nullopt;
    }
  }
  return view->transposed(kept);
}

std::optional<std::vector<View>> View::cut(const Shape& sides) const {
  const std::optional<View> view = refined(sides);
  if (!view) return std::nullopt;
  const Shape origins = origins_of(view->shape, sides);
  std::vector<View> walks(sides.size());
  for (std::size_t axis = 0; axis < origins.size(); ++axis) {
    walks[origins[axis]].shape.push_back(view->shape[axis]);
    walks[origins[axis]].strides.push_back(view->strides[axis]);
  }
  return transformed(walks, &View::coalesced);
}

Shape origins_of(const Shape& refined, const Shape& shape) {
  Shape origins;
  std::int64_t axis = 0, covered = 1;
  for (const std::int64_t side : refined) {
    origins.push_back(axis);
    covered *= side;
    if (covered < shape.at(axis)) continue;
    covered = 1;
    ++axis;
  }
  return origins;
}

std::optional<Shape> common_shape(Shape shape, const std::vector<View>& views) {
  for (const View& view : views) {
    const std::optional<View> refined = view.refined(shape);
    if (!refined) return std::nullopt;
    shape = refined->shape;
  }
  return shape;
}

}  // namespace tilesmith::importing
