"""The suites, in the order in which they run and are reported."""

import inspect
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import arrays, family, formats, kmeans, quality, scale, startup, surface
from benchmarks.records import Bench
from benchmarks.results import Races, Verdict


class Suite(NamedTuple):
    title: str
    run: Callable[[Bench], None]
    verdicts: Callable[[Races], Iterator[Verdict]] | None = None
    """Drawn when the report is written, so that one contender can be run again on its own."""
    needs_reference_data: bool = False

    @property
    def about(self) -> str:
        return inspect.getdoc(self.run) or ""


SUITES = {
    "workloads": Suite("k-means from a store", kmeans.workloads, kmeans.workload_verdicts),
    "large-k": Suite("Very large k", kmeans.large_k, kmeans.large_k_verdicts),
    "family": Suite("The other objectives", family.suite, family.verdicts),
    "predict": Suite("Predict", arrays.predict, arrays.predict_verdicts),
    "farthest": Suite("Farthest-first", arrays.farthest, arrays.farthest_verdicts),
    "medoids": Suite("k-medoids", arrays.medoids, arrays.medoid_verdicts),
    "small": Suite("Small inputs", arrays.small, arrays.small_verdicts),
    "startup": Suite("Start-up", startup.suite, startup.verdicts),
    "breathing": Suite("Breathing k-means", quality.breathing, quality.breathing_verdicts, True),
    "tsplib": Suite("TSPLIB", quality.tsplib, quality.tsplib_verdicts, True),
    "spam": Suite("The Spam table", quality.spam, quality.spam_verdicts, True),
    "shapes": Suite("Untuned shapes", kmeans.shapes),
    "surface": Suite("Every function and command", surface.suite),
    "formats": Suite("File formats", formats.suite),
    "scale": Suite("Scale", scale.suite),
}
