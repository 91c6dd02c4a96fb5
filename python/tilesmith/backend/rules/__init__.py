"""From ATen's operators to those of ONNX, which the C++ library translates. Fusion happens there."""

import functools
import operator

import torch
from torch.fx import Node

from ..listing import Listing
from ..tensors import NotCovered, value_of
from . import copies, elementwise, layers  # noqa: F401  They fill the table.
from .table import RULES, arguments_of, require


def maker_of(node: Node) -> Node:
    """The operator behind a node, which may pick one of its results."""
    maker = node.args[0] if node.target is operator.getitem else node
    assert isinstance(maker, Node)
    return maker


def list_node(listing: Listing, node: Node) -> None:
    """Throws NotCovered. An operator with several results is listed at the nodes that pick them."""
    maker = maker_of(node)
    target = maker.target
    if not isinstance(target, torch._ops.OpOverload) or target.namespace != "aten":
        raise NotCovered("it is no operator of ATen")
    found = RULES.get(target.__name__) or RULES.get(target.overloadpacket.__name__)
    if found is None:
        raise NotCovered("no plugin has this operator")
    if not isinstance(node.meta.get("val"), torch.Tensor):
        return
    require(0 not in listing.shape(node), "it is empty")
    arguments = arguments_of(maker)
    arguments.result = 0 if node is maker else node.args[1]
    require(arguments.result == 0 or target.is_view or found is copies.split, "a later result of it is used")
    require(value_of(node).layout == torch.strided, "it is sparse")
    listing.add(node, functools.partial(found, listing, arguments))
