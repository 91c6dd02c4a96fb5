"""Cutting pieces out of an FX graph."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .tensors import Sizes, is_tensor, value_of

aten = torch.ops.aten


def ancestors(nodes: Iterable[Node], ends: Iterable[Node] = ()) -> set[Node]:
    """The `nodes`, and the tensors that they are made from, back to the `ends`, which are left out."""
    found, waiting, stops = set(), list(nodes), set(ends)
    while waiting:
        node = waiting.pop()
        if node not in found and node not in stops:
            found.add(node)
            waiting += filter(is_tensor, node.all_input_nodes)
    return found


def extract(whole: GraphModule, sizes: Sizes, inputs: Sequence[Node], outputs: Sequence[Node]) -> GraphModule:
    """A module from the batch and these `inputs` to a list of those `outputs`."""
    graph = Graph()
    batch = graph.placeholder("batch")
    copies = {node: graph.placeholder(f"x{place}") for place, node in enumerate(inputs)}

    def copy_of(node: Node) -> Any:
        if is_tensor(node):
            return copies[node]
        side = sizes.side(value_of(node))
        return side if side >= 0 else graph.call_function(operator.mul, (batch, -side))

    needed = ancestors(outputs, inputs)
    for node in whole.graph.nodes:
        if node in needed:
            copies[node] = graph.node_copy(node, copy_of)
            copies[node].meta = {}
            if node.target in (aten.view.default, aten._unsafe_view.default):
                copies[node].target = aten.reshape.default  # Strides may differ in another type.
    graph.output([copies[node] for node in outputs])
    return GraphModule(whole, graph)
