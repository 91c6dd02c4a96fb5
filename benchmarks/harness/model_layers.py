"""Lists the convolutions, linear layers and MLPs that a real model runs. It needs no weights or GPU."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch.overrides import TorchFunctionMode

Keys = dict[str, Any]

TOKENS = 128
_TRANSFORMERS = (
    "albert bart bert bloom clip_text_model clip_vision_model deberta_v2 dinov2 distilbert electra falcon "
    "gemma gpt2 gpt_neox gptj llama mistral mobilebert olmo opt phi phi3 qwen2 roberta segformer stablelm "
    "starcoder2 swin"
).split()
_ACTIVATIONS = {"relu", "relu6", "gelu", "silu", "hardswish", "hardsigmoid", "sigmoid", "tanh", "mish"}


def model_names() -> dict[str, list[str]]:
    """By library."""
    return {
        "timm": sorted(timm.list_models(exclude_filters="test_*")),
        "torchvision": sorted(torchvision.models.list_models(torchvision.models)),
        "transformers": _TRANSFORMERS,
    }


def layers_of(library: str, name: str) -> list[Keys]:
    """The keys of each distinct layer for one image or text, without a type and without a conv2d's layout."""
    with torch.device("meta"), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        model, example = _build(library, name)
        with _Recorder() as recorder:
            model.eval()(example)
    return [layer for place, layer in enumerate(recorder.layers) if layer not in recorder.layers[:place]]


def _build(library: str, name: str) -> tuple[Any, torch.Tensor]:
    if library == "timm":
        model = timm.create_model(name)
        return model, torch.empty(1, *model.pretrained_cfg["input_size"])
    if library == "torchvision":
        side = next(iter(torchvision.models.get_model_weights(name))).transforms().crop_size[0]
        return torchvision.models.get_model(name), torch.empty(1, 3, side, side)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name))
    if model.main_input_name == "pixel_values":
        return model, torch.empty(1, 3, *[getattr(model.config, "image_size", 512)] * 2)
    return model, torch.zeros(1, TOKENS, dtype=torch.long)


def _sides(value: int | Sequence[int]) -> int | list[int]:
    sides = [value] if isinstance(value, int) else list(value)
    return sides[0] if len(set(sides)) == 1 else sides


class _Recorder(TorchFunctionMode):
    """Follows each layer's output, and fuses into the layer what `import` would."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Keys] = []
        self._outputs: dict[int, tuple[torch.Tensor, Keys]] = {}  # By id, which the tensor keeps taken.

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Keys | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "").removesuffix("_")
        handler = self._activate if name in _ACTIVATIONS else getattr(self, f"_on_{name}", None)
        if handler and args:
            before = self._outputs.get(id(args[0]), (None, None))[1]
            more = {"name": name} if name in _ACTIVATIONS else {}
            if layer := handler(before, *args, **(kwargs or {}), **more):
                self._outputs[id(result)] = result, layer
        return result

    def _add(self, **keys: Any) -> Keys:
        self.layers.append(keys)
        return keys

    def _on_conv2d(
        self,
        _: Keys | None,
        x: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Keys:
        return self._add(
            plugin="conv2d",
            **dict(zip(("batch", "channels", "height", "width"), x.shape)),
            filters=weight.shape[0],
            filter_size=_sides(weight.shape[2:]),
            stride=_sides(stride),
            padding=padding if isinstance(padding, str) else _sides(padding),
            dilation=_sides(dilation),
            groups=groups,
            bias=bias is not None,
        )

    def _on_linear(self, before: Keys | None, x: Any, weight: Any, bias: Any = None) -> Keys:
        (n, k), has_bias = weight.shape, bias is not None
        m = x.numel() // k
        if before and before.get("layout") == "nt" and "activation" in before and before["bias"] == has_bias:
            self._add(
                plugin="mlp",
                batch=m,
                widths=[before["k"], k, n],
                bias=has_bias,
                activation=before["activation"],
            )
        return self._add(plugin="gemm", layout="nt", m=m, n=n, k=k, bias=has_bias, weights=True)

    def _on_addmm(self, _: Keys | None, bias: Any, x: Any, weight: Any, **_more: Any) -> Keys:
        k, n = weight.shape
        return self._add(plugin="gemm", layout="nn", m=x.shape[0], n=n, k=k, bias=True, weights=True)

    def _on_batch_norm(self, before: Keys | None, *_: Any, **_more: Any) -> Keys | None:
        if before is None or before["plugin"] != "conv2d" or {"activation", "pool"} & before.keys():
            return None
        before["bias"] = True
        return before

    def _on_dropout(self, before: Keys | None, *_: Any, **_more: Any) -> Keys | None:
        return before

    def _on_hardtanh(
        self, before: Keys | None, x: Any, min_val: float = -1, max_val: float = 1, *_: Any, **_more: Any
    ) -> Keys | None:
        return self._activate(before, name="relu6") if (min_val, max_val) == (0, 6) else None

    def _on_max_pool2d(
        self,
        before: Keys | None,
        x: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        **_: Any,
    ) -> None:
        if before and before["plugin"] == "conv2d" and _sides(dilation) == 1 and not ceil_mode:
            sides = {"size": kernel_size, "stride": stride or kernel_size, "padding": padding}
            before.setdefault("pool", {key: _sides(value) for key, value in sides.items()})

    def _activate(
        self, before: Keys | None, *_: Any, name: str, approximate: str = "none", **_more: Any
    ) -> Keys | None:
        if before is None or "activation" in before:
            return None
        before["activation"] = "gelu_tanh" if approximate == "tanh" else name
        return before
