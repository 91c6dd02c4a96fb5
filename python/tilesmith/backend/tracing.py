"""Keeps resizes whole while PyTorch traces a graph. It would write each out as gathers in f32."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size

aten = torch.ops.aten


def _with_sizes(op: Any, x: torch.Tensor, size: list[int] | None, *rest: Any) -> Any:
    """As the overload `vec` does in C++, but without fixing the batch."""
    *flags, scales = rest
    return op(x, upsample_compute_output_size(x.size(), size, scales), *flags, *(scales or (None, None)))


@contextlib.contextmanager
def keeping_resizes() -> Iterator[None]:
    """Dynamo compiles one graph at a time, and only tracing uses the kernels that this replaces."""
    with contextlib.ExitStack() as stack:
        for resize in (aten.upsample_nearest2d, aten.upsample_bilinear2d):
            for op in (resize.default, resize.vec):
                stack.callback(op._dispatch_cache.clear)
                stack.callback(setattr, op, "py_kernels", op.py_kernels)
                op.py_kernels = dict(op.py_kernels)
                op._dispatch_cache.clear()
            for key in (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd):
                resize.default.py_kernels.pop(key, None)
                resize.vec.py_kernels[key] = functools.partial(_with_sizes, resize.default)
        yield
