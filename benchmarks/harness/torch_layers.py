"""Each built-in layer as a PyTorch user would write it, with inputs drawn as its plugin draws them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

Keys = dict[str, Any]

_DTYPES = {
    "f32": torch.float32,
    "tf32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
}
_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "none": lambda x: x,
    "relu": F.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu6": F.relu6,
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
    "leaky_relu": F.leaky_relu,
    "mish": F.mish,
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
}


@dataclass(frozen=True)
class Problem:
    """`forward` takes the inputs and then the weights, which are divided as in an export."""

    forward: Callable[..., torch.Tensor]
    inputs: list[torch.Tensor]
    weights: list[torch.Tensor]
    size: int


def make_problem(keys: Keys, device: str) -> Problem:
    """Also sets PyTorch's precision to the layer's."""
    keys = {"dtype": "f32", **keys}
    if keys["dtype"] != "e4m3" and _dtype(keys, "out_dtype") != _dtype(keys):
        raise ValueError("only e4m3 has a PyTorch peer with another out_dtype")
    _set_precision(tf32=keys["dtype"] == "tf32")
    torch.manual_seed(0)
    with torch.device(device):
        problem: Problem = _choose({"gemm": _gemm, "conv2d": _conv2d, "mlp": _mlp}, keys["plugin"])(keys)
    return problem


def _set_precision(tf32: bool) -> None:
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    matmul.allow_fp16_reduced_precision_reduction = False
    matmul.allow_bf16_reduced_precision_reduction = False
    # Inductor's own convolutions read this one, which `allow_tf32` does not set.
    torch.backends.cudnn.fp32_precision = "tf32" if tf32 else "none"  # type: ignore[attr-defined]


def _choose(choices: dict[str, Any], name: str) -> Any:
    if name not in choices:
        raise ValueError(f"'{name}' has no PyTorch peer; these have: {', '.join(choices)}")
    return choices[name]


def _dtype(keys: Keys, key: str = "dtype") -> Any:
    return _choose(_DTYPES, keys[key if key in keys else "dtype"])


def _random(shape: Sequence[int], dtype: torch.dtype, magnitude: float = 1) -> torch.Tensor:
    return torch.empty(shape).uniform_(-magnitude, magnitude).to(dtype)


def _weight_magnitude(sum_length: int) -> float:
    return 3 / math.sqrt(sum_length)


def _bias(keys: Keys, length: int) -> list[torch.Tensor]:
    return [_random([length], _dtype(keys, "out_dtype"))] if keys.get("bias", False) else []


def _gemm(keys: Keys) -> Problem:
    if keys["dtype"] == "e4m3":
        return _scaled_gemm(keys)
    m, n, k, count = keys["m"], keys["n"], keys["k"], keys.get("batch_count", 1)
    transpose_a, transpose_b = (letter == "t" for letter in keys.get("layout", "nt").lower())
    activate = _choose(_ACTIVATIONS, keys.get("activation", "none"))
    batch = [count] if count > 1 else []
    multiply, multiply_add = (torch.bmm, torch.baddbmm) if batch else (torch.mm, torch.addmm)

    def forward(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
        return activate(multiply(a, b) if bias is None else multiply_add(bias, a, b))

    inputs = [
        _random(batch + ([k, m] if transpose_a else [m, k]), _dtype(keys)),
        _random(batch + ([n, k] if transpose_b else [k, n]), _dtype(keys), _weight_magnitude(k)),
    ]
    return _with_b_as_weights(Problem(forward, inputs, _bias(keys, n), m), keys)


def _with_b_as_weights(problem: Problem, keys: Keys) -> Problem:
    if not keys.get("weights", False):
        return problem
    a, b, *scales = problem.inputs

    def forward(a: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
        return problem.forward(a, rest[len(scales)], *rest[: len(scales)], *rest[len(scales) + 1 :])

    return Problem(forward, [a, *scales], [b, *problem.weights], problem.size)


def _scaled_gemm(keys: Keys) -> Problem:
    m, n, k = keys["m"], keys["n"], keys["k"]
    activate = _choose(_ACTIVATIONS, keys.get("activation", "none"))
    out_dtype = _choose(_DTYPES, keys.get("out_dtype", "bf16"))
    if keys.get("layout", "nt") != "nt" or keys.get("batch_count", 1) != 1:
        raise ValueError("PyTorch has FP8 only for one product in the layout nt")

    def forward(
        a: torch.Tensor,
        b: torch.Tensor,
        scale_a: torch.Tensor,
        scale_b: torch.Tensor,
        bias: torch.Tensor | None = None,
    ) -> Any:
        scales = scale_a.view(()), scale_b.view(())
        return activate(torch._scaled_mm(a, b.mT, *scales, bias, out_dtype=out_dtype, use_fast_accum=False))

    # Weights of the usual magnitude would be subnormal in e4m3, so the scales carry it.
    scales = [torch.tensor([0.5]), torch.tensor([2 * _weight_magnitude(k)])]
    inputs = [_random([m, k], _dtype(keys)), _random([n, k], _dtype(keys)), *scales]
    return _with_b_as_weights(Problem(forward, inputs, _bias(keys, n), m), keys)


def _pair(value: int | list[int]) -> tuple[int, int]:
    height, width = (value, value) if isinstance(value, int) else value
    return height, width


def _conv2d(keys: Keys) -> Problem:
    channels, filters, groups = keys["channels"], keys["filters"], keys.get("groups", 1)
    stride, dilation = _pair(keys.get("stride", 1)), _pair(keys.get("dilation", 1))
    activate = _choose(_ACTIVATIONS, keys.get("activation", "none"))
    padding, uneven = keys.get("padding", 0), None
    if isinstance(padding, list) and len(padding) == 4:
        top, bottom, left, right = padding
        padding, uneven = (
            ([top, left], None) if (top, left) == (bottom, right) else (0, (left, right, top, bottom))
        )
    pool = keys.get("pool")
    if pool is not None and not isinstance(pool, dict):
        pool = {"size": pool}

    def forward(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        x = x if uneven is None else F.pad(x, uneven)
        y = activate(F.conv2d(x, w, bias, stride, padding, dilation, groups))
        if pool is None:
            return y
        return F.max_pool2d(y, pool["size"], pool.get("stride", pool["size"]), pool.get("padding", 0))

    def images(count: int, depth: int, height: int, width: int, magnitude: float = 1) -> torch.Tensor:
        if _choose({"nchw": False, "nhwc": True, "channels_last": True}, keys.get("layout", "nchw")):
            return _random([count, height, width, depth], _dtype(keys), magnitude).permute(0, 3, 1, 2)
        return _random([count, depth, height, width], _dtype(keys), magnitude)

    window = (channels // groups, *_pair(keys["filter_size"]))
    x = images(keys["batch"], channels, keys["height"], keys["width"])
    w = images(filters, *window, _weight_magnitude(math.prod(window)))
    return Problem(forward, [x], [w, *_bias(keys, filters)], keys["batch"])


def _mlp(keys: Keys) -> Problem:
    keys = {"bias": True, "activation": "relu", **keys}
    widths, step = keys["widths"], 2 if keys["bias"] else 1
    activate = _choose(_ACTIVATIONS, keys["activation"])

    def forward(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        for first in range(0, len(weights), step):
            x = F.linear(activate(x) if first else x, *weights[first : first + step])
        return x

    # A rectifier drops half of the variance, which the next weights make up for.
    gain = 3 if keys["activation"] in ("none", "tanh", "sigmoid", "hardsigmoid") else 6
    weights: list[torch.Tensor] = []
    for before, after in zip(widths, widths[1:]):
        magnitude = math.sqrt(gain / before) if weights else _weight_magnitude(before)
        weights += [_random([after, before], _dtype(keys), magnitude), *_bias(keys, after)]
    return Problem(forward, [_random([keys["batch"], widths[0]], _dtype(keys))], weights, keys["batch"])
