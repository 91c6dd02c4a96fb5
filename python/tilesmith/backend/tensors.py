"""What the graph knows of its tensors. In a shape, a negative side is that many times the batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols

Shape = tuple[int, ...]

TYPE_NAMES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
}


class NotCovered(Exception):
    """Something stays with PyTorch. The message says why."""


def value_of(node: Node) -> Any:
    """Its fake tensor or symbolic number. Of several results, the first."""
    value = node.meta.get("val")
    return value[0] if isinstance(value, list | tuple) and value else value


def is_tensor(node: Node) -> bool:
    return isinstance(value_of(node), torch.Tensor)


def stored_shape(tensor: torch.Tensor) -> Shape:
    """Without what `expand` has repeated."""
    sides = zip(map(hint, tensor.shape), tensor.stride())
    return tuple(min(side, 1) if hint(stride) == 0 else side for side, stride in sides)


def hint(size: int | torch.SymInt) -> int:
    """The size in the call that is being compiled. Asking adds no guard."""
    return size if isinstance(size, int) else int(size.node.hint or 1)


class Sizes:
    """Tells the batch from other sizes. It is the first symbolic size that begins the shape of an input."""

    def __init__(self, inputs: list[Node]) -> None:
        firsts = (value_of(node).shape[0] for node in inputs if is_tensor(node) and value_of(node).dim() > 0)
        self._batch = next((symbol for size in firsts for symbol in free_symbols(size)), None)

    def side(self, size: Any) -> int:
        if isinstance(size, int):
            return size
        if isinstance(size, torch.SymInt):
            factor, rest = size.node.expr.as_coeff_Mul()
            if factor.is_Integer and factor > 0 and rest in (1, self._batch):
                return int(factor if rest == 1 else -factor)
        raise NotCovered("a size other than the batch changes from call to call")

    def shape(self, node: Node) -> Shape:
        return tuple(map(self.side, value_of(node).shape))


@dataclass(frozen=True)
class Layout:
    """A dense tensor. `order` lists its axes as they lie in memory, the outermost first."""

    dtype: torch.dtype
    shape: Shape
    order: Shape

    @staticmethod
    def of(node: Node, sizes: Sizes) -> Layout:
        """The nearest to its own, which may have gaps or repeat elements."""
        tensor, shape = value_of(node), sizes.shape(node)
        strides = list(map(hint, tensor.stride()))
        movable = [axis for axis, side in enumerate(shape) if side != 1 and strides[axis] != 0]
        moved = iter(sorted(movable, key=lambda axis: -strides[axis]))
        return Layout(
            tensor.dtype, shape, tuple(next(moved) if a in movable else a for a in range(len(shape)))
        )

    def at(self, batch: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Its sizes and strides."""
        sizes = tuple(side if side >= 0 else -side * batch for side in self.shape)
        strides, count = [1] * len(sizes), 1
        for axis in reversed(self.order):
            strides[axis], count = count, count * sizes[axis]
        return sizes, tuple(strides)

    def empty(self, batch: Any, device: torch.device) -> torch.Tensor:
        return torch.empty_strided(*self.at(batch), dtype=self.dtype, device=device)

    def conform(self, tensor: torch.Tensor, batch: int) -> torch.Tensor:
        """`tensor` in this layout, and aligned as the fast kernels need it."""
        if tensor.permute(self.order).is_contiguous() and tensor.data_ptr() % 16 == 0:
            return tensor.as_strided(*self.at(batch))
        return self.empty(batch, tensor.device).copy_(tensor)
