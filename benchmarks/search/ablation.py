#!/usr/bin/env python3
"""Replays recordings with and without each aid to the search, and prints the trials to come within 2%."""

import argparse
import gzip
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.cost import measure
from harness.tuner import add_program_flag

_FOLDER = Path(__file__).resolve().parent
_RECORDINGS = {_FOLDER / f"{name}.toml": _FOLDER / f"{name}.t4.json.gz" for name in ("spaces", "sgemm")}
_MOST_TRIALS = 100
_EARLIER_TRIALS = 150  # About what 10 s of search gives.


def answer(program: Path, *arguments: str | Path) -> Any:
    return json.loads(measure([program, *arguments, "--json"]).output)


def trials_needed(
    arguments: argparse.Namespace, recording: Path, problem: str, flags: list[str | Path]
) -> float:
    """The median over the seeds; infinite if that is over the most trials."""
    counts = [f"--seeds={arguments.seeds}", f"--evals={_MOST_TRIALS}", f"--in-flight={arguments.in_flight}"]
    command = ["compare-strategies", str(recording), "--only", problem, "--strategy", "auto", *counts]
    (result,) = answer(arguments.tilesmith, *command, *flags)["results"]
    return float(result["trials_to_2_percent"] or "inf")


def problems_with_counters(recording: Path) -> set[str]:
    results = json.loads(gzip.decompress(recording.read_bytes()))["results"]
    profiled = [
        each["problem"] for each in results if any(m["name"] == "occupancy" for m in each["measurements"])
    ]
    return {name for name in profiled if profiled.count(name) > 1}  # A winner always has them.


def cell(trials: list[float]) -> str:
    return (
        ", ".join(f"{count:.0f}" if count <= _MOST_TRIALS else f"over {_MOST_TRIALS}" for count in trials)
        or "-"
    )


def print_rows(arguments: argparse.Namespace, config: Path, recording: Path) -> None:
    names = [problem["name"] for problem in answer(arguments.tilesmith, "check", config)["problems"]]
    profiled = problems_with_counters(recording)

    with tempfile.TemporaryDirectory() as folder:
        earlier = {name: Path(folder) / str(place) for place, name in enumerate(names)}
        for name, run in earlier.items():
            search = ["--only", name, "--strategy", "auto", "--max-trials", str(_EARLIER_TRIALS)]
            answer(arguments.tilesmith, "tune", config, "--replay", recording, "--out", run, *search)

        for name in names:
            others = [other for other in names if other != name and other.split("/")[0] == name.split("/")[0]]
            aids: list[list[list[str | Path]]] = [
                [[]],
                [["--counter-guidance"]] if name in profiled else [],
                [["--warm-start", earlier[other]] for other in others],
            ]
            bases: list[list[str | Path]] = [[], ["--config", config]]
            row = [
                [trials_needed(arguments, recording, name, base + flags) for flags in aid]
                for base in bases
                for aid in aids
            ]
            print(f"| `{name}` | " + " | ".join(map(cell, row)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_program_flag(parser)
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument("--in-flight", type=int, default=1, help="trials under way at once")
    arguments = parser.parse_args()

    print("| Problem | Bare | Guided | Warm | Described | Described, guided | Described, warm |")
    print("| --- |" + " ---: |" * 6)
    for config, recording in _RECORDINGS.items():
        print_rows(arguments, config, recording)


if __name__ == "__main__":
    main()
