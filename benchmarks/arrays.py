"""Work on NumPy arrays: predict, farthest-first, k-medoids and small fits."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.reading import load
from benchmarks.records import Bench, Case
from benchmarks.results import Races, Verdict, ratio
from benchmarks.scoring import Scorer, squared_distances
from benchmarks.workloads import store_of

OURS = "daskclust"
# fpsample's bucket methods are compiled for at most this many columns.
_WIDEST_BUCKETS = 8


def fit(estimator: str, rows: np.ndarray, k: int, seed: int, **options: Any) -> np.ndarray:
    """The centers from the estimator with this dotted name."""
    module, _, name = estimator.rpartition(".")
    model = getattr(import_module(module), name)(n_clusters=k, random_state=seed, **options)
    return model.fit(rows).cluster_centers_


def _predict(model: Any, rows: np.ndarray, _: int) -> np.ndarray:
    return model.predict(rows)


def _faiss_predict(centers: np.ndarray, rows: np.ndarray, _: int) -> np.ndarray:
    import faiss

    return faiss.knn(rows, centers, 1)[1].ravel()


def _cost_of_labels(rows: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {"cost": float(squared_distances(rows, centers, labels).sum())}


def predict(bench: Bench) -> None:
    """Labelling a NumPy array with given centers."""
    from sklearn.cluster import KMeans

    import daskclust

    cases: dict[str, list[Case]] = {OURS: [], "scikit-learn": [], "faiss": []}
    for width in (3, 8, 32, 64, 384, 1536):
        rows = datasets.blobs(bench.scaled(min(1_000_000, 16_000_000 // width)), width)
        for k in (16, 256):
            centers = rows[:k].copy()
            calls = {
                OURS: partial(_predict, daskclust.KMeans(k, init=centers, max_iter=0).fit(centers)),
                "scikit-learn": partial(_predict, KMeans(k, init=centers, max_iter=1).fit(centers)),
                "faiss": partial(_faiss_predict, centers),
            }
            score = partial(_cost_of_labels, rows, centers)
            for name, call in calls.items():
                cases[name].append(Case(f"{width} columns, k={k}", partial(call, rows), score))
    for name, its_cases in cases.items():
        bench.contest(name, its_cases)


def predict_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        limit = 0.5 if int(workload.split()[0]) <= 64 else 1.0
        for peer in ("scikit-learn", "faiss"):
            yield ratio(workload, f"Seconds, predict ÷ {peer}", race[OURS], race[peer], "seconds", limit)


def _farthest(rows: np.ndarray, n: int, _: int) -> np.ndarray:
    import daskclust

    return rows[daskclust.farthest_first(rows, n).indices]


def _fpsample(method: str, rows: np.ndarray, n: int, _: int, **options: int) -> np.ndarray:
    import fpsample

    return rows[getattr(fpsample, method)(rows, n, start_idx=0, **options)]


def farthest(bench: Bench) -> None:
    """Exact farthest-first beside each exact method of fpsample.

    Its bucket methods take at most 8 columns, and start from another row, so their radii differ.
    """
    buckets = {
        "fpsample kdtree": partial(_fpsample, "bucket_fps_kdtree_sampling"),
        **{f"fpsample kdline h={h}": partial(_fpsample, "bucket_fps_kdline_sampling", h=h) for h in (5, 7, 9)},
    }
    sizes = {3: 250_000, 8: 50_000, 32: 20_000, 128: 10_000}
    inputs = {width: datasets.blobs(bench.scaled(n, 5000), width) for width, n in sizes.items()}
    scorers = {width: Scorer(rows) for width, rows in inputs.items()}
    everyone = {OURS: _farthest, "fpsample fps_sampling": partial(_fpsample, "fps_sampling")} | buckets
    for name, call in everyone.items():
        cases = [
            Case(f"{len(rows):,} × {width}, {n} picks", partial(call, rows, n), scorers[width].kcenter)
            for width, rows in inputs.items()
            for n in (64, 512, 4096)
            if name not in buckets or width <= _WIDEST_BUCKETS
        ]
        bench.contest(name, cases, patience=float("inf") if name == OURS else bench.patience / 5)


def farthest_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        if peers := [entry for entry in race.values() if not entry.ours and (entry.n_seeds or entry.capped)]:
            peer = min(peers, key=lambda entry: entry.figures["seconds"])
            verdict = ratio(workload, "Seconds, farthest_first ÷ fpsample's fastest", race[OURS], peer, "seconds", 0.5)
            yield verdict._replace(note=verdict.note or peer.name)


def _fasterpam(rows: np.ndarray, k: int, seed: int) -> np.ndarray:
    import faiss
    import kmedoids

    # The quickest table to hand: float32, from one matrix product, rooted in place.
    table = faiss.pairwise_distances(rows, rows)
    np.sqrt(np.maximum(table, 0, out=table), out=table)
    np.fill_diagonal(table, 0)
    return rows[kmedoids.fasterpam(table, k, random_state=seed).medoids]


def medoids(bench: Bench) -> None:
    """k-median with rows as centers beside FasterPAM, whose time includes its table of distances."""
    n_rows = bench.scaled(20_000)
    flights = load(store_of("flights", bench.folder, bench.scale))
    inputs = {
        "flights, k=10": (np.random.default_rng(0).permutation(flights)[:n_rows], 10),
        "blobs, k=100": (datasets.blobs(n_rows, 32), 100),
    }
    calls = {OURS: partial(fit, "daskclust.KMedian", centers="rows"), "FasterPAM": _fasterpam}
    for workload, (rows, k) in inputs.items():
        for name, call in calls.items():
            case = Case(workload, partial(call, rows, k), Scorer(rows).kmedian)
            bench.contest(name, [case], warm=partial(call, rows[:2000], k, 0), patience=bench.patience)


def medoid_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        for figure, limit in (("cost", 1.005), ("seconds", 0.5)):
            target = f"{figure.capitalize()}, KMedian with rows as centers ÷ FasterPAM"
            yield ratio(workload, target, race[OURS], race["FasterPAM"], figure, limit)


def small(bench: Bench) -> None:
    """Fits of small arrays beside scikit-learn, both with their defaults."""
    sizes = sorted({bench.scaled(n_rows) for n_rows in (1000, 10_000, 50_000)})
    inputs = [
        (datasets.blobs(n_rows, width).astype(np.float64), k)
        for n_rows in sizes
        for width, k in ((2, 8), (16, 8), (16, 64), (128, 32))
    ]
    for name, estimator in {OURS: "daskclust.KMeans", "scikit-learn": "sklearn.cluster.KMeans"}.items():
        cases = [
            Case(
                f"{len(rows):,} × {rows.shape[1]}, k={k}",
                partial(fit, estimator, rows, k),
                Scorer(rows).kmeans,
            )
            for rows, k in inputs
        ]
        bench.contest(name, cases)


def small_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        yield ratio(workload, "Seconds, KMeans ÷ scikit-learn", race[OURS], race["scikit-learn"], "seconds", 1)
