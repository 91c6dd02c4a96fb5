"""Runs ResNet-18 in eager PyTorch, with a pause between two passes.

It writes what it asked of the libraries to the file that its argument names.
"""

import collections
import json
import sys
import time
from pathlib import Path

import torch
import torchvision


def planted_function():
    end = time.perf_counter() + 0.05
    while time.perf_counter() < end:
        pass


def main():
    calls = collections.Counter()

    def count(layer, inputs, output):
        if isinstance(layer, torch.nn.Conv2d):
            sizes = [inputs[0].shape, layer.weight.shape, output.shape, layer.stride, layer.padding]
        else:
            sizes = [layer.out_features, len(output), layer.in_features]
        calls[json.dumps(sizes, separators=(",", ":"))] += 1

    model = torchvision.models.resnet18().eval().cuda()
    for layer in model.modules():
        if isinstance(layer, (torch.nn.Conv2d, torch.nn.Linear)):
            layer.register_forward_hook(count)
    images = torch.randn(8, 3, 224, 224, device="cuda")
    with torch.inference_mode():
        model(images)
        model(images)
        torch.cuda.synchronize()
        planted_function()
        model(images)
        torch.cuda.synchronize()
    Path(sys.argv[1]).write_text(json.dumps(calls))


if __name__ == "__main__":
    main()
