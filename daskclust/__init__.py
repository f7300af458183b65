"""k-means, k-median, k-center and diameter for arrays larger than memory.

Public names load on first use, so that the command starts quickly and workers never import scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskclust import report, textbook
    from daskclust.errors import DaskclustError, DaskclustWarning, InputError
    from daskclust.estimators.classes import KCenter, KMeans, KMedian, load
    from daskclust.estimators.extremes import diameter, farthest_first
    from daskclust.estimators.functions import coreset, cost, kmeans_parallel, kmeans_plusplus
    from daskclust.estimators.sweeps import sweep
    from daskclust.io.sources import open

__version__ = "0.1.0"

__all__ = [
    "DaskclustError",
    "DaskclustWarning",
    "InputError",
    "KCenter",
    "KMeans",
    "KMedian",
    "coreset",
    "cost",
    "diameter",
    "farthest_first",
    "kmeans_parallel",
    "kmeans_plusplus",
    "load",
    "open",
    "report",
    "sweep",
    "textbook",
]

_HOMES = {
    "errors": ("DaskclustError", "DaskclustWarning", "InputError"),
    "estimators.classes": ("KCenter", "KMeans", "KMedian", "load"),
    "estimators.extremes": ("diameter", "farthest_first"),
    "estimators.functions": ("coreset", "cost", "kmeans_parallel", "kmeans_plusplus"),
    "estimators.sweeps": ("sweep",),
    "io.sources": ("open",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"daskclust.{module}"), name)
    if name in __all__:
        return import_module(f"daskclust.{name}")
    raise AttributeError(f"module 'daskclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
