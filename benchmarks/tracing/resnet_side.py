"""Runs ResNet-18 for as many passes as each line of its input asks: "BATCH PASSES". It answers in seconds.

With --profile, it runs under PyTorch's profiler, and its last line is the kernels' count and total in µs.
"""

import os
import sys
import time
from contextlib import nullcontext

import torch
import torchvision
from torch.profiler import DeviceType, ProfilerActivity, profile


def seconds_for(model: torch.nn.Module, images: torch.Tensor, passes: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    with torch.inference_mode(), torch.cuda.nvtx.range(f"batch {len(images)}"):
        for _ in range(passes):
            model(images)
        torch.cuda.synchronize()
    return time.perf_counter() - start


def serve() -> None:
    model = torchvision.models.resnet18().eval().cuda()
    images = torch.randn(128, 3, 224, 224).cuda()
    seconds_for(model, images, 1)  # Loads the libraries.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Each side launches from the same core.
    print("ready", flush=True)
    for line in sys.stdin:
        batch, passes = map(int, line.split())
        print(seconds_for(model, images[:batch], passes), flush=True)


def main() -> None:
    torch.manual_seed(0)
    with (
        profile(activities=[ProfilerActivity.CUDA]) if "--profile" in sys.argv else nullcontext() as profiler
    ):
        serve()
    if profiler is not None:
        kernels = [
            event.duration_ns()
            for event in profiler.profiler.kineto_results.events()
            if event.device_type() == DeviceType.CUDA and not event.name().startswith(("Memcpy", "Memset"))
        ]
        print(len(kernels), sum(kernels) / 1e3)


if __name__ == "__main__":
    main()
