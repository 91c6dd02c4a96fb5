#!/usr/bin/env python3
"""Tunes one SGEMM exhaustively with tilesmith and with Kernel Tuner, and then races the two winners."""

import argparse
import importlib.metadata
import json
import sqlite3
import sys
import time
from contextlib import closing, suppress
from operator import itemgetter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.tuner import StageError

from rivals import launch, sgemm
from rivals.launch import Record

_BACKENDS = ["nvcuda", "cupy", "pycuda"]
_PROBE_CANDIDATES = 8
_PROBE_LIMIT_S = 45
_PHASES = ["compile", "verification", "benchmark"]


def throughput(verified: int, wall_s: float) -> Record:
    return {"verified": verified, "wall_s": wall_s, "per_minute": 60 * verified / wall_s}


def run_tilesmith(program: Path, candidates: int, folder: Path) -> Record:
    problem = launch.tune(program, sgemm.config(sgemm.narrowed(candidates)), folder)
    with closing(sqlite3.connect(folder / "run/trials.db")) as store:
        search_s, compile_s = store.execute("SELECT sum(search_s), sum(compile_s) FROM trials").fetchone()
    return throughput(problem["trials"]["ok"], problem["wall_s"]) | {
        "device": problem["device"],
        "trials": problem["trials"],
        "search_s": search_s,
        "compile_s": compile_s,
        "winner": problem["best"]["params"],
    }


def read_cache(file: Path) -> list[Record]:
    """Kernel Tuner's successful trials. It appends one to a line, so the file of a stopped run serves too."""
    trials = []
    for line in file.read_text().splitlines() if file.exists() else []:
        if "{" in line:
            with suppress(ValueError):  # A line of the header, or one that was cut short.
                trials.append(json.JSONDecoder().raw_decode(line, line.index("{"))[0])
    return [trial for trial in trials if "time" in trial and "__error__" not in trial]


def run_kernel_tuner(backend: str, candidates: int, folder: Path, limit_s: float, record: Record) -> None:
    """Fills `record`, also when it is interrupted."""
    cache, start = folder / "cache.json", time.monotonic()
    command = [sys.executable, "-m", "rivals.kernel_tuner_side", backend, str(candidates), str(cache)]
    record |= {"backend": backend, "error": "interrupted"}
    try:
        record["error"] = launch.run_cold(command, folder, limit_s)[1]
    finally:
        wall_s, trials = time.monotonic() - start, read_cache(cache)
        record |= throughput(len(trials), wall_s)
        record |= {f"{phase}_s": sum(trial[f"{phase}_time"] for trial in trials) / 1000 for phase in _PHASES}
        record["search_s"] = sum(record[f"{phase}_s"] for phase in _PHASES)
        if trials:
            best = min(trials, key=itemgetter("time"))
            record["winner"] = {name: best[name] for name in sgemm.SPACE}


def fastest_backend(arguments: argparse.Namespace, record: Record) -> str:
    """Tries each on a few candidates. Start-up does not count, since the first also fills the file cache."""
    backends: list[str] = arguments.backends
    if len(backends) == 1:
        return backends[0]
    probes = record["probes"] = {backend: {} for backend in backends}
    for backend, probe in probes.items():
        candidates = min(arguments.candidates, _PROBE_CANDIDATES)
        run_kernel_tuner(backend, candidates, arguments.out / f"probe-{backend}", _PROBE_LIMIT_S, probe)
    working = [backend for backend in backends if probes[backend]["error"] is None]
    if not working:
        raise StageError(
            "\n".join(f"Kernel Tuner on {name} {probe['error']}" for name, probe in probes.items())
        )
    return min(working, key=lambda backend: float(probes[backend]["search_s"]))


def race_winners(program: Path, ours: Record, theirs: Record, folder: Path) -> Record:
    """Ours is the only candidate, and theirs is the `default`, which is raced as the baseline."""
    config = sgemm.config({name: [value] for name, value in ours.items()}, default=theirs)
    problem = launch.tune(program, config, folder)
    if not problem["baselines"]:
        raise StageError(f"Kernel Tuner's winner did not finish the race: {problem['notes']}")
    rival = problem["baselines"][0]
    return {
        "tilesmith": {key: problem["best"][key] for key in ("time_us", "spread_us")},
        "kernel_tuner": {key: rival[key] for key in ("time_us", "spread_us")},
        "tie": rival["ties_with_best"],
        "same_candidate": ours == theirs,
    }


def race(arguments: argparse.Namespace, record: Record) -> None:
    try:
        record["kernel_tuner_version"] = importlib.metadata.version("kernel_tuner")
    except importlib.metadata.PackageNotFoundError as error:
        raise StageError("there is no Kernel Tuner; run `pip install kernel_tuner[cuda]`") from error
    out, candidates = arguments.out, sgemm.count(sgemm.narrowed(arguments.candidates))
    record["candidates"] = candidates
    ours = record["tilesmith"] = run_tilesmith(arguments.tilesmith, candidates, out / "tilesmith")
    backend = fastest_backend(arguments, record)
    theirs = record["kernel_tuner"] = {}
    run_kernel_tuner(backend, candidates, out / "kernel-tuner", arguments.limit, theirs)
    if theirs["error"] is not None:
        record["errors"].append(f"Kernel Tuner {theirs['error']}")
    record["errors"] += [
        f"{name} verified only {record[name]['verified']} of {candidates} candidates"
        for name in ("tilesmith", "kernel_tuner")
        if record[name]["verified"] < candidates
    ]
    if theirs["verified"]:
        record["ratio"] = ours["per_minute"] / theirs["per_minute"]
        record["winners"] = race_winners(
            arguments.tilesmith, ours["winner"], theirs["winner"], out / "winners"
        )


def table(record: Record) -> list[str]:
    lines = [f"{'':14}{'Verified':>9}{'Wall s':>9}{'Search s':>9}{'Compile s':>10}{'A minute':>10}  Winner"]
    winners = record.get("winners")
    for name in filter(record.__contains__, ["tilesmith", "kernel_tuner"]):
        side = record[name]
        timing = "{time_us:.1f} us (spread {spread_us:.1f}) ".format(**winners[name]) if winners else ""
        figures = "{verified:9}{wall_s:9.1f}{search_s:9.1f}{compile_s:10.1f}{per_minute:10.0f}".format(**side)
        lines.append(f"{name:14}{figures}  {timing}{side.get('winner', '')}")
    if "ratio" in record:
        backend = record["kernel_tuner"]["backend"]
        lines.append(
            f"{record['ratio']:.1f}x the rate of Kernel Tuner on {backend}, with {record['cores']} cores."
        )
    if winners:
        lines.append("The winners tie." if winners["tie"] else "The winners do not tie.")
    return lines


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = launch.make_parser(__doc__)
    add = parser.add_argument
    add(
        "--candidates", type=positive, default=sgemm.count(sgemm.SPACE), help="at most (default: %(default)s)"
    )
    add(
        "--backends",
        nargs="+",
        choices=_BACKENDS,
        default=_BACKENDS[:2],
        help="the fastest of these is raced",
    )
    add("--limit", type=positive, default=240, metavar="S", help="for Kernel Tuner (default: %(default)s)")
    return launch.conduct(parser, race, table)


if __name__ == "__main__":
    sys.exit(main())
