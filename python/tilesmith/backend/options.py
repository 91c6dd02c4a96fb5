from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .. import _native
from .listing import Listing

_folders: dict[Path, set[tuple[str, int]]] = {}
"""For each `out`, the parts that this process has tuned there, with their batches."""

_READS_ALL = {"always": (True, True), "calls": (True, False), "slices": (False, False)}
"""For each `weight_check`, whether an ordinary call reads all of the weights, and whether a replay does."""


class Options:
    """Those of `torch.compile`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.search = {key: value for key, value in given.items() if key not in ("out", "weight_check")}
        _native.call("check_search", {"search": self.search})
        self._out = Path(given["out"]).absolute() if given.get("out") else None
        weight_check = given.get("weight_check", "calls")
        if weight_check not in list(_READS_ALL):
            raise _native.InputError(
                f"options: weight_check: expected one of {', '.join(_READS_ALL)}, not {weight_check!r}"
            )
        self.reads_all = _READS_ALL[weight_check]
        self.is_fresh = bool(self.search.get("fresh"))

    def folder_for(self, part: str, batch: int) -> Path | None:
        """Where a part's run is kept. None if it is not, or has been already."""
        if self._out is None or (part, batch) in (parts := _folders.setdefault(self._out, set())):
            return None
        parts.add((part, batch))
        return self._out / f"part{len(parts)}"


def rounds_convolutions() -> bool:
    """Dynamo compiles again when the setting for products changes, but not when this one does."""
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")


def _is_f32(listing: Listing) -> bool:
    return not any(tensor["type"] in ("f16", "bf16") for tensor in listing.structure()["tensors"])


def may_round_convolutions(listing: Listing) -> bool:
    return _is_f32(listing) and any(node["op"].startswith("Conv") for node in listing.structure()["nodes"])


def precision_of(listing: Listing) -> dict[str, Any]:
    """For the import: TF32 wherever PyTorch would use it. Empty if that is nowhere."""
    rounds_products = torch.backends.cuda.matmul.fp32_precision == "tf32"
    # A dtype for the whole network would also change its 16-bit layers.
    uses_tf32 = (
        rounds_convolutions() if may_round_convolutions(listing) else rounds_products and _is_f32(listing)
    )
    return {"dtype": "tf32", "keeps_linears_exact": not rounds_products} if uses_tf32 else {}
