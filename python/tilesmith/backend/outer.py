"""What is left of a graph around its parts. Inductor compiles that, and sees each part as one op."""

import operator
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import compile_fx
from torch.fx import Graph, GraphModule, Node

from .part import Part
from .partition import Partition, Piece, is_view
from .tensors import is_tensor

_parts: weakref.WeakValueDictionary[str, Part] = weakref.WeakValueDictionary()
_call = threading.local()
"""The weights go around the op, because Inductor may hand it aliases that do not count changes."""


def _run(key: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    part, weights_among = _call.parts[key]
    return list(part(weights_among(_call.arguments), inputs))


def _run_fake(key: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    part = _parts[key]
    return [layout.empty(part.batch_of(inputs), inputs[0].device) for layout in part.outputs]


_library = torch.library.Library("tilesmith", "DEF")
_library.define("run(str key, Tensor[] inputs) -> Tensor[]", tags=(torch.Tag.needs_exact_strides,))
_library.impl("run", _run, "CompositeExplicitAutograd")
torch.library.register_fake("tilesmith::run", _run_fake, lib=_library)


def _outer_graph(partition: Partition, parts: Sequence[tuple[Piece, Part]]) -> Graph:
    graph = Graph()
    copies: dict[Node, Node] = {}
    inner = {node for piece, _ in parts for node in piece.nodes if not is_view(node)}
    waiting = list(parts)
    last = max(partition.stages.values()) + 1
    places = {"placeholder": -2, "output": last}
    for node in sorted(partition.nodes, key=lambda node: places.get(node.op, partition.stages[node])):
        while waiting and waiting[0][0].stage <= places.get(node.op, partition.stages[node]):
            piece, part = waiting.pop(0)
            inputs = [copies[each] for each in piece.listing.inputs]
            results = graph.call_function(torch.ops.tilesmith.run.default, (part.key, inputs))
            for place, output in enumerate(piece.outputs):
                copies[output] = graph.call_function(operator.getitem, (results, place))
        # A view of what stays inside a part has no user out here.
        if node not in inner and all(each in copies for each in node.all_input_nodes):
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.eliminate_dead_code()
    return graph


def _picker(places: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return lambda values: [values[i] for i in places]


def join(
    whole: GraphModule, partition: Partition, parts: Sequence[tuple[Piece, Part]], inputs: Sequence[Any]
) -> Any:
    """A function of the `whole` graph's arguments."""
    graph = _outer_graph(partition, parts)
    calls = graph.find_nodes(op="call_function", target=torch.ops.tilesmith.run.default)
    _parts.update({part.key: part for _, part in parts})
    if any(node.op == "call_function" and is_tensor(node) and not is_view(node) for node in graph.nodes):
        forward = compile_fx.compile_fx(GraphModule(whole, graph), inputs)
    else:
        for node in calls:
            node.target = _run
        forward = GraphModule(whole, graph).forward
    places = {node: place for place, node in enumerate(whole.graph.find_nodes(op="placeholder"))}
    bound = {part.key: (part, _picker([places[node] for node in part.weights])) for _, part in parts}

    def run(*arguments: Any) -> Any:
        _call.parts, _call.arguments = bound, arguments
        try:
            return forward(*arguments)
        finally:
            _call.arguments = None

    return run
