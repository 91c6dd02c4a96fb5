"""Times PyTorch calls in a CUDA graph, as core/measure/graph_timer.cpp times launches."""

from collections.abc import Callable, Sequence

import torch

from . import protocol

Call = Callable[[], torch.Tensor]


class GraphTimer:
    """`calls` has one call for each set of buffers. They must need no more compiling or tuning."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._stream = torch.cuda.Stream()
        self._start = torch.cuda.Event(enable_timing=True, external=True)
        self._end = torch.cuda.Event(enable_timing=True, external=True)
        self._lap_us = 0.0
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            calls[0]()  # Libraries set up a stream on first use, which a graph should not hold.

        self.sets = 1
        self._capture(calls, 1)
        self.sets = protocol.affordable_sets(len(calls), self.lap())
        self._capture(calls, self.sets)
        runs = protocol.runs_in_lap(self.sets, self.lap())
        if runs > self.sets:
            self._capture(calls, runs)
            self.lap()

    def lap(self) -> float:
        """The microseconds of one run."""
        if self._lap_us < protocol.LEAD_IN_BELOW_US:
            self._graph.replay()
        self._graph.replay()
        torch.cuda.synchronize()
        self._lap_us = 1000 * float(self._start.elapsed_time(self._end))
        return self._lap_us / self._runs

    def _capture(self, calls: Sequence[Call], runs: int) -> None:
        self._graph, self._runs = torch.cuda.CUDAGraph(), runs
        # A set's output is held until its next turn. Otherwise every run would write to one block, in L2.
        self.outputs: dict[int, torch.Tensor] = {}
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="relaxed"):
            self._start.record()
            for run in range(runs):
                place = run % self.sets
                self.outputs.pop(place, None)
                self.outputs[place] = calls[place]()
            self._end.record()
