"""Times ways of running one network against each other, in CUDA graphs, and checks their results."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch

Run = Callable[[], torch.Tensor]
ROUNDS, CALLS = 15, 5


@dataclass
class Entrant:
    graph: torch.cuda.CUDAGraph
    result: torch.Tensor
    samples_us: list[float] = field(default_factory=list)

    def lap(self) -> None:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()  # Keeps the GPU busy while the rest is enqueued.
        start.record()
        for _ in range(CALLS):
            self.graph.replay()
        end.record()
        end.synchronize()
        self.samples_us.append(1000 * start.elapsed_time(end) / CALLS)


def set_up_torch() -> None:
    """cuDNN searches for its fastest kernels, and float32 means float32."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch._dynamo.config.recompile_limit = 64
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")


def enter(run: Run) -> Entrant:
    for _ in range(3):  # Compiling and searching cannot be captured.
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return Entrant(graph, run())


def race(
    title: str, theirs: Mapping[str, Run], ours: Mapping[str, Run], expected: torch.Tensor, tolerance: float
) -> None:
    """Prints a table. Errors are shares of the largest expected value; ours must be within `tolerance`."""
    entrants = {name: enter(run) for name, run in {**theirs, **ours}.items()}
    for _ in range(ROUNDS):
        for entrant in entrants.values():
            entrant.lap()
    times = {name: statistics.median(entrant.samples_us) for name, entrant in entrants.items()}
    errors = {
        name: float((entrant.result - expected).abs().max() / expected.abs().max())
        for name, entrant in entrants.items()
    }
    best = min(times[name] for name in theirs)
    print(f"\n{title:32}{'us':>10}{'speed-up':>10}{'error':>10}{'same class':>12}")
    for name, entrant in entrants.items():
        same = (entrant.result.argmax(1) == expected.argmax(1)).sum()
        print(
            f"{name:32}{times[name]:10.1f}{best / times[name]:9.2f}x{errors[name]:10.1e}{same:12}", flush=True
        )
    if not all(errors[name] <= tolerance for name in ours):
        raise SystemExit(f"error: a tuned network is off by more than {tolerance}")
