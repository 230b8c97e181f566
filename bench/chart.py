"""Draws the speed-ups that have a target as bars on a logarithmic axis, in SVG."""

from __future__ import annotations

import math
from html import escape

from harness import Result

LABELS, PLOT, MARGIN, ROW, TOP = 520, 340, 60, 22, 48


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.{4 if 1 < ratio < 1.1 else 3}g}x"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    content = escape(words.replace("`", ""))
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{content}</text>'


def tick(x: float, top: float, bottom: float, colour: str) -> str:
    return f'<path d="M{x:.0f} {top:.0f}V{bottom:.0f}" stroke="{colour}"/>'


def draw(results: list[Result]) -> str:
    # A floor under 1 means that the peer is a limit of the machine, which is not to be beaten.
    bars = [it for it in results if (it.floor or it.goal or 0) >= 1 and not it.lower_is_better]
    most = max([10, *(max(result.ratio, result.goal or 0) for result in bars)])
    width, height = LABELS + PLOT + MARGIN, TOP + ROW * len(bars) + 8

    def position(ratio: float) -> float:
        return LABELS + PLOT * math.log(max(ratio, 1), most)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LABELS, 16, "Times as fast as the peer, in one run. A mark is a goal."),
    ]
    for power in range(int(math.log10(most)) + 1):
        x = position(10**power)
        parts += [tick(x, TOP - 6, height, "#ccc"), text(x, TOP - 10, times(10**power), "middle")]
    for row, result in enumerate(bars):
        y, end = TOP + ROW * row, position(result.ratio)
        parts += [
            text(LABELS - 8, y + 13, f"{result.work} / {result.peer}", "end"),
            f'<rect x="{LABELS}" y="{y + 2}" width="{end - LABELS:.0f}" height="14" fill="#59c"/>',
            text(max(end, position(result.goal or 1)) + 5, y + 13, times(result.ratio)),
        ]
        if result.goal is not None:
            parts.append(tick(position(result.goal), y, y + 18, "black"))
    return "\n".join([*parts, "</svg>\n"])
