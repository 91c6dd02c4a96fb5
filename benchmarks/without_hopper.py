#!/usr/bin/env python3
"""Tunes rows of the suite without the families that need Hopper, and compares them with the peak of mma.sync.

docs/benchmarks.md is the manual.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.rows import DEFAULT_CONFIGS, InputError, Row, choose_rows, config_text
from harness.tuner import add_program_flag

Record = dict[str, Any]

_PEAK_CONFIG = Path(__file__).resolve().parent / "peak/mma_sync.toml"
# The mma.sync families widen e4m3 to f16.
_PEAK_OF = {"f16": "f16", "bf16": "f16", "e4m3": "f16", "tf32": "tf32"}


def ask(program: Path, *arguments: str | Path) -> dict[str, Record]:
    """The problems that the command prints, by name."""
    done = subprocess.run([program, *arguments, "--json"], stdout=subprocess.PIPE, text=True, check=False)
    answer = json.loads(done.stdout)
    if "problems" not in answer:
        raise InputError(answer["error"])
    return {problem["name"]: problem for problem in answer["problems"]}


def older_layers(program: Path, rows: Sequence[Row], config: Path) -> list[Record]:
    """Each with the families that an A100 would search."""
    config.write_text(config_text(row.layer for row in rows))
    problems = ask(program, "check", config, "--arch", "sm_80")
    return [
        row.layer
        | {"families": [family["name"] for family in problems[row.name]["families"] if family["candidates"]]}
        for row in rows
    ]


def tflops(problem: Record) -> float:
    return float(problem["flops"] / problem["best"]["time_us"] / 1e6)


def cells(row: Row, problem: Record, peaks: dict[str, float]) -> list[str]:
    if problem["best"] is None:
        return [row.name, "failed", *"-----"]
    return [
        row.name,
        problem["best"]["family"],
        f"{problem['best']['time_us']:.1f}",
        f"{tflops(problem):.0f}",
        f"{tflops(problem) / peaks[_PEAK_OF[row.layer['dtype']]]:.0%}",
        f"{problem['roofline_share']:.0%}" if problem["roofline_share"] else "-",
        f"{problem['speedup']:.2f}x" if problem["speedup"] else "-",
    ]


def run(arguments: argparse.Namespace) -> bool:
    rows = choose_rows(arguments.configs or DEFAULT_CONFIGS, arguments.only)
    rows = [row for row in rows if row.layer.get("dtype") in _PEAK_OF]
    if not rows:
        raise InputError(f"no row has one of the types {', '.join(_PEAK_OF)}")
    program, out = arguments.tilesmith, arguments.out
    out.mkdir(parents=True, exist_ok=True)
    config = out / "layers.toml"
    config.write_text(config_text(older_layers(program, rows, config)))

    measured = ask(program, "tune", _PEAK_CONFIG, "--out", out / "peak", "--no-counters")
    peaks = {name: tflops(problem) for name, problem in measured.items()}
    # The remembered winners are those of all families, so this run keeps its own.
    flags = ["--no-counters", "--budget", arguments.budget, "--winners-dir", out / "winners"]
    problems = ask(program, "tune", config, "--out", out / "run", *flags)

    lines = [
        ["Row", "Winner", "Time, µs", "TFLOP/s", "Of the peak", "Of the roofline", "Against the vendor"],
        ["---", "---", *["---:"] * 5],
    ]
    lines += [cells(row, problems[row.name], peaks) for row in rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))
    print(
        "\nThe peak of mma.sync: "
        + ", ".join(f"{peak:.0f} TFLOP/s in {name}" for name, peak in peaks.items())
        + "."
    )
    return all(problem["best"] for problem in problems.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("configs", nargs="*", type=Path, metavar="CONFIG", help="default: the suite's gemm, conv2d and mlp")
    add("--out", type=Path, required=True, metavar="DIR", help="for the runs")
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="take only these rows")
    add("--budget", default="4s", help="search time for each row (default: %(default)s)")
    add_program_flag(parser)
    try:
        return 0 if run(parser.parse_args()) else 1
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
