"""A Llama's step of decoding: as an ONNX file, and in two ways for PyTorch.

Every step takes `(tokens, past_length, *caches)`, as an export does, and gives the logits.
"""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import DynamicCache

from .transformer_models import joined


class GivenCache(DynamicCache):  # type: ignore[misc]
    """Keys and values that the caller owns. With `places` they are changed in place, and else they grow."""

    def __init__(self, tensors: tuple[torch.Tensor, ...], places: torch.Tensor | None = None) -> None:
        super().__init__()
        self.tensors, self.places = list(tensors), places

    def update(self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any) -> Any:
        for i, new in enumerate((keys, values), 2 * layer):
            if self.places is None:
                self.tensors[i] = torch.cat([self.tensors[i], new], 2)
            else:
                self.tensors[i].index_copy_(2, self.places, new)
        return self.tensors[2 * layer], self.tensors[2 * layer + 1]


def causal_mask(places: torch.Tensor, keys: int) -> torch.Tensor:
    return (torch.arange(keys, device=places.device) <= places[:, None])[None, None]


def cache_shapes(model: Any, batch: int, tokens: int) -> list[tuple[int, ...]]:
    config = model.config
    shape = (batch, config.num_key_value_heads, tokens, config.head_dim)
    return [shape for _ in range(2 * config.num_hidden_layers)]


def write_onnx(model: Any, dtype: torch.dtype, file: Path) -> None:
    """With the earlier keys and values as inputs, and all of them as outputs, as exporters write it."""

    class Growing(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
            end = past[0].shape[2] + tokens.shape[1]
            places, cache = torch.arange(past[0].shape[2], end), GivenCache(past)
            logits = self.model(tokens, causal_mask(places, end), places[None], cache).logits
            return logits.to(dtype), *cache.tensors

    past = [torch.zeros(shape) for shape in cache_shapes(model, 2, 5)]
    names = [f"past.{i}" for i in range(len(past))]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Growing().eval(),
            (torch.ones(2, 3, dtype=torch.int64), *past),
            file,
            input_names=["tokens", *names],
            output_names=["logits", *(name.replace("past", "present") for name in names)],
            dynamic_axes={"tokens": {0: "batch", 1: "length"}}
            | dict.fromkeys(names, {0: "batch", 2: "past"}),
            dynamo=False,
        )


class Step(nn.Module):
    """The transformers model on a cache of a fixed size, for one item."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, past_length: torch.Tensor, *caches: torch.Tensor) -> Any:
        places = past_length[0] + torch.arange(tokens.shape[1], device=tokens.device)
        return self.logits(
            tokens, places, causal_mask(places, caches[0].shape[2]), GivenCache(caches, places)
        )

    def logits(self, tokens: torch.Tensor, places: torch.Tensor, mask: torch.Tensor, cache: Any) -> Any:
        return self.model(tokens, mask, places[None], cache).logits


class FusedStep(Step):
    """With one product for the queries, keys and values, one for the gate, and no copies of key heads."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        parts = [(layer.self_attn, layer.mlp) for layer in model.model.layers]
        self.qkv = nn.ModuleList(joined(each.q_proj, each.k_proj, each.v_proj) for each, _ in parts)
        self.gate_up = nn.ModuleList(joined(each.gate_proj, each.up_proj) for _, each in parts)

    def logits(self, tokens: torch.Tensor, places: torch.Tensor, mask: torch.Tensor, cache: Any) -> Any:
        body, config = self.model.model, self.model.config
        heads, key_heads = config.num_attention_heads, config.num_key_value_heads
        x = body.embed_tokens(tokens)
        cos, sin = body.rotary_emb(x, places[None])
        mask = mask.repeat(1, 1, heads // key_heads, 1)  # The query heads of a group count as more queries.
        for i, (layer, qkv, gate_up) in enumerate(zip(body.layers, self.qkv, self.gate_up)):
            all_heads = qkv(layer.input_layernorm(x)).unflatten(-1, (-1, config.head_dim)).transpose(1, 2)
            turning, v = all_heads.split([heads + key_heads, key_heads], 1)
            first, second = turning.chunk(2, -1)
            q, k = (turning * cos + torch.cat([-second, first], -1) * sin).split([heads, key_heads], 1)
            grouped = q.reshape(1, key_heads, -1, config.head_dim)
            mixed = nn.functional.scaled_dot_product_attention(grouped, *cache.update(k, v, i), mask)
            x = x + layer.self_attn.o_proj(mixed.reshape(q.shape).transpose(1, 2).flatten(2))
            gate, up = gate_up(layer.post_attention_layernorm(x)).chunk(2, -1)
            x = x + layer.mlp.down_proj(nn.functional.silu(gate) * up)
        return self.model.lm_head(body.norm(x))
