// Reads the variables of the expression at a place of y. The macro SOURCES has a type from here for each.
//
// The including file first defines `Index`, a signed type that holds the index of any element.
#pragma once

#include "common/device/values.cuh"
#include "pointwise/forms.cuh"

using forms::Form;

struct Buffers {
  const void* at[INPUT_COUNT];
#if MAX_LENGTH > 0
  i64 length;
#else
  static constexpr i64 length = 1;
#endif
};

struct Place {
  Index item, at[AXES];
};

// A type for each axis takes y's coordinate to the input's. Its `grain` is a number that the size of a packet
// along an axis must divide. Sizes are powers of two, so the bitwise or of two grains asks for both.

template <int Axis, i64 Stride>
struct Mapped {
  static constexpr i64 stride = Stride;
  static constexpr bool has_gaps = false, blends = false;

  __device__ static constexpr bool varies(int along) { return along == Axis && Stride != 0; }
  __device__ static constexpr i64 grain(int along) { return along == Axis ? 1 : Stride; }
  __device__ static bool covers(const Place& /*place*/) { return true; }
};

template <int Axis, i64 Stride>
struct Plain : Mapped<Axis, Stride> {
  __device__ static constexpr i64 grain(int along) { return along != Axis ? Stride : Stride == 1 ? 0 : 1; }
  __device__ static Index coordinate(const Buffers& /*buffers*/, const Place& place) {
    return place.at[Axis];
  }
};

template <int Axis, i64 Stride, int Extent, Form Mode, int Before>
struct Padded : Mapped<Axis, Stride> {
  static constexpr bool has_gaps = Mode == Form::constant;

  __device__ static bool covers(const Place& place) {
    return !has_gaps || static_cast<unsigned>(place.at[Axis] - Before) < Extent;
  }

  __device__ static Index coordinate(const Buffers& /*buffers*/, const Place& place) {
    const int i = static_cast<int>(place.at[Axis]) - Before;
    if constexpr (Mode == Form::reflect && Extent > 1) {
      constexpr unsigned period = 2 * (Extent - 1);
      const unsigned phase = static_cast<unsigned>(i < 0 ? -i : i) % period;
      return smaller(phase, period - phase);
    } else if constexpr (Mode == Form::wrap) {
      return static_cast<unsigned>(place.at[Axis] + (Extent - Before % Extent)) % Extent;
    } else {
      return larger(0, smaller(i, Extent - 1));
    }
  }
};

/// Place i lies at (Step * i + First) / Divisor. That is rounded down, and with `Blends` also up.
template <int Axis, i64 Stride, int Extent, bool Blends, class Integer, i64 Step, i64 First, i64 Divisor>
struct Resized : Mapped<Axis, Stride> {
  static constexpr bool blends = Blends;

  __device__ static Integer numerator(const Place& place) {
    const Integer unclamped = Integer{Step} * static_cast<Integer>(place.at[Axis]) + Integer{First};
    return larger<Integer>(0, smaller<Integer>(unclamped, (Extent - 1) * Divisor));
  }
  __device__ static Index coordinate(const Buffers& /*buffers*/, const Place& place) {
    return static_cast<Index>(numerator(place) / Integer{Divisor});
  }
  /// The weight of the next element.
  __device__ static float share(const Place& place) {
    return static_cast<float>(numerator(place) % Integer{Divisor}) * static_cast<float>(1.0 / Divisor);
  }
};

template <int Axis, i64 Stride, int Extent, class Indices>
struct Gathered : Mapped<Axis, Stride> {
  __device__ static constexpr i64 grain(int along) {
    return along == Axis || Indices::varies(along) ? 1 : Stride;
  }

  __device__ static Index coordinate(const Buffers& buffers, const Place& place) {
    const i64 i = *Indices::address(buffers, place);
    return static_cast<Index>(larger<i64>(0, smaller<i64>(i < 0 ? i + Extent : i, Extent - 1)));
  }
};

template <int Count, class Element>
__device__ __forceinline__ Values<Count> blended(const Element* from, const Place& /*place*/) {
  return widened(load_packet<Count>(from));
}

/// Interpolates from the element at `from` towards the next, along each axis that blends.
template <int Count, class Element, class Axis, class... Rest>
__device__ __forceinline__ Values<Count> blended(const Element* from, const Place& place, Axis,
                                                 Rest... rest) {
  Values<Count> values = blended<Count>(from, place, rest...);
  if constexpr (Axis::blends) {
    const float share = Axis::share(place);
    const Values<Count> next = blended<Count>(from + (share > 0 ? Axis::stride : 0), place, rest...);
#pragma unroll
    for (int i = 0; i < Count; ++i) values.at[i] = fmaf(share, next.at[i], (1 - share) * values.at[i]);
  }
  return values;
}

/// Its items lie ItemStride + TokenStride * length apart. `Offset` counts from the item `Ahead` of its own.
template <int Buffer, class Stored, i64 ItemStride, i64 TokenStride, int Ahead, i64 Offset, unsigned FillBits,
          class... Axes>
struct Source {
  using Element = Stored;
  /// Whether each value is simply the element at `address`.
  static constexpr bool is_direct = !((Axes::has_gaps || Axes::blends) || ...);

  __device__ static constexpr bool varies(int along) { return (Axes::varies(along) || ...); }
  __device__ static constexpr i64 grain(int along) {
    return ((ItemStride | TokenStride | Offset) | ... | Axes::grain(along));
  }

  __device__ static __forceinline__ const Element* address(const Buffers& buffers, const Place& place) {
    const Index within = (static_cast<Index>(Offset) + ... +
                          (static_cast<Index>(Axes::stride) * Axes::coordinate(buffers, place)));
    return static_cast<const Element*>(buffers.at[Buffer]) +
           ((place.item + Ahead) * static_cast<Index>(ItemStride + TokenStride * buffers.length) + within);
  }

  /// In the padding it loads the nearest element all the same, since a branch would hold up later loads.
  template <int Count>
  __device__ static __forceinline__ Values<Count> load(const Buffers& buffers, const Place& place) {
    Values<Count> values = blended<Count>(address(buffers, place), place, Axes()...);
    const bool is_inside = (Axes::covers(place) && ...);
#pragma unroll
    for (int i = 0; i < Count; ++i) values.at[i] = is_inside ? values.at[i] : __uint_as_float(FillBits);
    return values;
  }
};

struct Length {
  __device__ static constexpr i64 grain(int /*along*/) { return 0; }

  template <int Count>
  __device__ static __forceinline__ Values<Count> load(const Buffers& buffers, const Place& /*place*/) {
    return filled_with<Count>(static_cast<float>(i64{buffers.length}));
  }
};

/// `Head` up to `Boundary` along an axis, and then `Tail`.
template <int Axis, i64 Boundary, class Head, class Tail>
struct Joined {
  using Element = typename Head::Element;
  static constexpr bool is_direct =
      Head::is_direct && Tail::is_direct && is_same<Element, typename Tail::Element>;

  __device__ static constexpr i64 grain(int along) {
    return Head::grain(along) | Tail::grain(along) | (along == Axis ? Boundary : 0);
  }

  __device__ static __forceinline__ const Element* address(const Buffers& buffers, const Place& place) {
    const Element *head = Head::address(buffers, place), *tail = Tail::address(buffers, place);
    return place.at[Axis] < Boundary ? head : tail;
  }

  template <int Count>
  __device__ static __forceinline__ Values<Count> load(const Buffers& buffers, const Place& place) {
    if constexpr (is_direct) {
      return widened(load_packet<Count>(address(buffers, place)));
    } else {
      if (place.at[Axis] < Boundary) return Head::template load<Count>(buffers, place);
      return Tail::template load<Count>(buffers, place);
    }
  }
};

/// `Count` values along an axis, from a multiple of `Count`, in the widest packets that the source allows.
template <int Count, int Along, class Variable>
__device__ __forceinline__ Values<Count> read(const Buffers& buffers, Place place) {
  constexpr i64 grain = Count | Variable::grain(Along);
  constexpr int width = grain & -grain;
  Values<Count> values;
#pragma unroll
  for (int first = 0; first < Count; first += width, place.at[Along] += width) {
    const Values<width> piece = Variable::template load<width>(buffers, place);
#pragma unroll
    for (int i = 0; i < width; ++i) values.at[first + i] = piece.at[i];
  }
  return values;
}
