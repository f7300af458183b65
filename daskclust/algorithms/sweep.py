"""Many values of k from two passes: one shared coreset, then exact costs for all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from daskclust.algorithms.assign import Assigner, Counts
from daskclust.algorithms.coreset import planned_coreset, solve_summary
from daskclust.algorithms.fit import as_model, prepared, top_up
from daskclust.algorithms.model import Model, Solution, Tally
from daskclust.algorithms.plan import effort_of, stream
from daskclust.algorithms.settings import Settings, check_count
from daskclust.core.crew import ALONE, Crew
from daskclust.core.groups import cluster_costs, distinct_rows
from daskclust.core.solve import automatic_method
from daskclust.core.summaries import Summariser, Summary
from daskclust.errors import InputError
from daskclust.passes import Node, Run
from daskclust.points import Block, Points

# The silhouette is a mean of numbers from 0 to 1, so this many rows of each block pin it to about 0.002.
_SILHOUETTE_ROWS = 8192
_FEWEST_CELLS = 8192


@dataclass(frozen=True, eq=False)
class SweepResult:
    models: dict[int, Model]
    tallies: dict[int, Tally]
    table: list[dict[str, Any]]
    """For each k: its exact ``cost``, its ``silhouette``, and the rows in its ``smallest`` cluster."""
    suggested_k: int


def sweep(points: Points, settings: Settings, ks: Sequence[int], run: Run) -> SweepResult:
    """Fit every k, and suggest the one with the highest simplified silhouette.

    That is the weighted mean of ``1 - a / b``, where ``a`` is a row's distance to its center and ``b`` to the next.
    """
    ks = check_ks(ks)
    if settings.objective == "kcenter":
        raise InputError(
            'A sweep takes the objective "kmeans" or "kmedian". '
            "For the k-center radius at every k, use farthest_first (select)."
        )
    if not isinstance(settings.init, str) or settings.init != "coreset" or settings.max_iter not in ("auto", 0):
        raise InputError(
            "A sweep solves every k on one coreset, so it takes no init or max_iter. "
            "Refine the k that you choose with a fit."
        )
    before, each = run.n_passes, [replace(settings, n_clusters=k) for k in ks]
    points = prepared(points, each[-1], run)
    solutions = planned_coreset(points, each[-1], run, partial(_solve_all, each))
    solutions = [top_up(points, solution, one, run) for solution, one in zip(solutions, each, strict=True)]
    n_passes = run.n_passes - before + 1
    models = {s.n_clusters: as_model(found, points, s, run, n_passes) for found, s in zip(solutions, each, strict=True)}
    assigners = [Assigner.of(model, points) for model in models.values()]
    counts, scores = run.reduce(points, "sweep-score", partial(_leaf, assigners), partial(_merge, assigners))
    assert run.census
    tallies = {k: a.tally(c, points, run.census) for k, a, c in zip(ks, assigners, counts, strict=True)}
    table = [
        {"k": k, "cost": t.cost, "silhouette": float(score / t.weights.sum()), "smallest": int(t.sizes.min())}
        for (k, t), score in zip(tallies.items(), scores, strict=True)
    ]
    return SweepResult(models, tallies, table, ks[int(np.argmax(scores))])


def check_ks(ks: Any) -> list[int]:
    if isinstance(ks, str) or not np.iterable(ks) or not (ks := list(ks)):
        raise InputError(f"ks is {ks!r}; give the numbers of clusters to try, such as range(2, 65).")
    for k in ks:
        check_count("Each k", k, 1)
    return sorted(set(map(int, ks)))


def _solve_all(each: list[Settings], summary: Summary, crew: Crew) -> list[Solution]:
    # The last steps of every solve are on the whole summary, so cells that say as much in a quarter of it pay.
    last, (n, d) = each[-1], summary.points.shape
    effort = effort_of(last)
    size = max(effort.root // 4 * last.n_clusters, _FEWEST_CELLS)
    if last.coreset == "auto" and n > 2 * size and automatic_method(last.goal, d, 0, effort) == "cells":
        summary = Summariser(last.goal, "cells").reduce(summary, size, stream(last.seed), crew)
    return [solve_summary(settings, summary, replace(crew, report=ALONE.report)) for settings in each]


def _leaf(assigners: list[Assigner], block: Block) -> tuple[list[Counts], np.ndarray]:
    # Every k measures every row, so it pays to find the copies first: images and counts are full of them.
    firsts, sets = distinct_rows(block.rows)
    copies, kept = np.bincount(sets).astype(np.float64), firsts if block.kept is None else block.kept[firsts]
    totals = copies if block.weights is None else np.bincount(sets, block.weights)
    distinct, counts = replace(block, rows=block.rows[firsts], weights=totals, kept=kept), []
    for assigner in assigners:
        labels, reduced = assigner.assign(distinct)
        sizes = cluster_costs(labels, reduced, copies, len(assigner.centers))[0].astype(np.int64)
        counts.append(assigner.add_up(distinct, labels, reduced)._replace(sizes=sizes))
    scores, block = np.zeros(len(assigners)), block.weighted()
    if n := len(block.rows):
        picks = np.random.default_rng(block.index).choice(n, min(n, _SILHOUETTE_ROWS), replace=False)
        rows, weights = (
            block.rows[picks],
            np.ones(len(picks)) if block.weights is None else block.weights[picks],
        )
        for i, (goal, centers, _) in enumerate(assigners):
            found = goal.metric.nearest(rows, centers, block.crew, second=True)
            if len(centers) > 1:
                ratios = np.divide(found.reduced, found.second, out=np.ones_like(found.second), where=found.second > 0)
                scores[i] = np.average(1 - goal.metric.expand(ratios), weights=weights) * counts[i].weights.sum()
    return counts, scores


def _merge(
    assigners: list[Assigner], parts: list[tuple[list[Counts], np.ndarray]], _: Node
) -> tuple[list[Counts], np.ndarray]:
    counts = [assigner.merge([part[0][i] for part in parts]) for i, assigner in enumerate(assigners)]
    return counts, np.sum([part[1] for part in parts], axis=0)
