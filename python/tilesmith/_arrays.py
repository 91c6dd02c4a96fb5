"""A config that is a dict may hold arrays where a file would name a .npy file."""

import hashlib
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def with_files(value: Any, folder: Path, takes_files: bool = False) -> Any:
    """`value`, with each array that stands for a file saved to `folder` and replaced by its path."""
    if isinstance(value, Mapping):
        return {
            key: with_files(each, folder, takes_files or key in ("file", "expected", "files"))
            for key, each in value.items()
            if each is not None
        }
    if isinstance(value, list | tuple):
        return [with_files(each, folder, takes_files) for each in value]
    return _save(value, folder) if takes_files and hasattr(value, "ndim") else value


def _save(array: Any, folder: Path) -> Path:
    import numpy  # Whoever has an array has NumPy.

    if hasattr(array, "detach"):
        is_narrow = array.is_floating_point() and array.element_size() < 4  # NumPy lacks most such types.
        array = (array.float() if is_narrow else array).numpy(force=True)
    file = io.BytesIO()
    numpy.save(file, array, allow_pickle=False)
    # Named by its contents, so it replaces nothing, and a run that resumes finds its trials.
    path = folder.absolute() / f"{hashlib.sha256(file.getbuffer()).hexdigest()[:32]}.npy"
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{os.getpid()}")
    unfinished.write_bytes(file.getbuffer())
    return unfinished.replace(path)
