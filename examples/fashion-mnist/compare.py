#!/usr/bin/env python3
"""Races the tuned CNN against each of PyTorch's modes at equal precision. README.md gives the steps."""

import argparse
import copy
import sys
from functools import partial
from pathlib import Path

import fashion
import torch
from torch import nn
from train import DEBIAN_DATA, make_cnn, read_set, scale_up

sys.path.append(str(Path(__file__).resolve().parents[1] / "pytorch"))
from race import Run, race, set_up_torch  # noqa: E402

LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
# Our network, its weights, and the error that it is allowed.
PRECISIONS = {
    "float16": ("tensor_cnn", "cnn-f16.safetensors", 1e-2),
    "float32": ("tiled_cnn", "cnn-f32.safetensors", 1e-5),
}


class Cnn(nn.Module):
    """The trained network in one layout. It flattens in the order of memory, so that nothing is copied."""

    def __init__(self, trained: nn.Module, dtype: torch.dtype, layout: str) -> None:
        super().__init__()
        layers = copy.deepcopy(trained).to(dtype, memory_format=LAYOUTS[layout])
        self.conv1, self.conv2, self.head = layers[0:3], layers[3:6], layers[7:]
        self.axes = (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
        self.head[0].weight.copy_(self.flatten(self.head[0].weight.unflatten(1, (24, 14, 14)).clone()))

    def flatten(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(self.axes).flatten(1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.flatten(self.conv2(self.conv1(x))))

    def fused_by_cudnn(self, x: torch.Tensor) -> torch.Tensor:
        for conv, _, pool in (self.conv1, self.conv2):
            x = pool(torch.cudnn_convolution_relu(x, conv.weight, conv.bias, (1, 1), (0, 0), (1, 1), 1))
        return self.head(self.flatten(x))


def modes_of(network: Cnn, x: torch.Tensor) -> dict[str, Run]:
    return {
        "eager": partial(network, x),
        "cuDNN fused": partial(network.fused_by_cudnn, x),
        "compiled": partial(torch.compile(network, dynamic=False), x),
        "max-autotune": partial(torch.compile(network, dynamic=False, mode="max-autotune-no-cudagraphs"), x),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="the folder that train.py wrote")
    parser.add_argument(
        "--data", type=Path, default=DEBIAN_DATA, help="a folder of IDX files, gzipped or not"
    )
    parser.add_argument("--dtype", choices=PRECISIONS, nargs="+", default=list(PRECISIONS))
    arguments = parser.parse_args()
    set_up_torch()
    trained = make_cnn()
    parameters = bytearray((arguments.weights / "cnn.bin").read_bytes())
    nn.utils.vector_to_parameters(torch.frombuffer(parameters, dtype=torch.float32), trained.parameters())
    trained.cuda()
    images = scale_up(read_set(arguments.data, "t10k")[0]).cuda()
    exact = copy.deepcopy(trained).double()
    expected = torch.cat([exact(batch.double()) for batch in images.split(1000)])

    for precision in arguments.dtype:
        name, weights, tolerance = PRECISIONS[precision]
        dtype = getattr(torch, precision)
        theirs: dict[str, Run] = {}
        for layout, memory_format in LAYOUTS.items():
            network, x = Cnn(trained, dtype, layout), images.to(dtype, memory_format=memory_format)
            theirs |= {f"{mode}, {layout}": run for mode, run in modes_of(network, x).items()}
        tuned = fashion.by_name[name](arguments.weights / weights)
        ours: dict[str, Run] = {"tuned": partial(tuned, images.to(dtype).contiguous())}
        race(f"{precision}, {len(images)} images", theirs, ours, expected, tolerance)


if __name__ == "__main__":
    main()
