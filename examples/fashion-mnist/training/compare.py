#!/usr/bin/env python3
"""Checks the ladder's gradients against PyTorch's, and races their epochs. README.md gives the steps."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

sys.path.append(str(Path(__file__).resolve().parents[1]))
from train import DEBIAN_DATA, make_mlp, read_set  # noqa: E402

BATCH, FIRST_RATE, ROUNDS = 128, 0.2, 7
RUNGS = {"cpu": torch.float32, "naive": torch.float32, "tiled": torch.float32, "tensor": torch.float16}
RACERS = ["tiled", "tensor"]
# The error that a gradient is allowed, as a share of its norm.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3}

Step = Callable[[list[Tensor], Tensor, Tensor], Tensor]


def summed_loss(parameters: list[Tensor], x: Tensor, labels: Tensor) -> Tensor:
    """In the type of `x`, as under autocast. Like ours, it sums the batch, which scales the loss for f16."""
    w1, b1, w2, b2 = (parameter.to(x.dtype) for parameter in parameters)
    scores = functional.linear(functional.linear(x, w1, b1).relu(), w2, b2)
    return functional.cross_entropy(scores.float(), labels, reduction="sum")


def eager_step(parameters: list[Tensor], x: Tensor, labels: Tensor) -> Tensor:
    leaves = [parameter.detach().requires_grad_() for parameter in parameters]
    loss = summed_loss(leaves, x, labels)
    torch._foreach_add_(parameters, torch.autograd.grad(loss, leaves), alpha=-FIRST_RATE / BATCH)
    return loss.detach()


def whole_step(parameters: list[Tensor], x: Tensor, labels: Tensor) -> Tensor:
    """The compiler sees both passes and the update as one graph, and can fuse across them."""
    gradients, loss = torch.func.grad_and_value(summed_loss)(parameters, x, labels)
    for parameter, gradient in zip(parameters, gradients):
        parameter.sub_(gradient, alpha=FIRST_RATE / BATCH)
    return loss


compiled = partial(torch.compile, whole_step, dynamic=False, fullgraph=True)
MODES: dict[str, Callable[[], Step]] = {
    "eager": lambda: eager_step,
    "compiled": compiled,
    "max-autotune": partial(compiled, mode="max-autotune-no-cudagraphs"),
}


class Epoch:
    """All steps in one CUDA graph, on images that are on the GPU and have their type already."""

    def __init__(self, step: Step, images: Tensor, labels: Tensor) -> None:
        self.parameters = [parameter.detach().cuda() for parameter in make_mlp().parameters()]
        self.batches = list(zip(images.cuda().split(BATCH), labels.cuda().split(BATCH)))
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for batch in self.batches[:3]:  # Compiling cannot be captured.
                step(self.parameters, *batch)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.losses = [step(self.parameters, *batch) for batch in self.batches]

    def lap_us(self, start: list[Tensor]) -> float:
        for parameter, values in zip(self.parameters, start):
            parameter.copy_(values)
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        begin.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return 1000 * float(begin.elapsed_time(end))

    def loss(self) -> float:
        return float(torch.stack(self.losses).mean()) / BATCH


def read_floats(path: Path) -> Tensor:
    return torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32)


def read_parameters(path: Path) -> list[Tensor]:
    shapes = [parameter.shape for parameter in make_mlp().parameters()]
    parts = read_floats(path).split([shape.numel() for shape in shapes])
    return [part.reshape(shape) for part, shape in zip(parts, shapes)]


def gradients_match(results: Path, x: Tensor, labels: Tensor) -> bool:
    """Both sides read the first layer's factors in the rung's type, so that the same units are active."""
    print(
        f"\n{'Error of the first gradients':32}" + "".join(f"{name:>10}" for name in ("w1", "b1", "w2", "b2"))
    )
    w1, b1, w2, b2 = read_parameters(results / "start.bin")
    match = True
    for rung, dtype in RUNGS.items():
        rounded = [w1.to(dtype).double(), b1.to(dtype).double(), w2.double(), b2.double()]
        exact = torch.func.grad(summed_loss)(rounded, x.to(dtype).double(), labels)
        ours = read_parameters(results / f"{rung}-gradients.bin")
        errors = [
            float((BATCH * found - wanted).norm() / wanted.norm()) for found, wanted in zip(ours, exact)
        ]
        print(f"{rung:32}" + "".join(f"{error:10.1e}" for error in errors))
        match = match and all(error <= TOLERANCES[dtype] for error in errors)
    return match


def race(results: Path, rung: str, epochs: dict[str, Epoch]) -> None:
    start = read_parameters(results / "start.bin")
    rows = {
        f"PyTorch, {mode}": (statistics.median(epoch.lap_us(start) for _ in range(ROUNDS)), epoch.loss())
        for mode, epoch in epochs.items()
    }
    best_us = min(time_us for time_us, _ in rows.values())
    our_us, our_loss = read_floats(results / f"{rung}-epoch.bin").tolist()
    print(f"\n{RUNGS[rung]!s:32}{'epoch, ms':>10}{'speed-up':>10}{'first loss':>12}")
    for name, (time_us, loss) in {**rows, rung: (our_us, our_loss)}.items():
        print(f"{name:32}{time_us / 1000:10.2f}{best_us / time_us:9.2f}x{loss:12.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built train-mlp")
    parser.add_argument(
        "--data", type=Path, default=DEBIAN_DATA, help="a folder of IDX files, gzipped or not"
    )
    parser.add_argument("--modes", choices=MODES, nargs="+", default=list(MODES))
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    images, labels = read_set(arguments.data, "train")
    count = len(labels) // BATCH * BATCH
    images, labels = images[:count].flatten(1), labels[:count]
    theirs = {
        rung: {mode: Epoch(MODES[mode](), images.to(RUNGS[rung]), labels) for mode in arguments.modes}
        for rung in RACERS
    }
    torch.cuda.synchronize()

    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder)
        ladder = subprocess.run(
            [arguments.program.absolute(), "--save", results, arguments.data], check=False
        )
        if not all((results / f"{rung}-epoch.bin").exists() for rung in RUNGS):
            raise SystemExit("error: the ladder did not finish")
        match = gradients_match(results, images[:BATCH], labels[:BATCH])
        for rung, epochs in theirs.items():
            race(results, rung, epochs)
    raise SystemExit(ladder.returncode if match else "error: a gradient differs from PyTorch's")


if __name__ == "__main__":
    main()
