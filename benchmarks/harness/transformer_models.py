"""Published transformers at their real sizes, built from their configs with seeded weights."""

from typing import Any

import torch
from torch import nn

# The class in the transformers package, and what differs from its config's defaults.
TRANSFORMERS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert-base": ("BertModel", {}),
    "minilm": ("BertModel", dict(hidden_size=384, intermediate_size=1536, num_hidden_layers=6)),
    "smollm2": (
        "LlamaForCausalLM",
        dict(hidden_size=576, intermediate_size=1536, num_hidden_layers=30, vocab_size=49152)
        | dict(num_attention_heads=9, num_key_value_heads=3, rms_norm_eps=1e-5, rope_theta=1e5),
    ),
    "whisper-base": (
        "WhisperModel",
        dict(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
        | dict(decoder_layers=0, decoder_attention_heads=8),
    ),
    "gpt2": ("GPT2Model", {}),
    "t5-small": ("T5EncoderModel", {}),
}


def make_transformer(name: str) -> Any:
    """In f32, on the CPU. Fresh norms and biases are all 1 or 0, which would hide errors."""
    import transformers

    kind, changes = TRANSFORMERS[name]
    model_class = getattr(transformers, kind)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(use_cache=False, **changes)).requires_grad_(False)
    for path, parameter in model.named_parameters():
        if parameter.dim() == 1:
            parameter.uniform_(*((-0.1, 0.1) if path.endswith("bias") else (0.5, 1.5)))
    return model.eval()


class Body(nn.Module):
    """From tokens, or from the frames of a spectrogram, to the last hidden states."""

    def __init__(self, name: str) -> None:
        super().__init__()
        whole = make_transformer(name)
        self.model = whole.encoder if whole.config.is_encoder_decoder else whole.base_model

    def forward(self, x: torch.Tensor) -> Any:
        # Without a mask, a decoder looks for packed sequences in a way that PyTorch cannot export.
        if torch.jit.is_tracing() and self.model.config.model_type in ("gpt2", "llama"):
            return self.model(x, attention_mask=torch.ones_like(x))[0]
        return self.model(x)[0]

    def make_input(self, batch: int, length: int) -> torch.Tensor:
        config, generator = self.model.config, torch.Generator().manual_seed(batch)
        if hasattr(config, "num_mel_bins"):
            return torch.randn(batch, config.num_mel_bins, length, generator=generator)
        return torch.randint(config.vocab_size, (batch, length), generator=generator)


def joined(*layers: Any) -> nn.Linear:
    """One product that gives the outputs of these linear layers side by side."""
    whole = nn.Linear(1, 1, bias=False)
    whole.weight = nn.Parameter(torch.cat([layer.weight for layer in layers]), requires_grad=False)
    if layers[0].bias is not None:
        whole.bias = nn.Parameter(torch.cat([layer.bias for layer in layers]), requires_grad=False)
    return whole


class FusedBert(nn.Module):
    """With one product for the queries, keys and values, and PyTorch's fused attention."""

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert
        attentions = [layer.attention.self for layer in bert.encoder.layer]
        self.qkv = nn.ModuleList(joined(each.query, each.key, each.value) for each in attentions)

    def forward(self, tokens: torch.Tensor) -> Any:
        x, heads = self.bert.embeddings(tokens), self.bert.config.num_attention_heads
        for qkv, layer in zip(self.qkv, self.bert.encoder.layer):
            q, k, v = qkv(x).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            mixed = nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
            x = layer.attention.output(mixed, x)
            x = layer.output(layer.intermediate(x), x)
        return x


def cast_weights(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Unlike `to`, it leaves buffers such as a rotary embedding's frequencies in f32."""
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    return model
