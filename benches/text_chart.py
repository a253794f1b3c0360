#!/usr/bin/env python3
"""Draw reports of `basalt bench text` as an SVG chart, with the cost model beside the measurements."""

import argparse
import json
import math
import sys
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

PANEL, LEFT, TOP, WIDTH, HEIGHT = 370, 52, 48, 296, 250
COLOURS = ["#5c7080", "#1971c2", "#d9480f", "#2f9e44"]
PRUNINGS = ["none", "batch", "index"]


class Series(NamedTuple):
    name: str
    measured: list[tuple[float, float]]
    model: list[tuple[float, float]]


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content)}</text>'


def short(number: float) -> str:
    for size, suffix in [(1e6, "M"), (1e3, "k")]:
        if number >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"


def panel(place: int, title: str, across: str, lines: list[Series]) -> list[str]:
    """Both axes are logarithmic. Dots are measured, and dashes are the model."""
    points = [point for line in lines for point in line.measured + line.model]
    xs, powers = sorted({x for x, _ in points}), [math.log10(y) for _, y in points]
    left, low, high = place * PANEL + LEFT, math.floor(min(powers)), math.floor(max(powers)) + 1

    def at(x: float, y: float) -> tuple[float, float]:
        share = math.log(x / xs[0]) / (math.log(xs[-1] / xs[0]) or 1)
        return left + WIDTH * share, TOP + HEIGHT * (high - math.log10(y)) / (high - low)

    parts = [text(left, 18, title, 'font-weight="bold"')]
    parts.append(text(left + WIDTH / 2, TOP + HEIGHT + 34, across, 'text-anchor="middle"'))
    for power in range(low, high + 1):
        y = at(xs[0], 10.0**power)[1]
        parts.append(f'<path d="M{left} {y:.1f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(text(left - 8, y + 4, short(10.0**power), 'text-anchor="end"'))
    parts += [text(at(x, 1)[0], TOP + HEIGHT + 16, short(x), 'text-anchor="middle"') for x in xs]
    for index, (line, colour) in enumerate(zip(lines, COLOURS, strict=False)):
        parts.append(text(left + 76 * index, 36, f"● {line.name}", f'fill="{colour}"'))
        path = " ".join("{:.1f},{:.1f}".format(*at(*point)) for point in line.model or line.measured)
        dashes = 'stroke-dasharray="4 3"' if line.model else ""
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" {dashes}/>')
        for x, y in (at(*point) for point in line.measured):
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>')
    return parts


def series(name: str, rows: list[tuple[int, Any]], measured: str, model: str = "") -> Series:
    def points(key: str) -> list[tuple[float, float]]:
        return sorted((x, row[key]) for x, row in rows if row.get(key, 0) > 0)

    return Series(name, points(measured), points(model))


def chart(rows: list[Any], with_speed: bool) -> str:
    by_rules = {name: [(row["rules"], row) for row in rows if row["pruning"] == name] for name in PRUNINGS}
    by_size: dict[str, list[tuple[int, Any]]] = {}
    for row in (row for row in rows if row["pruning"] == "groups"):
        size = int(row["method"].split()[1].split("/")[0])
        by_size.setdefault(short(row["rules"]), []).append((size, row))
    cost = ["evaluations_per_document", "model_evaluations_per_document"]
    panels = [
        (f"Documents a second, {rows[0]['device']}", "rules", by_rules, ["documents_per_second"]),
        ("Evaluations a document (dashes: model)", "rules", by_rules, cost),
        ("The same for two-stage batch, by rules", "documents in a group", by_size, cost),
    ]
    panels = [shown for shown in panels[0 if with_speed else 1 :] if any(shown[2].values())]
    parts = []
    for place, (title, across, groups, keys) in enumerate(panels):
        parts += panel(
            place, title, across, [series(name, own, *keys) for name, own in groups.items() if own]
        )
    size_attributes = f'viewBox="0 0 {PANEL * len(panels)} {TOP + HEIGHT + 44}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size_attributes} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, help="written by --report, on one device")
    parser.add_argument("--no-speed", action="store_true", help="only what is the same on every device")
    args = parser.parse_args()
    try:
        rows = [row for path in args.reports for row in json.loads(path.read_bytes())]
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(chart(rows, not args.no_speed))


if __name__ == "__main__":
    main()
