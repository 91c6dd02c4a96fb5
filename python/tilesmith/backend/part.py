"""A part of a graph at run time: its engines, the weights that they stand for, and PyTorch in their place."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import logging
import operator
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _native
from . import engine, trial
from .graphs import ancestors, extract
from .options import Options
from .partition import Piece
from .tensors import Layout, NotCovered

log = logging.getLogger("tilesmith")
Tensors = Sequence[torch.Tensor]

SURE_GAIN = 2
"""Over eager PyTorch's time on the GPU. Inductor seldom gains that much, so it need not be compiled to race.
"""
BATCH_REACH = 2
"""An engine serves batches up to this many times smaller or larger than the one that it was tuned for."""

is_capturing = torch.cuda.is_current_stream_capturing
with_inductor = functools.partial(torch.compile, backend="inductor")
_version_of = operator.attrgetter("_version")
_captured: set[engine.Engine] = set()
"""A graph of the user's may replay them at any time."""


@dataclass
class Packed:
    """An engine, with the state of the tensors that its weights were made from."""

    engine: engine.Engine
    counted: list[int] | None
    """Their places, unless all count their changes. Tensors that were made in inference mode do not."""
    versions: tuple[int, ...] | None = None
    calls: int = 0
    watches: list[Any] = field(default_factory=list)

    def versions_of(self, weights: Tensors) -> tuple[int, ...]:
        return tuple(
            map(_version_of, weights if self.counted is None else [weights[i] for i in self.counted])
        )


class Patience:
    """Packing is slow. Weights that keep changing, as in training, are better left to PyTorch."""

    FREE_PACKINGS, CALLS_THAT_PAY = 4, 100

    def __init__(self) -> None:
        self._wasted = self._waited = 0

    def note_loss(self, calls: int) -> None:
        """Packed weights have become useless after so many calls."""
        self._wasted = self._wasted + 1 if calls < self.CALLS_THAT_PAY else 0
        self._waited = 0

    def allows_packing(self) -> bool:
        self._waited += 1
        excess = self._wasted - self.FREE_PACKINGS
        return excess <= 0 or self._waited > self.CALLS_THAT_PAY * 2**excess


class Part:
    def __init__(self, whole: GraphModule, piece: Piece, device: torch.device, options: Options) -> None:
        self.listing = listing = piece.listing
        self.device = device
        self.options = options
        sources = ancestors(listing.constants)
        self.weights = [node for node in whole.graph.find_nodes(op="placeholder") if node in sources]
        self.inputs = [Layout.of(node, listing.sizes) for node in listing.inputs]
        self.outputs = [Layout.of(node, listing.sizes) for node in piece.outputs]
        self.key = hashlib.sha256(json.dumps([piece.stage, listing.structure()]).encode()).hexdigest()[:32]
        self.fold = extract(whole, listing.sizes, self.weights, listing.constants)
        self._body = functools.partial(
            extract, whole, listing.sizes, [*listing.constants, *listing.inputs], piece.outputs
        )
        self._eager = extract(whole, listing.sizes, [*self.weights, *listing.inputs], piece.outputs)
        self._compiled = with_inductor(self._eager)
        sides = (
            (place, axis, -side) for place, x in enumerate(self.inputs) for axis, side in enumerate(x.shape)
        )
        self._batch_source = next((each for each in sides if each[2] > 0), None)

        self._tuned_batches: dict[int, int] = {}  # For each batch that has come.
        self._losers: set[int] = set()
        self._blueprints: dict[str, _native.Reference] = {}
        self._packed: dict[tuple[int, ...], Packed] = {}  # By the tuned batch and the weights' addresses.
        self._patience = Patience()
        self._lock = threading.RLock()

    def batch_of(self, inputs: Tensors) -> Any:
        if self._batch_source is None:
            return 1
        place, axis, times = self._batch_source
        return inputs[place].shape[axis] // times

    def __call__(self, weights: Tensors, inputs: Tensors) -> list[torch.Tensor]:
        batch = self.batch_of(inputs)
        tuned = self._tuned_batches.get(batch) or self._tuned_batch_for(batch)
        key = (tuned, *map(torch.Tensor.data_ptr, weights))
        capturing = is_capturing()
        if (packed := self._packed.get(key)) and packed.versions is not None:
            with contextlib.suppress(engine.WeightsChanged):
                if packed.versions == packed.versions_of(weights):
                    if capturing:
                        _captured.add(packed.engine)
                    packed.calls += 1
                    return packed.engine(batch, inputs)
            packed.versions = None
            self._patience.note_loss(packed.calls)
        if not capturing and tuned not in self._losers and self._patience.allows_packing():
            try:
                with self._lock, torch.autocast(self.device.type, enabled=False):
                    return self._pack_and_try(key, batch, weights, inputs)
            except (NotCovered, _native.Error, torch.OutOfMemoryError) as reason:
                log.warning("tilesmith leaves a part to Inductor: %s", str(reason).partition("\n")[0])
                self._losers.add(tuned)
                self._packed.pop(key, None)
        # Compiling would break a capture.
        forward = self._eager if capturing and tuned not in self._losers else self._compiled
        return [
            layout.conform(y, batch) for layout, y in zip(self.outputs, forward(batch, *weights, *inputs))
        ]

    def _tuned_batch_for(self, batch: int) -> int:
        def distance(tuned: int) -> float:
            return max(tuned / batch, batch / tuned)

        nearest = min(self._tuned_batches.values(), key=distance, default=batch)
        return self._tuned_batches.setdefault(batch, nearest if distance(nearest) <= BATCH_REACH else batch)

    def _pack_and_try(
        self, key: tuple[int, ...], batch: int, weights: Tensors, inputs: Tensors
    ) -> list[torch.Tensor]:
        tuned, constants = key[0], self.fold(1, *weights)
        is_first = all(other[0] != tuned for other in self._packed)
        with tempfile.TemporaryDirectory(prefix="tilesmith-") as scratch:
            kept = self.options.folder_for(self.key, tuned)
            packed = self._pack(key, kept or Path(scratch), kept is None, constants, weights)
        results = packed.engine(batch, inputs)
        body, arguments = self._body(), [batch, *constants, *inputs]
        trial.require_right(results, body, arguments, self.options.uses_tf32(self.listing))
        if is_first:
            ours = trial.time_us(lambda: packed.engine(batch, inputs), self.device)
            theirs = trial.time_us(lambda: body(*arguments), self.device)
            if theirs < SURE_GAIN * ours:
                theirs = trial.time_us(lambda: self._compiled(batch, *weights, *inputs), self.device)
            if theirs < ours:
                raise NotCovered(f"it takes {ours:.1f} us, and Inductor takes {theirs:.1f} us")
            log.info("tilesmith runs a part in %.1f us, and PyTorch in %.1f us", ours, theirs)
        packed.versions, packed.calls = packed.versions_of(weights), 0
        return results

    def _pack(
        self, key: tuple[int, ...], folder: Path, may_reuse: bool, constants: Tensors, weights: Tensors
    ) -> Packed:
        with self.listing.with_values(constants) as listing:
            request = {"listing": listing, "folder": folder, "batch": key[:1]}
            imported = _native.call("import_part", request | self.options.precision(self.listing))
        # Some weights, such as a single number, become part of the config.
        blueprint = self._blueprints.get(imported["digest"])
        if blueprint is None:
            search = self.options.search
            blueprint = engine.tune(folder, search, self.device, may_reuse and not search.get("fresh"))
            self._blueprints[imported["digest"]] = blueprint

        packed = self._packed.get(key)
        if packed is None or packed.engine.blueprint is not blueprint:
            inputs = {int(name[1:]): self.inputs[int(name[1:])] for name in imported["inputs"]}
            counted = [place for place, weight in enumerate(weights) if not weight.is_inference()]
            made = engine.Engine(blueprint, self.device, inputs, self.outputs)
            packed = Packed(made, None if len(counted) == len(weights) else counted)
            self._forget_moved()
            packed.watches = [weakref.ref(weight, lambda _: self._forget(key)) for weight in weights]
            self._packed[key] = packed
        packed.engine.load(imported, weights)
        return packed

    def _forget(self, key: tuple[int, ...]) -> None:
        if packed := self._packed.pop(key, None):
            self._patience.note_loss(packed.calls)

    def _forget_moved(self) -> None:
        for key, packed in list(self._packed.items()):
            if any(
                (weight := watch()) is None or weight.data_ptr() != at
                for watch, at in zip(packed.watches, key[1:])
            ):
                self._forget(key)
