"""The weighted solve: seed, descend and breathe on a thinned summary, then finish on the whole of it."""

import math
from dataclasses import replace

import numpy as np

from daskclust.core.breathing import breathe
from daskclust.core.clustering import Clustering, neighbour_count
from daskclust.core.crew import ALONE, Crew
from daskclust.core.effort import Effort
from daskclust.core.groups import Groups, cluster_costs, cluster_minima, cluster_offsets, mean_offsets
from daskclust.core.metrics import EUCLIDEAN, ROUGH
from daskclust.core.objective import Objective
from daskclust.core.recenter import recenter, shifted
from daskclust.core.seeding import plusplus
from daskclust.core.summaries import Summariser, Summary, sensitivity
from daskclust.core.swaps import swap_search

_TRIALS = 6  # one panel of the kernel, so they cost no more than one
_SEED_POINTS = 16
# Past this many multiply-adds for k-means++, seeding takes two levels.
_FLAT_SEEDING_WORK = 2e8
_WORTH_THREADS = 4e6
_FEWEST_TO_THIN = 2048


def automatic_method(goal: Objective, n_columns: int, points_per_center: float, effort: Effort) -> str:
    """A cell says more than a sampled row, which is worth a second search where rows are narrow and points scarce."""
    worth_it = n_columns <= effort.cell_columns and points_per_center < 512
    return "cells" if goal.rule == "mean" and worth_it else "sensitivity"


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
    size = max(effort.search * k, int(effort.search_share * n), _FEWEST_TO_THIN // 2)
    thinned = summary
    # The way back from a thinned summary is a search of every row against every center.
    if n > 2 * size and not (two_levels and n * k * (d + 8) > effort.work):
        method = automatic_method(goal, d, size / k, effort)
        thinned = Summariser(goal, method, effort.n_rough).reduce(summary, size, rng, crew)
    # The searches of every row against its neighbours that the effort pays for.
    sweeps = effort.work / (len(thinned.points) * (d + 8) * neighbour_count(d))

    def search(stream: np.random.Generator) -> Clustering:
        if two_levels:
            centers, labels = _two_levels(thinned, k, goal, effort, stream, crew)
            start = _topped_up(Clustering(thinned, centers, goal, crew, labels), thinned, k)
        else:
            start = _one_level(thinned, k, goal, stream, crew)
        if sweeps * start.n_neighbours > k / 2 and k > start.n_neighbours:
            start.iterate(4, 10 * effort.tolerance)
            start.look_everywhere()
        start.descend(min(20, int(sweeps / 2)), 4 * effort.tolerance)
        crew.report(start.cost)
        # Few rows are quick to cluster any way, so the fixed price of a breath shows.
        worthwhile = max(1, effort.rounds * min((n + 1000) / 6000, n * k / 80_000))
        rounds = min(effort.rounds, worthwhile, sweeps / 8)
        state = breathe(start, round(rounds), effort, stream)
        if thinned is not summary:
            state = _topped_up(Clustering(summary, state.centers, goal, crew), summary, k)
        if sweeps > 8 or thinned is not summary:
            state.descend(60, effort.tolerance / 2)
        return state

    if two_levels and sweeps < 1 and len(centers := _two_levels(thinned, k, goal, effort, rng, crew)[0]) == k:
        return centers
    state = min(crew.map(search, rng.spawn(effort.n_init)), key=lambda found: found.cost)
    crew.report(state.cost)
    return _finish(state, effort)


def _topped_up(state: Clustering, summary: Summary, k: int) -> Clustering:
    """Seeds come from a part of the rows, which may hold too few distinct ones. The costliest rows make up ``k``."""
    while state.k < k and (spread := np.count_nonzero(state.errors)):
        worst = np.argsort(-state.errors, kind="stable")[: min(spread, k - state.k)]
        farthest = summary.points[cluster_minima(state.labels, -state.reduced, state.k)[1][worst]]
        state = Clustering(summary, np.concatenate([state.centers, farthest]), state.goal, state.crew)
    return state


def _one_level(summary: Summary, k: int, goal: Objective, rng: np.random.Generator, crew: Crew) -> Clustering:
    few, size = summary, max(_SEED_POINTS * k, 256)
    if len(summary.points) > 4 * size:
        few = Summariser(goal, "sensitivity", 6).reduce(summary, size, rng, crew)
    picks = plusplus(few.points, few.weights, k, goal, rng, _TRIALS, crew)
    return _topped_up(Clustering(summary, few.points[picks], goal, crew), summary, k)


def _two_levels(
    summary: Summary, k: int, goal: Objective, effort: Effort, rng: np.random.Generator, crew: Crew
) -> tuple[np.ndarray, np.ndarray]:
    """Centers and labels: cluster into about √k groups, share the centers out by cost, and solve each on a sample."""
    quick = effort._replace(rounds=0, n_init=1, search=64, search_share=0, tolerance=1e-3, hope=0.5, patience=0)
    rows, weights, n_groups = summary.points, summary.masses, 6 * math.ceil(math.sqrt(k) / 4)
    sample = Summariser(goal, "uniform").reduce(summary, 96 * n_groups, rng)
    coarse = _free(sample, n_groups, goal, quick, rng, replace(crew, report=ALONE.report))
    found = goal.metric.nearest(rows, coarse, crew, slack=ROUGH)
    among, costs = Groups.by_label(found.labels, len(coarse)), goal.costs(found.reduced)
    masses, errors = cluster_costs(found.labels, costs, weights, len(coarse))
    # A group's cost falls as its centers to the power -p/d, so equal gains come at these shares.
    exponent = rows.shape[1] / (rows.shape[1] + goal.power)
    counts = _share(k, errors**exponent + 1e-300 * (masses > 0), np.diff(among.starts))
    streams = rng.spawn(len(coarse))
    sweep = min(len(rows), effort.search * k) * (rows.shape[1] + 8) * k / n_groups
    breaths = min(2, int(effort.work / sweep))

    def within(g: int) -> tuple[np.ndarray, np.ndarray]:
        members, size = among.list(g), effort.search * counts[g]
        picks, guesses = np.arange(len(members)), weights[members]
        if len(members) > size:
            picks, guesses = sensitivity(guesses, np.zeros_like(members), costs[members], 1, size, streams[g])
        state = _one_level(Summary(rows.take(members[picks], axis=0), guesses), counts[g], goal, streams[g], ALONE)
        state.descend(2, quick.tolerance)
        state = breathe(state, breaths, quick, streams[g])
        if len(members) <= size:
            return state.centers, state.labels
        centers = state.centers
        labels = goal.metric.nearest(rows, centers, among=Groups.of_table(members[None]), slack=ROUGH).labels
        if goal.rule == "mean":
            centers = shifted(centers, mean_offsets(*cluster_offsets(rows, weights, labels, centers, members)), goal)
        return centers, labels

    groups = [g for g in np.argsort(-counts, kind="stable") if counts[g]]
    labels, first = np.empty(len(rows), np.int32), 0
    # Threads that make only short kernel calls spend longer handing over the interpreter than they save.
    solved = (crew if sweep / n_groups > _WORTH_THREADS else ALONE).map(within, groups)
    for g, (centers, own) in zip(groups, solved, strict=True):
        labels[among.list(g)], first = own + first, first + len(centers)
    return np.concatenate([centers for centers, _ in solved]), labels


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
    rows, goal = state.rows, state.goal
    for _ in range(50):
        centers, before = recenter(rows, state.weights, state.labels, state.centers, goal, state.crew), state.cost
        distances, farthest = cluster_minima(state.labels, -state.reduced, state.k)
        empty = np.flatnonzero(farthest < 0)
        donors = np.argsort(distances, kind="stable")[: min(len(empty), np.count_nonzero(distances < 0))]
        centers[empty[: len(donors)]] = rows[farthest[donors]]
        if goal.rule == "mean" and not len(donors):
            break
        state.move_to(centers)
        if not len(donors) and abs(before - state.cost) <= 10 * effort.tolerance * state.cost:
            break
    return centers
