from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .. import _native
from .listing import Listing

_folders: dict[Path, set[tuple[str, int]]] = {}
"""For each `out`, the parts that this process has tuned there, with their batches."""


class Options:
    """Those of `torch.compile`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.search = {key: value for key, value in given.items() if key != "out"}
        _native.call("check_search", {"search": self.search})
        self._out = Path(given["out"]).absolute() if given.get("out") else None

    def folder_for(self, part: str, batch: int) -> Path | None:
        """Where a part's run is kept. None if it is not, or has been already."""
        if self._out is None or (part, batch) in (parts := _folders.setdefault(self._out, set())):
            return None
        parts.add((part, batch))
        return self._out / f"part{len(parts)}"


def rounds_convolutions() -> bool:
    """Dynamo compiles again when the setting for products changes, but not when this one does."""
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")


def precision_of(listing: Listing) -> dict[str, Any]:
    """For the import: TF32 wherever PyTorch would use it. Empty if that is nowhere."""
    structure, rounds_products = listing.structure(), torch.backends.cuda.matmul.fp32_precision == "tf32"
    convolves = any(node["op"].startswith("Conv") for node in structure["nodes"])
    # A dtype for the whole network would also change its 16-bit layers.
    is_f32 = not any(tensor["type"] in ("f16", "bf16") for tensor in structure["tensors"])
    uses_tf32 = is_f32 and (rounds_convolutions() if convolves else rounds_products)
    return {"dtype": "tf32", "keeps_linears_exact": not rounds_products} if uses_tf32 else {}
