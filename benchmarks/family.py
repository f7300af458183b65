"""k-center, k-median, diameter, farthest-first and the sweep from a store, beside k-means."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.reading import load
from benchmarks.records import Bench, Case
from benchmarks.results import Race, Races, Verdict, ratio
from benchmarks.scoring import Scorer
from benchmarks.workloads import k_of, sample_of, store_of

KMEANS, KMEDIAN, KCENTER = (f"daskclust {name}" for name in ("KMeans", "KMedian", "KCenter"))
DIAMETER, FARTHEST, SWEEP = (f"daskclust {name}" for name in ("diameter", "farthest_first", "sweep"))
FPS = "fpsample fps_sampling"
LOADED = "daskclust farthest_first, rows loaded"
"""As fpsample must, it first reads the whole store into memory."""
_EVERYONE = (KMEANS, KMEDIAN, KCENTER, DIAMETER, FARTHEST, LOADED, FPS)
_ENTRANTS = {
    "pixels": (*_EVERYONE, SWEEP),
    "patches": _EVERYONE,
    "skewed": _EVERYONE,
    "separated": (FARTHEST,),
}


def _attempt(name: str, store: Path, k: int, seed: int) -> Iterator[dict[str, Any] | None]:
    if name == FPS:
        import fpsample

        yield {"picks": fpsample.fps_sampling(load(store, np.float32), k, start_idx=0)}
        return

    import daskclust
    from daskclust.passes import events, watching

    seen: list[events.Event] = []
    with watching(seen.append):
        if name == DIAMETER:
            interval = daskclust.diameter(store)
            answer = {"interval": f"{interval.lower:.5g} to {interval.upper:.5g}"}
        elif name in (FARTHEST, LOADED):
            answer = {"picks": daskclust.farthest_first(load(store) if name == LOADED else store, k).indices}
        elif name == SWEEP:
            answer = {"suggested_k": daskclust.sweep(store, range(2, k + 1), random_state=seed).suggested_k}
        else:
            model = getattr(daskclust, name.split()[1])(k, random_state=seed).fit(store)
            answer = {"centers": model.cluster_centers_}
    # Fetching a few rows reads only their blocks, and is no pass.
    reads = [event.n_blocks for event in seen if isinstance(event, events.PassStarted)]
    yield answer | {"passes": reads.count(max(reads))}
    if name == KMEANS:
        np.asarray(model.labels_)
        yield None


def _score(scorer: Scorer, name: str, answer: dict[str, Any]) -> dict[str, Any]:
    if "picks" in answer:
        rows = scorer.rows[answer["picks"]].astype(np.float64)
        gaps = [np.linalg.norm(rows[:i] - rows[i], axis=1).min() for i in range(1, len(rows))]
        return answer | {"gaps": [0.0, *gaps]} | scorer.kcenter(rows)
    if "centers" in answer:
        score = {KMEANS: scorer.kmeans, KMEDIAN: scorer.kmedian, KCENTER: scorer.kcenter}[name]
        return {"passes": answer["passes"]} | score(answer["centers"])
    return answer


def suite(bench: Bench) -> None:
    """k-center, k-median, diameter, farthest-first and the sweep from a store, beside k-means."""
    for workload in filter(bench.wants, _ENTRANTS):
        store = store_of(workload, bench.folder, bench.scale)
        scorer = Scorer(load(store))
        k = k_of(workload, len(scorer.rows))
        for name in _ENTRANTS[workload]:
            case = Case(workload, partial(_attempt, name, store, k), partial(_score, scorer, name))
            warm = partial(_attempt, name, sample_of(store), 8, 0)
            bench.contest(name, [case], warm=warm, patience=bench.patience)


def _untied_difference(race: Race) -> float | None:
    """At the first pick that differs, how far the two are from a tie. Past a tie, traversals may part."""
    ours, theirs = race[FARTHEST], race[FPS]
    if not (ours.n_seeds and theirs.n_seeds):
        return None
    differ = np.flatnonzero(np.not_equal(ours.get("picks"), theirs.get("picks")))
    return abs(ours.get("gaps")[differ[0]] / theirs.get("gaps")[differ[0]] - 1) if len(differ) else 0.0


def verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        if workload == "separated":
            continue
        yield Verdict(workload, "Passes of KCenter", race[KCENTER].get("passes"), 1)
        target = "Radius, KCenter ÷ exact farthest-first"
        yield ratio(workload, target, race[KCENTER], race[FPS if race[FPS].n_seeds else FARTHEST], "radius", 1)
        for name in (KMEDIAN, DIAMETER):
            yield ratio(workload, f"Seconds, {name} ÷ KMeans", race[name], race[KMEANS], "seconds", 2)
        target = "Gap from a tie where farthest_first first parts from fps_sampling"
        yield Verdict(workload, target, _untied_difference(race), 1e-6)
        if workload == "pixels":
            sweep, fit = race[SWEEP].get("seconds"), race[KMEANS].get("to_labels")
            yield Verdict(workload, "Passes of a sweep over k = 2 to 64", race[SWEEP].get("passes"), 2)
            yield Verdict(workload, "Seconds, that sweep ÷ a fit and labelling", sweep and fit and sweep / fit, 5)
        else:
            for name in (FARTHEST, LOADED):
                yield ratio(workload, f"Seconds, {name} ÷ fps_sampling", race[name], race[FPS], "seconds", 1 / 8)
