"""Prints a Markdown table for each group of timings on generated data. See docs/speed.md for the others."""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.timing import OURS, Result

GROUPS = ("frameworks", "estimators", "prediction", "bulk", "reading", "commands", "classic", "steadiness")
_TITLE = "Training speed, as a multiple of the fastest of scikit-learn, PyTorch and JAX"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--chart", type=Path, help="draw the frameworks group as an SVG file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.only:
        group, results = import_module(f"benchmarks.{name}"), []
        print(f"\n{group.__doc__}\n\n| case | deltarule | fastest peer | its time | times as fast |")
        print("|---|--:|---|--:|--:|")
        for result in group.results():
            ours, theirs = (_duration(result.seconds[who]) for who in (OURS, result.peer))
            print(f"| {result.case} | {ours} | {result.peer} | {theirs} | {result.ratio:.2f} |", flush=True)
            results.append(result)
        if name == "frameworks" and arguments.chart:
            arguments.chart.write_text(_chart(results), encoding="utf-8")


def _duration(seconds: float) -> str:
    unit, size = next(
        ((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= s), ("ns", 1e-9)
    )
    return f"{seconds / size:.3g} {unit}"


def _chart(results: list[Result]) -> str:
    left, unit, height = 250, 400 / max(result.ratio for result in results), 28 * len(results) + 66
    parts = [f'<text x="16" y="26" font-weight="600">{_TITLE}</text>']
    for index, result in enumerate(results):
        top, end = 44 + 28 * index, left + unit * result.ratio
        parts += [
            f'<text x="{left - 10}" y="{top + 15}" text-anchor="end">{result.case}</text>',
            f'<rect x="{left}" y="{top}" width="{end - left:.0f}" height="20" fill="#2a6fbb"/>',
            f'<text x="{end + 6:.0f}" y="{top + 15}">{result.ratio:.1f}×</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.0f} 40V{height - 22}" stroke="#e07b28" stroke-width="2"/>',
        f'<text x="{left + unit:.0f}" y="{height - 8}" text-anchor="middle">fastest peer</text>',
    ]
    size = f'width="710" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


main()
