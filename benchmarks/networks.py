#!/usr/bin/env python3
"""Tunes and exports whole models, and races each export against PyTorch in CUDA graphs."""

import argparse
import csv
import importlib
import json
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import protocol
from harness.cost import CommandFailed, measure
from harness.network_models import error_of, make_input, make_model, write_onnx
from harness.network_peers import PEERS, Forward, make_peer
from harness.torch_timer import GraphTimer
from harness.tuner import add_program_flag
from torch import nn

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
OTHER_BATCHES = [0, 3, 200]
Record = dict[str, Any]


@dataclass
class Case:
    """A model, with the target for each of its batch sizes."""

    name: str
    side: int
    targets: dict[int, float]

    def model(self, options: argparse.Namespace) -> nn.Module:
        return make_model(self.name, self.side, options.pretrained)


def read_cases(options: argparse.Namespace) -> list[Case]:
    cases: dict[str, Case] = {}
    for row in csv.DictReader(options.suite.read_text().splitlines()):
        if not options.only or row["model"] in options.only:
            case = cases.setdefault(row["model"], Case(row["model"], int(row["side"]), {}))
            case.targets[int(row["batch"])] = float(row["target"])
    return list(cases.values())


def prepare(options: argparse.Namespace, case: Case, batch: int | None) -> None:
    """Writes the ONNX file, or compiles one batch size for the sake of Inductor's caches."""
    model, dtype = case.model(options), DTYPES[options.dtype]
    if batch is None:
        (options.out / case.name).mkdir(parents=True, exist_ok=True)
        write_onnx(model, case.side, dtype, options.out / case.name / "model.onnx")
    else:
        x = make_input(batch, case.side)
        peer = make_peer("compile", model, dtype, x)
        assert peer is not None
        peer(x.to("cuda", dtype, memory_format=torch.channels_last))


def tune_and_load(options: argparse.Namespace, case: Case) -> tuple[Forward, float]:
    """The export's module, and the seconds of tuning from empty caches."""
    folder, package = options.out / case.name, "net_" + case.name.replace(".", "_")
    tune = [options.tilesmith, "tune", "model.onnx", "--out", "run", "--dtype", options.dtype, "--json"]
    tune += ["--batch", ",".join(map(str, case.targets)), "--cache-dir", "cache", "--winners-dir", "winners"]
    tuning = measure(tune, folder)
    (folder / "tune.json").write_text(tuning.output)
    (folder / "tune.log").write_text(tuning.errors)
    measure([options.tilesmith, "export", "run", "--out", package], folder)
    measure(["cmake", "-S", package, "-B", "build"], folder)
    measure(["cmake", "--build", "build", "--parallel", str(os.cpu_count())], folder)
    sys.path.insert(0, str(folder / "build/python"))
    (network,) = importlib.import_module(package).by_name.values()
    return network(), tuning.seconds


def race(options: argparse.Namespace, case: Case, model: nn.Module, export: Forward, batch: int) -> Record:
    """At a batch size that was not tuned, it only compares the errors with those of eager PyTorch."""
    torch.compiler.reset()
    dtype, is_timed = DTYPES[options.dtype], batch in case.targets
    x = make_input(batch, case.side).to("cuda", dtype)
    last = x.contiguous(memory_format=torch.channels_last)
    calls = {"tilesmith": partial(export, x)}
    for name in options.peers if is_timed else ["eager"]:
        if peer := make_peer(name, model, dtype, make_input(1, case.side)):
            calls[name] = partial(peer, last)
    expected = model.to("cuda", torch.float64)(x.double())
    model.to("cpu", torch.float32)
    errors = {name: error_of(call(), expected) for name, call in calls.items()}
    record: Record = {"model": case.name, "batch": batch, "errors": errors, "times_us": {}}
    if is_timed:
        timers = {name: GraphTimer([call]) for name, call in calls.items()}
        samples = protocol.race({name: timer.lap for name, timer in timers.items()})
        errors["tilesmith"] = error_of(timers["tilesmith"].outputs[0], expected)
        times = record["times_us"] = {name: statistics.median(laps) for name, laps in samples.items()}
        record["ratio"] = min(times[name] for name in times if name != "tilesmith") / times["tilesmith"]
    record["is_right"] = errors["tilesmith"] <= 2 * max(
        errors[name] for name in errors if name != "tilesmith"
    )
    return record


def show(record: Record, case: Case) -> None:
    errors = ", ".join(f"{name} {error:.2e}" for name, error in record["errors"].items())
    line = f"{case.name} at batch {record['batch']}: errors {errors}{'' if record['is_right'] else ' WRONG'}"
    if "ratio" in record:
        times = ", ".join(f"{name} {time:.1f}" for name, time in record["times_us"].items())
        line += f"; us {times}; {record['ratio']:.2f}x, target {case.targets[record['batch']]}"
    print(line, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", type=Path, default=Path(__file__).parent / "suite/networks.csv", metavar="CSV")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder for the runs")
    add("--only", nargs="+", metavar="MODEL")
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--dtype", choices=DTYPES, default="f16")
    add("--pretrained", action="store_true", help="use timm's published weights")
    add("--other-batches", action="store_true", help=f"also check the outputs at {OTHER_BATCHES}")
    add_program_flag(parser)
    options = parser.parse_args()
    options.out, options.tilesmith = options.out.resolve(), options.tilesmith.resolve()
    return options


def main() -> int:
    options = parse_options()
    cases = read_cases(options)
    jobs: list[tuple[Case, int | None]] = [(case, None) for case in cases]
    jobs += [(case, batch) for case in cases for batch in case.targets if "compile" in options.peers]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        list(pool.map(partial(prepare, options), *zip(*jobs)))

    records: list[Record] = []
    has_failed = False
    for case in cases:
        try:
            export, seconds = tune_and_load(options, case)
        except CommandFailed as failure:
            print(f"{case.name}: {failure}", flush=True)
            has_failed = True
            continue
        print(f"{case.name}: tuned in {seconds:.1f} s", flush=True)
        model = case.model(options)
        for batch in [*case.targets, *(OTHER_BATCHES if options.other_batches else [])]:
            records.append(race(options, case, model, export, batch) | {"tuning_s": seconds})
            show(records[-1], case)
            (options.out / "results.json").write_text(json.dumps(records, indent=1))
    if ratios := [record["ratio"] for record in records if "ratio" in record]:
        print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x on {torch.cuda.get_device_name()}")
    return 1 if has_failed or not all(record["is_right"] for record in records) else 0


if __name__ == "__main__":
    sys.exit(main())
