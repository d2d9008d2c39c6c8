"""`python -m tests.bench.chart`: draws each row of docs/performance.md that has a target ratio."""

import html
import math
import re
from pathlib import Path

DOCS = Path(__file__).parent.parent.parent / "docs"
ROW = re.compile(r"^\| (.+?) \|.*\((.+)\) \| ([\d.]+)x \| ([\d.]+)x: (met|MISSED) \|$", re.M)
LEFT, OCTAVE, LINE, LOWEST, HIGHEST = 440, 48, 20, 0.25, 64
COLOURS = {"met": "#2b7a4b", "MISSED": "#c2410c"}


def x(ratio):
    return round(LEFT + OCTAVE * math.log2(min(max(ratio, LOWEST), HIGHEST) / LOWEST))


def draw(rows):
    width, height = x(HIGHEST) + 60, LINE * (len(rows) + 3)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="{x(1)}" y="16">Times better than the peer; the black tick is the target</text>',
    ]
    for ratio in (0.25, 1, 4, 16, 64):
        parts.append(f'<path d="M{x(ratio)} 26V{height - LINE}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(ratio)}" y="{height - 6}" text-anchor="middle">{ratio}x</text>')
    for number, (work, peer, ratio, target, verdict) in enumerate(rows):
        y, (start, end) = LINE * (number + 2), sorted((x(1), x(float(ratio))))
        label = html.escape(f"{work.replace('`', '')} ({peer.split()[0]})")
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{label}</text>',
            f'<path d="M{start} {y}H{end}" stroke="{COLOURS[verdict]}" stroke-width="12"/>',
            f'<path d="M{x(float(target))} {y - 8}v16" stroke="#000" stroke-width="2"/>',
            f'<text x="{max(end, x(float(target))) + 6}" y="{y + 4}">{float(ratio):.1f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    found = ROW.findall((DOCS / "performance.md").read_text())
    (DOCS / "images" / "ratios.svg").write_text(draw(found))
