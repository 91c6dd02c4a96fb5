"""Runs a network on tuned layers and on torch.nn.functional, checks that they agree, and times both.

tilesmith tune examples/pytorch/fashion.toml --out runs/fashion-run
tilesmith export runs/fashion-run --out runs/fashion
cmake -S runs/fashion -B build-fashion && cmake --build build-fashion
PYTHONPATH=build-fashion/python python examples/pytorch/compare.py
"""

import statistics
from collections.abc import Callable
from functools import partial

import fashion
import torch
import torch.nn.functional as F

Network = Callable[[torch.Tensor], torch.Tensor]


def random_tensor(*shape: int, scale: float = 1) -> torch.Tensor:
    tensor = (scale * torch.randn(shape, device="cuda")).half()
    return tensor.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else tensor


def flatten(x: torch.Tensor) -> torch.Tensor:
    """In the order of memory, so that nothing is copied."""
    return x.permute(0, 2, 3, 1).flatten(1)


def functional_network(weights: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    x = F.max_pool2d(F.relu(F.conv2d(x, weights[0], weights[1])), 2)
    x = F.max_pool2d(F.relu(F.conv2d(x, weights[2], weights[3])), 2)
    return F.linear(F.relu(F.linear(flatten(x), weights[4], weights[5])), weights[6], weights[7])


def tuned_network(weights: list[torch.Tensor]) -> Network:
    conv1, conv2, head = (
        fashion.Conv1(*weights[0:2]),
        fashion.Conv2(*weights[2:4]),
        fashion.Head(*weights[4:8]),
    )
    return lambda x: head(flatten(conv2(conv1(x))))


def capture(network: Network, x: torch.Tensor) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = network(x)
    return graph, y


def microseconds(call: Callable[[], object], calls: int = 20, rounds: int = 9) -> float:
    times = []
    for _ in range(rounds):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        call()
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / calls)
    return float(statistics.median(times))


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    weights = []
    for shape in [(12, 1, 5, 5), (24, 12, 5, 5), (32, 4704), (10, 32)]:
        weights += [
            random_tensor(*shape, scale=torch.Size(shape[1:]).numel() ** -0.5),
            random_tensor(shape[0], scale=0.1),
        ]
    x = random_tensor(1000, 1, 70, 70)
    expected = functional_network([tensor.double() for tensor in weights], x.double())

    eager: list[Network] = [lambda x: functional_network(weights, x), tuned_network(weights)]
    compiled = [torch.compile(network, fullgraph=True) for network in eager]
    print(f"{torch.cuda.get_device_name()}, batch {len(x)}")
    print(f"{'':22}{'functional':>12}{'tuned':>12}{'speed-up':>10}")
    for mode, networks in [("eager", eager), ("compiled", compiled)]:
        direct, replayed = [], []
        for network in networks:
            torch.testing.assert_close(network(x).double(), expected, rtol=5e-3, atol=5e-3)
            graph, y = capture(network, x)
            direct.append(microseconds(partial(network, x)))
            replayed.append(microseconds(graph.replay))
            torch.testing.assert_close(y.double(), expected, rtol=5e-3, atol=5e-3)
        for label, (before, after) in [(mode, direct), (f"{mode}, CUDA graph", replayed)]:
            print(f"{label:22}{before:9.0f} us{after:9.0f} us{before / after:9.2f}x")


if __name__ == "__main__":
    main()
