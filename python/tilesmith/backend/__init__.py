"""The backend of `torch.compile`. docs/pytorch.md says what it does.

It cuts the ATen graph into parts (partition.py), lists each for the C++ library (listing.py and rules/), and
leaves the rest to Inductor (outer.py). A part is tuned and tried at its first call (part.py).
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import TorchDynamoException
from torch._functorch.aot_autograd import make_boxed_func
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node

from .. import _native
from . import memory
from .graphs import ancestors, extract
from .options import Options
from .outer import Joined, compile_with_inductor
from .part import Part, log, report
from .partition import Partition, Piece
from .rules import maker_of
from .rules.layers import multiply_adds
from .tensors import NotCovered
from .tracing import keeping_resizes

DEVICE_TYPE = "cuda"
MOST_WEIGHTS = 10**9
"""Of one graph, counted for each use. Packing them takes several copies in the host's memory."""


def backend(graph: GraphModule, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None) -> Any:
    settings = Options(options or {})
    shortcuts: list[Any] = []

    def compile_aten(aten_graph: GraphModule, fakes: Sequence[Any]) -> Any:
        if len(fakes) != len(inputs):
            raise NotCovered("some of its inputs share memory")
        is_plain = _needs_no_wrappers()  # First, since Inductor replaces the metadata with its own graph's.
        joined = _compile(aten_graph, fakes, inputs, device, settings)
        # The wrappers also keep autocast from the kernels that Inductor calls.
        if is_plain and not has_gradients and not (autocasts and joined.needs_inductor):
            shortcuts.append(joined.run)
        return make_boxed_func(joined.run)

    def refuse_gradients(*_: Any) -> Any:
        raise NotCovered("the call needs gradients; for inference, call the model under torch.no_grad()")

    try:
        tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
        device = _device_of(tensors)
        autocasts = torch._C._is_any_autocast_enabled()
        has_gradients = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        with keeping_resizes():
            wrapped = aot_autograd(inference_compiler=compile_aten, fw_compiler=refuse_gradients)(
                graph, inputs
            )
        return shortcuts[0] if shortcuts else wrapped
    except TorchDynamoException:
        raise  # Dynamo steers itself with these.
    except Exception as reason:  # Inductor may well take what this way does not.
        report("leaves a graph to Inductor", reason)
    return compile_with_inductor(graph, inputs)


def _device_of(tensors: list[torch.Tensor]) -> torch.device:
    if any(type(tensor) not in (torch.Tensor, torch.nn.Parameter) for tensor in tensors):
        raise NotCovered("it takes a subclass of Tensor")
    if any(tensor.layout != torch.strided for tensor in tensors):
        raise NotCovered("it takes a sparse tensor")
    for tensor in tensors:
        if tensor.device.type == DEVICE_TYPE:
            return tensor.device
    raise NotCovered("it is not on a GPU")


def _metadata() -> Any:
    """What AOTAutograd knows of the graph that is being compiled."""
    return torch._guards.TracingContext.get().fw_metadata


def _needs_no_wrappers() -> bool:
    """AOTAutograd's take as long as all our own work in a call, and most graphs give them nothing to do."""
    facts = _metadata()
    return facts.grad_enabled_mutation is None and not (
        facts.mutated_inp_runtime_indices
        or facts.num_outputs_aliased
        or facts.num_intermediate_bases
        or facts.tokens
    )


def _weights_of(placeholders: list[Node]) -> set[Node]:
    """The parameters and buffers that the graph does not write."""
    metadata = _metadata()
    written = set(metadata.mutated_inp_runtime_indices)
    return {placeholders[place] for place in metadata.static_input_indices if place not in written}


def _compile(
    whole: GraphModule, fakes: Sequence[Any], inputs: Sequence[Any], device: torch.device, options: Options
) -> Joined:
    whole.graph.eliminate_dead_code()
    placeholders = list(whole.graph.find_nodes(op="placeholder"))
    real, weights = dict(zip(placeholders, inputs)), _weights_of(placeholders)

    def find_uncovered(piece: Piece) -> dict[str, str]:
        """Other weights seldom change the answer. If they do, the import refuses the part."""
        question = ["uncovered", piece.listing.structure()]
        answer: dict[str, str] | None = None if options.is_fresh else memory.recall(question)
        if answer is None:
            memory.remember(question, answer := translate(piece))
        return answer

    def translate(piece: Piece) -> dict[str, str]:
        sources = list(ancestors(piece.listing.constants) & weights)
        constants = extract(whole, piece.listing.sizes, sources, piece.listing.constants)(
            1, *map(real.get, sources)
        )
        with piece.listing.with_values(constants) as listing:
            uncovered = _native.call("find_uncovered", {"listing": listing})
        # What follows a semicolon is advice for ONNX files.
        return {each["name"]: each["reason"].partition(";")[0] for each in uncovered}

    with unset_fake_temporarily(), torch.no_grad(), torch.autocast(device.type, enabled=False):
        partition = Partition(whole, weights, device)
        if partition.weights_used > MOST_WEIGHTS:
            raise NotCovered(f"its layers use more than {MOST_WEIGHTS:,} weights")
        pieces = partition.pieces(find_uncovered)
        parts = [(piece, Part(whole, piece, device, options)) for piece in pieces]
    if not parts:
        raise NotCovered(
            _refusals(partition) if partition.multiply_adds else "it has no convolution or product"
        )
    share = sum(multiply_adds(node) for piece in pieces for node in piece.nodes) / partition.multiply_adds
    if partition.refused:
        log.warning(
            "tilesmith covers %.0f%% of a graph's products, and Inductor runs %s",
            100 * share,
            _refusals(partition),
        )
    return Joined(whole, partition, parts, fakes)


def _refusals(partition: Partition) -> str:
    """The first of each kind, as those after it may only follow from it."""
    most = 4
    kinds = collections.defaultdict(list)
    for node in partition.nodes:
        if node in partition.refused:
            target = maker_of(node).target
            kinds[partition.refused[node]].append(str(getattr(target, "overloadpacket", target)))
    texts = [f"{', '.join(list(dict.fromkeys(ops))[:most])} ({why})" for why, ops in kinds.items()]
    return "; ".join(texts[:most] + ["and more"] * (len(texts) > most))
