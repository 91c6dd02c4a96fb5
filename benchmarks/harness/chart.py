"""Draws each row's ratio as a bar, in SVG."""

import math
from collections.abc import Sequence
from html import escape

from .results import Result

_WIDTH, _LEFT, _RIGHT, _TOP, _PITCH = 760, 170, 170, 62, 21
_INK, _FAINT, _WINS, _LOSES = "#24292f", "#6e7781", "#2f7d5b", "#b5482f"


def _text(x: float, y: float, words: str, anchor: str = "start", fill: str = _INK, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{fill}"{more}>{escape(words)}</text>'


def render(results: Sequence[Result]) -> str:
    bars = [(result.name, peer) for result in results if (peer := result.fastest_peer)]
    gpus = " and ".join(dict.fromkeys(result.setup.get("GPU", "an unknown GPU") for result in results))
    longest = math.ceil(max([1, *(peer.ratio for _, peer in bars)]))
    scale, bottom = (_WIDTH - _LEFT - _RIGHT) / longest, _TOP + _PITCH * len(bars)

    # On its own background, it reads the same on a dark page.
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(
            16, 26, f"Speed-up over the fastest peer, on {gpus}", more=' font-size="16" font-weight="bold"'
        ),
        _text(16, 45, "Beside each bar is that peer. The dashed line is its speed.", fill=_FAINT),
    ]
    for index, (name, peer) in enumerate(bars):
        top, length = _TOP + _PITCH * index, scale * peer.ratio
        colour = _WINS if peer.ratio >= 1 else _LOSES
        parts += [
            _text(_LEFT - 8, top + 12, name, "end"),
            f'<rect x="{_LEFT}" y="{top}" width="{length:.1f}" height="15" fill="{colour}"/>',
            _text(_LEFT + max(length, scale) + 6, top + 12, f"{peer.ratio:.2f}x", more=' font-weight="bold"'),
            _text(_LEFT + max(length, scale) + 60, top + 12, peer.name, fill=_FAINT),
        ]
    parts += [
        f'<path d="M{_LEFT + scale:.1f} {_TOP - 6}V{bottom}" stroke="{_INK}" stroke-dasharray="3"/>',
        _text(_LEFT + scale, bottom + 15, "1x", "middle"),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
