"""Gives a model's layer a random type, layout and batch."""

import math
import random
from typing import Any

Keys = dict[str, Any]

_TYPES = ("f16", "f16", "bf16", "bf16", "tf32", "f32")
_BATCHES = (1, 1, 2, 4, 8, 16, 32, 64, 128, 256)
_DECODED_TOKENS = (1, 4, 16, 64)
# A row should take at most about a millisecond, and leave room for many copies of its buffers.
_MOST_FLOPS = {"f32": 5e10, "tf32": 2e11}
_MOST_OTHER_FLOPS = 5e11
_MOST_ELEMENTS = 2e8


def _pair(value: int | list[int]) -> list[int]:
    return [value, value] if isinstance(value, int) else value


def _size_key(layer: Keys) -> str:
    return "m" if layer["plugin"] == "gemm" else "batch"


def _costs(layer: Keys) -> tuple[float, float]:
    """About the operations, and the elements of the input and the output."""
    if layer["plugin"] == "conv2d":
        pixels = layer["batch"] * layer["height"] * layer["width"]
        outputs = pixels * layer["filters"] / math.prod(_pair(layer["stride"]))
        terms = layer["channels"] // layer["groups"] * math.prod(_pair(layer["filter_size"]))
        return 2 * outputs * terms, pixels * layer["channels"] + outputs
    rows, widths = layer[_size_key(layer)], layer.get("widths") or [layer["k"], layer["n"]]
    return 2 * rows * sum(a * b for a, b in zip(widths, widths[1:])), rows * sum(widths)


def _is_affordable(layer: Keys) -> bool:
    flops, elements = _costs(layer)
    return flops <= _MOST_FLOPS.get(layer["dtype"], _MOST_OTHER_FLOPS) and elements <= _MOST_ELEMENTS


def vary(layer: Keys, may_decode: bool, dice: random.Random) -> Keys:
    """`layer` is for one item. That of a language model may instead get the few rows of a decoding step."""
    varied = {"plugin": layer["plugin"], "dtype": dice.choice(_TYPES)}
    if layer["plugin"] == "conv2d":
        varied["layout"] = dice.choice(("nchw", "nhwc"))
    elif (
        layer.get("layout") == "nt" and layer["n"] % 16 == 0 and layer["k"] % 16 == 0 and dice.random() < 0.15
    ):
        varied["dtype"] = "e4m3"  # The peers have it only for such a product.
    varied |= layer
    key = _size_key(layer)
    if may_decode and dice.random() < 0.4:
        return varied | {key: dice.choice(_DECODED_TOKENS)}
    sizes = [varied | {key: layer[key] * batch} for batch in _BATCHES]
    return dice.choice(list(filter(_is_affordable, sizes)) or sizes[:1])


def shape_of(layer: Keys) -> list[Any]:
    """What makes two layers the same, whatever their type, layout, batch and epilogue."""
    keys = ("plugin", "n", "k", "widths", "channels", "height", "width", "filters", "filter_size")
    return [layer.get(key) for key in keys]
