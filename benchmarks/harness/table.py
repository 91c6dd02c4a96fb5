"""Writes results as Markdown."""

from collections.abc import Sequence
from statistics import geometric_mean

from .results import PEERS, Peer, Result

_TEXT_COLUMNS = ("Row", "Winner", "Against", "Met")
_OPTIONAL_COLUMNS = ("Serial", "Exported", "Misaligned", "Fallback")
_LEGEND = (
    "Times are medians in µs. Beside each peer is its time over the winner's in the same race: Time for the\n"
    "vendor, Exported for PyTorch. Ratio is the lowest of these. A peer with a dash did not run.\n"
    "Misaligned and Fallback are times as multiples of the winner's."
)


def _time(time_us: float | None) -> str:
    if time_us is None:
        return "-"
    return f"{time_us:.{2 if time_us < 10 else 1 if time_us < 1000 else 0}f}"


def _ratio(peer: Peer) -> str:
    return f"{peer.ratio:.2f}x" + (" tie" if peer.tie else "")


def _slowdown(factor: float | None) -> str:
    return "-" if factor is None else f"{factor:.1f}x"


def _peer_cell(result: Result, kind: str) -> str:
    if peer := result.peers.get(kind):
        return f"{_time(peer.timing.time_us)} ({_ratio(peer)})"
    return "failed" if kind in result.errors else "-"


def _cells(result: Result) -> dict[str, str]:
    winner, fastest = result.winner, result.fastest_peer
    in_pytorch = result.peers.get("compile") or result.peers.get("eager")
    return {
        "Row": result.name,
        "Winner": winner.family if winner else "failed",
        "Time": _time(winner.timing.time_us if winner else None),
        "Serial": _time(winner.metrics.get("serial_time_us") if winner else None),
        "Exported": _time(in_pytorch.winner.time_us if in_pytorch else None),
        **{kind.capitalize(): _peer_cell(result, kind) for kind in PEERS},
        "Floor": _time(winner.floor_us if winner else None),
        "Ratio": _ratio(fastest) if fastest else "-",
        "Against": fastest.name if fastest else "-",
        "Target": "-" if result.target is None else f"{result.target:g}",
        "Met": result.verdict or "-",
        "Misaligned": _slowdown(result.misaligned_slowdown),
        "Fallback": _slowdown(result.fallback_slowdown),
    }


def _grid(results: Sequence[Result]) -> str:
    rows = [_cells(result) for result in results]
    columns = []
    for title in rows[0]:
        cells = [row[title] for row in rows]
        if title in _OPTIONAL_COLUMNS and set(cells) == {"-"}:
            continue
        width = max(map(len, [title, *cells]))
        pad, rule = (str.ljust, "-" * width) if title in _TEXT_COLUMNS else (str.rjust, ":".rjust(width, "-"))
        columns.append([pad(text, width) for text in [title, rule, *cells]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns))


def _summary(results: Sequence[Result]) -> str:
    ratios = {result.name: peer.ratio for result in results if (peer := result.fastest_peer)}
    if not ratios:
        return "No row has a ratio."
    worst = min(ratios, key=ratios.__getitem__)
    text = f"Geometric mean {geometric_mean(ratios.values()):.2f}x over {len(ratios)} of {len(results)} rows."
    text += f" Worst row: {worst}, {ratios[worst]:.2f}x."
    if verdicts := [result.verdict for result in results if result.verdict]:
        ties = verdicts.count("tie")
        text += f" Targets met: {verdicts.count('yes') + ties} of {len(verdicts)}"
        text += f", {ties} by a tie." if ties else "."
    for kind, slowdowns in {
        "misaligned call": {result.name: result.misaligned_slowdown or 0 for result in results},
        "fallback": {result.name: result.fallback_slowdown or 0 for result in results},
    }.items():
        if slowdowns[slowest := max(slowdowns, key=slowdowns.__getitem__)]:
            text += f" Slowest {kind}: {slowest}, {_slowdown(slowdowns[slowest])}."
    if short := [result.name for result in results if not set(PEERS) <= set(result.peers)]:
        text += f" Not raced against every peer: {', '.join(short)}."
    if len({result.setup.get("tilesmith build") for result in results}) > 1:
        text += " The rows are from different builds."
    return text


def _remarks(results: Sequence[Result]) -> str:
    lines = []
    if packed := [result.name for result in results if result.winner and result.winner.packs_weights]:
        lines.append(f"- The winner's weights are packed once, outside the timer: {', '.join(packed)}.")
    for result in results:
        for stage, error in result.errors.items():
            lines.append(f"- {result.name}, {stage} failed: {' '.join(error.split())[:300]}")
        for kind, peer in result.peers.items():
            if kind != "vendor":
                lines += [f"- {result.name}, {kind}: {note}" for note in peer.notes]
    return "\n".join(lines)


def _setup(results: Sequence[Result]) -> str:
    """Where rows differ in a fact, it says which had what."""
    facts: dict[str, dict[str, list[str]]] = {}
    for result in results:
        for fact, value in result.setup.items():
            facts.setdefault(fact, {}).setdefault(value, []).append(result.name)
    lines = []
    for fact, values in facts.items():
        parts = [
            f"{value} ({', '.join(rows)})" if len(values) > 1 else value for value, rows in values.items()
        ]
        lines.append(f"- {fact}: {'; '.join(parts)}")
    return "\n".join(lines)


def render(results: Sequence[Result]) -> str:
    blocks = []
    for config in dict.fromkeys(result.config for result in results):
        rows = [result for result in results if result.config == config]
        blocks += [f"## {config}", _grid(rows), _summary(rows), _remarks(rows)]
    blocks += ["## Setup", _LEGEND, _setup(results)]
    return "\n\n".join(filter(None, blocks)) + "\n"
