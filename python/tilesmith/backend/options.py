from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .. import _native
from .listing import Listing

_folders: dict[Path, set[tuple[str, int]]] = {}
"""For each `out`, the parts that this process has tuned there, with their batches."""


class Options:
    """Those of `torch.compile`, and PyTorch's settings at the time."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.search = {key: value for key, value in given.items() if key != "out"}
        _native.call("check_search", {"search": self.search})
        self._out = Path(given["out"]).absolute() if given.get("out") else None
        self._rounds_convolutions = torch.backends.cudnn.conv.fp32_precision == "tf32"
        self._rounds_products = torch.backends.cuda.matmul.fp32_precision == "tf32"

    def folder_for(self, part: str, batch: int) -> Path | None:
        """Where a part's run is kept. None if it is not, or has been already."""
        if self._out is None or (part, batch) in (parts := _folders.setdefault(self._out, set())):
            return None
        parts.add((part, batch))
        return self._out / f"part{len(parts)}"

    def uses_tf32(self, listing: Listing) -> bool:
        structure = listing.structure()
        ops = {node["op"] for node in structure["nodes"]}
        # A dtype for the whole network would also change its 16-bit layers.
        is_f32 = not any(tensor["type"] in ("f16", "bf16") for tensor in structure["tensors"])
        return is_f32 and (
            self._rounds_convolutions if ops & {"Conv", "ConvTranspose"} else self._rounds_products
        )

    def precision(self, listing: Listing) -> dict[str, Any]:
        """For the import: TF32 wherever PyTorch would use it."""
        return (
            {"dtype": "tf32", "keeps_linears_exact": not self._rounds_products}
            if self.uses_tf32(listing)
            else {}
        )
