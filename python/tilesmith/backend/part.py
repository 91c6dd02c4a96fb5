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
from . import engine, memory, trial
from .fingerprints import fingerprint_of
from .graphs import ancestors, extract
from .options import Options, may_round_convolutions, precision_of, rounds_convolutions
from .packings import Key, Packed, Packings, Tensors, captured
from .partition import Piece
from .tensors import Layout, NotCovered, value_of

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
        placeholders = list(whole.graph.find_nodes(op="placeholder"))
        self._places = [place for place, node in enumerate(placeholders) if node in sources]
        self._fingerprint = fingerprint_of(self._places)
        weights = [placeholders[place] for place in self._places]
        self.inputs = [Layout.of(node, listing.sizes) for node in listing.inputs]
        self.outputs = [Layout.of(node, listing.sizes) for node in piece.outputs]
        self.key = hashlib.sha256(json.dumps([piece.stage, listing.structure()]).encode()).hexdigest()[:32]
        self._listing, self._device, self._options = listing, device, options
        sides = (
            (place, axis, -side) for place, x in enumerate(self.inputs) for axis, side in enumerate(x.shape)
        )
        self._batch_source = next((each for each in sides if each[2] > 0), None)

        cut = functools.partial(extract, whole, listing.sizes)
        self._fold = cut(weights, listing.constants)
        self._body = cut([*listing.constants, *listing.inputs], piece.outputs)
        self._eager = cut([*weights, *listing.inputs], piece.outputs)
        self._compiled = with_inductor(self._eager)
        self._may_round = may_round_convolutions(listing)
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

    def run(self, arguments: tuple[Any, ...], inputs: Tensors) -> list[torch.Tensor]:
        """The weights are among the `arguments` of the whole graph."""
        batch = self.batch_of(inputs)
        tuned = self._tuned_batches.get(batch) or self._tuned_batch_for(batch)
        state = (tuned, self._fingerprint(arguments), self._may_round and rounds_convolutions())
        if packed := self._packings.ready.get(state):
            try:
                if is_capturing():
                    captured.add(packed)
                packed.calls += 1
                return packed.engine(batch, inputs)
            except engine.WeightsChanged:
                pass
            except _native.Error:
                if tuned == batch:
                    raise
                self._tuned_batches[batch] = batch  # One of its kernels does not serve this size.
                return self.run(arguments, inputs)
        weights = [arguments[place] for place in self._places]
        with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
            return self._run_unpacked(state, batch, weights, inputs)

    def _run_unpacked(
        self, state: tuple[Any, ...], batch: int, weights: Tensors, inputs: Tensors
    ) -> list[torch.Tensor]:
        tuned, capturing = state[0], is_capturing()
        has_lost = self._has_won.get(tuned) is False
        if not has_lost:
            key = (tuned, *map(torch.Tensor.data_ptr, weights))
            if packed := self._packings.get(key):
                self._packings.outdate(packed)
            if not capturing and self._packings.allows_another():
                try:
                    with self._lock:
                        packed, results = self._pack_and_try(key, batch, weights, inputs)
                    self._packings.approve(packed, state)
                    return results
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

    def _pack_and_try(
        self, key: Key, batch: int, weights: Tensors, inputs: Tensors
    ) -> tuple[Packed, list[torch.Tensor]]:
        constants = [each.to(self._device) if each.dim() > 0 else each for each in self._fold(1, *weights)]
        precision = precision_of(self._listing)
        with tempfile.TemporaryDirectory(prefix="tilesmith-") as scratch:
            kept = self._options.folder_for(self.key, key[0])
            folder, may_reuse = kept or Path(scratch), kept is None and not self._options.is_fresh
            with self._listing.with_values(constants) as listing:
                request = {"listing": listing, "folder": folder, "batch": key[:1]}
                imported = _native.call("import_part", request | precision)
            packed = self._pack(key, imported, folder, may_reuse, weights)
        results = packed.engine(batch, inputs)
        arguments = [batch, *constants, *inputs]
        trial.require_right(results, self._body, arguments, uses_tf32=bool(precision))
        if key[0] not in self._has_won:
            settings = self._options.search, self._options.reads_all
            race = ["race", imported["digest"], settings, engine.identity_of(self._device)]
            times = memory.recall(race) if may_reuse else None
            if times is None:
                times = self._race(packed.engine, arguments, weights, inputs)
                memory.remember(race, times)
            ours, theirs, rival = times
            if theirs < ours:
                raise NotCovered(f"it takes {ours:.1f} us, and {rival} {theirs:.1f} us")
            log.info("tilesmith runs a part in %.1f us, and %s %.1f us", ours, rival, theirs)
            self._has_won[key[0]] = True
        return packed, results

    def _race(
        self, ours: engine.Engine, arguments: list[Any], weights: Tensors, inputs: Tensors
    ) -> tuple[float, float, str]:
        """Our time, PyTorch's, and what that is of. Inductor is compiled only if it may win."""
        batch, time_us = arguments[0], functools.partial(trial.time_us, device=self._device)
        own = time_us(lambda: ours(batch, inputs))
        least = time_us(trial.products_of(self._body, arguments))
        if own <= least:
            return own, least, "PyTorch's products alone take"
        if not self._can_capture_fold:
            return own, time_us(lambda: self._body(*arguments)), "eager PyTorch takes"
        return own, time_us(lambda: self._compiled(batch, *weights, *inputs)), "Inductor takes"

    def _pack(
        self, key: Key, imported: dict[str, Any], folder: Path, may_reuse: bool, weights: Tensors
    ) -> Packed:
        # Some weights, such as a single number, become part of the config.
        blueprint = self._blueprints.get(imported["digest"])
        if blueprint is None:
            blueprint = engine.tune(folder, self._options.search, self._device, may_reuse)
            self._blueprints[imported["digest"]] = blueprint

        packed = self._packings.get(key)
        if packed is None or packed.engine.blueprint is not blueprint:
            inputs = {int(name[1:]): self.inputs[int(name[1:])] for name in imported["inputs"]}
            made = engine.Engine(blueprint, self._device, inputs, self.outputs, self._options.reads_all)
            packed = self._packings.add(key, made, weights)
        packed.engine.load(imported, weights)
        return packed
