#!/usr/bin/env python3
"""Tunes and exports whole models, and races each export against PyTorch in CUDA graphs."""

import argparse
import csv
import json
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import protocol
from harness.cost import CommandFailed
from harness.network_export import tune_and_load
from harness.network_models import cast_input, error_of, input_for, make_model, write_onnx
from harness.network_peers import PEERS, Forward, as_peers_like_it, has_peer, make_peer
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
    dtype: str
    targets: dict[int, float]

    def model(self, options: argparse.Namespace) -> nn.Module:
        return make_model(self.name, self.side, options.pretrained)


def read_cases(options: argparse.Namespace) -> list[Case]:
    cases: dict[str, Case] = {}
    for row in csv.DictReader(options.suite.read_text().splitlines()):
        if not options.only or row["model"] in options.only:
            dtype = options.dtype or row.get("dtype", "f16")
            case = cases.setdefault(row["model"], Case(row["model"], int(row["side"]), dtype, {}))
            case.targets[int(row["batch"])] = float(row["target"])
    return list(cases.values())


def write_model(options: argparse.Namespace, case: Case) -> list[str]:
    """Writes the ONNX file, and gives the peers to compile ahead. max-autotune needs the GPU to itself."""
    model = case.model(options)
    (options.out / case.name).mkdir(parents=True, exist_ok=True)
    write_onnx(model, case.side, DTYPES[case.dtype], options.out / case.name / "model.onnx")
    return [peer for peer in options.peers if peer in ("compile", "fused") and has_peer(peer, model)]


def warm_up(options: argparse.Namespace, case: Case, name: str, batch: int) -> None:
    """Compiles a peer at one batch size, for the sake of Inductor's caches."""
    model, dtype = case.model(options), DTYPES[case.dtype]
    peer = make_peer(name, model, dtype, input_for(model, 1, case.side))
    assert peer is not None
    peer(as_peers_like_it(input_for(model, batch, case.side, dtype).cuda()))


def race(options: argparse.Namespace, case: Case, model: nn.Module, export: Forward, batch: int) -> Record:
    """At a batch size that was not tuned, it only compares the errors with those of eager PyTorch."""
    torch.compiler.reset()
    dtype, is_timed = DTYPES[case.dtype], batch in case.targets
    x = input_for(model, batch, case.side, dtype).cuda()
    calls = {"tilesmith": partial(export, x)}
    for name in options.peers if is_timed else ["eager"]:
        if peer := make_peer(name, model, dtype, input_for(model, 1, case.side)):
            calls[name] = partial(peer, as_peers_like_it(x))
    expected = model.to("cuda", torch.float64)(cast_input(x, torch.float64))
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
    add("--dtype", choices=DTYPES, help="the default is the table's, or else f16")
    add("--pretrained", action="store_true", help="use timm's published weights")
    add("--other-batches", action="store_true", help=f"also check the outputs at {OTHER_BATCHES}")
    add_program_flag(parser)
    options = parser.parse_args()
    options.out, options.tilesmith = options.out.resolve(), options.tilesmith.resolve()
    return options


def main() -> int:
    options = parse_options()
    cases = read_cases(options)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        jobs = [
            pool.submit(warm_up, options, case, peer, batch)
            for case, peers in zip(cases, pool.map(partial(write_model, options), cases))
            for peer in peers
            for batch in case.targets
        ]
        for job in jobs:
            job.result()

    records: list[Record] = []
    has_failed = False
    for case in cases:
        flags = ["--dtype", case.dtype, "--batch", ",".join(map(str, case.targets))]
        try:
            export, seconds = tune_and_load(options.tilesmith, options.out / case.name, flags)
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
