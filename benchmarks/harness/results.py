"""What was measured, what follows from it, and results.json."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .rows import InputError

PEERS = ("vendor", "eager", "compile")


@dataclass
class Timing:
    time_us: float
    spread_us: float
    cache: str | None


@dataclass
class Peer:
    """A peer's time, and the winner's in the same race."""

    name: str
    timing: Timing
    winner: Timing
    tie: bool
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return self.timing.time_us / self.winner.time_us


@dataclass
class Winner:
    family: str
    params: dict[str, Any]
    timing: Timing
    metrics: dict[str, float | None]
    floor_us: float | None
    trials: dict[str, int]
    notes: list[str]
    packs_weights: bool = False
    fallback_family: str | None = None
    fallback_us: float | None = None


@dataclass
class RaceOutcome:
    """What a race in PyTorch adds to a `Result`."""

    setup: dict[str, str] = field(default_factory=dict)
    peers: dict[str, Peer] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    misaligned_slowdown: float | None = None


@dataclass
class Result:
    """One row. It can be reused while `key` is the same. `errors` is by stage or peer."""

    config: str
    name: str
    key: str
    target: float | None = None
    setup: dict[str, str] = field(default_factory=dict)
    winner: Winner | None = None
    peers: dict[str, Peer] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    misaligned_slowdown: float | None = None

    @property
    def fallback_slowdown(self) -> float | None:
        if self.winner is None or self.winner.fallback_us is None:
            return None
        return self.winner.fallback_us / self.winner.timing.time_us

    @property
    def fastest_peer(self) -> Peer | None:
        """By ratio, since times from different races do not compare."""
        return min(self.peers.values(), key=lambda peer: peer.ratio) if self.peers else None

    @property
    def verdict(self) -> str | None:
        """Whether the target is met: "yes", "no", "tie" if only by a tie, "unknown" if a peer failed."""
        if self.target is None:
            return None
        short = [peer for peer in self.peers.values() if peer.ratio < self.target]
        if any(not peer.tie or self.target > 1 for peer in short):
            return "no"
        if self.errors or not self.peers:
            return "unknown"
        return "tie" if short else "yes"


def merge(results: Iterable[Result]) -> list[Result]:
    """A later result of a row takes the place of an earlier one."""
    return list({(result.config, result.name): result for result in results}.values())


def save(file: Path, results: Iterable[Result]) -> None:
    rows = []
    for result in results:
        peer = result.fastest_peer
        summary = {"ratio": peer.ratio, "against": peer.name, "met": result.verdict} if peer else None
        rows.append(asdict(result) | {"summary": summary})
    partial = file.with_suffix(".partial")
    partial.write_text(json.dumps({"rows": rows}, indent=1) + "\n")
    partial.replace(file)


def load(file: Path) -> list[Result]:
    try:
        return [_parse(row) for row in json.loads(file.read_text())["rows"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file}: cannot read results: {error}") from error


def _parse(row: dict[str, Any]) -> Result:
    del row["summary"]
    if winner := row["winner"]:
        row["winner"] = Winner(**winner | {"timing": Timing(**winner["timing"])})
    for kind, peer in row["peers"].items():
        row["peers"][kind] = Peer(**peer | {side: Timing(**peer[side]) for side in ("timing", "winner")})
    return Result(**row)
