#!/usr/bin/env python3
"""Draws layers from the models of timm, torchvision and transformers, and prints a config for run.py.

docs/benchmarks.md is the manual.
"""

import argparse
import importlib.metadata
import random
import sys
from collections.abc import Iterator

from harness import draw, model_layers
from harness.rows import SUITE, config_text, read_rows


def drawn_layers(seed: int) -> Iterator[draw.Keys]:
    """Each has a shape that is in no config of the suite, and that has not come before."""
    dice, names = random.Random(seed), model_layers.model_names()
    seen = [draw.shape_of(row.layer) for config in sorted(SUITE.glob("*.toml")) for row in read_rows(config)]
    while True:
        library = dice.choice(["timm", "timm", "torchvision", "transformers"])
        name = dice.choice(names[library])
        try:
            layers = model_layers.layers_of(library, name)
        except Exception as error:  # Some models read their tensors' values.
            print(f"skipped {library}/{name}: {str(error)[:100]!r}", file=sys.stderr)
            continue
        if layers := [layer for layer in layers if draw.shape_of(layer) not in seen]:
            layer = dice.choice(layers)
            seen.append(draw.shape_of(layer))
            reads_text = (
                library == "transformers" and layer.get("m", layer.get("batch")) == model_layers.TOKENS
            )
            yield {"name": name} | draw.vary(layer, reads_text, dice)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--count", type=int, default=60, help="default: %(default)s")
    arguments = parser.parse_args()
    layers = [
        layer | {"name": f"{layer['name']}-{number}"}
        for number, layer in zip(range(1, arguments.count + 1), drawn_layers(arguments.seed))
    ]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in model_layers.model_names())
    print(f"# Drawn by draw_layers.py with seed {arguments.seed}, from {versions}.\n")
    print(config_text(layers), end="")


if __name__ == "__main__":
    main()
