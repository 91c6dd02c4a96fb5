"""Finds the parts of an ATen graph that a network can run."""

from __future__ import annotations

import collections
import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from .graphs import ancestors
from .listing import Listing
from .rules import list_node, maker_of
from .rules.layers import multiply_adds
from .tensors import Layout, NotCovered, Sizes, hint, is_tensor, stored_shape, value_of

LEAST_SHARE = 0.01
"""Of the graph's multiply-adds. A smaller part is not worth the time that tuning takes."""


@dataclass
class Piece:
    """Nodes that can run at once, after all that Inductor runs in the earlier stages."""

    stage: int
    nodes: list[Node]
    outputs: list[Node]
    listing: Listing


def is_view(node: Node) -> bool:
    target = maker_of(node).target
    return bool(getattr(target, "is_view", False)) or target is torch.ops.aten._unsafe_view.default


def _module_path(node: Node) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    words = re.findall(r"\w+", paths[-1]) if paths else []
    return ".".join(word for word in words[2:] if word != "_modules") or _operator_name(node)


def _operator_name(node: Node) -> str:
    return str(getattr(maker_of(node).target, "__name__", "")).partition(".")[0].strip("_")


class Partition:
    def __init__(self, whole: GraphModule, weights: set[Node], device: torch.device) -> None:
        self.nodes: list[Node] = list(whole.graph.nodes)
        self.sizes = Sizes([node for node in self.nodes if node.op == "placeholder" and node not in weights])
        self.refused: dict[Node, str] = {}
        """Why each node that is not covered stays with Inductor."""
        self.stages: dict[Node, int] = {}
        self._device = device
        self._constants = {
            node for node in weights if value_of(node).device == device and not free_symbols(value_of(node))
        }
        for node in self.nodes:
            if self._is_constant(node):
                self._constants.add(node)
        self._work = [
            node
            for node in self.nodes
            if node.op == "call_function" and node not in self._constants and is_tensor(node)
        ]
        self.multiply_adds = sum(map(multiply_adds, self._work))
        used = (each for node in self._work for each in node.all_input_nodes if each in self._constants)
        self.weights_used = sum(math.prod(stored_shape(value_of(each))) for each in used)
        self._after_products: set[Node] = set()
        for node in self.nodes:
            is_product = node not in self._constants and multiply_adds(node) > 0
            if is_product or not self._after_products.isdisjoint(node.all_input_nodes):
                self._after_products.add(node)
        for node in self._work:
            try:
                self._try_alone(node)
            except NotCovered as reason:
                self._refuse({node: str(reason)})

    def pieces(self, find_uncovered: Callable[[Piece], Mapping[str, str]]) -> list[Piece]:
        """`find_uncovered` gives the names in a piece's listing that the C++ library refuses, with the
        reasons.
        """
        while True:
            pieces = self._pieces()
            refused = {
                node: why
                for piece in pieces
                for node in piece.outputs
                if (why := self._fault_of_output(node))
            }
            refused |= {
                node: "its batch comes from no input of its own"
                for piece in pieces
                if not _shows_its_batch(piece.listing)
                for node in piece.nodes
            }
            refused = refused or {
                piece.listing.origins[name]: why
                for piece in pieces
                for name, why in find_uncovered(piece).items()
            }
            if not refused:
                return pieces
            self._refuse(refused)

    def _is_constant(self, node: Node) -> bool:
        """Whether it follows from the weights alone. PyTorch computes these once."""
        if not is_tensor(node) or free_symbols(value_of(node)) or node.op == "placeholder":
            return False
        target = maker_of(node).target
        is_pure = (
            getattr(target, "namespace", "") == "aten"
            and torch.Tag.nondeterministic_seeded not in target.tags
        )  # type: ignore[union-attr]
        return (node.op == "get_attr" or is_pure) and self._constants.issuperset(node.all_input_nodes)

    def _try_alone(self, node: Node) -> None:
        for each in (node, *node.all_input_nodes):
            if not is_tensor(each):
                self.sizes.side(value_of(each))
            elif each not in self._constants and value_of(each).device != self._device:
                raise NotCovered("it is on another device")
        list_node(Listing(self.sizes, self._constants, _operator_name), node)

    def _refuse(self, reasons: Mapping[Node, str]) -> None:
        """An operator and the nodes that pick its results go together."""
        for node, why in reasons.items():
            maker = maker_of(node)
            picks = [user for user in maker.users if user.target is operator.getitem]
            self.refused.update(dict.fromkeys([maker, *picks], why))

    def _fault_of_output(self, node: Node) -> str:
        tensor, layout = value_of(node), Layout.of(node, self.sizes)
        if not tensor.is_floating_point():
            return "a network gives only floating types"
        _, strides = Layout(layout.dtype, tuple(map(hint, tensor.shape)), layout.order).at(1)
        own = map(hint, tensor.stride())
        return (
            ""
            if all(side == 1 or a == b for side, a, b in zip(layout.shape, own, strides))
            else "it has gaps"
        )

    def _pieces(self) -> list[Piece]:
        # What is refused before the first product, such as the making of a mask, need not cut a part in two.
        left = (ancestors(set(self.refused) - self._after_products) | set(self.refused)) & set(self._work)
        covered = set(self._work) - left
        by_stage = collections.defaultdict(list)
        for node in self.nodes:
            if node in covered:
                inputs = filter(is_tensor, node.all_input_nodes)
                self.stages[node] = max([0, *(self.stages[each] + (each in left) for each in inputs)])
                by_stage[self.stages[node]].append(node)
            else:
                self.stages[node] = max((self.stages[each] for each in node.all_input_nodes), default=-1)
        groups = {stage: _around_products(nodes) for stage, nodes in sorted(by_stage.items())}
        least = max(1, LEAST_SHARE * self.multiply_adds)
        groups = {stage: nodes for stage, nodes in groups.items() if sum(map(multiply_adds, nodes)) >= least}
        # Repeated parts then have one config, which is tuned once.
        title_of = _module_path if len(groups) == 1 else _operator_name
        return [self._piece(stage, nodes, title_of) for stage, nodes in groups.items()]

    def _piece(self, stage: int, nodes: list[Node], title_of: Callable[[Node], str]) -> Piece:
        inside = set(nodes)

        @functools.cache
        def escapes(node: Node) -> bool:
            """Whoever needs a view outside takes it again there."""
            return any(user not in inside or (is_view(user) and escapes(user)) for user in node.users)

        piece = Piece(
            stage,
            nodes,
            [node for node in nodes if not is_view(node) and escapes(node)],
            Listing(self.sizes, self._constants, title_of),
        )
        for node in nodes:
            list_node(piece.listing, node)
        for node in piece.outputs:
            piece.listing.add_output(node)
        return piece


def _shows_its_batch(listing: Listing) -> bool:
    sides = [side for node in listing.inputs for side in listing.sizes.shape(node)]
    return bool(listing.inputs) and listing.structure()["has_batch"] == any(side < 0 for side in sides)


def _around_products(nodes: list[Node]) -> list[Node]:
    """Those of the `nodes` that are joined to a product among them."""
    among, found = set(nodes), set()
    waiting = [node for node in nodes if multiply_adds(node) > 0]
    while waiting:
        node = waiting.pop()
        if node in among and node not in found:
            found.add(node)
            waiting += [*node.users, *node.all_input_nodes]
    return [node for node in nodes if node in found]
