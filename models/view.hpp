#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace tilesmith::importing {

using Shape = std::vector<std::int64_t>;

/// The elements in the axes from `first` up to `last`. A count that is too large to hold gives the largest.
inline std::int64_t count_of(const Shape& shape, std::size_t first, std::size_t last) {
  std::int64_t count = 1;
  for (std::size_t axis = first; axis < last; ++axis)
    count = __builtin_mul_overflow(count, shape[axis], &count) ? INT64_MAX : count;
  return count;
}

inline std::int64_t count_of(const Shape& shape) {
  return count_of(shape, 0, shape.size());
}

/// first, first + 1, ... up to `last`.
Shape axes_between(std::size_t first, std::size_t last);
/// The sides that `axes` name, in that order.
Shape picked(const Shape& shape, const Shape& axes);
/// The order that undoes `order`.
Shape inverse_of(const Shape& order);

/// A walk over the elements of a dense tensor, with the last axis fastest. Every transpose, slice and
/// broadcast is one. Only the order of the walk matters, so a reshape does not change it.
struct View {
  Shape shape, strides;
  std::int64_t offset = 0;

  static View dense(const Shape& shape);
  /// A tensor of the shape `own`, broadcast to `shape` as in NumPy.
  static View broadcast(const Shape& own, const Shape& shape);

  /// These of its axes, in this order. Any others stay at 0.
  View transposed(const Shape& order) const { return {picked(shape, order), picked(strides, order), offset}; }
  /// The same walk with the fewest axes.
  View coalesced() const;
  /// Whether it visits all `count` elements of a tensor in turn.
  bool is_dense(std::int64_t count) const;
  /// The lowest and the highest element that it visits.
  std::pair<std::int64_t, std::int64_t> reach() const;
  /// Its axes by falling stride.
  Shape memory_order() const;

  /// Walks as `outer` does over the sequence of elements that this visits. The result has the axes of
  /// `outer`, some of them split. Nothing if strides cannot say it.
  std::optional<View> then(const View& outer) const;
  /// The same walk with the axes of `sides`, some of them split.
  std::optional<View> refined(const Shape& sides) const { return then(dense(sides)); }
  /// The same walk with just these axes.
  std::optional<View> reshaped(const Shape& sides) const;
  /// If the walk, cut into `sides`, moves only along these `axes`: the walk along them alone.
  std::optional<View> along(const Shape& sides, const Shape& axes) const;
  /// Cut into `sides`, the walk along each of them, from 0 and with the fewest axes.
  std::optional<std::vector<View>> cut(const Shape& sides) const;

  bool operator==(const View&) const = default;
};

/// For each axis of `refined`, the axis of `shape` that it is part of.
Shape origins_of(const Shape& refined, const Shape& shape);

/// `shape`, split so that each of these walks can be `reshaped` to it.
std::optional<Shape> common_shape(Shape shape, const std::vector<View>& views);

}  // namespace tilesmith::importing
