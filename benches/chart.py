#!/usr/bin/env python3
"""Draw a report of compare_duckdb.py as an SVG chart: both engines' time for each query, on a log scale."""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LEFT, RIGHT, TOP, PLOT, BOTTOM = 1100, 56, 12, 44, 280, 40
ENGINES = [("basalt_seconds", "Basalt", "#d9480f"), ("duckdb_seconds", "DuckDB", "#5c7080")]


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content)}</text>'


def chart(report: Any, title: str) -> str:
    queries = [query for query in report["queries"] if all(query[key] for key, _, _ in ENGINES)]
    powers = [math.log10(query[key]) for query in queries for key, _, _ in ENGINES]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    step = (WIDTH - LEFT - RIGHT) / len(queries)

    def height(seconds: float) -> float:
        return TOP + PLOT * (high - math.log10(seconds)) / (high - low)

    parts = [text(LEFT, 22, title, 'font-size="15" font-weight="bold"')]
    for power in range(low, high + 1):
        y, label = height(10.0**power), f"{10.0**power:g} s" if power >= 0 else f"{10.0 ** (power + 3):g} ms"
        parts.append(f'<path d="M{LEFT} {y:.1f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 6, y + 4, label, 'text-anchor="end"'))
    for index, query in enumerate(queries):
        x, y = LEFT + (index + 0.5) * step, TOP + PLOT + 8
        ours, theirs = (height(query[key]) for key, _, _ in ENGINES)
        parts.append(f'<path d="M{x:.1f} {ours:.1f}V{theirs:.1f}" stroke="#bbb"/>')
        for key, _, colour in ENGINES:
            parts.append(f'<circle cx="{x:.1f}" cy="{height(query[key]):.1f}" r="3.5" fill="{colour}"/>')
        turned = f'text-anchor="end" font-size="9" transform="rotate(-90 {x + 3:.1f} {y})"'
        parts.append(text(x + 3, y, query["name"], turned))
    for index, (key, name, colour) in enumerate(ENGINES):
        x = WIDTH - 320 + 160 * index
        parts.append(f'<circle cx="{x}" cy="18" r="4" fill="{colour}"/>')
        parts.append(text(x + 9, 22, f"{name}, {sum(query[key] for query in queries):.3g} s in all"))
    size = f'viewBox="0 0 {WIDTH} {TOP + PLOT + BOTTOM}" font-family="sans-serif" font-size="12"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', background, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="from compare_duckdb.py --report")
    parser.add_argument("output", type=Path, help="the SVG file to write")
    parser.add_argument("--title", default="Time per query")
    args = parser.parse_args()
    try:
        report = json.loads(args.report.read_text(encoding="utf-8"))
        args.output.write_text(chart(report, args.title), encoding="utf-8")
    except (OSError, ValueError, KeyError) as error:
        parser.exit(1, f"error: cannot chart {args.report}: {error!r}\n")


if __name__ == "__main__":
    main()
