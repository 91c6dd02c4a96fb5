"""A tuned network on the GPU. python/native/engine.hpp is the other side."""

from __future__ import annotations

import functools
import struct
import warnings
import weakref
from collections.abc import Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

import torch
from torch._C._dynamo import guards

from .. import _binding, _native
from .._progress import listening
from .tensors import Layout

_CHANGED_TOO_LATE = -2
_allocate = guards._empty_strided_cuda  # type: ignore[attr-defined]
"""On the current GPU. It is Inductor's way around the dispatcher."""


class WeightsChanged(Exception):
    """In a way that PyTorch has not counted."""


def identity_of(device: torch.device) -> list[Any]:
    gpu = torch.cuda.get_device_properties(device)
    return [gpu.name, gpu.multi_processor_count]


def tune(folder: Path, search: Mapping[str, Any], device: torch.device, may_reuse: bool) -> _native.Reference:
    """Gives the blueprint of the network that has been imported into `folder`."""
    torch.cuda.synchronize(device)  # Timing needs the GPU to itself.
    gpu = torch.cuda.get_device_properties(device)
    request = {
        "folder": folder,
        "search": search,
        "may_reuse": may_reuse,
        "device": device.index,
        "gpu": identity_of(device),
        "arch": 10 * gpu.major + gpu.minor,
    }
    with listening(None) as listener:
        return _native.Reference(_native.job("tune_part", request, listener))


def _extent(tensor: torch.Tensor) -> tuple[int, int]:
    last = sum((side - 1) * stride for side, stride in zip(tensor.shape, tensor.stride()))
    return tensor.data_ptr(), (last + 1) * tensor.element_size() if tensor.numel() > 0 else 0


class Engine:
    def __init__(
        self,
        blueprint: _native.Reference,
        device: torch.device,
        inputs: Mapping[int, Layout],
        outputs: Sequence[Layout],
        reads_all: tuple[bool, bool],
    ) -> None:
        """`inputs` are those that the network reads, by their places among the part's."""
        self.blueprint = blueprint
        self._device, self._reads_all = device, reads_all
        self._reference: _native.Reference | None = None
        self._pack = struct.Struct(f"{2 + len(inputs) + len(outputs)}Q").pack
        self._plan = functools.lru_cache(maxsize=256)(functools.partial(_plan, inputs, outputs))

    def load(self, imported: Mapping[str, Any], tensors: Sequence[torch.Tensor]) -> None:
        """Packs the weights that have been `imported` from the `tensors`, over any earlier ones."""
        with torch.cuda.device(self._device):
            stream = torch.cuda.current_stream()
            stream.synchronize()  # Also makes the device's context current.
            request = {
                "blueprint": self.blueprint,
                "engine": self._reference,
                "weights": imported["weights"],
                "tensors": list(map(_extent, tensors)),
                "reads_all_in_calls": self._reads_all[0],
                "reads_all_in_replays": self._reads_all[1],
                "stream": stream.cuda_stream,
            }
            made = _native.call("load_engine", request)
        if self._reference is None:
            self._reference = reference = _native.Reference(made)
            weakref.finalize(self, _binding.retire, _native.Reference.release, reference).atexit = False  # type: ignore[misc]

    def __call__(self, batch: int, given: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        assert self._reference is not None
        engine, device = self._reference.address, self._device.index
        if torch._C._cuda_getDevice() != device:
            with torch.cuda.device(device):
                return self(batch, given)
        wanted, made, scratch = self._plan(engine, batch)
        inputs = [
            x
            if (x := given[place]).stride() == strides and x.data_ptr() % 16 == 0
            else layout.conform(x, batch)
            for place, layout, strides in wanted
        ]
        workspace, outputs = _allocate(*scratch), [*starmap(_allocate, made)]
        call = self._pack(batch, *map(torch.Tensor.data_ptr, (workspace, *inputs, *outputs)))
        status = _native.engine_run(engine, call, torch._C._cuda_getCurrentRawStream(device))
        if status == 0:
            return outputs
        if status == _CHANGED_TOO_LATE:
            warnings.warn(
                "tilesmith: a weight has changed unseen by PyTorch, through .data or under a CUDA graph. "
                "Calls have given NaN since that was noticed. This call packs the new weights.",
                RuntimeWarning,
                stacklevel=2,
            )
        if status < 0:
            raise WeightsChanged
        raise _native.Error(_native.describe(status).decode())


def _plan(
    inputs: Mapping[int, Layout], outputs: Sequence[Layout], engine: int, batch: int
) -> tuple[Any, ...]:
    wanted = [(place, layout, layout.at(batch)[1]) for place, layout in inputs.items()]
    made = [(*layout.at(batch), layout.dtype) for layout in outputs]
    return wanted, made, ((_native.engine_workspace(engine, batch),), (1,), torch.uint8)
