#!/usr/bin/env python3
"""Races one step of decoding with SmolLM2-135M against PyTorch, and compares the logits of 64 steps."""

import argparse
import copy
import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from harness import protocol
from harness.decoders import FusedStep, Step, cache_shapes, write_onnx
from harness.network_export import tune_and_load
from harness.network_models import error_of
from harness.torch_timer import GraphTimer
from harness.transformer_models import cast_weights, make_transformer
from harness.tuner import add_program_flag

PROMPT, STEPS, TARGET = 512, 64, 2
PEERS = ["eager", "compile", "fused"]
Decoder = Callable[..., torch.Tensor]


def make_peer(name: str, model: Any) -> tuple[Decoder, Decoder]:
    """What reads the prompt, and what takes a step."""
    step = (FusedStep if name == "fused" else Step)(copy.deepcopy(model))
    cast_weights(step, torch.bfloat16)
    return step, step if name == "eager" else torch.compile(step, dynamic=False, fullgraph=True)


def decode(model: Any, tokens: torch.Tensor, read: Decoder, step: Decoder) -> tuple[torch.Tensor, Decoder]:
    """The logits of the steps after the prompt, and a call that repeats the first of them."""
    shapes = cache_shapes(model, 1, PROMPT + STEPS)
    caches = [tokens.new_zeros(shape, dtype=torch.bfloat16) for shape in shapes]

    def call(forward: Decoder, first: int, count: int) -> Decoder:
        new = tokens[:, first : first + count].clone(memory_format=torch.contiguous_format)
        return partial(forward, new, tokens.new_full((1, 1), first, dtype=torch.int32), *caches)

    call(read, 0, PROMPT)()
    return torch.cat([call(step, PROMPT + i, 1)() for i in range(STEPS)], 1), call(step, PROMPT, 1)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the run")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    add_program_flag(parser)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model, folder = make_transformer("smollm2"), options.out.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    write_onnx(model, torch.bfloat16, folder / "model.onnx")
    flags = f"--dtype bf16 --cache {PROMPT + STEPS} --length 1 --max-length {PROMPT}".split()
    export, seconds = tune_and_load(options.tilesmith.resolve(), folder, flags)

    tokens = torch.randint(model.config.vocab_size, (1, PROMPT + STEPS)).cuda()
    expected = model.cuda()(tokens).logits[:, PROMPT:].double()
    sides = {"tilesmith": (export, export)} | {name: make_peer(name, model) for name in options.peers}
    runs = {name: decode(model, tokens, *side) for name, side in sides.items()}
    errors = {name: error_of(logits, expected) for name, (logits, _) in runs.items()}
    samples = protocol.race({name: GraphTimer([call]).lap for name, (_, call) in runs.items()})
    times = {name: statistics.median(laps) for name, laps in samples.items()}

    ratio = min(times[name] for name in options.peers) / times["tilesmith"]
    is_right = errors["tilesmith"] <= max(errors[name] for name in options.peers)
    record = {"errors": errors, "times_us": times, "ratio": ratio, "is_right": is_right, "tuning_s": seconds}
    (folder / "results.json").write_text(json.dumps(record, indent=1))
    for name in sides:
        print(f"{name}: {times[name]:.1f} us, error {errors[name]:.2e}")
    print(f"{ratio:.2f}x on {torch.cuda.get_device_name()}, target {TARGET}{'' if is_right else ' WRONG'}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
