"""The models of the network benchmark, with seeded weights that keep every layer's values near 1."""

import copy
import warnings
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import nn

from .transformer_models import TRANSFORMERS, Body


class UNet(nn.Module):
    """The usual four levels, with batch norm and transposed convolutions."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(self._twice, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.join = nn.ModuleList(self._twice(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def _twice(channels: int, filters: int) -> nn.Module:
        layers: list[nn.Module] = []
        for inputs in (channels, filters):
            layers += [nn.Conv2d(inputs, filters, 3, padding=1), nn.BatchNorm2d(filters), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](x)]
        for level in list(self.down)[1:]:
            skips.append(level(nn.functional.max_pool2d(skips[-1], 2)))
        y = skips.pop()
        for up, join in zip(self.up, self.join):
            y = join(torch.cat([skips.pop(), up(y)], 1))
        logits: torch.Tensor = self.head(y)
        return logits


class Detector(nn.Module):
    """SSDlite up to its boxes and scores. What follows them depends on the data."""

    def __init__(self) -> None:
        super().__init__()
        whole = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
        self.backbone, self.head = whole.backbone, whole.head

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.head(list(self.backbone(x).values()))
        return found["bbox_regression"], found["cls_logits"].softmax(-1)


def make_model(name: str, side: int, pretrained: bool = False) -> nn.Module:
    """In f32, on the CPU. A name is torchvision/NAME, or one of these two, TRANSFORMERS' or timm's."""
    if name in TRANSFORMERS:
        return Body(name).eval()
    torch.manual_seed(0)
    own = {"unet": UNet, "ssdlite": Detector}
    model: nn.Module
    if name.startswith("torchvision/"):
        model = torchvision.models.get_model(name.partition("/")[2])
    else:
        model = own[name]() if name in own else timm.create_model(name, pretrained=pretrained)
    model.requires_grad_(False)
    if not pretrained:
        _settle(model, side)
    return model.eval()


def make_text_model(name: str) -> nn.Module:
    """transformers/KIND at its default size, from token numbers to the last hidden states."""
    import transformers

    class Text(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            config = transformers.AutoConfig.for_model(name.partition("/")[2], use_cache=False)
            self.model = transformers.AutoModel.from_config(config)

        def forward(self, tokens: torch.Tensor) -> Any:
            return self.model(tokens)[0]

    torch.manual_seed(0)
    return Text().requires_grad_(False).eval()


def _settle(model: nn.Module, side: int) -> None:
    """Fresh models scale whole branches by 0 or 1e-6, which would hide errors and save power."""
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1:
            parameter.uniform_(*((-0.2, 0.2) if name.endswith("bias") else (0.2, 0.8)))
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    model(make_input(8, side))


def make_input(batch: int, side: int) -> torch.Tensor:
    return torch.randn(batch, 3, side, side, generator=torch.Generator().manual_seed(batch))


def input_for(model: nn.Module, batch: int, side: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """On the CPU. For a model of sequences, `side` is their length."""
    x = model.make_input(batch, side) if isinstance(model, Body) else make_input(batch, side)
    return cast_input(x, dtype)


def cast_input(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Tokens stay integers."""
    return x.to(dtype) if x.is_floating_point() else x


def write_onnx(model: nn.Module, side: int, dtype: torch.dtype, file: Path) -> None:
    """The model's input and outputs get `dtype`, as the peers' do. The weights stay in f32."""

    class Typed(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = copy.deepcopy(model)

        def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(y.to(dtype) for y in as_tuple(self.model(cast_input(x, torch.float32))))

    with warnings.catch_warnings(action="ignore"):
        x, axes = input_for(model, 2, side, dtype), {"x": {0: "batch"}}
        torch.onnx.export(Typed().eval(), (x,), file, input_names=["x"], dynamic_axes=axes, dynamo=False)


def as_tuple(outputs: torch.Tensor | tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def error_of(outputs: Any, expected: Any) -> float:
    """The largest relative error of an output, by its norm. It is NaN if any value is."""
    pairs = zip(as_tuple(outputs), as_tuple(expected), strict=True)
    errors = [
        (got.double().view_as(want) - want).norm() / want.norm().clamp_min(1e-30) for got, want in pairs
    ]
    return float(torch.stack(errors).max())
