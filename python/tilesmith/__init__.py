"""Finds the fastest correct CUDA kernels for a model, a layer or a kernel of your own.

In PyTorch, `torch.compile(model, backend="tilesmith")` needs no import. docs/python.md is the manual.
"""

from . import _native
from ._jobs import CheckResult, check, load, tune
from ._native import Error, InputError
from ._progress import Progress
from ._run import Run

__version__: str = _native.call("version", {})
__all__ = ["CheckResult", "Error", "InputError", "Progress", "Run", "check", "load", "tune"]
