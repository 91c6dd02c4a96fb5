"""Takes an ONNX file to the PyTorch module of its C export."""

import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from .cost import measure


def tune_and_load(program: Path, folder: Path, flags: list[str]) -> tuple[Any, float]:
    """The module of the folder's model.onnx, and the seconds of tuning from empty caches."""
    package = "net_" + re.sub(r"\W", "_", folder.name)
    own_caches = ["--cache-dir", "cache", "--winners-dir", "winners"]
    tuning = measure([program, "tune", "model.onnx", "--out", "run", "--json", *own_caches, *flags], folder)
    (folder / "tune.json").write_text(tuning.output)
    (folder / "tune.log").write_text(tuning.errors)
    measure([program, "export", "run", "--out", package], folder)
    measure(["cmake", "-S", package, "-B", "build"], folder)
    measure(["cmake", "--build", "build", "--parallel", str(os.cpu_count())], folder)
    sys.path.insert(0, str(folder / "build/python"))
    (network,) = importlib.import_module(package).by_name.values()
    return network(), tuning.seconds
