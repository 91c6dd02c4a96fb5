#!/usr/bin/env python3
"""Tunes products with quantised weights, and races their exports against humming and PyTorch.

docs/quantised.md is the manual.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import torch
from harness import protocol
from harness.quantised_peers import Weights, peers_of
from harness.rows import SUITE, InputError, Row, choose_rows
from harness.torch_race import check, layer_class_of
from harness.torch_timer import GraphTimer
from harness.tuner import ExportedLayer, StageError, Tuner, add_program_flag

KEYS = {"name", "plugin", "dtype", "m", "n", "k", "weight_dtype", "group_size", "weight_layout"}


def require_plain(row: Row) -> None:
    if set(row.layer) - {"overlap"} != KEYS or row.layer["weight_layout"] != "gptq_v2":
        raise InputError(f"{row.name}: give just the keys {', '.join(sorted(KEYS))}, with the layout gptq_v2")


def race(row: Row, exported: ExportedLayer) -> dict[str, float]:
    """The microseconds of the export and of each peer, once their outputs have been checked."""
    torch.manual_seed(0)
    weights = Weights.random(row.layer, "cuda")
    a = (2 * torch.rand(row.layer["m"], row.layer["k"], device="cuda") - 1).to(weights.scales.dtype)
    expected = (a.double() @ weights.dense().double()).to(a.dtype)
    buffers = list(weights.checkpoint().values())
    set_bytes = sum(tensor.nbytes for tensor in [a, expected, *buffers])
    l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    inputs = [a.clone() for _ in range(protocol.cold_sets(set_bytes, l2_bytes))]

    makers = {"tilesmith": lambda _: layer_class_of(exported)(*buffers).frozen()} | peers_of(weights, len(a))
    calls = {name: [partial(make(weights), x) for x in inputs] for name, make in makers.items()}
    for name, own in calls.items():
        for call in own:  # A peer compiles in its first call, which a graph cannot hold.
            check(call(), expected, name)
    timers = {name: GraphTimer(own) for name, own in calls.items()}
    samples = protocol.race({name: timer.lap for name, timer in timers.items()})
    for name, timer in timers.items():
        check(timer.outputs[timer.sets - 1], expected, f"{name}, in a graph,")
    return {name: protocol.summarize(times, "cold").time_us for name, times in samples.items()}


def table_line(row: Row, family: str, times: dict[str, float]) -> str:
    ratio = min(time for name, time in times.items() if name != "tilesmith") / times["tilesmith"]
    cells = [f"{times[name]:.2f}" if name in times else "" for name in ("tilesmith", "humming", "PyTorch")]
    return f"| {row.name} | {family} | {' | '.join(cells)} | {ratio:.2f}x | {row.target or ''} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("config", nargs="?", type=Path, default=SUITE / "quantised.toml", help="default: the suite's")
    add("--out", type=Path, required=True, metavar="DIR", help="for the run, the export and the log")
    add("--only", nargs="+", default=[], metavar="NAME", help="take only these rows")
    add("--budget", help="search time for each row (default: the config's)")
    add_program_flag(parser)
    arguments = parser.parse_args()
    try:
        rows = choose_rows([arguments.config], arguments.only)
        for row in rows:
            require_plain(row)
        arguments.out.mkdir(parents=True, exist_ok=True)
        tuner = Tuner(arguments.tilesmith, arguments.out.resolve(), arguments.budget)
        families = [tuner.tune(row)[0].family for row in rows]
        exported = tuner.export(rows)
    except (InputError, StageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    print(f"Microseconds on the {torch.cuda.get_device_name()}\n")
    print("| Row | Family | tilesmith | humming | PyTorch | Ratio | Target |\n" + "| --- " * 7 + "|")
    for row, family in zip(rows, families):
        print(table_line(row, family, race(row, exported[row.name])), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
