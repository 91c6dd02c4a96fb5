"""Two autotuned Triton kernels for C[m, n] = A[m, k] * B[n, k]^T, in f16 with f32 sums.

The sizes are compiled in and must be multiples of 256, so that nothing is spent on edges.
"""

# Triton reads a kernel's annotations itself, and its decorators are untyped.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

# Each is BLOCK_M, BLOCK_N, BLOCK_K, stages and warps.
_POINTER_CONFIGS = [
    (128, 256, 64, 3, 8),
    (128, 256, 64, 4, 8),
    (256, 128, 64, 3, 8),
    (256, 128, 64, 4, 8),
    (128, 256, 32, 4, 8),
    (128, 128, 128, 3, 8),
    (128, 128, 64, 3, 4),
    (128, 128, 64, 3, 8),
    (128, 128, 64, 4, 4),
    (128, 128, 64, 5, 8),
    (128, 128, 32, 4, 4),
    (64, 256, 64, 4, 4),
    (256, 64, 64, 4, 4),
    (128, 64, 64, 4, 4),
    (64, 128, 64, 4, 4),
    (64, 128, 128, 4, 4),
]
_TMA_CONFIGS = [
    (128, 256, 64, 3, 8),
    (256, 128, 64, 3, 8),
    (128, 128, 128, 3, 8),
    (128, 128, 64, 3, 4),
    (128, 128, 64, 4, 4),
    (128, 128, 64, 4, 8),
    (128, 128, 64, 5, 4),
    (128, 128, 64, 6, 8),
]


def _configs(rows: list[tuple[int, int, int, int, int]], pre_hook: Any = None) -> list[Any]:
    return [
        triton.Config(
            {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_stages=stages, num_warps=warps, pre_hook=pre_hook
        )
        for m, n, k, stages, warps in rows
    ]


def _set_boxes(arguments: dict[str, Any]) -> None:
    m, n, k = (arguments[f"BLOCK_{axis}"] for axis in "MNK")
    for name, box in {"a": [m, k], "b": [n, k], "c": [m, n]}.items():
        arguments[name].block_shape = box


@triton.jit
def _corner(tile, M: tl.constexpr, N: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """Tiles go down bands of up to 8 rows, so that those which run together share their operands in L2."""
    band, place = tile // (8 * (N // BLOCK_N)), tile % (8 * (N // BLOCK_N))
    height = tl.minimum(M // BLOCK_M - 8 * band, 8)
    return (8 * band + place % height) * BLOCK_M, place // height * BLOCK_N


@triton.autotune(_configs(_POINTER_CONFIGS), key=["M", "N", "K"])
@triton.jit
def _pointer_kernel(
    a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    top, left = _corner(tl.program_id(0), M, N, BLOCK_M, BLOCK_N)
    rows, columns, steps = top + tl.arange(0, BLOCK_M), left + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)
    a_tile, b_tile = a + rows[:, None] * K + steps[None, :], b + columns[None, :] * K + steps[:, None]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        sums = tl.dot(tl.load(a_tile + start), tl.load(b_tile + start), sums)
    tl.store(c + rows[:, None] * N + columns[None, :], sums.to(tl.float16))


@triton.autotune(_configs(_TMA_CONFIGS, _set_boxes), key=["M", "N", "K"])
@triton.jit
def _tma_kernel(
    a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SMS: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    for tile in tl.range(tl.program_id(0), (M // BLOCK_M) * (N // BLOCK_N), SMS, flatten=True):
        top, left = _corner(tile, M, N, BLOCK_M, BLOCK_N)
        sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for step in range(K // BLOCK_K):
            sums = tl.dot(a.load([top, step * BLOCK_K]), b.load([left, step * BLOCK_K]).T, sums)
        c.store([top, left], sums.to(tl.float16))


def _tiles(meta: dict[str, Any], c: torch.Tensor) -> int:
    return int(c.numel() // (meta["BLOCK_M"] * meta["BLOCK_N"]))


def with_pointers(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """One block for each tile."""
    c = a.new_empty(len(a), len(b))
    _pointer_kernel[lambda meta: (_tiles(meta, c),)](a, b, c, *c.shape, a.shape[1])
    return c


def with_tma(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """One persistent block for each SM."""
    c = a.new_empty(len(a), len(b))
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    maps = [TensorDescriptor.from_tensor(tensor, [1, 1]) for tensor in (a, b, c)]  # `_set_boxes` sizes them.
    _tma_kernel[lambda meta: (min(sms, _tiles(meta, c)),)](*maps, *c.shape, a.shape[1], sms)
    return c


# Each kernel's function, and its autotuner.
MATMULS: dict[str, Any] = {"pointers": (with_pointers, _pointer_kernel), "tma": (with_tma, _tma_kernel)}
