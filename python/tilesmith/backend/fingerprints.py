"""Tells in one call whether tensors have moved, or have changed in a way that PyTorch counts.

PyTorch has no such call, and asking each of some hundred weights takes longer than all the rest of a call. So
python/native/fingerprint.cpp reads the fields from its objects. Their offsets differ between releases. They
are found in sample tensors, and if that fails, each tensor is asked after all.
"""

import contextlib
import ctypes
import functools
import os
import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch

from .. import _native

Fingerprint = Callable[[tuple[Any, ...]], Hashable]

# None of these objects is smaller.
_IMPL_BYTES, _STORAGE_BYTES, _COUNTER_BYTES = 160, 48, 24


def fingerprint_of(places: Sequence[int]) -> Fingerprint:
    """A function of a tuple, which must have plain tensors at these `places`."""
    offsets = find_offsets()
    if offsets is None:
        return functools.partial(_ask_each, places)
    return _reader(offsets, places)


def _ask_each(places: Sequence[int], values: tuple[Any, ...]) -> Hashable:
    tensors = [values[place] for place in places]
    return (*map(torch.Tensor.data_ptr, tensors), *(x._version for x in tensors if not x.is_inference()))


def _reader(offsets: Sequence[int], places: Sequence[int]) -> Fingerprint:
    first_item, *fields = offsets
    words = (*fields, len(places), *(first_item + 8 * place for place in places))
    recipe = struct.pack(f"{len(words)}Q", *words)
    return lambda values: int(_native.fingerprint(values, recipe))


def _fields(address: int, size: int, code: str = "Q") -> dict[int, int]:
    """By their offsets."""
    values = memoryview(ctypes.string_at(address, size)).cast(code)  # type: ignore[call-overload]
    return {place * values.itemsize: value for place, value in enumerate(values)}


def _only(offsets: Iterable[int]) -> int:
    (offset,) = offsets
    return offset


def _offset_of(value: int, address: int, size: int, code: str = "Q") -> int:
    return _only(offset for offset, each in _fields(address, size, code).items() if each == value)


@functools.cache
def find_offsets() -> tuple[int, ...] | None:
    """Those of a tuple's first item, and then those of FingerprintRecipe."""
    try:
        with torch.inference_mode(False), torch.no_grad():
            offsets = _search()
            return offsets if _sees_changes(_reader(offsets, [1])) else None
    except (ValueError, AttributeError):
        return None


def _search() -> tuple[int, ...]:
    start, version = 123, 77
    whole = torch.zeros(200, device="cpu")
    tensor = whole[start:].detach()
    while tensor._version < version:
        tensor.zero_()
    storage, holder = tensor.untyped_storage(), (tensor,)
    # Of all the pointers, only that to the counter is kept by `detach` and not by `data`.
    aliases = tensor, tensor.detach(), tensor.data
    own, detached, uncounted = (_fields(each._cdata, _IMPL_BYTES) for each in aliases)
    counter = _only(at for at in own if own[at] == detached[at] != uncounted[at] and _holds(own[at], version))
    return (
        _offset_of(id(tensor), id(holder), holder.__sizeof__()),
        _offset_of(tensor._cdata, id(tensor), torch._C.TensorBase.__basicsize__),
        _offset_of(storage._cdata, tensor._cdata, _IMPL_BYTES),
        _offset_of(start, tensor._cdata, _IMPL_BYTES),
        counter,
        # The data comes first, and then the allocator's own pointer, which may be equal.
        min(at for at, each in _fields(storage._cdata, _STORAGE_BYTES).items() if each == whole.data_ptr()),
        _offset_of(version, own[counter], _COUNTER_BYTES, "I"),
    )


def _holds(address: int, version: int) -> bool:
    """Padding may pass for a pointer, so this reads in a way that fails instead of crashing."""
    with contextlib.suppress(OSError, OverflowError), open("/proc/self/mem", "rb", buffering=0) as memory:
        return version in memoryview(os.pread(memory.fileno(), _COUNTER_BYTES, address)).cast("I")
    return False


def _sees_changes(fingerprint: Fingerprint) -> bool:
    first, second = torch.zeros(2, 4, device="cpu")
    weight, other = torch.nn.Parameter(first), torch.zeros(8, device="cpu")
    prints = [fingerprint((None, weight))]
    for data in (second, other[4:]):
        weight.data = data
        prints.append(fingerprint((None, weight)))
        prints.append(fingerprint((None, weight.zero_())))
    return len(set(prints)) == len(prints) and prints[-1] == fingerprint((None, weight))
