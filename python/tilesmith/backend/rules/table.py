"""The table of rules. A rule lists an ATen operator as ONNX's, and gives its result."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from torch.fx import Node

from ..listing import Listing
from ..tensors import NotCovered

Arguments = SimpleNamespace
Rule = Callable[[Listing, Arguments], Any]

RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """A name may have an overload, as in `div.Tensor`. Without one, it stands for all."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def arguments_of(node: Node) -> Arguments:
    """By their names in the schema. The first is also `x`."""
    schema = node.target._schema.arguments  # type: ignore[union-attr]
    named = {each.name: each.default_value for each in schema}
    named |= {each.name: value for each, value in zip(schema, node.args)} | dict(node.kwargs)
    return Arguments(**named | {"x": named[schema[0].name]})


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise NotCovered(otherwise)


def replaced(shape: tuple[int, ...], axis: int, side: int) -> tuple[int, ...]:
    return (*shape[:axis], side, *shape[axis + 1 :])
