"""Draws docs/speed.svg from the first table of docs/performance.md.

    python benches/chart.py

It needs matplotlib.
"""

from collections.abc import Iterator
from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"


def leads() -> Iterator[tuple[str, float, str]]:
    """Each race, the best rival's time over our cold time, and the rival."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    table = takewhile(bool, dropwhile(lambda line: not line.startswith("|"), lines))
    data = ""
    for line in list(table)[2:]:
        files, query, cold, _, best, *_ = (cell.strip() for cell in line.split("|")[1:])
        data = files.split(":")[0].strip("*") or data
        seconds, rival = best.split(" s, ")
        yield f"{data}: {query.replace('`', '')}", float(seconds) / float(cold.split()[0]), rival


def main() -> None:
    races, ratios, rivals = zip(*leads(), strict=True)
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(8, 0.23 * len(races) + 0.7), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(races, ratios, color="#9a5b2e")
    labels = [f"{ratio:.1f}× {rival}" for ratio, rival in zip(ratios, rivals, strict=True)]
    axes.bar_label(bars, labels, padding=3)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set_title("Times as fast as the best rival, with no footer cache", loc="left")
    axes.margins(x=0.17, y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
