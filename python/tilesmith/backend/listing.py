"""Lists nodes of an ATen graph for the C++ library, as python/native/listed_model.hpp reads them."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from .tensors import TYPE_NAMES, Layout, NotCovered, Shape, Sizes, stored_shape, value_of

OPSET = 24


@dataclass(frozen=True)
class Listed:
    name: str
    dtype: torch.dtype
    shape: Shape


class Listing:
    """An operand is a node, a listed tensor, a number, a list of integers, a tensor, or None if it is left
    out.
    """

    def __init__(self, sizes: Sizes, constants: Container[Node], title_of: Callable[[Node], str]) -> None:
        self.sizes = sizes
        self.inputs: list[Node] = []
        self.constants: list[Node] = []
        self.origins: dict[str, Node] = {}
        """For the name of each listed node and port, the node of the graph that needs it."""
        self.node: Node
        """The one that is being listed."""
        self._known_constants = constants
        self._title_of = title_of
        self._listed: dict[Node, Listed] = {}
        self._tensors: dict[str, dict[str, Any]] = {}
        self._nodes: list[dict[str, Any]] = []
        self._outputs: list[str] = []
        self._values: dict[str, torch.Tensor | int] = {}  # A number is a place in `constants`.

    def add(self, node: Node, rule: Callable[[], Any]) -> None:
        self.node = node
        self._listed[node] = self.operand(rule())

    def add_output(self, node: Node) -> None:
        self.node, layout = node, Layout.of(node, self.sizes)
        port = self._declare(
            layout.dtype, tuple(layout.shape[a] for a in layout.order), f"y{len(self._outputs)}"
        )
        self._append("Transpose", [self._listed[node]], port, {"perm": layout.order})
        self._outputs.append(port.name)
        self.origins[port.name] = node

    def shape(self, operand: Any = None) -> Shape:
        """By default, that of the current node."""
        return operand.shape if isinstance(operand, Listed) else self.sizes.shape(operand or self.node)

    def op(
        self,
        op: str,
        *operands: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        **attributes: Any,
    ) -> Listed:
        """Lists one of ONNX's operators. Its result is like the current node's, unless that is overridden."""
        inputs = [None if each is None else self.operand(each) for each in operands]
        result = self._declare(dtype or value_of(self.node).dtype, self.shape() if shape is None else shape)
        self._append(op, inputs, result, attributes)
        return result

    def operand(self, given: Any) -> Listed:
        if isinstance(given, Listed):
            return given
        if not isinstance(given, Node):
            is_integers = isinstance(given, list | tuple)
            if is_integers and not all(isinstance(each, int) for each in given):
                raise NotCovered("one of its numbers changes from call to call")
            return self.literal(
                torch.as_tensor(given, dtype=torch.int64 if is_integers else torch.float32, device="cpu")
            )
        if given not in self._listed:
            if not isinstance(value_of(given), torch.Tensor):
                raise NotCovered("one of its numbers changes from call to call")
            is_constant = given in self._known_constants
            self._listed[given] = self._add_constant(given) if is_constant else self._add_input(given)
        return self._listed[given]

    def is_constant(self, node: Node) -> bool:
        return node in self._known_constants

    def literal(self, values: torch.Tensor) -> Listed:
        return self._store(values, values.dtype, values.shape)

    def structure(self) -> dict[str, Any]:
        """Without the constants' values."""
        return {
            "opset": OPSET,
            "has_batch": any(side < 0 for tensor in self._tensors.values() for side in tensor["shape"]),
            "inputs": [f"x{place}" for place in range(len(self.inputs))],
            "outputs": self._outputs,
            "tensors": list(self._tensors.values()),
            "nodes": self._nodes,
        }

    @contextlib.contextmanager
    def with_values(self, constants: Sequence[torch.Tensor]) -> Iterator[dict[str, Any]]:
        """The whole listing. It points to memory that lasts as long as the context."""
        held = {}
        for name, source in self._values.items():
            values = constants[source] if isinstance(source, int) else source
            values = values[tuple(map(slice, self._tensors[name]["shape"]))]
            held[name] = (
                values.to(torch.float32 if values.is_floating_point() else torch.float64).contiguous().cpu()
            )
        tensors = [
            tensor | {"address": held[name].data_ptr()} if name in held else tensor
            for name, tensor in self._tensors.items()
        ]
        yield self.structure() | {"tensors": tensors}

    def _declare(self, dtype: torch.dtype, shape: Sequence[int], name: str = "") -> Listed:
        if dtype not in TYPE_NAMES:
            raise NotCovered(f"no plugin takes {dtype}")
        listed = Listed(name or f"t{len(self._tensors)}", dtype, tuple(shape))
        self._tensors[listed.name] = {"name": listed.name, "type": TYPE_NAMES[dtype], "shape": listed.shape}
        return listed

    def _append(
        self, op: str, inputs: list[Listed | None], result: Listed, attributes: dict[str, Any]
    ) -> None:
        name = title = self._title_of(self.node)
        while name in self.origins:
            name = f"{title}.{len(self._nodes)}" if name == title else f"{name}_"
        self.origins[name] = self.node
        texts = {key: value for key, value in attributes.items() if isinstance(value, str)}
        numbers = {key: _numbers(value) for key, value in attributes.items() if key not in texts}
        names = ["" if each is None else each.name for each in inputs]
        self._nodes.append(
            {
                "name": name,
                "op": op,
                "inputs": names,
                "output": result.name,
                "numbers": numbers,
                "texts": texts,
            }
        )

    def _store(self, source: torch.Tensor | int, dtype: torch.dtype, shape: Sequence[int]) -> Listed:
        listed = self._declare(dtype, shape)
        self._values[listed.name] = source
        return listed

    def _add_constant(self, node: Node) -> Listed:
        """What `expand` has repeated is stored once."""
        tensor, shape = value_of(node), self.shape(node)
        once = stored_shape(tensor)
        stored = self._store(len(self.constants), tensor.dtype, once)
        self.constants.append(node)
        return stored if once == shape else self.op("Expand", stored, shape=shape, dtype=tensor.dtype)

    def _add_input(self, node: Node) -> Listed:
        """A network takes dense tensors with their axes in the order of memory, and a bool as a byte."""
        layout = Layout.of(node, self.sizes)
        dtype = torch.uint8 if layout.dtype == torch.bool else layout.dtype
        listed = self._declare(dtype, [layout.shape[axis] for axis in layout.order], f"x{len(self.inputs)}")
        self.inputs.append(node)
        self.origins[listed.name] = self.node
        if sorted(layout.order) != list(layout.order):
            back = [layout.order.index(axis) for axis in range(len(layout.order))]
            listed = self.op("Transpose", listed, shape=layout.shape, dtype=dtype, perm=back)
        return (
            listed if dtype == layout.dtype else self.op("Cast", listed, shape=layout.shape, dtype=torch.bool)
        )


def _numbers(attribute: Any) -> list[float]:
    """ONNX's real attributes are f32, and the patterns of activations expect that rounding."""
    values = attribute if isinstance(attribute, list | tuple) else [attribute]
    if not all(isinstance(value, int | float) for value in values):
        raise NotCovered("one of its numbers changes from call to call")
    return [ctypes.c_float(value).value if isinstance(value, float) else int(value) for value in values]
