"""Calls the C++ library. python/native/ is the other side."""

import ctypes
import json
import os
import queue
import threading
import weakref
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

PREFIX = Path(__file__).parent / "native"

_library = ctypes.CDLL(str(PREFIX / "lib/libtilesmith.so"))
_Listener = ctypes.CFUNCTYPE(None, c_char_p)


class Error(RuntimeError):
    """The job failed, for example for want of a GPU."""


class InputError(Error, ValueError):
    """The config, an option or an argument is at fault. The message names the cause and the way out."""


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"tilesmith_python_{name}", _library))


_new_call = _function("new_call", c_void_p)
_call = _function("call", c_char_p, c_void_p, c_char_p, c_char_p, _Listener)
_stop = _function("stop", None, c_void_p)
_release = _function("release", None, c_void_p)

create = _function("create", c_int, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p)
workspace_size = _function("workspace_size", c_size_t, c_void_p, c_int64, c_int64)
workspace_size_aligned = _function("workspace_size_aligned", c_size_t, c_void_p, c_int64, c_int64)
match = _function("match", c_int, c_void_p, c_int64, c_int64, c_size_t)
run = _function("run", c_int, c_void_p, c_void_p, c_int64, c_int64, c_void_p, c_void_p, c_void_p)
destroy = _function("destroy", None, c_void_p)
describe = _function("describe", c_char_p, c_int)
engine_workspace = _function("engine_workspace", c_size_t, c_void_p, c_int64)
engine_run = _function("engine_run", c_int, c_void_p, c_char_p, c_void_p)
# It reads Python's objects, so it keeps the interpreter's lock.
fingerprint = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.py_object, c_char_p)(
    ("tilesmith_python_fingerprint", _library)
)


class Reference:
    """Owns an object of the library."""

    def __init__(self, address: int) -> None:
        self.address = address
        self._finalizer = weakref.finalize(self, _release, address)
        self._finalizer.atexit = False  # type: ignore[misc]

    def release(self) -> None:
        self._finalizer()


def _plain(value: Any) -> Any:
    if isinstance(value, Reference):
        return value.address
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # Numbers of NumPy's or PyTorch's.
        return value.tolist()
    raise InputError(f"a config or an option cannot hold a {type(value).__name__}")


def _encode(fields: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(fields, default=_plain, allow_nan=False).encode()
    except ValueError as error:
        raise InputError(str(error)) from None


def _result(reply: bytes) -> Any:
    fields = json.loads(reply)
    if "error" in fields:
        raise (InputError if fields["is_input"] else Error)(fields["error"])
    return fields["result"]


def call(name: str, fields: Mapping[str, Any]) -> Any:
    """On this thread, and so in its CUDA context."""
    owner = Reference(_new_call())
    return _result(_call(owner.address, name.encode(), _encode(fields), _Listener(0)))


def job(
    name: str, fields: Mapping[str, Any], listener: Callable[[dict[str, Any]], None] = lambda _: None
) -> Any:
    """On another thread, so that this one hears Ctrl-C. An exception here first stops the job cleanly."""
    owner, request = Reference(_new_call()), _encode(fields)
    news: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    replies: list[bytes] = []

    def work() -> None:
        replies.append(_call(owner.address, name.encode(), request, _Listener(news.put)))
        news.put(None)

    thread = threading.Thread(target=work, name="tilesmith")
    thread.start()
    try:
        for text in iter(news.get, None):
            listener(json.loads(text))
    finally:
        _stop(owner.address)
        thread.join()
    return _result(replies[0])
