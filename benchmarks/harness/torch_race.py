"""Races an exported winner against PyTorch. A `Worker` calls `warm_up` and `race`."""

import ctypes
import gc
import importlib
import importlib.metadata
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

from . import protocol
from .results import Peer, RaceOutcome
from .rows import Row
from .torch_layers import Problem, make_problem
from .torch_timer import Call, GraphTimer
from .tuner import ExportedLayer
from .worker import report

_DEVICE = "cuda"
_PEER_NAMES = {"eager": "eager", "compile": "torch.compile"}

# As for the vendor baselines: cuDNN may use Winograd or FFT, and the check only shows that the layers match.
_RMS_SHARE = 0.02


def warm_up(row: Row) -> None:
    """Compiles the row only for the sake of Triton's cache."""
    problem = _begin(row)
    _compiled(problem)(*problem.inputs, *problem.weights)
    torch.cuda.synchronize()


def race(row: Row, exported: ExportedLayer, peers: Sequence[str]) -> RaceOutcome:
    """A peer's failure is part of the outcome. The winner's raises."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0
    outcome = RaceOutcome(_versions())
    with _timed(outcome, "eager"):
        problem = _begin(row)
        expected = problem.forward(*problem.inputs, *problem.weights)

    with _timed(outcome, "buffers"):
        tensors = problem.inputs + problem.weights
        set_bytes = sum(tensor.nbytes for tensor in [*tensors, expected])
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        sets = [
            [tensor.clone() for tensor in tensors] for _ in range(protocol.cold_sets(set_bytes, l2_bytes))
        ]
        layers, inputs = _winners(exported, problem, sets), [each[: len(problem.inputs)] for each in sets]
        calls: dict[str, list[Call]] = {
            "winner": [partial(layer, *own) for layer, own in zip(layers, inputs)]
        }
        check(calls["winner"][0](), expected, "the export")
        calls["misaligned"] = _misaligned_calls(layers, inputs, calls["winner"][0](), problem.size)

    # All tuning comes before any capture, since it may free workspaces that a graph would point to.
    for peer in peers:
        with _timed(outcome, peer), _excused(outcome, peer):
            forward = _compiled(problem) if peer == "compile" else problem.forward
            check(forward(*sets[0]), expected, peer)
            calls[peer] = [partial(forward, *buffers) for buffers in sets]

    with _timed(outcome, "race"):
        timers = {name: GraphTimer(calls[name]) for name in ("winner", "misaligned")}
        for peer in filter(calls.__contains__, peers):
            with _excused(outcome, peer):
                timers[peer] = GraphTimer(calls[peer])
        samples = protocol.race({name: timer.lap for name, timer in timers.items()})
        timings = {
            name: protocol.summarize(samples[name], protocol.cache_state(timer.sets * set_bytes, l2_bytes))
            for name, timer in timers.items()
        }
        outputs = {name: timer.outputs[timer.sets - 1] for name, timer in timers.items()}
        check(outputs["winner"], expected, "the export, in a graph,")
        check(outputs["misaligned"], expected, "the export, on misaligned buffers,")
        outcome.misaligned_slowdown = timings["misaligned"].time_us / timings["winner"].time_us
        for peer in filter(timers.__contains__, peers):
            with _excused(outcome, peer):
                check(outputs[peer], expected, f"{peer}, in a graph,")
                tie = protocol.is_tie(samples[peer], samples["winner"])
                notes = _layout_notes(outputs[peer], outputs["winner"])
                outcome.peers[peer] = Peer(_PEER_NAMES[peer], timings[peer], timings["winner"], tie, notes)
    return outcome


def _begin(row: Row) -> Problem:
    print(f"--- {row.name}", flush=True)
    torch.compiler.reset()  # Rows share their code, and Dynamo compiles one function only so many times.
    gc.collect()  # Destroying the last row's layers waits for the GPU, which a capture does not allow.
    torch.cuda.empty_cache()
    return make_problem(row.layer, _DEVICE)


def _compiled(problem: Problem) -> Callable[..., torch.Tensor]:
    forward: Callable[..., torch.Tensor] = torch.compile(
        problem.forward, mode="max-autotune-no-cudagraphs", dynamic=False, fullgraph=True
    )
    return forward


def _winners(exported: ExportedLayer, problem: Problem, sets: list[list[torch.Tensor]]) -> list[Any]:
    """A frozen layer holds a copy of its weights, so each set gets a layer of its own."""
    layer_class, split = layer_class_of(exported), len(problem.inputs)
    if problem.weights:
        layers = [layer_class(*buffers[split:]).frozen() for buffers in sets]
    else:
        layers = [layer_class()] * len(sets)
    if (match := layers[0].match(problem.size)) != "exact":
        raise RuntimeError(f"the export would not run the winner: its match is '{match}'")
    return layers


def _misaligned_calls(
    layers: list[Any], inputs: list[list[torch.Tensor]], output: torch.Tensor, size: int
) -> list[Call]:
    """Every buffer starts one element late. A module would align its output, so these call the C function."""
    library, name, sizes = layers[0].op._library, layers[0].op._name, [ctypes.c_int64(size)]
    needed = library.workspace_size(name, layers[0]._handle.pointer, sizes, is_aligned=False)
    workspace = torch.empty(needed, dtype=torch.uint8, device=_DEVICE)

    def shifted(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.new_empty(tensor.numel() + 1).as_strided(tensor.shape, tensor.stride(), 1).copy_(tensor)

    def call(layer: Any, buffers: list[torch.Tensor]) -> torch.Tensor:
        addresses = [
            *(tensor.data_ptr() for tensor in [*buffers, workspace]),
            torch.cuda.current_stream().cuda_stream,
        ]
        status = library.run(name, layer._handle.pointer, [], sizes, list(map(ctypes.c_void_p, addresses)))
        library.check(status, name)
        return buffers[-1]

    blank = torch.zeros_like(output)
    return [partial(call, layer, list(map(shifted, [*own, blank]))) for layer, own in zip(layers, inputs)]


def layer_class_of(exported: ExportedLayer) -> Any:
    if str(exported.folder) not in sys.path:
        sys.path.insert(0, str(exported.folder))
    package = importlib.import_module(exported.package)
    classes = [item for item in vars(package).values() if isinstance(item, type) and hasattr(item, "op")]
    return {item.op._name: item for item in classes}[exported.op]  # type: ignore[attr-defined]


def check(output: torch.Tensor, expected: torch.Tensor, who: str) -> None:
    if (output.shape, output.dtype) != (expected.shape, expected.dtype):
        raise ValueError(f"{who} gives {output.dtype} {output.shape}, not {expected.dtype} {expected.shape}")
    rtol = 4 * torch.finfo(expected.dtype).eps
    output, expected = output.float(), expected.float()
    rms = float(expected.square().mean().sqrt())
    close = torch.isclose(output, expected, rtol=rtol, atol=(_RMS_SHARE + rtol) * rms)
    if not close.all():
        worst = float((output - expected).abs().max())
        raise ValueError(
            f"{who} differs from eager PyTorch in {int((~close).sum())} of {close.numel()} elements, "
            f"by up to {worst:.3g} at an RMS of {rms:.3g}"
        )


def _layout_notes(output: torch.Tensor, dense: torch.Tensor) -> list[str]:
    """A peer that pads or reorders its output has had an easier job than the winner."""
    if all(size == 1 or got == want for size, got, want in zip(dense.shape, output.stride(), dense.stride())):
        return []
    return [f"its output is not dense in the layer's layout: strides {output.stride()}, not {dense.stride()}"]


def _versions() -> dict[str, str]:
    versions = {"PyTorch": str(torch.__version__)}
    with suppress(importlib.metadata.PackageNotFoundError):
        versions["Triton"] = importlib.metadata.version("triton")
    with suppress(RuntimeError):  # It raises if an older cuDNN than PyTorch's own was loaded.
        versions["PyTorch's cuDNN"] = str(torch.backends.cudnn.version())
    return versions


@contextmanager
def _timed(outcome: RaceOutcome, stage: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    torch.cuda.synchronize()
    outcome.seconds[stage] = outcome.seconds.get(stage, 0) + time.monotonic() - start


@contextmanager
def _excused(outcome: RaceOutcome, peer: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        outcome.errors[peer] = report(error)
