"""``Bench``: what a suite is handed. It holds the options, runs contenders and appends their results."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.isolation import Measurement, measure_each


class Case(NamedTuple):
    workload: str
    call: Callable[[int], Any]
    """Picklable, and given the seed. A generator yields its answer, then again when all rows have labels."""
    score: Callable[[Any], dict[str, Any]] | None = None
    """Turns the answer into figures, once the contender's process has ended."""


@dataclass(frozen=True)
class Bench:
    folder: Path
    """Where inputs are built and kept."""
    results: Path
    run: str = ""
    """When this run began. A report takes each contender's results from its latest run."""
    suite: str = ""
    scale: float = 1.0
    cap: float = 40.0
    seeds: Sequence[int] = (0, 1, 2)
    workloads: Sequence[str] = ("*",)
    contenders: Sequence[str] = ("*",)
    reference_data: Path | None = None

    @property
    def patience(self) -> float:
        """A peer that takes longer than this runs no further seeds."""
        return self.cap / 4

    def wants(self, workload: str, contender: str | None = None) -> bool:
        """Whether the filters, which are glob patterns, let this through."""
        return any(fnmatchcase(workload, pattern) for pattern in self.workloads) and (
            contender is None or any(fnmatchcase(contender, pattern) for pattern in self.contenders)
        )

    def scaled(self, n_rows: int, least: int = 1000) -> int:
        return max(least, round(n_rows * self.scale))

    def contest(
        self,
        contender: str,
        cases: Sequence[Case],
        *,
        warm: Callable[[], Any] | None = None,
        cap: float | None = None,
        patience: float = float("inf"),
        n_seeds: int | None = None,
    ) -> float:
        """Run every seed of every case in one process, and return the longest time.

        A case that fails, hits the cap or outlasts ``patience`` runs no further seeds, and the remaining
        cases get a new process. ``warm`` defaults to the first case. Peak memory is recorded only for
        a lone case, whose process has done nothing else.
        """
        pending = [case for case in cases if self.wants(case.workload, contender)]
        longest = 0.0
        while pending:
            jobs = [(i, seed) for i in range(len(pending)) for seed in self.seeds[:n_seeds]]
            calls = [partial(pending[i].call, seed) for i, seed in jobs]
            done = measure_each(calls, cap or self.cap, warm or calls[0], patience)
            for (i, seed), (answer, *later) in zip(jobs, done, strict=False):
                case, figures = pending[i], {"seed": seed}
                if case.score and not (answer.capped or answer.error):
                    figures |= case.score(answer.value)
                if later and later[0].peak_bytes:
                    figures["to_labels"] = later[0].seconds
                    answer = answer._replace(peak_bytes=later[0].peak_bytes)
                if len(cases) > 1:
                    answer = answer._replace(peak_bytes=None)
                self.record(case.workload, contender, answer, **figures)
                longest = max(longest, answer.seconds)
            pending = pending[i + 1 :]
        return longest

    def record(self, workload: str, contender: str, measurement: Measurement, **figures: Any) -> None:
        """Append one result. The report shows the median over seeds of each figure that is a number."""
        fields = {name: value for name, value in measurement._asdict().items() if name != "value"}
        self.append("result", workload=workload, contender=contender, **fields | figures)
        outcome = measurement.error or f"{'over ' * measurement.capped}{measurement.seconds:.3f} s"
        cost = f", cost {figures['cost']:.6g}" if "cost" in figures else ""
        print(f"{self.suite}: {workload}: {contender}: {outcome}{cost}", flush=True)

    def check(self, workload: str, target: str, measured: float | None, limit: float) -> None:
        """Append a verdict: the target is met if ``measured`` is at most ``limit``."""
        self.append("check", workload=workload, target=target, measured=measured, limit=limit)

    def append(self, kind: str, **fields: Any) -> None:
        line = {"kind": kind, "run": self.run, "suite": self.suite, "scale": self.scale, **fields}
        self.results.parent.mkdir(parents=True, exist_ok=True)
        with self.results.open("a", encoding="utf-8") as file:
            print(json.dumps(line, default=lambda array: array.tolist()), file=file)
