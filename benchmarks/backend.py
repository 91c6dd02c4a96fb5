#!/usr/bin/env python3
"""Races torch.compile's backend "tilesmith" against its default one and eager PyTorch."""

import argparse
import csv
import json
import logging
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from harness import protocol
from harness.cost import measure
from harness.network_models import error_of, make_input, make_model, make_text_model
from harness.torch_timer import GraphTimer

Record = dict[str, Any]


def seconds_of(call: Callable[[], Any], calls: int = 1, waits: bool = True) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if waits:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def prepare(row: Record) -> tuple[torch.nn.Module, torch.Tensor]:
    """The model and its input, in f32 and on the GPU."""
    name, side, batch = row["model"], int(row["side"]), int(row["batch"])
    if name.startswith("transformers/"):
        return make_text_model(name).cuda(), torch.randint(1000, (batch, side), device="cuda")
    return make_model(name, side).cuda(), make_input(batch, side).cuda()


def converted(model: torch.nn.Module, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    model.to(dtype, memory_format=torch.channels_last)
    return x.to(dtype, memory_format=torch.channels_last) if x.is_floating_point() else x


def run_one(row: Record, races: bool) -> Record:
    """In a process of its own, so that the first call finds nothing in memory."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tilesmith").setLevel(logging.INFO)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = races
    model, x = prepare(row)
    x = converted(model, x, torch.float16)
    record = {"tracing_s": seconds_of(lambda: torch.compile(model, backend="eager")(x))}
    torch.compiler.reset()
    ours = torch.compile(model, backend="tilesmith")
    record["first_call_s"] = seconds_of(lambda: ours(x))
    if not races:
        return record

    default = torch.compile(lambda x: model(x))
    calls = {"tilesmith": lambda: ours(x), "compile": lambda: default(x), "eager": lambda: model(x)}
    outputs = {name: call() for name, call in calls.items()}
    plain = {name: min(seconds_of(call, 20) for _ in range(5)) * 1e6 for name, call in calls.items()}
    host = {
        name: min(seconds_of(call, 20, waits=False) for _ in range(5)) * 1e6 for name, call in calls.items()
    }
    timers = {name: GraphTimer([call]) for name, call in calls.items()}
    samples = protocol.race({name: timer.lap for name, timer in timers.items()})
    expected = model(converted(model, x, torch.float64))
    return record | {
        "errors": {name: error_of(output, expected) for name, output in outputs.items()},
        "graph_us": {name: statistics.median(laps) for name, laps in samples.items()},
        "plain_us": plain,
        "host_us": host,
    }


def covered_share(lines: list[str]) -> float | None:
    """Of the model's products. None if only some parts are used, since the lines do not give their shares."""
    text = "\n".join(lines)
    if "runs a part" not in text:
        return 0
    share = re.search(r"covers (\d+)%", text)
    return None if "leaves a" in text else int(share[1]) / 100 if share else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", type=Path, default=Path(__file__).parent / "suite/backend.csv", metavar="CSV")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder for the caches and the results")
    add("--only", nargs="+", metavar="MODEL")
    add("--row", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row:
        print(json.dumps(run_one(options.row, options.row["races"])))
        return 0

    records = []
    for number, row in enumerate(csv.DictReader(options.suite.read_text().splitlines())):
        if options.only and row["model"] not in options.only:
            continue
        os.environ["TILESMITH_CACHE_DIR"] = str(options.out / f"cache{number}")
        command = [sys.executable, __file__, "--out", str(options.out), "--row"]
        cold, warm = (measure([*command, json.dumps(row | {"races": races})]) for races in (False, True))
        first, record = json.loads(cold.output), json.loads(warm.output)
        said = [line for line in warm.errors.splitlines() if line.startswith("tilesmith")]
        records.append(
            row
            | record
            | {"cold_call_s": first["first_call_s"], "said": said, "covered": covered_share(said)}
        )
        print(json.dumps(records[-1]), flush=True)
        (options.out / "results.json").write_text(json.dumps(records, indent=1))
    ratios = [record["graph_us"]["compile"] / record["graph_us"]["tilesmith"] for record in records]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x on {torch.cuda.get_device_name()}")
    return int(not all(each["errors"]["tilesmith"] <= 2 * each["errors"]["eager"] for each in records))


if __name__ == "__main__":
    sys.exit(main())
