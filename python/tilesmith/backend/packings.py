"""Which of PyTorch's tensors the packed weights of each engine stand for."""

import operator
import weakref
from collections.abc import Hashable, Sequence

import torch

from .engine import Engine

Tensors = Sequence[torch.Tensor]
Key = tuple[int, ...]
"""The batch that an engine was tuned for, and the addresses of its tensors."""


class Packed:
    """An engine, with the state of the tensors that its weights were made from."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.state: Hashable = None
        """None unless the engine is known to be right."""
        self.calls = 0
        self.watches: list[weakref.ref[torch.Tensor]] = []


captured: set[Packed] = set()
"""A graph of the user's may replay them, for as long as their tensors live."""


class Packings(dict[Key, Packed]):
    """Those of one part. Models of one class share it, each with its own weights.

    Packing is slow, so weights that keep changing, as in training, are better left to PyTorch.
    """

    FREE_PACKINGS, CALLS_THAT_PAY = 4, 100

    def __init__(self) -> None:
        self.ready: dict[Hashable, Packed] = {}
        """Those that are known to be right, by their states."""
        self._wasted = self._waited = 0

    def approve(self, packed: Packed, state: Hashable) -> None:
        packed.state, packed.calls = state, 0
        self.ready[state] = packed

    def allows_another(self) -> bool:
        self._waited += 1
        excess = self._wasted - self.FREE_PACKINGS
        return excess <= 0 or self._waited > self.CALLS_THAT_PAY << excess

    def outdate(self, packed: Packed) -> None:
        if packed.state is not None:
            self._wasted = self._wasted + 1 if packed.calls < self.CALLS_THAT_PAY else 0
            self.ready.pop(packed.state, None)
            packed.state, self._waited = None, 0

    def add(self, key: Key, engine: Engine, weights: Tensors) -> Packed:
        """It replaces any that had most of these tensors, or whose tensors have moved."""
        for old_key, old in list(self.items()):
            tensors = [watch() for watch in old.watches]
            has_moved = old_key[1:] != tuple(each is not None and each.data_ptr() for each in tensors)
            shared = sum(map(operator.is_, tensors, weights))
            if old_key == key or has_moved or len(weights) / 2 < shared < len(weights):
                self.forget(old_key)

        def on_death(_: object) -> None:
            captured.discard(packed)
            if self.get(key) is packed:
                self.forget(key)

        packed = self[key] = Packed(engine)
        packed.watches = [weakref.ref(weight, on_death) for weight in weights]
        return packed

    def forget(self, key: Key) -> None:
        if packed := self.pop(key, None):
            self.outdate(packed)
            if packed not in captured:
                packed.watches.clear()  # They hold it in a cycle, and it holds GPU memory.
