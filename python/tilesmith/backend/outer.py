"""What is left of a graph around its parts. Inductor compiles that, and sees each part as one op."""

import operator
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_symbols

from .part import Part
from .partition import Partition, Piece, is_view
from .tensors import is_tensor, value_of

_parts: weakref.WeakValueDictionary[str, Part] = weakref.WeakValueDictionary()
_call = threading.local()
"""The weights go around the op, because Inductor may hand it aliases that do not count changes."""


def _run(key: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    part: Part = _call.parts[key]
    return part.run(_call.arguments, inputs)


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


def compile_with_inductor(graph: GraphModule, inputs: Sequence[Any]) -> Any:
    from torch._inductor import compile_fx  # Only here, as it is slow to import.

    return compile_fx.compile_fx(graph, inputs)


class Joined:
    """A whole graph, put together from its parts."""

    def __init__(
        self,
        whole: GraphModule,
        partition: Partition,
        parts: Sequence[tuple[Piece, Part]],
        inputs: Sequence[Any],
    ) -> None:
        graph, by_key = _outer_graph(partition, parts), {part.key: part for _, part in parts}
        _parts.update(by_key)
        self.needs_inductor = any(
            node.op == "call_function" and is_tensor(node) and not is_view(node) for node in graph.nodes
        )
        self.run = (
            _around(whole, graph, by_key, inputs) if self.needs_inductor else _direct(whole, graph, by_key)
        )
        """It takes the graph's arguments."""


def _around(
    whole: GraphModule, outer: Graph, parts: Mapping[str, Part], inputs: Sequence[Any]
) -> Callable[..., Any]:
    """Inductor gets only the arguments that it needs, since it spends time on each."""
    places = []
    for place, node in enumerate(list(outer.find_nodes(op="placeholder"))):
        if node.users or not is_tensor(node) or free_symbols(value_of(node)):
            places.append(place)
        else:
            outer.erase_node(node)
    forward = compile_with_inductor(GraphModule(whole, outer), [inputs[place] for place in places])

    def run(*arguments: Any) -> Any:
        _call.parts, _call.arguments = parts, arguments
        try:
            return forward(*map(arguments.__getitem__, places))
        finally:
            _call.arguments = None

    return run


def _direct(whole: GraphModule, outer: Graph, parts: Mapping[str, Part]) -> Callable[..., Any]:
    """It leaves the arguments in their tuple, since most are weights that only the parts need."""
    graph = Graph()
    by_key, arguments = graph.placeholder("parts"), graph.placeholder("arguments")
    copies: dict[Node, Node] = {}
    for place, node in enumerate(outer.find_nodes(op="placeholder")):
        if node.users:
            copies[node] = graph.call_function(operator.getitem, (arguments, place))
    for node in outer.nodes:
        if node.target is torch.ops.tilesmith.run.default:
            key, inputs = map_arg(node.args, copies.__getitem__)  # type: ignore[misc]
            part = graph.call_function(operator.getitem, (by_key, key))
            copies[node] = graph.call_method("run", (part, arguments, inputs))
        elif node.op != "placeholder":
            copies[node] = graph.node_copy(node, copies.__getitem__)
    forward = GraphModule(whole, graph).forward
    return lambda *given: forward(parts, given)
