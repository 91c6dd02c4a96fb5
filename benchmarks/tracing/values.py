#!/usr/bin/env python3
"""Times five programs, plain and under `tilesmith trace --values`, and checks that their results stay."""

import argparse
import re
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.cost import Cost, measure
from harness.tuner import StageError
from rivals import launch
from rivals.launch import Record

_HERE = Path(__file__).resolve().parent
_MODES: dict[str, list[str]] = {"sampled": [], "whole": ["--no-sampling"]}


def results_in(output: str) -> list[str]:
    """The digests, and the last two columns of the Fashion-MNIST example."""
    return re.findall(r"^[0-9a-f]{8,}$|[0-9.]+% +\d+$", output, re.MULTILINE)


def race(arguments: argparse.Namespace, record: Record) -> None:
    solvers = arguments.out / "solvers"
    measure(["nvcc", "-O2", "-g", "-arch=native", "-o", solvers, _HERE / "solvers.cu"])
    programs: dict[str, list[str | Path]] = {
        "jacobi": [solvers, "jacobi"],
        "kmeans": [solvers, "kmeans"],
        "fashion": arguments.fashion,
        "resnet": [sys.executable, _HERE / "torch_programs.py", "resnet"],
        "training": [sys.executable, _HERE / "torch_programs.py", "training"],
    }
    measure([sys.executable, "-c", "import torchvision"])  # Or the first to run would read it from the disk.
    plain: dict[str, Cost] = {}
    for mode, flags in _MODES.items():
        for name, command in programs.items():
            if name not in plain:
                plain[name] = measure(command)
            trace = ["trace", "--values", "--json", *flags, "--out", arguments.out / f"{name}-{mode}"]
            traced = measure([arguments.tilesmith, *trace, "--", *command])
            # With --json, the program's own output goes to stderr.
            found, expected = results_in(traced.errors), results_in(plain[name].output)
            if not expected or found != expected:
                raise StageError(f"{name} gave {found}, but alone {expected}")
            plain_s = plain[name].seconds
            record.setdefault(mode, {})[name] = {"plain_s": plain_s, "slowdown": traced.seconds / plain_s}


def table(record: Record) -> list[str]:
    lines = []
    for mode in filter(record.__contains__, _MODES):
        rows = record[mode]
        lines += [
            f"{mode}, {name}: {row['slowdown']:.2f}x of {row['plain_s']:.1f} s" for name, row in rows.items()
        ]
        median = statistics.median(row["slowdown"] for row in rows.values())
        lines.append(f"{mode}, median of {len(rows)}: {median:.2f}x")
    return lines


if __name__ == "__main__":
    parser = launch.make_parser(__doc__)
    parser.add_argument("fashion", nargs="+", help="the program of examples/fashion-mnist, and its arguments")
    sys.exit(launch.conduct(parser, race, table))
