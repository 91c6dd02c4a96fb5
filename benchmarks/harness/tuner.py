"""Runs the tilesmith program, and builds its exports."""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .results import Peer, Timing, Winner
from .rows import InputError, Row


class StageError(Exception):
    """A step failed. The run records it and goes on."""


def add_program_flag(parser: argparse.ArgumentParser) -> None:
    program = Path(__file__).resolve().parents[2] / "build/bin/tilesmith"
    parser.add_argument(
        "--tilesmith", type=Path, default=program, metavar="PATH", help="default: build/bin/tilesmith"
    )


@dataclass(frozen=True)
class ExportedLayer:
    """Where to find a winner: `import package` from `folder`, and take the class of this op."""

    folder: Path
    package: str
    op: str


class Tuner:
    def __init__(self, program: Path, out: Path, budget: str | None) -> None:
        found = shutil.which(program)
        if found is None:
            raise InputError(f"there is no program {program}; run scripts/build, or give --tilesmith")
        self._program = Path(found).resolve()
        self._out = out
        self._budget = budget

    def setup(self) -> dict[str, str]:
        """Everything besides a row that its result depends on."""
        machine = self._ask("devices")
        facts = {}
        for device in machine.get("devices", [])[:1]:
            facts = {"GPU": device["name"], "Driver": str(device["driver_version"])}
        facts["Compiler"] = machine.get("compiler", "unknown")
        facts |= {item["name"]: item["version"] or "missing" for item in machine.get("baselines", [])}
        budget = self._budget or "the config's"
        return facts | {"tilesmith build": self._digest(), "Search budget for each row": budget}

    def tune(self, row: Row) -> tuple[Winner, Peer | None]:
        """The winner, and the fastest vendor baseline if there is one."""
        run = self._folder(row.config) / "run"
        budget = ["--budget", self._budget] if self._budget else []
        answer = self._ask("tune", row.config, "--out", run, "--only", row.name, "--fresh", *budget)
        if answer.get("interrupted"):
            raise KeyboardInterrupt
        if not answer.get("problems"):
            raise StageError(answer.get("error", "tune gave no result"))
        return parse_problem(answer["problems"][0])

    def export(self, rows: Sequence[Row]) -> dict[str, ExportedLayer]:
        """Exports and builds the winners of these rows, which are of one config."""
        folder = self._folder(rows[0].config)
        source, build, package = folder / "export", folder / "build", "winners"
        only = [word for row in rows for word in ("--only", row.name)]
        answer = self._ask("export", folder / "run", "--out", source, "--name", package, *only)
        if "error" in answer:
            raise StageError(answer["error"])
        self._cmake("-S", source, "-B", build)
        self._cmake("--build", build, "--parallel", str(len(os.sched_getaffinity(0))))
        return {
            layer["name"]: ExportedLayer(
                build / "python", package, layer["prefix"].removeprefix(package + "_")
            )
            for layer in answer["layers"]
        }

    def _folder(self, config: Path) -> Path:
        return self._out / "configs" / config.stem

    def _digest(self) -> str:
        """Of the program, its worker and its plugins, which hold the kernels."""
        digest = hashlib.sha256()
        for file in [self._program, *sorted(self._program.parent.parent.glob("lib*/tilesmith/**/*"))]:
            if file.is_file():
                digest.update(file.read_bytes())
        return digest.hexdigest()[:12]

    def _ask(self, *arguments: str | Path) -> dict[str, Any]:
        done = self._execute(self._program, *arguments, "--json")
        try:
            return dict(json.loads(done.stdout))
        except ValueError:
            return {"error": f"tilesmith {arguments[0]} ended with code {done.returncode}; see tilesmith.log"}

    def _cmake(self, *arguments: str | Path) -> None:
        done = self._execute("cmake", *arguments)
        if done.returncode != 0:
            raise StageError(f"the export did not build; see tilesmith.log. {done.stdout[-500:]}")

    def _execute(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        with (self._out / "tilesmith.log").open("a") as log:
            print("$", shlex.join(map(str, command)), file=log, flush=True)
            try:
                return subprocess.run(command, stdout=subprocess.PIPE, stderr=log, text=True, check=False)
            except OSError as error:
                raise StageError(str(error)) from error


def parse_problem(problem: dict[str, Any]) -> tuple[Winner, Peer | None]:
    """Reads one of the `problems` that `tune --json` prints."""
    best, share = problem["best"], problem["roofline_share"]
    if best is None:
        raise StageError(problem["error"])
    timing = _timing(best)
    floor_us = None if share is None else share * timing.time_us
    winner = Winner(
        best["family"], best["params"], timing, best["metrics"], floor_us, problem["trials"], problem["notes"]
    )
    winner.packs_weights = bool(best.get("packs_weights"))
    if fallback := problem.get("fallback"):
        winner.fallback_family, winner.fallback_us = fallback["family"], fallback["time_us"]
    if not problem["baselines"]:
        return winner, None
    vendor = problem["baselines"][0]
    return winner, Peer(vendor["name"], _timing(vendor), timing, vendor["ties_with_best"], [vendor["label"]])


def _timing(placing: dict[str, Any]) -> Timing:
    return Timing(placing["time_us"], placing["spread_us"], placing["cache"])
