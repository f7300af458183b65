"""Plots of how a run went: a falling cost, a sweep, the radii of a selection, bounds and times."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from daskclust.report.svg import BLUE, INK, ORANGE, Axis, Chart, Plot
from daskclust.report.text import duration, number, printable

_MOST_DOTS = 80
_MOST_POINTS = 600


def descent(curve: Sequence[Sequence[float]], measure: str, phase: str) -> Plot:
    """The values that a phase has reported so far, as (count, value) pairs."""
    x, y = np.array(curve).T
    return _curve(f"{measure.capitalize()} in {phase}", x, y, "update", measure, width=1000).plot()


def radii(values: np.ndarray) -> Plot:
    """The covering radius after each pick of a farthest-first traversal."""
    note = "No row is farther than this from the rows picked so far."
    return _curve("Radius by pick", np.arange(1, len(values) + 1), values, "picks", "radius", note).plot()


def sweep_curve(table: Sequence[Mapping[str, Any]], suggested: int, column: str, measure: str) -> Plot:
    """One column of a sweep's table against k, with the suggested k marked."""
    title, label, note = {
        "cost": (
            f"{measure.capitalize()} by k",
            measure,
            "Look for the bend, past which more clusters gain little.",
        ),
        "silhouette": (
            "Silhouette by k",
            "silhouette",
            "Higher means tighter clusters that lie farther apart.",
        ),
        "smallest": (
            "Smallest cluster by k",
            "rows",
            "A sudden drop is a rare group, or a real one cut in two.",
        ),
    }[column]
    ks, values = (np.array([row[key] for row in table], np.float64) for key in ("k", column))
    chart = _curve(title, ks, values, "k", label, note, log=column != "silhouette")
    chart.line([suggested] * 2, [chart.y.low, chart.y.high], ORANGE, stroke_width=1, stroke_dasharray="4 3")
    chosen = (ks == suggested) & np.isfinite(values)
    chart.dots(ks[chosen], values[chosen], ORANGE, 9)
    side, anchor = (6, "start") if chart.x.share(suggested) < 0.7 else (-6, "end")
    chart.text(float(chart.px(suggested)) + side, chart.top + 8, f"k = {suggested:,}", anchor, fill=ORANGE)
    return chart.plot()


def interval(title: str, note: str, bounds: Mapping[str, float]) -> Plot:
    """Named values as bars from zero, so that the gap between them shows in proportion."""
    return _bars(title, note, {name: (value, number(value)) for name, value in bounds.items()}, "")


def timings(seconds: Mapping[str, float], part: str = "phase") -> Plot:
    """The time that each phase, or each step of a workflow, took."""
    bars = {phase: (spent, duration(spent)) for phase, spent in seconds.items()}
    return _bars(f"Time by {part}", f"{duration(sum(seconds.values()))} in all.", bars, "seconds")


def thinned(n: int) -> np.ndarray:
    """Positions enough to draw a monotone curve of ``n`` points, dense at both ends."""
    ends = np.geomspace(1, n, _MOST_POINTS // 4).round().astype(int)
    return np.unique(np.r_[ends - 1, n - ends, np.linspace(0, n - 1, _MOST_POINTS // 2).round().astype(int)])


def _curve(
    title: str,
    x: ArrayLike,
    y: ArrayLike,
    x_label: str,
    y_label: str,
    note: str = "",
    *,
    log: bool = True,
    width: int = 440,
) -> Chart:
    across = Axis.around(x, x_label, whole=True)
    x, y = np.asarray(x)[np.isfinite(y)], np.asarray(y)[np.isfinite(y)]
    up = (Axis.spanning if log else Axis.around)(y if len(y) else [0, 1], y_label)
    chart = Chart(title, across, up, note=note, size=(width, 220))
    shown = thinned(len(x)) if len(x) > _MOST_POINTS else slice(None)
    chart.line(x[shown], y[shown])
    if len(x) <= _MOST_DOTS:
        chart.dots(x, y, BLUE, 5)
    return chart


def _bars(title: str, note: str, bars: Mapping[str, tuple[float, str]], unit: str) -> Plot:
    names = [(i, printable(name, 28)) for i, name in enumerate(bars)]
    across = Axis(0, 1.3 * max(length for length, _ in bars.values()) or 1, unit)
    up = Axis(len(bars) - 0.4, -0.6, marks=names)
    chart = Chart(title, across, up, note=note, size=(370, 28 * len(bars) + 6), grid=False)
    for i, (length, words) in enumerate(bars.values()):
        chart.box((0, length), (i - 0.33, i + 0.33), BLUE)
        chart.text(float(chart.px(length)) + 6, float(chart.py(i)) + 4, words, "start", fill=INK)
    return chart.plot()
