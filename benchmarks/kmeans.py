"""k-means from a store, beside every peer: the main workloads, the untuned shapes and a very large k."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import zarr

from benchmarks.contenders import (
    BALANCED,
    BEST,
    CONTENDERS,
    EFFORTS,
    FAST,
    PARALLEL,
    TENTH,
    Contender,
    Laps,
    warm_up,
)
from benchmarks.isolation import measure_each
from benchmarks.reading import bare_read, load
from benchmarks.records import Bench, Case
from benchmarks.results import Entry, Race, Races, Verdict, ratio
from benchmarks.scoring import Scorer
from benchmarks.workloads import HELD_OUT, SHAPES, TUNED, k_of, sample_of, store_of

READ = "bare read"
_NARROW = ("flights", "pixels", "skewed", "patches")


def workloads(bench: Bench) -> None:
    """Every contender on the main workloads.

    daskclust was tuned on flights, pixels, skewed, patches and embeddings, and not on cities, textures or tokens.
    """
    slow_at: dict[str, int] = {}
    for name in filter(bench.wants, TUNED | HELD_OUT):
        _race(bench, name, list(CONTENDERS), slow_at)


def shapes(bench: Bench) -> None:
    """The default effort and the fastest peers, on inputs that nothing was tuned on."""
    for name in filter(bench.wants, SHAPES):
        names = [BALANCED, "faiss", "faiss k-means++", "SuperKMeans"]
        _race(bench, name, names, {}, cap=bench.cap / 4, labels=False)


def large_k(bench: Bench) -> None:
    """The embeddings at k=16,384. One seed, since recomputing a cost takes longer than a fit."""
    if bench.wants("k-16384"):
        _race(bench, "k-16384", [FAST, BALANCED, "SuperKMeans"], {}, labels=False, n_seeds=1)


def _race(
    bench: Bench,
    workload: str,
    names: Sequence[str],
    slow_at: dict[str, int],
    cap: float | None = None,
    labels: bool = True,
    n_seeds: int | None = None,
) -> None:
    """``slow_at`` keeps the least work at which each peer outlasted the patience.

    At ten times that work it would surely hit the cap, so it is given a short one.
    """
    store = store_of(workload, bench.folder, bench.scale)
    n_rows, n_columns = zarr.open_array(store, mode="r").shape
    k, cap = k_of(workload, n_rows), cap or bench.cap
    work, sample, scorer = n_rows * n_columns * k, sample_of(store), Scorer(load(store))
    bench.append("input", workload=workload, text=f"{n_rows:,} × {n_columns:,}, k = {k:,}")
    if bench.wants(workload, READ):
        _time_read(bench, workload, store)
    hopeless = {name for name, least in slow_at.items() if work > 10 * least}
    applies = {
        # It sorts a float64 table of rows by centers in every round.
        "bkmeans": n_rows * k <= 20_000_000,
        # It refuses narrower rows.
        "faiss SuperKmeans": n_columns >= 32,
        # It is here for one comparison, which a short cap on the other side cannot decide.
        PARALLEL: workload in _NARROW and "dask-ml matched" not in hopeless,
    }
    for name in (name for name in names if applies.get(name, True)):
        label_seed = bench.seeds[0] if labels else None
        case = Case(workload, partial(_attempt, CONTENDERS[name], store, k, label_seed), scorer.kmeans)
        longest = bench.contest(
            name,
            [case],
            warm=partial(warm_up, name, sample),
            cap=cap / 8 if name in hopeless else cap,
            patience=cap if name in EFFORTS else cap / 4,
            n_seeds=n_seeds,
        )
        if longest > cap / 4 and not name.startswith("daskclust"):
            slow_at[name] = min(work, slow_at.get(name, work))


def _attempt(contender: Contender, store: Path, k: int, label_seed: int | None, seed: int) -> Laps:
    """The time to label rows does not depend on the seed, so one seed measures it."""
    laps = contender(store, k, seed)
    yield next(laps)
    if seed == label_seed:
        yield from laps


def _time_read(bench: Bench, workload: str, store: Path) -> None:
    """Record the faster of one and two threads a core."""
    ways = [partial(bare_read, store, threads) for threads in (1, 2)]
    done = [laps[-1] for laps in measure_each(ways * len(bench.seeds), bench.cap, ways[0])]
    for measurement in min(done[::2], done[1::2] or done, key=lambda way: median(m.seconds for m in way)):
        bench.record(workload, READ, measurement)


def _peers(race: Race) -> list[Entry]:
    return [entry for entry in race.values() if not entry.ours and entry.name != READ]


def _at_equal_cost(workload: str, race: Race, peer: Entry, share: float) -> Verdict:
    """Does some effort reach the peer's cost in ``share`` of its time, or within 1.25x a bare read?"""
    target = f"Time to reach the cost of {peer.name} ÷ its time"
    efforts = [race[name] for name in EFFORTS if race[name].n_seeds]
    if not efforts or not peer.n_seeds:
        note = "it hit the cap, so its cost is unknown" if peer.capped else "a contender has no result"
        return Verdict(workload, target, None, share, note)
    limit = max(share, 1.25 * (race[READ].get("seconds") or 0) / peer.get("seconds"))
    enough = [effort for effort in efforts if effort.get("cost") <= peer.get("cost")]
    if not enough:
        gap = min(effort.get("cost") for effort in efforts) / peer.get("cost") - 1
        return Verdict(workload, target, float("inf"), limit, f"our lowest cost is {gap:.2%} higher")
    quickest = min(enough, key=lambda effort: effort.get("seconds"))
    note = quickest.name + ("; the limit is 1.25× a bare read" if limit > share else "")
    return Verdict(workload, target, quickest.get("seconds") / peer.get("seconds"), limit, note)


# (workloads, our contender, the other, figure, the highest ratio allowed)
_RATIOS = (
    (("flights", "pixels"), BALANCED, "scikit-learn", "cost", 1.005),
    (_NARROW, BALANCED, "faiss k-means++", "cost", 1.0),
    (("pixels",), BALANCED, "scikit-learn", "seconds", 1 / 40),
    (("pixels",), BALANCED, "dask-ml", "seconds", 1 / 40),
    (("skewed", "patches"), BALANCED, "faiss k-means++", "seconds", 1 / 1.5),
    (("skewed",), FAST, READ, "seconds", 1.3),
    (("skewed",), BALANCED, READ, "seconds", 2.0),
    (_NARROW, PARALLEL, "dask-ml matched", "seconds", 0.1),
    (_NARROW, PARALLEL, "dask-ml matched", "cost", 1.0),
)


def workload_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        peers = _peers(race)
        yield from (_at_equal_cost(workload, race, peer, 0.5) for peer in peers if peer.name != TENTH)
        if finished := [peer for peer in peers if peer.n_seeds]:
            lowest = min(finished, key=lambda peer: peer.get("cost"))
            verdict = ratio(workload, f"Cost, {BEST} ÷ the lowest of any peer", race[BEST], lowest, "cost", 1)
            yield verdict._replace(note=verdict.note or lowest.name)
        for names, ours, other, figure, limit in _RATIOS:
            if workload in names:
                target = f"{figure.capitalize()}, {ours} ÷ {other}"
                yield ratio(workload, target, race[ours], race[other], figure, limit)


def large_k_verdicts(races: Races) -> Iterator[Verdict]:
    for workload, race in races.items():
        yield _at_equal_cost(workload, race, race["SuperKMeans"], 1.0)
        for entry in (entry for entry in race.values() if entry.ours):
            peak = entry.get("peak_bytes")
            yield Verdict(workload, f"Peak memory of {entry.name}, GB", peak and peak / 1e9, 2.0)
