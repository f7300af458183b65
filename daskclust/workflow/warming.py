"""Compile kernels once, here, before the workers of a local cluster need them.

Numba's disk cache has no lock between processes, and each worker would otherwise compile for itself.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from daskclust.algorithms.assign import tally
from daskclust.algorithms.fit import fit
from daskclust.algorithms.settings import Settings
from daskclust.errors import DaskclustError, DaskclustWarning
from daskclust.passes import Run
from daskclust.points import Features, Feed, Points, Tiling

if TYPE_CHECKING:
    from distributed import Client

# Enough rows, for so small a summary, that every block is reduced and the summaries are merged.
_BLOCKS, _ROWS, _CLUSTERS, _SUMMARY = 4, 256, 4, 64


def warm(client: "Client | None", points: Points, job: Callable[[Points, Run], object]) -> None:
    """Run ``job`` in this process on a few made-up rows with the width, type and weighting of ``points``.

    It does nothing for threads, or for a cluster that was joined, whose workers have their own caches.
    """
    if client is None or client.cluster is None:
        return
    rows = np.random.default_rng(0).uniform(1, 100, (_BLOCKS, _ROWS, points.n_features)).astype(points.dtype)
    sample = Points(
        Feed(rows.__getitem__),
        Tiling.of({"row": [_ROWS] * _BLOCKS}),
        Features.plain(points.n_features),
        points.dtype,
        weights=points.weights and Feed(np.ones((_BLOCKS, _ROWS)).__getitem__),
        in_memory=True,
        nan_policy="omit",
    )
    # Whatever is wrong with the settings, the real work says so in terms of the real data.
    with warnings.catch_warnings(), suppress(DaskclustError):
        warnings.simplefilter("ignore", DaskclustWarning)
        job(sample, Run(None))


def warm_fit(client: "Client | None", settings: Settings, points: Points) -> None:
    """`warm` with a small fit and a labelling pass of the kind that ``settings`` describes."""
    small = replace(
        settings,
        n_clusters=_CLUSTERS,
        coreset_size=_SUMMARY,
        n_init=1,
        max_iter=settings.max_iter and 1,
        n_outliers=min(settings.n_outliers, 1),
        init=settings.init if isinstance(settings.init, str) else "random",
    )
    warm(client, points, lambda sample, run: tally(sample, fit(sample, small, run), run))
