"""The time and memory of a whole command."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


class CommandFailed(SystemExit):
    """Ends a script that does not catch it, with only this message."""


@dataclass
class Cost:
    seconds: float
    megabytes: float
    output: str
    errors: str


def measure(
    command: Sequence[str | Path], folder: Path | None = None, cap_bytes: int = 0, code: int = 0
) -> Cost:
    """The memory is its largest process's. Raises CommandFailed unless the command exits with `code`."""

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
            try:
                output = process.stdout.read()
                _, status, usage = os.wait4(process.pid, 0)
            finally:
                process.kill()  # If this script was interrupted.
        seconds = time.perf_counter() - start
        errors.seek(0)
        cost = Cost(seconds, usage.ru_maxrss * 1024 / 1e6, output, errors.read())
    if (ended := os.waitstatus_to_exitcode(status)) != code:
        said = output[-1500:] + cost.errors[-1500:]
        raise CommandFailed(f"{' '.join(map(str, command))} ended with code {ended}, not {code}: {said}")
    return cost


def _megabytes_with_children(process: int) -> float:
    """Mapped files are left out, as the kernel can drop their pages."""
    kibibytes = 0
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # It has just ended.
            fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
            if process in (int(fields["Pid"]), int(fields["PPid"])):
                kibibytes += sum(int(fields.get(key, "0").split()[0]) for key in ("RssAnon", "RssShmem"))
    return kibibytes * 1024 / 1e6


def measure_with_workers(command: Sequence[str | Path]) -> Cost:
    """The memory is the most that it and its children held at once, read four times a second."""
    start, megabytes = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.25)[0]
                break
            megabytes = max(megabytes, _megabytes_with_children(process.pid))
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, megabytes, output, "")
