#!/usr/bin/env python3
"""Runs ResNet-18 in eager PyTorch: plain, under `tilesmith trace`, and under PyTorch's profiler."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.tuner import StageError
from rivals import launch
from rivals.launch import Record

_BATCHES, _WARM_UP_ROUNDS, _ROUNDS, _PASSES = (128, 32, 1), 2, 41, 15


class Side:
    """A process that takes turns with the others. It is stopped in between, its sensor readings too."""

    def __init__(self, command: Sequence[str | Path]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)

    def ask(self, request: str) -> str:
        assert self._process.stdin and self._process.stdout
        self.send(signal.SIGCONT)
        print(request, end="", file=self._process.stdin, flush=True)
        if not (answer := str(self._process.stdout.readline())):
            raise StageError(f"{self._process.args!r} ended early")
        self.send(signal.SIGSTOP)
        return answer

    def finish(self) -> str:
        self.send(signal.SIGCONT)
        return str(self._process.communicate()[0])

    def send(self, number: signal.Signals) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)


def race(arguments: argparse.Namespace, record: Record) -> None:
    program: list[str | Path] = [sys.executable, Path(__file__).with_name("resnet_side.py")]
    trace = [arguments.tilesmith, "trace", "--out"]
    with ExitStack() as cleanup:
        sides = {
            "plain": Side(program),
            "traced": Side([*trace, arguments.out / "traced", "--", *program]),
            "traced with --all-calls": Side(
                [*trace, arguments.out / "all-calls", "--all-calls", "--", *program]
            ),
            "traced with --no-libraries": Side(
                [*trace, arguments.out / "no-libraries", "--no-libraries", "--", *program]
            ),
            "traced with --sample": Side([*trace, arguments.out / "sample", "--sample", "--", *program]),
            "PyTorch's profiler": Side([*program, "--profile"]),
        }
        for side in sides.values():
            cleanup.callback(side.send, signal.SIGKILL)
        for side in sides.values():
            side.ask("")
        for batch in _BATCHES:
            rounds = [
                {name: float(side.ask(f"{batch} {_PASSES}\n")) for name, side in sides.items()}
                for _ in range(_WARM_UP_ROUNDS + _ROUNDS)
            ][_WARM_UP_ROUNDS:]
            # A host's speed can drift, so each round is compared with its own plain turn.
            record.setdefault("batches", {})[batch] = {
                name: {
                    "pass_us": statistics.median(times[name] for times in rounds) * 1e6 / _PASSES,
                    "slowdown": statistics.median(times[name] / times["plain"] for times in rounds),
                }
                for name in sides
            }
        endings = {name: side.finish() for name, side in sides.items()}
    kernels = json.loads((arguments.out / "traced/summary.json").read_text())["kernels"]
    record["kernels"] = {
        "traced": [sum(row["count"] for row in kernels), sum(row["total_us"] for row in kernels)],
        "PyTorch's profiler": [float(word) for word in endings["PyTorch's profiler"].split()],
    }


def table(record: Record) -> list[str]:
    return [
        f"batch {batch}, {name}: {side['pass_us']:.0f} us a pass, {100 * (side['slowdown'] - 1):+.1f}%"
        for batch, sides in record.get("batches", {}).items()
        for name, side in sides.items()
    ] + [
        f"{name}: {count:.0f} kernels, {total:.0f} us"
        for name, (count, total) in record.get("kernels", {}).items()
    ]


if __name__ == "__main__":
    sys.exit(launch.conduct(launch.make_parser(__doc__), race, table))
