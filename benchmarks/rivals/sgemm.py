"""The kernel, the sizes and the space that tilesmith and Kernel Tuner are both given."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from .launch import inline_table

Space = dict[str, list[int]]

SOURCE = Path(__file__).resolve().with_name("sgemm.cu")
SIZE = 1024

# There are no constraints: every combination launches, and is right.
SPACE: Space = {
    "THREADS_X": [8, 16],
    "THREADS_Y": [8, 16],
    "PAD": [0, 1],
    "TILE_K": [4, 8, 16, 32],
    "ROWS": [1, 2, 4, 8],
    "COLUMNS": [1, 2, 4, 8],
}


def count(space: Space) -> int:
    return math.prod(map(len, space.values()))


def narrowed(most: int) -> Space:
    """Halves the longest list until at most `most` candidates are left."""
    space = dict(SPACE)
    while count(space) > most:
        name = max(space, key=lambda name: len(space[name]))
        values = space[name]
        space[name] = values[1:3] if len(values) > 2 else values[1:]
    return space


def config(space: Space, default: Mapping[str, int] | None = None) -> str:
    reference = json.dumps(str(SOURCE.with_name("sgemm_reference.cu")), ensure_ascii=False)
    return f"""[search]
strategy = "exhaustive"

[[kernel]]
name = "sgemm"
source = {json.dumps(str(SOURCE), ensure_ascii=False)}
entry = "sgemm"
problem = {inline_table(dict.fromkeys("mnk", SIZE))}
params = {inline_table(space)}
{f"default = {inline_table(default)}" if default else ""}
grid = ["n // (THREADS_X * COLUMNS)", "m // (THREADS_Y * ROWS)"]
block = ["THREADS_X", "THREADS_Y"]
sum_length = "k"
args = [
  {{ name = "n", type = "i32", value = "n" }},
  {{ name = "k", type = "i32", value = "k" }},
  {{ name = "a", type = "f32", shape = ["m", "k"] }},
  {{ name = "b", type = "f32", shape = ["k", "n"] }},
  {{ name = "c", type = "f32", shape = ["m", "n"], role = "out" }},
]
reference = {{ source = {reference}, entry = "sgemm_reference", grid = ["n // 256", "m"], block = [256] }}
"""
