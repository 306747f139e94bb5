"""Draws docs/benchmarks.svg from the rows of docs/benchmarks.md that have a peer and a target over 1x."""

from __future__ import annotations

import math
import re

from harness import ROOT

ROW = re.compile(r"^\| (\S+) \|[^|]*\|[^|]*\| ([0-9.]+)x \| ([0-9.]+)x", re.MULTILINE)
LEFT, DECADE, STEP = 190, 230, 17


def place(ratio: float) -> float:
    return round(LEFT + DECADE * math.log10(max(ratio, 1)), 1)


def main() -> None:
    found = ROW.findall((ROOT / "docs/benchmarks.md").read_text())
    rows = [(name, float(ratio), float(target)) for name, ratio, target in found if float(target) > 1]
    height = STEP * len(rows) + 60
    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    shapes += ['<text x="10" y="16">Times faster than the peer. A black mark is the target.</text>']
    for tick in (1, 2, 5, 10, 20, 50, 100):
        shapes += [f'<path d="M{place(tick)} 26V{height - 22}" stroke="#ddd"/>']
        shapes += [f'<text x="{place(tick)}" y="{height - 8}" text-anchor="middle">{tick}x</text>']
    for index, (name, ratio, target) in enumerate(rows):
        top, colour = 30 + STEP * index, "#3b78b5" if ratio >= target else "#d9822b"
        shapes += [
            f'<text x="{LEFT - 6}" y="{top + 10}" text-anchor="end">{name}</text>',
            f'<path d="M{LEFT} {top + 6}H{place(ratio)}" stroke="{colour}" stroke-width="12"/>',
            f'<path d="M{place(target)} {top - 1}v14" stroke="black" stroke-width="2"/>',
            f'<text x="{place(max(ratio, target)) + 5}" y="{top + 10}">{ratio:g}x</text>',
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{height}" style="font: 12px sans-serif">'
    (ROOT / "docs/benchmarks.svg").write_text("\n".join([head, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
