"""Makes PyTorch custom ops of the C functions of an export, or of a run that tilesmith has loaded."""

from __future__ import annotations

import abc
import contextlib
import ctypes
import functools
import itertools
import math
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch

_MATCHES = ("none", "exact", "near", "default")
_FULL_ALIGNMENT = 256
_PACKET_ALIGNMENT = 16
_BAD_WEIGHTS = 8

Sizes = tuple[int, ...]  # The dynamic sizes of a call.


@dataclass(frozen=True)
class Buffer:
    """A dense array. `view` lists its axes in the order in which PyTorch shows them."""

    name: str
    dtype: torch.dtype
    role: str
    shape: Callable[..., tuple[int, ...]]
    view: tuple[int, ...]

    def layout(self, n: Sizes) -> tuple[list[int], list[int]]:
        """The sizes and strides of the tensor."""
        shape = self.shape(*n)
        strides = [1] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * shape[axis]
        return [shape[axis] for axis in self.view], [strides[axis] for axis in self.view]

    @functools.cached_property
    def known_layout(self) -> Callable[[Sizes], tuple[tuple[int, ...], ...]]:
        """`layout`, remembered for sizes that are not symbolic."""

        @functools.lru_cache(maxsize=256)
        def layout(n: Sizes) -> tuple[tuple[int, ...], ...]:
            return tuple(tuple(part) for part in self.layout(n))

        return layout

    def empty(self, n: Sizes, device: torch.device) -> torch.Tensor:
        return torch.empty_strided(*self.layout(n), dtype=self.dtype, device=device)

    def address(self, tensor: torch.Tensor, n: Sizes, device: torch.device) -> int:
        """Checks that the kernels can use `tensor` as it is."""
        if tensor.dtype != self.dtype:
            raise TypeError(f"{self.name} must be {self.dtype}, but is {tensor.dtype}")
        if tensor.device != device:
            raise ValueError(f"{self.name} must be on {device}, but is on {tensor.device}")
        if (tensor.shape, tensor.stride()) == self.known_layout(n):
            return tensor.data_ptr() or _FULL_ALIGNMENT
        sizes, strides = self.layout(n)
        if list(tensor.shape) != sizes:
            raise ValueError(f"{self.name} must have the shape {sizes}, but has {list(tensor.shape)}")
        if 0 in sizes:
            return _FULL_ALIGNMENT  # Never read, but not null.
        if any(size > 1 and got != want for size, got, want in zip(sizes, tensor.stride(), strides)):
            memory_format = "memory_format=torch.channels_last" if self.view == (0, 3, 1, 2) else ""
            raise ValueError(
                f"{self.name} must have the strides {strides}, but has {list(tensor.stride())}; "
                f"call .contiguous({memory_format}) on it"
            )
        return int(tensor.data_ptr())


@dataclass(frozen=True)
class Scalar:
    name: str
    ctype: type[Any]
    schema_type: str
    limits: tuple[float, float] | None = None
    accepted: str = ""  # The same in words.
    role: ClassVar[str] = "in"

    def value(self, given: Any) -> Any:
        made = self.ctype(given)
        if self.schema_type != "float" and made.value != given:
            raise ValueError(f"{self.name} = {given} does not fit {self.ctype.__name__}")
        if self.limits is not None:
            low, high = self.limits
            if not (math.isnan(made.value) if math.isnan(low) else low <= made.value <= high):
                raise ValueError(f"{self.name} must be {self.accepted}, but is {given}")
        return made


class Library(abc.ABC):
    """The C functions of some layers and networks, and their namespace in `torch.ops`.

    `part` names one of them. `size` holds its dynamic sizes, if any. Other values are of ctypes' types.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.ops = torch.library.Library(name, "DEF")

    @abc.abstractmethod
    def create(self, part: str, handle: Any, weights: Sequence[Any], stream: Any) -> int: ...

    @abc.abstractmethod
    def destroy(self, part: str, handle: Any) -> None: ...

    @abc.abstractmethod
    def workspace_size(self, part: str, handle: Any, size: Sequence[Any], is_aligned: bool) -> int:
        """Only a layer may say that its buffers are aligned."""

    @abc.abstractmethod
    def match(self, part: str, handle: Any, size: Sequence[Any], alignment: Any) -> int: ...

    @abc.abstractmethod
    def run(
        self, part: str, handle: Any, weights: Sequence[Any], size: Sequence[Any], values: Sequence[Any]
    ) -> int:
        """The `values` end with the workspace and the stream. Without `weights`, it uses the handle's."""

    @abc.abstractmethod
    def describe(self, status: int) -> bytes: ...

    def check(self, status: int, what: str) -> None:
        if status == _BAD_WEIGHTS:
            raise ValueError(os.fsdecode(self.describe(status)))
        if status != 0:
            raise RuntimeError(f"{self.name}.{what}: {self.describe(status).decode()}")


class BuiltLibrary(Library):
    """The shared library of an export."""

    def __init__(self, name: str) -> None:
        file = Path(__file__).with_name("libkernels.so")
        if not file.exists():
            raise ImportError(
                f"build this export with CMake, and import {name} from python/ of the build folder"
            )
        super().__init__(name)
        self._library = ctypes.CDLL(str(file))

    def call(self, function: str, *arguments: Any, result: Any = ctypes.c_int) -> Any:
        found = getattr(self._library, f"{self.name}_{function}")
        found.restype = result
        return found(*arguments)

    def create(self, part: str, handle: Any, weights: Sequence[Any], stream: Any) -> int:
        return int(self.call(f"{part}_create", handle, *weights, stream))

    def destroy(self, part: str, handle: Any) -> None:
        self.call(f"{part}_destroy", handle, result=None)

    def workspace_size(self, part: str, handle: Any, size: Sequence[Any], is_aligned: bool) -> int:
        function = "workspace_size_aligned" if is_aligned else "workspace_size"
        return int(self.call(f"{part}_{function}", handle, *size, result=ctypes.c_size_t))

    def match(self, part: str, handle: Any, size: Sequence[Any], alignment: Any) -> int:
        return int(self.call(f"{part}_match", handle, *size, alignment))

    def run(
        self, part: str, handle: Any, weights: Sequence[Any], size: Sequence[Any], values: Sequence[Any]
    ) -> int:
        return int(
            self.call(f"{part}_run_with" if weights else f"{part}_run", handle, *weights, *size, *values)
        )

    def describe(self, status: int) -> bytes:
        function = "last_weights_error" if status == _BAD_WEIGHTS else "status_string"
        return bytes(self.call(function, status, result=ctypes.c_char_p))


_retired: list[tuple[Any, Any]] = []


def retire(destroy: Any, pointer: Any) -> None:
    """Destroying waits for the GPU, which would break a capture. So it is then left to the next call."""
    _retired.append((destroy, pointer))
    with contextlib.suppress(IndexError):
        while not torch.cuda.is_current_stream_capturing():
            destroy, pointer = _retired.pop()
            destroy(pointer)


class Handle:
    """One layer or network on one GPU. An op gets its `number`, since a schema has no type for it."""

    alive: ClassVar[weakref.WeakValueDictionary[int, Handle]] = weakref.WeakValueDictionary()
    _numbers: ClassVar[itertools.count[int]] = itertools.count()

    def __init__(self, pointer: ctypes.c_void_p, device: torch.device, destroy: Any) -> None:
        self.pointer = pointer
        self.device = device
        self.is_network = False
        self.owner: Callable[[], Module | None] = lambda: None
        self.number = next(Handle._numbers)
        Handle.alive[self.number] = self
        weakref.finalize(self, retire, destroy, pointer).atexit = False  # type: ignore[misc]

    @staticmethod
    def numbered(number: int) -> Handle:
        if handle := Handle.alive.get(number):
            return handle
        raise RuntimeError("this tuned module is on no GPU; call .cuda() on it")

    def __reduce__(self) -> Any:
        raise TypeError(
            "a frozen layer or a pipeline cannot be pickled; pickle the layers that it was made from"
        )

    def __deepcopy__(self, memo: object) -> Handle:
        return self  # Only a frozen layer is copied with its handle, which then never changes.


class Op:
    """The C functions of a layer or a network, registered as `torch.ops.<library>.<name>`.

    `sizes` has the dynamic sizes by name, each with the argument and the axis that show it. One without
    those follows the inputs. The op's last arguments are the weights. Without them, it takes those of the
    handle's layer.
    """

    def __init__(
        self,
        library: Library,
        name: str,
        weights: Sequence[Buffer],
        inputs: Sequence[Buffer | Scalar],
        sizes: dict[str, tuple[int, int] | None],
    ) -> None:
        self._library = library
        self._name = name
        self.weights = weights
        self.inputs = inputs
        self._given = [item for item in inputs if item.role != "out"]
        self._outputs = [item for item in inputs if isinstance(item, Buffer) and item.role == "out"]
        self._sizes = sizes
        self._passed_sizes = [size for size, source in sizes.items() if source is None]
        self._count = len(self._given) + len(self._passed_sizes)  # Ahead of the weights.

        library.ops.define(self._schema(), tags=(torch.Tag.needs_exact_strides,))
        library.ops.impl(name, self._launch, "CompositeExplicitAutograd")
        torch.library.register_fake(f"{library.name}::{name}", self._fake, lib=library.ops)

    def create(self, weights: Sequence[torch.Tensor], device: torch.device | str | int | None) -> Handle:
        if device is None:
            device = next((tensor.device for tensor in weights if tensor.is_cuda), "cuda")
        return self._create(device, functools.partial(self._weight_addresses, weights))

    def create_from_file(self, weights: Path | None, device: torch.device | str | int) -> Handle:
        path = None if weights is None else os.fsencode(weights)
        handle = self._create(device, lambda _: [ctypes.c_char_p(path)])
        handle.is_network = True
        return handle

    def _create(
        self, device: torch.device | str | int, weights_on: Callable[[torch.device], Sequence[Any]]
    ) -> Handle:
        with torch.cuda.device(device):
            device = torch.device("cuda", torch.cuda.current_device())
            weights = weights_on(device)
            stream = torch.cuda.current_stream()
            stream.synchronize()  # Also makes the device's context current.
            pointer = ctypes.c_void_p()
            status = self._library.create(
                self._name, ctypes.byref(pointer), weights, ctypes.c_void_p(stream.cuda_stream)
            )
            self._library.check(status, self._name)
        return Handle(pointer, device, functools.partial(self._library.destroy, self._name))

    def set_weights(self, handle: Handle, weights: Sequence[torch.Tensor]) -> None:
        assert isinstance(self._library, BuiltLibrary), "only an export has pipelines"
        stream = ctypes.c_void_p(torch.cuda.current_stream(handle.device).cuda_stream)
        addresses = self._weight_addresses(weights, handle.device)
        status = self._library.call(f"{self._name}_set_weights", handle.pointer, *addresses, stream)
        self._library.check(status, self._name)

    def match(self, handle: Handle, n: Sizes, alignment: int) -> str:
        if alignment < 1:
            raise ValueError(f"alignment must be a number of bytes, but is {alignment}")
        size = self._size_argument(n)
        return _MATCHES[self._library.match(self._name, handle.pointer, size, ctypes.c_size_t(alignment))]

    def match_call(self, handle: Handle, arguments: Sequence[Any]) -> str:
        if len(arguments) != self._count:
            raise TypeError(f"expected the {self._count} arguments of forward, but got {len(arguments)}")
        n = self._size_of(arguments)
        addresses = [
            spec.address(tensor, n, handle.device)
            for spec, tensor in zip(self._given, arguments)
            if isinstance(spec, Buffer)
        ]
        return self.match(handle, n, math.gcd(_FULL_ALIGNMENT, *addresses))

    def _weight_addresses(self, weights: Sequence[Any], device: torch.device) -> list[ctypes.c_void_p]:
        if len(weights) != len(self.weights) or any(tensor is None for tensor in weights):
            raise TypeError(f"{self._name} needs all of {', '.join(spec.name for spec in self.weights)}")
        return [
            ctypes.c_void_p(spec.address(tensor, (), device)) for spec, tensor in zip(self.weights, weights)
        ]

    def _schema(self) -> str:
        arguments = ["int handle"]
        for place, item in enumerate(self._given):
            if isinstance(item, Scalar):
                arguments.append(f"{item.schema_type} {item.name}")
            else:
                arguments.append(
                    f"Tensor(a{place}!) {item.name}" if item.role == "inout" else f"Tensor {item.name}"
                )
        arguments += [f"SymInt {size}" for size in self._passed_sizes]
        arguments += [f"Tensor? {spec.name}=None" for spec in self.weights]
        results = ", ".join("Tensor" for _ in self._outputs)
        return f"{self._name}({', '.join(arguments)}) -> ({results})"

    def _size_argument(self, n: Sizes) -> list[ctypes.c_int64]:
        if len(n) < len(self._sizes):
            raise TypeError(f"{self._name} needs the sizes ({', '.join(self._sizes)})")
        return [ctypes.c_int64(size) for size in n[: len(self._sizes)]]

    def _size_of(self, arguments: Sequence[Any]) -> Sizes:
        passed = iter(arguments[len(self._given) :])
        return tuple(
            next(passed) if source is None else self._side(arguments, *source)
            for source in self._sizes.values()
        )

    def _side(self, arguments: Sequence[Any], place: int, axis: int) -> Any:
        spec, tensor = self._given[place], arguments[place]
        if isinstance(spec, Buffer) and tensor.dim() != len(spec.view):
            raise ValueError(
                f"{spec.name} must have {len(spec.view)} axes, but has the shape {list(tensor.shape)}"
            )
        return tensor.shape[axis]

    @staticmethod
    def _result(outputs: list[torch.Tensor]) -> Any:
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _fake(self, number: int, *arguments: Any) -> Any:
        n = self._size_of(arguments)
        return self._result([spec.empty(n, Handle.numbered(number).device) for spec in self._outputs])

    def _launch(self, number: int, *arguments: Any) -> Any:
        handle, n = Handle.numbered(number), self._size_of(arguments)
        given, outputs, values = iter(arguments), [], []
        address_bits = 0
        for item in self.inputs:
            if isinstance(item, Scalar):
                values.append(item.value(next(given)))
            elif item.role == "out":
                outputs.append(
                    torch.empty_strided(*item.known_layout(n), dtype=item.dtype, device=handle.device)
                )
                values.append(ctypes.c_void_p(outputs[-1].data_ptr() or _FULL_ALIGNMENT))
            else:
                tensor = next(given)
                address = item.address(tensor, n, handle.device)
                address_bits |= address
                values.append(ctypes.c_void_p(address))
                if item.role == "inout":
                    torch.autograd.graph.increment_version(tensor)  # So that autograd sees the change.

        size = self._size_argument(n)
        workspace = None
        is_aligned = address_bits % _PACKET_ALIGNMENT == 0 and not handle.is_network
        if needed := self._library.workspace_size(self._name, handle.pointer, size, is_aligned):
            workspace = torch.empty(needed, dtype=torch.uint8, device=handle.device)
        scratch = ctypes.c_void_p(None if workspace is None else workspace.data_ptr())
        stream = ctypes.c_void_p(torch.cuda.current_stream(handle.device).cuda_stream)
        weights: Sequence[Any] = arguments[self._count :]  # PyTorch leaves out trailing ones that are None.
        if not weights and (owner := handle.owner()) is not None:
            weights = owner.current_weights()
        addresses = self._weight_addresses(weights, handle.device) if weights else []
        status = self._library.run(self._name, handle.pointer, addresses, size, [*values, scratch, stream])
        self._library.check(status, self._name)
        return self._result(outputs)


_Self = TypeVar("_Self", bound="Module")


class Module(torch.nn.Module):
    """Holds a handle on one GPU, and makes a new one when it is moved or copied. It has no backward pass."""

    op: ClassVar[Op]
    handle: int
    _handle: Handle | None
    _is_frozen = False

    def current_weights(self) -> list[torch.Tensor]:
        return []

    def _create(self, device: torch.device) -> Handle:
        return self.op.create(self.current_weights(), device)

    def _bind(self, handle: Handle) -> None:
        self._handle = handle
        self.handle = handle.number
        handle.owner = weakref.ref(self)

    def _move_to(self, device: torch.device) -> None:
        if device.type == "cuda" and (self._handle is None or self._handle.device != device):
            self._bind(self._create(device))

    def _device(self) -> torch.device:
        if weights := self.current_weights():
            return weights[0].device
        return Handle.numbered(self.handle).device

    def _apply(self: _Self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> _Self:
        super()._apply(fn, recurse)
        if self.current_weights():
            self._move_to(self._device())
        elif not self._is_frozen:
            self._move_to(fn(torch.empty(0, device=self._device())).device)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        if self._is_frozen:
            return state
        return {**state, "_handle": None, "handle": -1, "_home": self._device()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        home = state.pop("_home", None)
        super().__setstate__(state)
        if home is not None:
            self._move_to(self._device() if self.current_weights() else home)

    @staticmethod
    def refuse_gradients(*tensors: torch.Tensor) -> None:
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            raise RuntimeError("a tuned module has no backward pass; call it under torch.no_grad()")


class Layer(Module):
    """A tuned layer.

    The weights are buffers that share memory with the tensors it was made from. PyTorch does not count every
    change to a tensor, and a CUDA graph runs no Python, so each call reads them anew on the GPU.
    """

    def __init__(self, weights: Sequence[torch.Tensor], device: torch.device | str | int | None) -> None:
        super().__init__()
        self._weight_names: tuple[str, ...] = ()
        self._bind(self.op.create(weights, device))
        for spec, tensor in zip(self.op.weights, weights):
            name = spec.name + "_" if hasattr(self, spec.name) else spec.name
            self.register_buffer(name, tensor.detach())
            self._weight_names += (name,)

    def current_weights(self) -> list[torch.Tensor]:
        weights = [getattr(self, name) for name in self._weight_names]
        return [tensor.detach() if tensor.requires_grad else tensor for tensor in weights]

    def frozen(self) -> Layer:
        """A faster layer that has packed today's weights once. It has no tensors that could change."""
        if self._is_frozen:
            return self
        made = type(self).__new__(type(self))
        Layer.__init__(made, self.current_weights(), Handle.numbered(self.handle).device)
        for name in made._weight_names:
            delattr(made, name)
        made._weight_names, made._is_frozen = (), True
        return made

    def match(self, n: Any = 1, *more: Any, alignment: int = _FULL_ALIGNMENT) -> str:
        """How well the kernel of a call suits it: "exact", "near", "default" or "none".

        Give it the arguments of `forward`. Or give a size or a tuple of two, and the alignment in bytes that
        all inputs have; the default is that of a new tensor.
        """
        handle = Handle.numbered(self.handle)
        if more or isinstance(n, torch.Tensor):
            return self.op.match_call(handle, (n, *more))
        return self.op.match(handle, n if isinstance(n, tuple) else (n,), alignment)


class Network(Module):
    """A tuned network. It reads its weights from a safetensors file, by default the one that was exported.

    It packs them once, so its `state_dict` is empty. A copy, a pickle or a move reads the file again.
    """

    exported_weights: ClassVar[str | None]

    def __init__(
        self, weights: str | os.PathLike[str] | None = None, device: torch.device | str | int | None = None
    ) -> None:
        super().__init__()
        self._file = None if weights is None else Path(weights).absolute()
        self._bind(self._create("cuda" if device is None else device))

    def _create(self, device: torch.device | str | int) -> Handle:
        exported = None if self.exported_weights is None else Path(__file__).parent / self.exported_weights
        return self.op.create_from_file(self._file or exported, device)


@dataclass(frozen=True)
class Stage:
    """A layer or a network in a pipeline, and the places of the two buffers that stream."""

    layer: type[Module]
    input: int
    output: int

    def buffer(self, place: int) -> Buffer:
        spec = self.layer.op.inputs[place]
        assert isinstance(spec, Buffer)
        return spec


class Pipeline:
    """Streams a tensor in host memory through a chain of tuned layers or networks, and back."""

    library: ClassVar[BuiltLibrary]
    name: ClassVar[str]
    shuffles: ClassVar[bool]
    stages: ClassVar[tuple[Stage, ...]]

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._arguments = arguments  # They must outlive the handle.
        self._layers: list[tuple[Module, Handle]] = []
        given, values = iter(arguments), []
        for stage in self.stages:
            layer = next(given)
            if not isinstance(layer, stage.layer):
                raise TypeError(f"expected a {stage.layer.__name__}, but got a {type(layer).__name__}")
            handle = Handle.numbered(layer.handle)
            self._layers.append((layer, handle))
            device = handle.device
            values.append(handle.pointer)
            for place in range(len(stage.layer.op.inputs)):
                if place not in (stage.input, stage.output):
                    values.append(ctypes.c_void_p(stage.buffer(place).address(next(given), (1,), device)))
        pointer = ctypes.c_void_p()
        self.library.check(
            self.library.call(f"{self.name}_create", ctypes.byref(pointer), *values), self.name
        )
        self._handle = Handle(pointer, device, functools.partial(self.library.destroy, self.name))

    def __call__(
        self, x: torch.Tensor, order: torch.Tensor | None = None, *, out: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Item i of the result comes from item `order[i]` of `x`. A new result is pinned if `x` is."""
        Module.refuse_gradients(x)
        first, last, host = self.stages[0], self.stages[-1], torch.device("cpu")
        x_spec, y_spec = first.buffer(first.input), last.buffer(last.output)
        n = x.numel() // math.prod(x_spec.shape(1))
        addresses: list[int | None] = [x_spec.address(x, (n,), host)]
        if out is None:
            out = torch.empty_strided(*y_spec.layout((n,)), dtype=y_spec.dtype, pin_memory=x.is_pinned())
        addresses.append(y_spec.address(out, (n,), host))
        if self.shuffles:
            order_spec = Buffer("order", torch.int64, "in", lambda n: (n,), (0,))
            addresses.append(None if order is None else order_spec.address(order, (n,), host))
        elif order is not None:
            raise ValueError(f"{self.name} takes no order; tune it with `shuffle = true`")
        for layer, handle in self._layers:
            if weights := layer.current_weights():
                layer.op.set_weights(handle, weights)
        # The pipeline has streams of its own, and what it reads may still be on its way.
        torch.cuda.current_stream(self._handle.device).synchronize()
        pointers = [ctypes.c_void_p(address) for address in addresses]
        status = self.library.call(f"{self.name}_run", self._handle.pointer, ctypes.c_int64(n), *pointers)
        self.library.check(status, self.name)
        torch.autograd.graph.increment_version(out)
        return out
