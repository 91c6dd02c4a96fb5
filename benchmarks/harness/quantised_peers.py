"""Random quantised weights in GPTQ's v2 layout, and the libraries that can multiply by them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

Product = Callable[[torch.Tensor], torch.Tensor]


def _packed(codes: torch.Tensor, bits: int) -> torch.Tensor:
    """Each row as words of int32, from the low end on."""
    if bits == 4:
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    return codes.contiguous().view(torch.int32)


@dataclass(frozen=True)
class Weights:
    """`codes` are [n, k], and `scales` and `zeros` are [groups, n]."""

    bits: int
    group_size: int
    codes: torch.Tensor
    scales: torch.Tensor
    zeros: torch.Tensor

    @classmethod
    def random(cls, layer: dict[str, Any], device: str) -> "Weights":
        n, k, size = layer["n"], layer["k"], layer["group_size"]
        bits = {"int4": 4, "int8": 8}[layer["weight_dtype"]]
        dtype = {"f16": torch.float16, "bf16": torch.bfloat16}[layer["dtype"]]
        with torch.device(device):
            codes = torch.randint(2**bits, (n, k), dtype=torch.uint8)
            zeros = torch.randint(2**bits, (k // size, n), dtype=torch.uint8)
            scales = (torch.rand(k // size, n) + 0.5) * 4 / 2**bits / k**0.5
        return cls(bits, size, codes, scales.to(dtype), zeros)

    def dense(self) -> torch.Tensor:
        """[k, n], in f32."""
        zeros, scales = (x.float().repeat_interleave(self.group_size, 0) for x in (self.zeros, self.scales))
        return (self.codes.T - zeros) * scales

    def checkpoint(self) -> dict[str, torch.Tensor]:
        return {
            "qweight": _packed(self.codes, self.bits).T.contiguous(),
            "scales": self.scales,
            "qzeros": _packed(self.zeros, self.bits),
        }


def humming(weights: Weights, rows: int) -> Product:
    """vLLM's humming-kernels, with the kernel that it chooses for so many rows. It then compiles no other."""
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    n, k = weights.codes.shape
    config = {"quant_method": "gptq", "checkpoint_format": "gptq_v2", "sym": False}
    config |= {"bits": weights.bits, "group_size": weights.group_size}
    with weights.codes.device:
        layer = HummingLayer(shape_n=n, shape_k=k, weight_config=config, torch_dtype=weights.scales.dtype)
    layer.load_from_tensors(weights.checkpoint())
    layer.transform()
    return partial(layer, tuning_config=get_heuristics_config(layer.humming_config, rows))


def pytorch(weights: Weights) -> Product:
    """`_weight_int4pack_mm`, whose weights are (code - 8) * scale + offset."""
    codes = torch._convert_weight_to_int4pack(weights.codes[:, ::2] << 4 | weights.codes[:, 1::2], 8)
    offsets = (8 - weights.zeros.float()) * weights.scales
    scales_and_offsets = torch.stack([weights.scales, offsets.to(weights.scales.dtype)], 2)
    return lambda a: torch._weight_int4pack_mm(a, codes, weights.group_size, scales_and_offsets)


def peers_of(weights: Weights, rows: int) -> dict[str, Callable[[Weights], Product]]:
    """Each makes a product with a copy of the weights of its own."""
    peers: dict[str, Callable[[Weights], Product]] = {"humming": partial(humming, rows=rows)}
    if weights.bits == 4 and weights.scales.dtype == torch.bfloat16:
        peers["PyTorch"] = pytorch
    return peers
