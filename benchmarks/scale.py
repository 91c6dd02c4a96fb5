#!/usr/bin/env python3
"""Measures time and memory at a usual size and at ten times that, and how fast each limit is refused."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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


@dataclass
class Cost:
    seconds: float
    megabytes: float  # Of the largest process.
    gpu_megabytes: float
    code: int
    error: str


def gpu_megabytes() -> float:
    if not shutil.which("nvidia-smi"):
        return 0
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, text=True).split())) * 2**20 / 1e6


def measure(command: list[str], folder: Path, cap_bytes: int = resource.RLIM_INFINITY) -> Cost:
    with (folder / "errors").open("w+") as errors:
        start = looked = time.monotonic()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap_bytes, cap_bytes)),
        )
        gpu = 0.0
        while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
            time.sleep(0.002)
            if time.monotonic() > looked + 1:
                gpu, looked = max(gpu, gpu_megabytes()), time.monotonic()
        seconds = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        errors.seek(0)
        return Cost(seconds, ended[2].ru_maxrss * 1024 / 1e6, gpu, process.returncode, errors.read().strip())


def layers(folder: Path, count: int) -> Steps:
    """They differ in their dynamic size, so that they can share their compiled kernels."""
    tables = (LAYER.format(f"fc{i}", 2048 + i) for i in range(count))
    (folder / "c.toml").write_text("".join(tables))
    return {
        "check": ["check", "c.toml"],
        "tune": ["tune", "c.toml", "--out", "run", "--max-trials", "2"],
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
            cost = measure([program, *arguments], folder)
            if cost.code != 0:
                raise SystemExit(cost.error)
            on_gpu = f", {cost.gpu_megabytes:.0f} MB on the GPU" if cost.gpu_megabytes else ""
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
        cost = measure(command, folder) if on_gpu else measure(command, folder, cap_bytes=10**9)
        if cost.code != 2 or limit not in cost.error:
            raise SystemExit(f"'{limit}' was not refused by name: {cost.error}")
        print(f"{limit}: refused in {cost.seconds:.2f} s, {cost.megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["limits", *JOBS], default=["limits", *JOBS])
    parser.add_argument(
        "--tilesmith", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/tilesmith"
    )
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
