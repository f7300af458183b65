"""The weighted solve: seed, descend and breathe on a thinned summary, then finish on the whole of it."""

import math
from dataclasses import replace

import numpy as np

from daskclust.core.breathing import breathe
from daskclust.core.clustering import Clustering
from daskclust.core.crew import ALONE, Crew
from daskclust.core.effort import Effort
from daskclust.core.groups import Groups, cluster_costs, cluster_minima
from daskclust.core.metrics import EUCLIDEAN, ROUGH
from daskclust.core.objective import Objective
from daskclust.core.recenter import recenter
from daskclust.core.seeding import plusplus
from daskclust.core.summaries import Summariser, Summary
from daskclust.core.swaps import swap_search

_TRIALS = 6  # one panel of the kernel, so they cost no more than one
_SEED_POINTS = 16
# Past this many multiply-adds for k-means++, seeding takes two levels.
_FLAT_SEEDING_WORK = 2e8
_FEWEST_TO_THIN = 2048


def automatic_method(goal: Objective, n_columns: int, effort: Effort) -> str:
    """Cells keep every row's share of the means, which is worth a second search while rows are narrow."""
    return "cells" if goal.rule == "mean" and n_columns <= effort.cell_columns else "sensitivity"


def solve(
    summary: Summary, k: int, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> tuple[np.ndarray, np.ndarray | None]:
    """Centers for weighted rows, and their positions if they are rows; fewer than ``k`` if no more are distinct."""
    if goal.rule != "rows":
        return _free(summary, k, goal, effort, rng, crew), None
    runs = [
        swap_search(summary, _starting_rows(summary, k, goal, effort, stream, crew), goal, effort, stream, crew)
        for stream in rng.spawn(effort.n_init)
    ]
    picks = min(runs, key=lambda run: run[1])[0]
    return summary.points[picks], picks


def _starting_rows(
    summary: Summary, k: int, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> np.ndarray:
    """The rows nearest to the free centers of the most similar objective that has them."""
    if not goal.metric.function:
        metric = goal.metric if goal.metric.squared or (goal.metric.name, goal.power) == ("manhattan", 1) else EUCLIDEAN
        centers = _free(summary, k, Objective.of(goal.name, metric), effort._replace(n_init=1), rng, crew)
        found = metric.nearest(summary.points, centers, crew)
        picks = cluster_minima(found.labels, found.reduced, len(centers))[1]
        if picks.min() >= 0:
            return picks
    return plusplus(summary.points, summary.weights, k, goal, rng, _TRIALS, crew)


def _free(
    summary: Summary, k: int, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> np.ndarray:
    n, d = summary.points.shape
    two_levels = k > 64 and min(n, _SEED_POINTS * k) * k * (d + 8) > _FLAT_SEEDING_WORK
    size = max(effort.search * k, _FEWEST_TO_THIN // 2)
    thinned = summary
    if n > 2 * size and not (two_levels and d > effort.cell_columns):
        thinned = Summariser(goal, automatic_method(goal, d, effort), effort.n_rough).reduce(summary, size, rng, crew)

    def search(stream: np.random.Generator) -> Clustering:
        start = (_two_levels if two_levels else _one_level)(thinned, k, goal, effort, stream, crew)
        start.descend(4, 10 * effort.tolerance)
        sweep = len(thinned.points) * (d + 8)
        start.look_around(everywhere=sweep * k < effort.work * 4)
        start.descend(20, 4 * effort.tolerance)
        crew.report(start.cost)
        rounds = min(effort.rounds, int(effort.work / (sweep * start.n_neighbours)))
        return breathe(start, rounds, effort, stream)

    state = min(crew.map(search, rng.spawn(effort.n_init)), key=lambda found: found.cost)
    if thinned is not summary:
        centers = state.centers
        if len(centers) < k:  # thinning lost distinct rows
            centers = summary.points[plusplus(summary.points, summary.weights, k, goal, rng, _TRIALS, crew)]
        state = Clustering(summary, centers, goal, crew)
    state.descend(60, effort.tolerance / 4)
    return _finish(state, effort)


def _one_level(
    summary: Summary, k: int, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> Clustering:
    size = max(_SEED_POINTS * k, 256)
    few = summary
    if len(summary.points) > 4 * size:
        few = Summariser(goal, "sensitivity", 12).reduce(summary, size, rng, crew)
    picks = plusplus(few.points, few.weights, k, goal, rng, _TRIALS, crew)
    if len(picks) < k and few is not summary:
        few, picks = summary, plusplus(summary.points, summary.weights, k, goal, rng, _TRIALS, crew)
    return Clustering(summary, few.points[picks], goal, crew)


def _two_levels(
    summary: Summary, k: int, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> Clustering:
    """Cluster into √k groups, share the centers out by cost, and solve each group on its own."""
    quick = effort._replace(rounds=0, n_init=1, search=32, tolerance=1e-3)
    n_groups, (n, d) = 6 * math.ceil(math.sqrt(k) / 6), summary.points.shape
    sample = Summariser(goal, "uniform").reduce(summary, 128 * n_groups, rng)
    coarse = _free(sample, n_groups, goal, quick, rng, replace(crew, report=ALONE.report))
    found = goal.metric.nearest(summary.points, coarse, crew, slack=ROUGH)
    among, weights = Groups.by_label(found.labels, len(coarse)), summary.masses
    masses, errors = cluster_costs(found.labels, goal.costs(found.reduced), weights, len(coarse))
    # A group's cost falls as its centers to the power -p/d, so equal gains come at these shares.
    exponent = min(d, 8) / (min(d, 8) + goal.power)
    counts = _share(k, errors**exponent + 1e-9 * masses / masses.sum(), np.diff(among.starts))
    streams = rng.spawn(len(coarse))

    def within(g: int) -> tuple[np.ndarray, np.ndarray]:
        part = Summary(summary.points.take(among.list(g), axis=0), weights[among.list(g)])
        state = _one_level(part, counts[g], goal, quick, streams[g], ALONE)
        state.descend(6, 1e-3)
        return state.centers, state.labels

    groups = [g for g in np.argsort(-counts, kind="stable") if counts[g]]
    labels = np.empty(n, np.int32)
    centers: list[np.ndarray] = []
    for g, (own, own_labels) in zip(groups, crew.map(within, groups), strict=True):
        labels[among.list(g)] = own_labels + sum(map(len, centers))
        centers.append(own)
    state = Clustering(summary, np.concatenate(centers), goal, crew, labels)
    while state.k < k and (spread := np.count_nonzero(state.errors)):  # a group had too few distinct rows
        worst = np.argsort(-state.errors, kind="stable")[: min(spread, k - state.k)]
        farthest = summary.points[cluster_minima(state.labels, -state.reduced, state.k)[1][worst]]
        state = Clustering(summary, np.concatenate([state.centers, farthest]), goal, crew)
    return state


def _share(k: int, claims: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whole shares of ``k`` in proportion to ``claims``: at least 1 for a group with rows, and at most its rows."""
    counts = np.minimum(sizes, 1)
    while (left := k - counts.sum()) and (room := counts < sizes).any():
        due = np.where(room, claims, 0) / claims[room].sum() * left
        extra = due.astype(np.int64)
        extra[np.argsort(extra - due, kind="stable")[: left - extra.sum()]] += 1
        counts = np.minimum(counts + extra, sizes)
    return counts


def _finish(state: Clustering, effort: Effort) -> np.ndarray:
    """Re-center from scratch by the exact rule, and move the centers that have no rows."""
    rows, weights, goal, crew = state.rows, state.weights, state.goal, state.crew
    centers, labels, reduced, cost, k = state.centers, state.labels, state.reduced, state.cost, state.k
    for _ in range(50):
        centers = recenter(rows, weights, labels, centers, goal, crew)
        distances, farthest = cluster_minima(labels, -reduced, k)
        empty = np.flatnonzero(farthest < 0)
        donors = np.argsort(distances, kind="stable")[: min(len(empty), np.count_nonzero(distances < 0))]
        centers[empty[: len(donors)]] = rows[farthest[donors]]
        if goal.rule == "mean" and not len(donors):
            break
        labels, reduced, _ = goal.metric.nearest(rows, centers, crew)
        before, cost = cost, cluster_costs(labels, goal.costs(reduced), weights, k)[1].sum()
        if not len(donors) and abs(before - cost) <= 10 * effort.tolerance * cost:
            break
    return centers
