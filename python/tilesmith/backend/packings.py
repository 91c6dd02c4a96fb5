"""Which of PyTorch's tensors the packed weights of each engine stand for."""

import operator
import weakref
from collections.abc import Sequence

import torch

from .engine import Engine
from .options import rounds_convolutions

Tensors = Sequence[torch.Tensor]
Key = tuple[int, ...]
"""The batch that an engine was tuned for, and the addresses of its tensors."""

_version_of = operator.attrgetter("_version")


class Packed:
    """An engine, with the state of the tensors that its weights were made from."""

    def __init__(self, engine: Engine, weights: Tensors) -> None:
        self.engine = engine
        self.state: tuple[int, ...] | None = None
        """None unless the engine is known to be right."""
        self.calls = 0
        self.watches: list[weakref.ref[torch.Tensor]] = []
        counted = [place for place, weight in enumerate(weights) if not weight.is_inference()]
        self._counted = None if len(counted) == len(weights) else counted

    def state_of(self, weights: Tensors) -> tuple[int, ...]:
        """Tensors that were made in inference mode do not count their changes."""
        counted = weights if self._counted is None else [weights[place] for place in self._counted]
        return (rounds_convolutions(), *map(_version_of, counted))


captured: set[Packed] = set()
"""A graph of the user's may replay them, for as long as their tensors live."""


class Packings(dict[Key, Packed]):
    """Those of one part. Models of one class share it, each with its own weights.

    Packing is slow, so weights that keep changing, as in training, are better left to PyTorch.
    """

    FREE_PACKINGS, CALLS_THAT_PAY = 4, 100
    _wasted = _waited = 0

    def allows_another(self) -> bool:
        self._waited += 1
        excess = self._wasted - self.FREE_PACKINGS
        return excess <= 0 or self._waited > self.CALLS_THAT_PAY << excess

    def outdate(self, packed: Packed) -> None:
        if packed.state is not None:
            self._wasted = self._wasted + 1 if packed.calls < self.CALLS_THAT_PAY else 0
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

        packed = self[key] = Packed(engine, weights)
        packed.watches = [weakref.ref(weight, on_death) for weight in weights]
        return packed

    def forget(self, key: Key) -> None:
        if packed := self.pop(key, None):
            self.outdate(packed)
            if packed not in captured:
                packed.watches.clear()  # They hold it in a cycle, and it holds GPU memory.
