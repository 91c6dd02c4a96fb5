"""A part of a graph at run time. It is tuned and tried when it is first called."""

import functools
import hashlib
import json
import logging
import tempfile
import threading
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _native
from . import engine, trial
from .graphs import ancestors, extract
from .options import Options, precision_of
from .packings import Key, Packed, Packings, Tensors, captured
from .partition import Piece
from .tensors import Layout, NotCovered, value_of

SURE_GAIN = 2
"""Over eager PyTorch on the GPU. Inductor seldom gains that much, so it need not be compiled to race."""
BATCH_REACH = 2
"""An engine serves batches up to this many times smaller or larger than the one that it was tuned for."""

log = logging.getLogger("tilesmith")
is_capturing = torch.cuda.is_current_stream_capturing
with_inductor = functools.partial(torch.compile, backend="inductor")


def report(what: str, reason: Exception) -> None:
    is_expected = isinstance(reason, NotCovered | _native.Error)
    log.warning("tilesmith %s: %s", what, (str(reason) if is_expected else repr(reason)).partition("\n")[0])
    log.debug("That came from here:", exc_info=reason)


class Part:
    def __init__(self, whole: GraphModule, piece: Piece, device: torch.device, options: Options) -> None:
        listing, sources = piece.listing, ancestors(piece.listing.constants)
        self.weights = [node for node in whole.graph.find_nodes(op="placeholder") if node in sources]
        self.inputs = [Layout.of(node, listing.sizes) for node in listing.inputs]
        self.outputs = [Layout.of(node, listing.sizes) for node in piece.outputs]
        self.key = hashlib.sha256(json.dumps([piece.stage, listing.structure()]).encode()).hexdigest()[:32]
        self._listing, self._device, self._options = listing, device, options
        sides = (
            (place, axis, -side) for place, x in enumerate(self.inputs) for axis, side in enumerate(x.shape)
        )
        self._batch_source = next((each for each in sides if each[2] > 0), None)

        cut = functools.partial(extract, whole, listing.sizes)
        self._fold = cut(self.weights, listing.constants)
        self._body = cut([*listing.constants, *listing.inputs], piece.outputs)
        self._eager = cut([*self.weights, *listing.inputs], piece.outputs)
        self._compiled = with_inductor(self._eager)
        self._can_capture_fold = all(value_of(node).device == device for node in sources)

        self._tuned_batches: dict[int, int] = {}  # For each batch that has come.
        self._has_won: dict[int, bool] = {}  # For each tuned batch that has been tried.
        self._blueprints: dict[str, _native.Reference] = {}
        self._packings = Packings()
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
        if packed := self._packings.get(key):
            try:
                if packed.state == packed.state_of(weights):
                    if capturing:
                        captured.add(packed)
                    packed.calls += 1
                    return packed.engine(batch, inputs)
            except engine.WeightsChanged:
                pass
            except _native.Error:
                if tuned == batch:
                    raise
                self._tuned_batches[batch] = batch  # One of its kernels does not serve this size.
                return self(weights, inputs)
            self._packings.outdate(packed)

        has_lost = self._has_won.get(tuned) is False
        if not capturing and not has_lost and self._packings.allows_another():
            try:
                with self._lock, torch.autocast(self._device.type, enabled=False):
                    return self._pack_and_try(key, batch, weights, inputs)
            except Exception as reason:
                report("leaves a part to Inductor", reason)
                self._has_won[tuned] = False
                self._packings.forget(key)
        forward = self._eager if capturing and not has_lost else self._compiled  # Compiling breaks a capture.
        return [
            layout.conform(y, batch) for layout, y in zip(self.outputs, forward(batch, *weights, *inputs))
        ]

    def _tuned_batch_for(self, batch: int) -> int:
        def distance(tuned: int) -> float:
            return max(tuned / batch, batch / tuned)

        nearest = min(self._tuned_batches.values(), key=distance, default=batch)
        return self._tuned_batches.setdefault(batch, nearest if distance(nearest) <= BATCH_REACH else batch)

    def _pack_and_try(self, key: Key, batch: int, weights: Tensors, inputs: Tensors) -> list[torch.Tensor]:
        constants = [each.to(self._device) if each.dim() > 0 else each for each in self._fold(1, *weights)]
        with tempfile.TemporaryDirectory(prefix="tilesmith-") as scratch:
            kept = self._options.folder_for(self.key, key[0])
            packed = self._pack(key, kept or Path(scratch), kept is None, constants, weights)
        results = packed.engine(batch, inputs)
        arguments = [batch, *constants, *inputs]
        trial.require_right(results, self._body, arguments, uses_tf32=bool(precision_of(self._listing)))
        if key[0] not in self._has_won:
            ours = trial.time_us(lambda: packed.engine(batch, inputs), self._device)
            theirs = trial.time_us(lambda: self._body(*arguments), self._device)
            if theirs < SURE_GAIN * ours and self._can_capture_fold:
                theirs = trial.time_us(lambda: self._compiled(batch, *weights, *inputs), self._device)
            if theirs < ours:
                raise NotCovered(f"it takes {ours:.1f} us, and PyTorch takes {theirs:.1f} us")
            log.info("tilesmith runs a part in %.1f us, and PyTorch in %.1f us", ours, theirs)
            self._has_won[key[0]] = True
        packed.state, packed.calls = packed.state_of(weights), 0
        return results

    def _pack(self, key: Key, folder: Path, may_reuse: bool, constants: Tensors, weights: Tensors) -> Packed:
        with self._listing.with_values(constants) as listing:
            request = {"listing": listing, "folder": folder, "batch": key[:1]}
            imported = _native.call("import_part", request | precision_of(self._listing))
        # Some weights, such as a single number, become part of the config.
        blueprint = self._blueprints.get(imported["digest"])
        if blueprint is None:
            search = self._options.search
            blueprint = engine.tune(folder, search, self._device, may_reuse and not search.get("fresh"))
            self._blueprints[imported["digest"]] = blueprint

        packed = self._packings.get(key)
        if packed is None or packed.engine.blueprint is not blueprint:
            inputs = {int(name[1:]): self.inputs[int(name[1:])] for name in imported["inputs"]}
            packed = self._packings.add(
                key, engine.Engine(blueprint, self._device, inputs, self.outputs), weights
            )
        packed.engine.load(imported, weights)
        return packed
