"""The evaluator's windows, where they depart from the operators' own definitions.

Its Conv pads for VALID as for SAME, and its pools refuse or mistake auto_pad. So here auto_pad becomes the
pads that the definition gives. Its MaxPool also has a shortcut for strides of 1, which mixes up the pads.
Its LRN counts the channels by the size of the batch, and its Gather fails on indices that are not dense.
It lacks ONNX Runtime's MatMulNBits, which is written here from that operator's text.
"""

import math

import numpy as np
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_average_pool, op_conv, op_lp_pool, op_max_pool


def with_explicit_pads(x, attributes):
    mode, size = attributes["auto_pad"], attributes["kernel_shape"]
    if mode in (None, "NOTSET"):
        return attributes
    strides, dilations = (attributes.get(name) or [1] * len(size) for name in ("strides", "dilations"))
    totals = [
        0 if mode == "VALID" else max(0, (math.ceil(side / step) - 1) * step + (taps - 1) * gap + 1 - side)
        for side, taps, step, gap in zip(x.shape[2:], size, strides, dilations)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    pads = more + less if mode == "SAME_LOWER" else less + more
    rounding = {"ceil_mode": 0} if "ceil_mode" in attributes else {}
    return {**attributes, **rounding, "auto_pad": "NOTSET", "pads": pads}


def corrected(name, base, method="_run"):
    def run(self, x, *operands, **attributes):
        return getattr(base, method)(self, x, *operands, **with_explicit_pads(x, attributes))

    return type(name, (base,), {"op_domain": "", "_run": run})


class LRN(OpRun):
    def _run(self, x, alpha, beta, bias, size):
        squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), (0, 0), (0, 0)])
        sums = sum(squares[:, first : first + x.shape[1]] for first in range(size))
        return ((x / (bias + alpha / size * sums) ** beta).astype(x.dtype),)


class Gather(OpRun):
    def _run(self, x, indices, axis):
        return (np.take(x, indices, axis),)


class MatMulNBits(OpRun):
    op_domain = "com.microsoft"

    def _run(self, a, b, scales, zeros=None, g_idx=None, bias=None, *, K, N, bits, block_size, **_):
        def fields(packed):
            digits = np.unpackbits(packed.reshape(N, -1), axis=1, bitorder="little")
            return digits.reshape(N, -1, bits) @ 2.0 ** np.arange(bits)

        scales = scales.reshape(N, -1)
        if zeros is None:
            zeros = np.full(scales.shape, 2 ** (bits - 1))
        zeros = fields(zeros) if zeros.dtype == np.uint8 else zeros.reshape(N, -1)
        blocks = np.arange(K) // block_size if g_idx is None else g_idx
        weights = (fields(b)[:, :K] - zeros[:, blocks]) * scales[:, blocks]
        return ((a @ weights.T + (0 if bias is None else bias)).astype(a.dtype),)


CORRECTED = [
    MatMulNBits,
    Gather,
    LRN,
    corrected("Conv", op_conv.Conv),
    corrected("AveragePool", op_average_pool.AveragePool_19),
    corrected("LpPool", op_lp_pool.LpPool),
    corrected("MaxPool", op_max_pool.MaxPool, "_max_pool"),
]
