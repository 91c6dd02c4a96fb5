"""Reads the rows of the suite from configs."""

import csv
import json
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SUITE = Path(__file__).resolve().parents[1] / "suite"
DEFAULT_CONFIGS = [SUITE / f"{name}.toml" for name in ("gemm", "conv2d", "mlp")]


class InputError(Exception):
    """A mistake in the command line, or in a file that it names."""


@dataclass(frozen=True)
class Row:
    """One [[layer]] of a config, with the config's [search] table and the ratio that it should reach."""

    config: Path
    layer: dict[str, Any]
    search: dict[str, Any]
    target: float | None

    @property
    def name(self) -> str:
        return str(self.layer["name"])


def read_targets(folder: Path) -> dict[str, float]:
    file = folder / "targets.csv"
    if not file.exists():
        return {}
    return {line["name"]: float(line["target"]) for line in csv.DictReader(file.read_text().splitlines())}


def read_rows(config: Path) -> list[Row]:
    try:
        document = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{config}: {error}") from error
    layers = document.get("layer")
    if not isinstance(layers, list) or "kernel" in document:
        raise InputError(f"{config}: a benchmark has [[layer]] tables, and no [[kernel]]")
    for layer in layers:
        if "name" not in layer:
            raise InputError(f"{config}: give each layer a name")
        if "sweep" in layer or any(isinstance(layer.get(size), list) for size in ("m", "batch")):
            raise InputError(f"{config}: {layer['name']} is a sweep; write one layer for each row")
    targets = read_targets(config.parent)
    return [Row(config, layer, document.get("search", {}), targets.get(layer["name"])) for layer in layers]


def config_text(layers: Iterable[dict[str, Any]]) -> str:
    """The TOML of these [[layer]] tables."""

    def pairs(table: dict[str, Any]) -> list[str]:
        return [
            f"{key} = "
            + (
                "{ " + ", ".join(pairs(value)) + " }"
                if isinstance(value, dict)
                else json.dumps(value, ensure_ascii=False)
            )
            for key, value in table.items()
        ]

    return "\n".join("\n".join(["[[layer]]", *pairs(layer), ""]) for layer in layers)


def choose_rows(configs: Sequence[Path], only: Sequence[str]) -> list[Row]:
    """The rows named in `only`, or all of them, in the order of the configs."""
    if len({config.stem for config in configs}) < len(configs):
        raise InputError("two configs have the same file name")
    rows = [row for config in configs for row in read_rows(config)]
    names = [row.name for row in rows]
    if unknown := [name for name in only if name not in names]:
        raise InputError(f"--only: there is no row {', '.join(unknown)}; the rows are {', '.join(names)}")
    return [row for row in rows if not only or row.name in only]
