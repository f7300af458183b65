"""Summaries: weighted rows in, fewer weighted rows out. Every one conserves the total weight."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from daskclust.core.crew import ALONE, Crew
from daskclust.core.farthest import traverse
from daskclust.core.groups import Groups, cluster_costs, mean_offsets, or_ones
from daskclust.core.metrics import ROUGH
from daskclust.core.objective import Objective
from daskclust.core.seeding import draw, plusplus
from daskclust.errors import InputError
from daskclust.kernels.groups import add_offsets
from daskclust.kernels.sampling import CERTAIN, below, draw_systematic

_SAMPLE_PER_ROUGH_CENTER = 16
_SLAB_BYTES = 1 << 20


class Summary(NamedTuple):
    """Points with positive weights that stand for more rows."""

    points: np.ndarray
    weights: np.ndarray | None = None
    """None stands for weights of 1."""
    ids: np.ndarray | None = None
    """Which row each point is; None for cells, which are means."""
    inner: float = 0.0
    """The k-means cost inside cells, which any centers pay on top of the summary's own."""
    depth: int = 0
    """The most times that any row was reduced on its way here."""

    @staticmethod
    def union(parts: Sequence["Summary"], crew: Crew = ALONE) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        ends = np.cumsum([len(part.points) for part in parts])
        points = np.empty((ends[-1], parts[0].points.shape[1]), np.result_type(*{p.points.dtype for p in parts}))

        def copy(begin: int, end: int) -> None:
            for part, stop in zip(parts[begin:end], ends[begin:end], strict=True):
                points[stop - len(part.points) : stop] = part.points

        crew.split(copy, len(parts), 10 * points.size)
        ids = [part.ids for part in parts if part.ids is not None]
        return Summary(
            points,
            np.concatenate([part.masses for part in parts]),
            np.concatenate(ids) if len(ids) == len(parts) else None,
            sum(part.inner for part in parts),
            max(part.depth for part in parts),
        )

    @property
    def masses(self) -> np.ndarray:
        """The weights, always as an array."""
        return np.ones(len(self.points)) if self.weights is None else self.weights

    def keep(self, picks: np.ndarray, weights: np.ndarray) -> "Summary":
        """The points at ``picks`` under new weights, less those left with none."""
        picks, weights = picks[weights > 0], weights[weights > 0]
        ids = picks if self.ids is None else self.ids[picks]
        return Summary(self.points.take(picks, axis=0), weights, ids, self.inner, self.depth + 1)


class Summariser(NamedTuple):
    """How to reduce. A leaf and an inner node of the tree run the same one."""

    goal: Objective
    method: str | Callable[..., Any]
    n_rough: int = 48
    """The most rough centers for cells and sensitivity samples: the distances that each row costs."""

    def reduce(self, whole: Summary, size: int, rng: np.random.Generator, crew: Crew = ALONE) -> Summary:
        """At most ``size`` points. Where ``whole`` has no ids, those of the result are positions in it."""
        if len(whole.points) <= size:
            return whole
        if self.method == "uniform":
            return uniform(whole, size, rng)
        if self.method in ("cells", "sensitivity"):
            n_rough = min(self.n_rough, 6 * math.ceil(math.sqrt(size) / 6), max(1, size // 8))
            labels, costs = self._rough(whole, n_rough, rng, crew)
            picks, weights = sensitivity(whole.weights, labels, costs, n_rough, size, rng)
            if self.method == "sensitivity":
                return whole.keep(picks, weights)
            return self._cells(whole, labels, n_rough, picks, crew)
        if self.method == "farthest":
            walk = traverse(whole.points, size, self.goal.metric, crew)
            picks, labels, reduced = walk.picks, walk.labels, walk.reduced
        else:
            if callable(self.method):
                picks = ask(self.method, whole, size, rng)
            else:
                picks = plusplus(whole.points, whole.weights, size, self.goal, rng, crew=crew)
            labels, reduced, _ = self.goal.metric.nearest(whole.points, whole.points[picks], crew)
        return whole.keep(picks, cluster_costs(labels, reduced, whole.weights, len(picks))[0])

    def _rough(self, whole: Summary, count: int, rng: np.random.Generator, crew: Crew) -> tuple[np.ndarray, ...]:
        """The labels and costs of all rows at k-means++ centers of a small sample."""
        n, m = len(whole.points), _SAMPLE_PER_ROUGH_CENTER * count
        sample = whole.points.take(
            rng.integers(n, size=m) if whole.weights is None else draw(whole.weights, m, rng), axis=0
        )
        # A row's second search grows with its rough cluster, so for cells some centers go where the weight is.
        by_weight = count // 2 if self.method == "cells" else 0
        picks = plusplus(sample, None, count - by_weight, self.goal, rng)
        centers = np.concatenate([sample[picks], sample[m - by_weight :]])
        labels, reduced, _ = self.goal.metric.nearest(whole.points, centers, crew, slack=ROUGH)
        return labels, self.goal.costs(reduced)

    def _cells(self, whole: Summary, rough: np.ndarray, n_rough: int, picks: np.ndarray, crew: Crew) -> Summary:
        """Give each row to the nearest pick of its rough cluster, and keep the means."""
        seeds, candidates = whole.points.take(picks, axis=0), Groups.by_label(rough[picks], n_rough)
        anchors, sums, totals, inner = seeds.astype(np.float64), np.zeros(seeds.shape), np.zeros(len(seeds)), 0.0
        # Rows are visited out of order, which is quick only while they stay in the cache.
        step = max(_SLAB_BYTES // whole.points[0].nbytes, 128 * n_rough)
        for first in range(0, len(rough), step):
            rows, weights = whole.points[first : first + step], or_ones(whole.weights)[first : first + step]
            among = Groups.by_label(rough[first : first + step], n_rough)
            found = self.goal.metric.nearest(rows, seeds, crew, among=among, candidates=candidates, slack=ROUGH)
            add_offsets(rows, weights, among.members, found.labels, anchors, sums, totals)
            inner += float((found.reduced * weights[among.members] if len(weights) else found.reduced).sum())
        offsets = mean_offsets(sums, totals)
        inner = max(0.0, inner - np.einsum("ij,ij", sums, offsets))
        means = (seeds + offsets)[totals > 0].astype(seeds.dtype)
        return Summary(means, totals[totals > 0], None, whole.inner + inner, whole.depth + 1)


def sensitivity(
    weights: np.ndarray | None, labels: np.ndarray, costs: np.ndarray, k: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and weights of a sample that favours costly rows and small clusters.

    Half of the sample follows the cost, a quarter the weight, and a quarter is shared equally among the ``k``
    clusters. Every cluster gets a row and keeps its true weight.
    """
    weights = or_ones(weights)
    totals, errors = cluster_costs(labels, costs, weights, k)
    budget = max(1, size - k)
    # A row is kept at most once, so what the costliest rows cannot use goes to the rest.
    cap = errors.sum() / (budget / 2)
    for _ in range(20):
        count, rest = below(costs, weights, cap)
        if rest == 0 or count >= budget / 2 or (lower := rest / (budget / 2 - count)) > 0.8 * cap:
            break
        cap = lower
    varied = np.where(errors > 0, totals, 0)  # a cluster of copies needs only one of them
    quota = budget / 4 * (np.sign(varied) / max(1, np.count_nonzero(varied)) + varied / (varied.sum() or 1))
    base = np.maximum(quota, 1 + 1e-6) / np.where(totals > 0, totals, 1)
    picks, chances = np.empty(size + 2 * k, np.int64), np.empty(size + 2 * k)
    count = draw_systematic(
        labels, costs, weights, base, 1 / cap if cap else 0.0, rng.integers(CERTAIN, size=k), picks, chances
    )
    picks, chances = picks[:count], chances[:count]
    if count > size:  # only a tiny size is overrun; each cluster's first pick stays
        later = np.ones(count, bool)
        later[np.unique(labels[picks], return_index=True)[1]] = False
        stay = np.sort(np.argsort(later, kind="stable")[:size])
        picks, chances = picks[stay], chances[stay]
    own, guess = labels[picks], (weights[picks] if len(weights) else 1) / chances
    # Rows kept for certain keep their own weight, unless nothing else can carry the cluster's.
    fixed = (chances == 1) & (np.bincount(own, chances < 1, k) > 0)[own]
    open_weight = np.maximum(totals - np.bincount(own, guess * fixed, k), 0)
    guessed = np.bincount(own, guess * ~fixed, k)
    return picks, np.where(fixed, guess, guess * (open_weight / np.where(guessed > 0, guessed, 1))[own])


def uniform(whole: Summary, size: int, rng: np.random.Generator) -> Summary:
    """Rows drawn by weight alone, which share the total equally. It can miss any rare cluster."""
    if whole.weights is None:
        picks = np.sort(rng.choice(len(whole.points), size, replace=False))
        return whole.keep(picks, np.full(size, len(whole.points) / size))
    running = np.cumsum(whole.weights)
    marks = np.minimum((np.arange(size) + rng.random()) / size * running[-1], running[-1])
    order = rng.permutation(len(running))
    places = np.minimum(np.searchsorted(np.cumsum(whole.weights[order]), marks), len(order) - 1)
    picks, counts = np.unique(order[places], return_counts=True)
    return whole.keep(picks, counts * (running[-1] / size))


def ask(algorithm: Callable[..., Any], whole: Summary, size: int, rng: np.random.Generator) -> np.ndarray:
    """The distinct rows that a user's sequential algorithm picks. It cannot write to the data."""
    points, weights = whole.points.view(), whole.masses.view()
    points.flags.writeable = weights.flags.writeable = False
    picks = np.asarray(algorithm(points, weights, size, rng))
    if picks.ndim != 1 or picks.dtype.kind not in "iu" or not 0 < len(picks) <= size:
        raise InputError(
            f"The algorithm returned {picks.dtype} of shape {picks.shape}. "
            f"A(points, weights, size, rng) must return from 1 to {size} whole row numbers."
        )
    if picks.min() < 0 or picks.max() >= len(points):
        raise InputError(
            f"The algorithm returned a row number outside 0 to {len(points) - 1}, the rows that it was given."
        )
    return picks[np.sort(np.unique(picks, return_index=True)[1])].astype(np.int64)
