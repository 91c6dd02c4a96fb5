"""The classes of an export's PyTorch package, on this library instead of a built one."""

import ctypes
import functools
import sys
import types
from collections.abc import Sequence
from typing import Any

import torch

from . import _binding, _native
from ._run import Winners


def _words(values: Sequence[Any]) -> bytes:
    return b"".join(bytes(value).ljust(8, b"\0") for value in values)


def _both(size: Sequence[Any]) -> list[Any]:
    """The library takes two sizes, and 1 for each that a layer lacks."""
    return [*size, 1, 1][:2]


class LoadedLibrary(_binding.Library):
    def __init__(self, winners: Winners) -> None:
        super().__init__(winners.name)
        self._bundle = winners.bundle

    def create(self, part: str, handle: Any, weights: Sequence[Any], stream: Any) -> int:
        return int(_native.create(self._bundle.address, part.encode(), handle, _words(weights), stream))

    def destroy(self, part: str, handle: Any) -> None:
        _native.destroy(handle)

    def workspace_size(self, part: str, handle: Any, size: Sequence[Any], is_aligned: bool) -> int:
        function = _native.workspace_size_aligned if is_aligned else _native.workspace_size
        return int(function(handle, *_both(size)))

    def match(self, part: str, handle: Any, size: Sequence[Any], alignment: Any) -> int:
        return int(_native.match(handle, *_both(size), alignment))

    def run(
        self, part: str, handle: Any, weights: Sequence[Any], size: Sequence[Any], values: Sequence[Any]
    ) -> int:
        return int(
            _native.run(handle, _words(weights) or None, *_both(size), _words(values[:-2]), *values[-2:])
        )

    def describe(self, status: int) -> bytes:
        return bytes(_native.describe(status))


@functools.cache
def classes_of(winners: Winners) -> dict[str, Any]:
    """By their names in the config. Their ops stay registered for the life of the process."""
    package = sys.modules[winners.name] = types.ModuleType(winners.name)  # Where pickle looks for them.
    vars(package).update(ctypes=ctypes, torch=torch, _binding=_binding, _library=LoadedLibrary(winners))
    exec(winners.classes, vars(package))
    for name, file in winners.weights.items():
        package.by_name[name].exported_weights = file
    return dict(package.by_name)
