"""The time and memory of a whole command."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    seconds: float
    megabytes: float  # Of the largest process.
    output: str
    errors: str


def measure(
    command: Sequence[str | Path], folder: Path | None = None, cap_bytes: int = 0, code: int = 0
) -> Cost:
    """Ends this program unless the command exits with `code`."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (cap_bytes, cap_bytes))

    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(
            command,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            preexec_fn=cap if cap_bytes else None,
        ) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        errors.seek(0)
        cost = Cost(seconds, usage.ru_maxrss * 1024 / 1e6, output, errors.read())
    if os.waitstatus_to_exitcode(status) != code:
        raise SystemExit(f"{' '.join(map(str, command))} did not exit with {code}: {output}{cost.errors}")
    return cost
