#!/usr/bin/env python3
"""Writes timm's ResNet-18 as ONNX, and races its tuned export against cuDNN. README.md gives the steps."""

import argparse
import copy
import importlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from race import race, set_up_torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

MODEL = "resnet18.a1_in1k"


def load(checkpoint: str) -> nn.Module:
    return timm.create_model(MODEL, pretrained=not checkpoint, checkpoint_path=checkpoint).eval()


def write_onnx(model: nn.Module, path: Path) -> None:
    batch = {0: torch.export.Dim("batch")}
    torch.onnx.export(model, (torch.zeros(2, 3, 224, 224),), path, dynamic_shapes=(batch,))


def convolutions(model: nn.Module) -> Iterator[tuple[nn.Module, str, str]]:
    """The parent, and the names of the layer and its batch norm."""
    yield model, "conv1", "bn1"
    for block in [*model.layer1, *model.layer2, *model.layer3, *model.layer4]:
        yield block, "conv1", "bn1"
        yield block, "conv2", "bn2"
        if block.downsample is not None:
            yield block.downsample, "0", "1"


def folded(model: nn.Module) -> nn.Module:
    """A copy for cuDNN: no batch norms, float16 and channels last."""
    model = copy.deepcopy(model)
    for parent, conv, norm in convolutions(model):
        setattr(parent, conv, fuse_conv_bn_eval(getattr(parent, conv), getattr(parent, norm)))
        setattr(parent, norm, nn.Identity())
    return model.to(torch.float16, memory_format=torch.channels_last)


compiled_pool = torch.compile(
    partial(nn.functional.max_pool2d, kernel_size=3, stride=2, padding=1), dynamic=False
)


def fused_by_cudnn(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """A folded model, with each bias, residual sum and activation inside cuDNN's convolution."""

    def rest(conv: nn.Module) -> tuple[Any, ...]:
        return conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups

    x = compiled_pool(torch.cudnn_convolution_relu(x, model.conv1.weight, *rest(model.conv1)))
    for block in [*model.layer1, *model.layer2, *model.layer3, *model.layer4]:
        shortcut = x if block.downsample is None else block.downsample(x)
        x = torch.cudnn_convolution_relu(x, block.conv1.weight, *rest(block.conv1))
        x = torch.cudnn_convolution_add_relu(x, block.conv2.weight, shortcut, 1, *rest(block.conv2))
    return model.forward_head(x)


def compare(model: nn.Module, library: str, batches: list[int]) -> None:
    set_up_torch()
    plain = folded(model.cuda())
    ours = importlib.import_module(library).Model()  # The whole network, with the exported weights.
    for batch in batches:
        # Smooth noise excites more of the network than white noise does.
        images = nn.functional.interpolate(
            torch.randn(batch, 3, 28, 28, device="cuda"), size=224, mode="bicubic"
        )
        x = images.to(torch.float16, memory_format=torch.channels_last)
        images = x.float().contiguous()  # The export takes what the ONNX model takes.
        race(
            f"Batch {batch}",
            {
                "cuDNN": partial(plain, x),
                "cuDNN, fused": partial(fused_by_cudnn, plain, x),
                "cuDNN, compiled": partial(torch.compile(plain, dynamic=False), x),
            },
            {
                "tuned": partial(ours, images),
                "tuned, compiled": partial(torch.compile(ours, dynamic=False), images),
            },
            expected=model(images),
            tolerance=1e-2,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--checkpoint", default="", help=f"a file with the weights of timm/{MODEL}, instead of a download"
    )
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("onnx", help="write the model as ONNX").add_argument("out", type=Path)
    step = steps.add_parser("compare", help="race an export of it")
    step.add_argument("--library", default="resnet18", help="the export's name")
    step.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    arguments = parser.parse_args()
    model = load(arguments.checkpoint)
    if arguments.step == "onnx":
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        write_onnx(model, arguments.out)
    else:
        compare(model, arguments.library, arguments.batch)


if __name__ == "__main__":
    main()
