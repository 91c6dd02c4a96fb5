import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    """The state of a run, as one of its problems reports it. Problems are tuned side by side."""

    problem: str
    trials: int
    best_us: float | None
    problems: int
    problems_done: int
    share_done: float
    seconds_left: float | None

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", {self.seconds_left:.0f} s left"
        return f"tilesmith: {self.problems_done} of {self.problems} problems tuned{left}"


Watcher = Callable[[Progress], None] | bool | None


@contextlib.contextmanager
def listening(watcher: Watcher) -> Iterator[Callable[[dict[str, Any]], None]]:
    """True keeps a line on standard error up to date. None does so in a terminal or a notebook."""
    if watcher is None:
        watcher = sys.stderr.isatty() or "ipykernel" in sys.modules
    shown = ""

    def show(line: str) -> None:
        nonlocal shown
        if line != shown:
            print(f"\r{line:{len(shown)}}", end="" if line else "\r", file=sys.stderr, flush=True)
        shown = line

    def listen(fields: dict[str, Any]) -> None:
        if callable(watcher):
            watcher(Progress(**fields))
        elif watcher:
            show(str(Progress(**fields)))

    try:
        yield listen
    finally:
        show("")
