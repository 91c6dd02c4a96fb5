from __future__ import annotations

import itertools
import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import torch

PathLike = str | os.PathLike[str]


class Winners:
    """Some winners of a run, in the library's memory."""

    def __init__(self, run: Path, cache_dir: PathLike | None, only: list[str]) -> None:
        # Inductor's caches know an op by its name alone, so no other run may ever have this one.
        self.name = f"tilesmith_{secrets.token_hex(8)}"
        reply = _native.job("load", {"run": run, "name": self.name, "cache_dir": cache_dir, "only": only})
        self.bundle = _native.Reference(reply["bundle"])
        self.summary: dict[str, Any] = reply["summary"]
        self.classes: str = reply["classes"]
        self.weights: dict[str, str] = reply["weights"]
        self.names = [
            part["name"] for part in itertools.chain(self.summary["networks"], self.summary["layers"])
        ]


class Run:
    """The folder that `tune` has filled. Its winners are read when they are first needed."""

    def __init__(self, path: PathLike, cache_dir: PathLike | None, summary: dict[str, Any] | None) -> None:
        self.path = Path(path).absolute()
        self.summary = summary
        """What `tilesmith tune --json` prints. It is None for a run that `load` gave."""
        self._cache_dir = cache_dir
        self._loaded: dict[tuple[str, ...], Winners] = {}

    def __repr__(self) -> str:
        return f"<tilesmith.Run in {self.path}>"

    @property
    def names(self) -> list[str]:
        """Of its networks, and of the layers and kernels that are not only their steps."""
        return list(self._winners().names)

    @property
    def verified(self) -> bool:
        """Whether every winner was checked against a reference or expected values."""
        return bool(self._winners().summary["verified"])

    @property
    def notes(self) -> list[str]:
        return list(self._winners().summary["notes"])

    def module(self, name: str, *weights: Any, device: torch.device | str | int | None = None) -> Any:
        """A layer, a kernel or a network as a `torch.nn.Module`, which behaves as that of an export does.

        A layer takes its weights as tensors. A network takes the path of a safetensors file, or else the
        tuned one.
        """
        from ._modules import classes_of

        winners = self._winners() if name in self._winners().names else self._winners(name)
        if name not in winners.names:
            raise _native.InputError(f"'{name}' is no layer, kernel or network; this run has {self.names}")
        return classes_of(winners)[name](*weights, device=device)

    def export(self, out: PathLike, *, name: str | None = None) -> dict[str, Any]:
        """Writes the winners as a C library. Gives what `tilesmith export --json` prints."""
        request = {"run": self.path, "out": out, "name": name, "cache_dir": self._cache_dir}
        return dict(_native.job("export", request))

    def _winners(self, *only: str) -> Winners:
        if only not in self._loaded:
            self._loaded[only] = Winners(self.path, self._cache_dir, list(only))
        return self._loaded[only]
