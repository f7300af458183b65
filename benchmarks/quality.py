"""Cost against published figures and against breathing k-means, on the reference data sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import published
from benchmarks.arrays import fit
from benchmarks.contenders import BEST
from benchmarks.records import Bench, Case
from benchmarks.results import Races, Verdict, ratio
from benchmarks.scoring import Scorer

WHOLE, TREE = "daskclust", "daskclust, two reducing levels"


def breathing(bench: Bench) -> None:
    """The best effort beside bkmeans, on the sipu sets and Spam."""
    assert bench.reference_data
    inputs = {}
    for name in published.SIPU:
        rows, means = published.sipu(bench.reference_data, name)
        inputs[name] = rows, len(means)
    inputs |= {f"Spam, k={k}": (published.spam(bench.reference_data), k) for k in (25, 100)}
    calls = {
        BEST: partial(fit, "daskclust.KMeans", effort="best"),
        "bkmeans": partial(fit, "bkmeans.BKMeans"),
    }
    for contender, call in calls.items():
        cases = [Case(name, partial(call, rows, k), Scorer(rows).kmeans) for name, (rows, k) in inputs.items()]
        bench.contest(contender, cases, patience=bench.patience / 2)


def breathing_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        for figure, limit in (("cost", 1.002), ("seconds", 0.2)):
            target = f"{figure.capitalize()}, {BEST} ÷ bkmeans"
            yield ratio(workload, target, race[BEST], race["bkmeans"], figure, limit)


def _through_a_tree(instance: published.Instance, seed: int) -> tuple[float, int]:
    """Four blocks merged in pairs, into summaries of a third of the rows, so that both levels must reduce."""
    with published.in_blocks(len(instance.rows), 4, 2):
        return instance.solve(seed, coreset_size=max(instance.k, len(instance.rows) // 3))


def _tsplib_ratios(instances: list[published.Instance], deep: bool, seed: int) -> dict[str, float]:
    ratios, depths = np.transpose([_through_a_tree(i, seed) if deep else i.solve(seed) for i in instances])
    return {
        "instances": len(instances),
        "least_depth": depths.min(),
        "mean_ratio": ratios.mean(),
        "worst_ratio": ratios.max(),
    }


def tsplib(bench: Bench) -> None:
    """Our cost over the published one on TSPLIB, for k up to 100."""
    assert bench.reference_data
    for contender in (WHOLE, TREE):
        cases = []
        for objective in published.TSPLIB:
            instances = published.tsplib(bench.reference_data, objective)
            chosen = instances[: bench.scaled(len(instances), 2)]
            cases.append(Case(objective, partial(_tsplib_ratios, chosen, contender == TREE), dict))
        warm = partial(_tsplib_ratios, chosen[:1], contender == TREE, 0)
        bench.contest(contender, cases, warm=warm, n_seeds=1)


def tsplib_verdicts(races: Races) -> Iterator[Verdict]:
    for objective, race in races.items():
        limit = published.TSPLIB[objective][2]
        yield Verdict(objective, "Mean cost ÷ the published one", race[WHOLE].get("mean_ratio"), limit)


def _spam_ratios(folder: Path, init: str, k: int, _: int) -> dict[str, float]:
    return {f"{stage}_ratio": value for stage, value in published.spam_ratios(folder, init, k).items()}


def spam(bench: Bench) -> None:
    """Our costs over those in the Spam table of the k-means‖ paper, each a median of 11 seeds."""
    for contender, init in (("daskclust k-means‖", "k-means||"), ("daskclust k-means++", "k-means++")):
        call = partial(_spam_ratios, bench.reference_data, init)
        cases = [Case(f"k={k}", partial(call, k), dict) for k in (20, 50, 100)[: bench.scaled(3, 1)]]
        bench.contest(contender, cases, warm=partial(call, 20, 0), n_seeds=1)


def spam_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        for stage in ("seed", "final"):
            parallel, plain = (race[f"daskclust k-means{n}"].get(f"{stage}_ratio") for n in ("‖", "++"))
            yield Verdict(workload, f"k-means‖ {stage} cost ÷ the paper's", parallel, 1.05)
            yield Verdict(workload, f"k-means++ {stage} cost, off the paper's by", plain and abs(plain - 1), 0.15)
