#!/usr/bin/env python3
"""Measures time and memory at a usual size and at ten times that, and how fast each limit is refused."""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness.cost import measure
from harness.tuner import add_program_flag

LAYER = '[[layer]]\nname = "{}"\nplugin = "gemm"\ndtype = "f16"\nm = {}\nn = 256\nk = 256\n'
KERNEL = """[[kernel]]
name = "k"
source = "k.cu"
entry = "k"
defines = []
params = {{ I = "{}" }}
grid = [1]
block = [32]
args = [
  {{ name = "i", type = "i32", value = "I" }},
  {{ name = "y", type = "f32", shape = [{}], role = "out" }},
]
reference = {{}}
"""
Steps = dict[str, list[str]]


def gpu_megabytes() -> float:
    if not shutil.which("nvidia-smi"):
        return 0
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, text=True).split())) * 2**20 / 1e6


def layers(folder: Path, count: int) -> Steps:
    """They differ in their dynamic size, so that they can share their compiled kernels."""
    tables = (LAYER.format(f"fc{i}", 2048 + i) for i in range(count))
    (folder / "c.toml").write_text("".join(tables))
    return {
        "check": ["check", "c.toml"],
        "tune": ["tune", "c.toml", "--out", "run", "--max-trials", "2", "--winners-dir", "winners"],
        "export": ["export", "run", "--out", "lib"],
    }


def trials(folder: Path, count: int) -> Steps:
    params = f'params = {{ A = "range({count // 100})", B = "range(100)" }}'
    (folder / "c.toml").write_text(f'[[kernel]]\nname = "k"\nspace_only = true\n{params}\n')
    with (folder / "t4.json").open("w") as file:
        for i in range(count):
            result = {
                "configuration": {"A": i // 100, "B": i % 100},
                "invalidity": "correct",
                "times": {"runtimes": [1 + i * 7919 % count]},
            }
            file.write(("," if i else '{"results": [') + json.dumps(result))
        file.write("]}")
    replay = ["tune", "c.toml", "--out", "run", "--replay", "t4.json", "--strategy", "exhaustive"]
    return {"replay": replay, "resume": replay, "report": ["report", "run", "--out", "trials.csv"]}


def candidates(folder: Path, count: int) -> Steps:
    (folder / "c.toml").write_text(KERNEL.format(f"range({count})", 32))
    return {"tune": ["tune", "c.toml", "--out", "run", "--strategy", "exhaustive"]}


JOBS: dict[str, tuple[Callable[[Path, int], Steps], int]] = {
    "layers": (layers, 100),
    "trials": (trials, 100_000),
    "candidates": (candidates, 2_000),
}
BEYOND_LIMITS = {
    "4 MiB": "#" * (5 << 20),
    "64 levels": "a = " + "[" * 1_000_000,
    "nest": KERNEL.format("(" * 100_000 + "1" + ")" * 100_000, 32),
    "million": KERNEL.format("[a + b for a in range(10**6) for b in range(10**6)]", 32),
    "10000 problems": LAYER.format("fc", list(range(1, 10_002))),
    "not fit the GPU": KERNEL.format("[1]", 2**40),
}


def make_folder(root: Path, name: str) -> Path:
    (root / name).mkdir()
    (root / name / "k.cu").write_text("__global__ void k(int, float* y) { y[threadIdx.x] = 1; }\n")
    return root / name


def show_growth(program: str, root: Path, job: str) -> None:
    prepare, usual = JOBS[job]
    for count in (usual, 10 * usual):
        folder = make_folder(root, f"{job}-{count}")
        for step, arguments in prepare(folder, count).items():
            gpu = 0.0
            with ThreadPoolExecutor() as pool:
                running = pool.submit(measure, [program, *arguments], folder)
                while wait([running], timeout=1).not_done:
                    gpu = max(gpu, gpu_megabytes())
            cost = running.result()
            on_gpu = f", {gpu:.0f} MB on the GPU" if gpu else ""
            print(
                f"{count:,} {job}, {step}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB{on_gpu}", flush=True
            )


def show_limits(program: str, root: Path) -> None:
    folder = make_folder(root, "limits")
    for limit, config in BEYOND_LIMITS.items():
        (folder / "c.toml").write_text(config)
        # Only a GPU knows its memory, and its driver maps more than the cap.
        on_gpu = "GPU" in limit
        command = [program, *(["tune", "--out", "run"] if on_gpu else ["check"]), "c.toml"]
        cost = measure(command, folder, cap_bytes=0 if on_gpu else 10**9, code=2)
        if limit not in cost.errors:
            raise SystemExit(f"'{limit}' was not refused by name: {cost.errors}")
        print(f"{limit}: refused in {cost.seconds:.2f} s, {cost.megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["limits", *JOBS], default=["limits", *JOBS])
    add_program_flag(parser)
    options = parser.parse_args()
    program = str(options.tilesmith.resolve())
    with tempfile.TemporaryDirectory() as root:
        for job in options.only:
            if job == "limits":
                show_limits(program, Path(root))
            else:
                show_growth(program, Path(root), job)


if __name__ == "__main__":
    main()
