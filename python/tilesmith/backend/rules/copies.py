"""Operators that pick, reorder or repeat elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..listing import Listed, Listing
from ..tensors import hint, value_of
from .table import Arguments, replaced, require, rule

rule("alias clone detach lift_fresh_copy")(lambda w, a: w.op("Identity", a.x))
rule("view.default _unsafe_view squeeze unsqueeze")(lambda w, a: w.op("Reshape", a.x))
rule("expand")(lambda w, a: w.op("Identity" if w.shape(a.x) == w.shape() else "Expand", a.x))
rule("permute")(lambda w, a: w.op("Transpose", a.x, perm=[axis % len(a.dims) for axis in a.dims]))
rule("t")(lambda w, a: w.op("Transpose", a.x))
rule("embedding")(lambda w, a: w.op("Gather", a.weight, a.indices, axis=0))
rule("index_select")(lambda w, a: w.op("Gather", a.x, a.index, axis=a.dim))
rule("pixel_shuffle")(lambda w, a: _of_images(w, a, "DepthToSpace", blocksize=a.upscale_factor, mode="CRD"))


def _of_images(w: Listing, a: Arguments, op: str, **attributes: Any) -> Listed:
    require(len(w.shape()) == 4, "it has no four axes")
    return w.op(op, a.x, **attributes)


def _axis(w: Listing, x: Any, dim: int) -> int:
    require(w.shape(x), "it works on a single number")
    return dim % len(w.shape(x))


def _side(w: Listing, x: Any, axis: int) -> int:
    require(w.shape(x)[axis] > 0, "it works across the batch")
    return w.shape(x)[axis]


def _pick(w: Listing, x: Any, axis: int, picks: range) -> Listed:
    shape = replaced(w.shape(x), axis, len(picks))
    stop = picks.stop if picks.stop >= 0 else -(2**31)
    return w.op(
        "Slice", x, [picks.start], [stop], [axis], [picks.step], shape=shape, dtype=w.operand(x).dtype
    )


def _picks(w: Listing, a: Arguments, axis: int) -> range:
    bounds = a.start, a.end, a.step
    require(all(isinstance(each, int | None) for each in bounds), "its bounds change from call to call")
    return range(_side(w, a.x, axis))[slice(*bounds)]


def _join(w: Listing, parts: Sequence[Any], axis: int) -> Listed:
    return w.op("Concat", *(part for part in parts if 0 not in w.shape(part)), axis=axis)


@rule("transpose.int")
def transpose(w: Listing, a: Arguments) -> Any:
    first, second, order = _axis(w, a.x, a.dim0), _axis(w, a.x, a.dim1), list(range(len(w.shape())))
    order[first], order[second] = second, first
    return w.op("Transpose", a.x, perm=order)


@rule("as_strided")
def as_strided(w: Listing, a: Arguments) -> Any:
    """A pool's result gets new strides for its sides of 1 so."""

    def steps(node: Any) -> list[int]:
        tensor = value_of(node)
        own = (stride for side, stride in zip(w.shape(node), tensor.stride()) if side != 1)
        return [*map(hint, own), hint(tensor.storage_offset())]

    require(w.shape(a.x) == w.shape() and steps(a.x) == steps(w.node), "it has strides of its own")
    return w.op("Identity", a.x)


@rule("slice.Tensor")
def slice_(w: Listing, a: Arguments) -> Any:
    axis = _axis(w, a.x, a.dim)
    return w.op("Identity", a.x) if w.shape(a.x) == w.shape() else _pick(w, a.x, axis, _picks(w, a, axis))


def _one_of(w: Listing, a: Arguments, index: Any) -> Listed:
    axis = _axis(w, a.x, a.dim)
    require(isinstance(index, int), "its index changes from call to call")
    first = index % _side(w, a.x, axis)
    return w.op("Reshape", _pick(w, a.x, axis, range(first, first + 1)))


rule("select.int")(lambda w, a: _one_of(w, a, a.index))
rule("unbind.int")(lambda w, a: _one_of(w, a, a.result))


@rule("split.Tensor split_with_sizes unsafe_split.Tensor")
def split(w: Listing, a: Arguments) -> Any:
    axis = _axis(w, a.x, a.dim)
    _side(w, a.x, axis)
    before = a.split_sizes[: a.result] if hasattr(a, "split_sizes") else [a.split_size] * a.result
    require(all(isinstance(side, int) for side in before), "its parts change from call to call")
    return _pick(w, a.x, axis, range(sum(before), sum(before) + w.shape()[axis]))


@rule("glu")
def glu(w: Listing, a: Arguments) -> Any:
    axis = _axis(w, a.x, a.dim)
    half = _side(w, a.x, axis) // 2
    values, gates = (_pick(w, a.x, axis, range(first, first + half)) for first in (0, half))
    return w.op("Mul", values, w.op("Sigmoid", gates))


rule("cat")(lambda w, a: _join(w, a.tensors, _axis(w, w.node, a.dim)))


@rule("stack")
def stack(w: Listing, a: Arguments) -> Any:
    axis = _axis(w, w.node, a.dim)
    return _join(
        w,
        [w.op("Reshape", x, shape=replaced(w.shape(), axis, 1), dtype=w.operand(x).dtype) for x in a.tensors],
        axis,
    )


@rule("slice_scatter")
def slice_scatter(w: Listing, a: Arguments) -> Any:
    if w.shape(a.src) == w.shape():
        return w.op("Identity", a.src)
    axis = _axis(w, a.x, a.dim)
    picks = _picks(w, a, axis)
    require(picks.step == 1, "it writes with a step")
    before, after = range(picks.start), range(picks.start + len(picks), _side(w, a.x, axis))
    kept = [[_pick(w, a.x, axis, each)] if each else [] for each in (before, after)]
    return _join(w, [*kept[0], a.src, *kept[1]], axis)


@rule("roll")
def roll(w: Listing, a: Arguments) -> Any:
    require(a.dims and all(isinstance(shift, int) for shift in a.shifts), "it has no fixed axes and shifts")
    x = w.op("Identity", a.x)
    for shift, dim in zip(a.shifts, a.dims):
        side = _side(w, x, axis := _axis(w, x, dim))
        if cut := -shift % side:
            x = _join(w, [_pick(w, x, axis, range(cut, side)), _pick(w, x, axis, range(cut))], axis)
    return x


@rule("flip")
def flip(w: Listing, a: Arguments) -> Any:
    x = w.op("Identity", a.x)
    for dim in a.dims:
        axis = _axis(w, x, dim)
        x = _pick(w, x, axis, range(_side(w, x, axis))[::-1])
    return x


@rule("repeat")
def repeat(w: Listing, a: Arguments) -> Any:
    shape = (1,) * (len(w.shape()) - len(w.shape(a.x))) + w.shape(a.x)
    return w.op("Tile", w.op("Reshape", a.x, shape=shape))


def _pad(w: Listing, x: Any, sides: list[int], mode: str, value: Any = None) -> Listed:
    """PyTorch lists both ends of each axis, from the last axis on."""
    all_sides = [*sides, *[0] * (2 * len(w.shape()) - len(sides))]
    fill = {} if value is None else {"value": value}
    require(
        value is None or isinstance(value, int | float) and abs(value) < 3e38, "it pads with no plain number"
    )
    return w.op("Pad", x, all_sides[-2::-2] + all_sides[::-2], mode=mode, **fill)


rule("constant_pad_nd")(lambda w, a: _pad(w, a.x, a.pad, "constant", a.value))
rule("reflection_pad1d reflection_pad2d")(lambda w, a: _pad(w, a.x, a.padding, "reflect"))
rule("replication_pad1d replication_pad2d")(lambda w, a: _pad(w, a.x, a.padding, "edge"))


@rule("index.Tensor _unsafe_index.Tensor")
def index(w: Listing, a: Arguments) -> Any:
    """Several indices must be for neighbouring axes, and each must vary along axes of its own."""
    given = {axis: each for axis, each in enumerate(a.indices) if each is not None}
    require(
        all(value_of(each).dtype in (torch.int32, torch.int64) for each in given.values()), "it takes a mask"
    )
    first = min(given)
    if len(given) == 1:
        return w.op("Gather", a.x, given[first], axis=first)
    require(max(given) - first + 1 == len(given), "its indices are tied")
    x, shapes = w.operand(a.x), [w.shape(picks) for picks in given.values()]
    long_axes = [[axis - len(shape) for axis, side in enumerate(shape) if side != 1] for shape in shapes]
    in_turn = [axis for axes in long_axes for axis in axes]
    require(in_turn == sorted(set(in_turn)), "its indices are tied")
    for (axis, picks), shape in zip(given.items(), shapes):
        require(min(shape, default=1) > 0, "its indices follow the batch")
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        x = w.op("Gather", x, picks, axis=axis, shape=(*before, *shape, *after))
        x = w.op("Reshape", x, shape=(*before, math.prod(shape), *after))
    return w.op("Reshape", x)


def _resized_axes(w: Listing, a: Arguments) -> list[tuple[int, int, float | None]]:
    """The sides before and after, and the scale if the caller gave one."""
    scales = a.scales_h, a.scales_w
    require(all(isinstance(scale, float | None) for scale in scales), "its scale changes from call to call")
    return [(_side(w, a.x, axis), _side(w, w.node, axis), scales[axis - 2]) for axis in (2, 3)]


@rule("upsample_nearest2d.default")
def nearest(w: Listing, a: Arguments) -> Any:
    """PyTorch finds the nearest pixel in f32, which is not always the one that exact arithmetic gives."""
    picks, is_exact = [], True
    for before, after, scale in _resized_axes(w, a):
        # Where a side stays or doubles, only some of its kernels heed the scale.
        is_special = after in (before, 2 * before)
        require(not is_special or scale is None or scale * before == after, "its scale gives no whole size")
        places = torch.arange(before, dtype=torch.float32, device="cpu").view(1, 1, -1)
        picks.append(torch.ops.aten.upsample_nearest1d.default(places, [after], scale).view(-1).long())
        is_exact &= picks[-1].tolist() == [place * before // after for place in range(after)]
    if is_exact:
        return w.op(
            "Resize", a.x, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    rows = w.op("Gather", a.x, w.literal(picks[0]), axis=2, shape=replaced(w.shape(a.x), 2, len(picks[0])))
    return w.op("Gather", rows, w.literal(picks[1]), axis=3)


@rule("upsample_bilinear2d.default")
def bilinear(w: Listing, a: Arguments) -> Any:
    for before, after, scale in _resized_axes(w, a):
        # PyTorch ignores the scales where it aligns the corners.
        require(a.align_corners or scale is None or scale * before == after, "its scale gives no whole size")
    coordinates = "align_corners" if a.align_corners else "half_pixel"
    return w.op("Resize", a.x, mode="linear", coordinate_transformation_mode=coordinates)
