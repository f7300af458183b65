"""Progress, the dashboard page, plots and reports.

A plot's ``source`` is a fitted estimator, a sweep, or the path or URL of a run folder. ``k`` chooses among
the models of a sweep, in place of the suggested one. Each plot shows itself in a notebook, and has ``save``.
"""

from daskclust.report.plots import (
    label_map,
    profiles,
    projection,
    radii,
    sizes,
    sweep_curve,
    timings,
    write_report,
)
from daskclust.report.svg import Plot
from daskclust.report.watch import dashboard, progress

__all__ = [
    "Plot",
    "dashboard",
    "label_map",
    "profiles",
    "progress",
    "projection",
    "radii",
    "sizes",
    "sweep_curve",
    "timings",
    "write_report",
]
