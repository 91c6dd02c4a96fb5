#!/usr/bin/env python3
"""Times the tuning of whole models from cold caches, and compares the winners with a longer search."""

import argparse
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from harness.cost import measure_with_workers
from harness.tuner import add_program_flag

Record = dict[str, Any]

_BARE = ["--no-baselines", "--no-counters"]
_STEPS = ["bare", "again", "full", "long"]


def tune(program: Path, config: Path, out: Path, cache: Path, flags: list[str]) -> Record:
    """What `tune --json` prints, with the time and memory of the whole command."""
    command = ["env", f"CUDA_CACHE_PATH={cache / 'driver'}", program, "tune", config, "--out", out, "--json"]
    command += ["--cache-dir", cache, "--winners-dir", cache / "winners", *flags]
    cost = measure_with_workers(list(map(str, command)))
    record: Record = json.loads(cost.output) | {"wall_s": cost.seconds, "host_mb": cost.megabytes}
    (out / "summary.json").write_text(json.dumps(record))
    return record


def model_time_us(config: Path, run: Record) -> float:
    layers = tomllib.loads(config.read_text())["layer"]
    occurrences = {layer["name"]: layer.get("occurrences", 1) for layer in layers}
    return float(
        sum(occurrences[one["name"].split("/")[0]] * one["best"]["time_us"] for one in run["problems"])
    )


def with_total_budget(config: Path, seconds: float, copy: Path) -> Path:
    copy.write_text(f"[search]\ntotal_budget = {seconds}\n\n{config.read_text()}")
    return copy


def measure(arguments: argparse.Namespace, config: Path) -> None:
    folder = arguments.out / config.stem
    folder.mkdir(parents=True)
    for step in arguments.steps:
        cache, tuned = folder / ("bare-cache" if step == "again" else f"{step}-cache"), config
        if step == "long":
            tuned = with_total_budget(config, arguments.long, folder / "long.toml")
        run = tune(arguments.tilesmith, tuned, folder / step, cache, [] if step == "full" else _BARE)
        trials = sum(sum(one["trials"].values()) for one in run["problems"])
        plain_us = sum(one["best"]["time_us"] for one in run["problems"])
        print(
            f"{config.stem:20}{step:6}{len(run['problems']):9}{run['wall_s']:8.1f}{trials:8}"
            f"{plain_us:10.1f}{model_time_us(config, run):10.1f}{run['host_mb']:9.0f}  {run['device']}",
            flush=True,
        )
    for cache in folder.glob("*-cache"):
        shutil.rmtree(cache)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "configs",
        nargs="+",
        type=Path,
        metavar="CONFIG",
        help="from `tilesmith import`, with no [search] table",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder for the runs")
    add("--steps", nargs="+", choices=_STEPS, default=_STEPS, help="`again` follows `bare` (default: all)")
    add(
        "--long",
        type=float,
        default=250,
        metavar="S",
        help="the long search's total budget (default: %(default)s)",
    )
    add_program_flag(parser)
    arguments = parser.parse_args()
    if "again" in arguments.steps and "bare" not in arguments.steps[: arguments.steps.index("again")]:
        parser.error("`again` reuses what `bare` remembers, so it must follow it")
    print(f"{'Model':20}{'Step':6}Problems   Wall s  Trials    Sum us  Model us  Host MB")
    try:
        for config in arguments.configs:
            measure(arguments, config)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
