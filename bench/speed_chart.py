"""Draws docs/speed.svg from the first table of docs/performance.md."""

import re
from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
PICTURE = DOCS / "speed.svg"
TITLE = "Speed-up over PyTorch at its fastest, in f16 on an H100"

WIDTH, HEIGHT = 840, 240
LEFT, TOP, BASE = 76, 44, 176
BAR_SHARE, GROUP_GAP = 0.72, 0.7  # Of the distance between two bars.
# The picture has no background, so these must show on both white and black.
INK, BAR, PEER_BAR = "#768390", "#2f81f7", "#8c959f"


@dataclass
class Row:
    network: str
    batch: str
    ms: str
    speed_up: float


def read_rows(page: str) -> list[Row]:
    table = re.findall(r"(?:^\|.*\n)+", page, re.M)[0]
    titles, _, *lines = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    rows = [dict(zip(titles, line, strict=True)) for line in lines]
    return [Row(row["Network"], row["Batch"], row["netrun, ms"], float(row["Speed-up"])) for row in rows]


def text(x: float, y: float, words: str, anchor: str = "middle", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def bar(centre: float, width: float, height: float, colour: str) -> str:
    place = f'x="{centre - width / 2:.1f}" y="{BASE - height:.1f}"'
    return f'<rect {place} width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def column(row: Row, centre: float, width: float, unit: float) -> list[str]:
    """The part of the bar that PyTorch reaches too is grey."""
    label = f"{row.speed_up:.2f}\N{MULTIPLICATION SIGN}"
    return [
        bar(centre, width, row.speed_up * unit, BAR),
        bar(centre, width, min(row.speed_up, 1) * unit, PEER_BAR),
        text(centre, BASE - row.speed_up * unit - 6, label, bold=True),
        text(centre, BASE + 17, row.batch),
        text(centre, BASE + 35, row.ms),
    ]


def picture() -> str:
    rows = read_rows((DOCS / "performance.md").read_text("utf-8"))
    groups = [list(group) for _, group in groupby(rows, lambda row: row.network)]
    pitch = (WIDTH - LEFT) / (len(rows) + GROUP_GAP * len(groups))
    unit = (BASE - TOP) / max(row.speed_up for row in rows)
    parts = [
        text(0, 14, TITLE, "start", bold=True),
        text(0, BASE - unit / 2 + 4, "PyTorch", "start"),
        text(0, BASE + 17, "Batch", "start"),
        text(0, BASE + 35, "netrun, ms", "start"),
    ]
    left: float = LEFT
    for group in groups:
        for place, row in enumerate(group):
            parts += column(row, left + (place + 0.5) * pitch, BAR_SHARE * pitch, unit)
        parts.append(text(left + len(group) * pitch / 2, BASE + 57, group[0].network, bold=True))
        left += (len(group) + GROUP_GAP) * pitch
    frame = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {style}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    PICTURE.write_text(picture(), "utf-8")
