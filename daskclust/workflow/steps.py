"""What each kind of step does. Making a `Job` checks its inputs and writes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from daskclust.algorithms.diameter import Diameter, diameter
from daskclust.algorithms.farthest import farthest_first
from daskclust.algorithms.fit import fit
from daskclust.algorithms.scaling import prepare
from daskclust.algorithms.settings import Settings
from daskclust.algorithms.sweep import sweep
from daskclust.core.metrics import Metric
from daskclust.errors import InputError
from daskclust.estimators import storage
from daskclust.io import sources
from daskclust.io.folder import RunFolder
from daskclust.io.ingest import ingest
from daskclust.passes import Run
from daskclust.points import Features, Points
from daskclust.workflow import schema, starts
from daskclust.workflow.fields import Earlier, metric_spec
from daskclust.workflow.warming import warm, warm_fit

if TYPE_CHECKING:
    from distributed import Client

STORE = "data.zarr"
"""What an ingest step's folder calls its store."""

Facts = dict[str, Any]
S = TypeVar("S", bound=schema.Step)

# Where things lie may be spelled in many ways, and may hold credentials. What they hold is in the recipe.
_PLACES = {"name", "input", "model", "init_from", "start_from", "start_ids_from"}


def options_for(path: str, options: dict[str, Any] | None) -> dict[str, Any] | None:
    """Storage options are meant for URLs; a local path takes none."""
    return options if "://" in path else None


def open_source(workflow: schema.Workflow, step: schema.Step, path: str, like: Features | None = None) -> Points:
    """The input of ``step``, which lies at ``path``. ``like`` is a model's features, to match by name."""
    source = workflow.source(step)
    options: dict[str, Any] = source.model_dump(include={"nodata", "ids", "weights", "decimal"})
    options["storage_options"] = source.storage_options if source.path else options_for(path, workflow.storage_options)
    if like:
        return sources.open_like(path, like, **options)
    return sources.open(path, features=source.features, columns=source.columns, exclude=source.exclude, **options)


class Job(ABC, Generic[S]):
    """A step with its input open, and what it takes from other runs loaded.

    Attributes
    ----------
    recipe
        With the input's fingerprint and the seed, all that decides the result.
    """

    def __init__(self, workflow: schema.Workflow, step: S, finished: Mapping[str, str]) -> None:
        self.workflow, self.step, self._finished = workflow, step, finished
        self.source = workflow.source(step)
        self.recipe = step.model_dump(exclude=_PLACES) | {
            "reading": self.source.model_dump(exclude={"path", "step", "storage_options"})
        }
        self.points = self._open()

    @abstractmethod
    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        """Do the work into ``folder``, and return what its summary is to say."""

    def _open(self) -> Points:
        return self._input()

    def _input(self, like: Features | None = None) -> Points:
        path = self.source.path or f"{self._finished[str(self.source.step)]}/{STORE}"
        return open_source(self.workflow, self.step, path, like)

    def _locate(self, place: str | Earlier) -> tuple[str, dict[str, Any] | None]:
        """The path and the storage options of something else to read."""
        path = place if isinstance(place, str) else self._finished[place.step]
        return path, options_for(path, self.workflow.storage_options)


class Ingesting(Job[schema.Ingest]):
    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        return self.copy(folder.path(STORE), folder.run, overwrite=True)

    def copy(self, out: str, run: Run, overwrite: bool) -> Facts:
        n_rows = ingest(
            self.points, out, run, overwrite=overwrite, storage_options=options_for(out, self.workflow.storage_options)
        )
        return {"n_rows": n_rows, "n_features": self.points.n_features}


class Fitting(Job[schema.Fit | schema.Cover]):
    def _open(self) -> Points:
        points, step = self._input(), self.step
        if isinstance(step.k, Earlier):
            self._k: int = storage.read_run(*self._locate(step.k)).summary["suggested_k"]
        else:
            self._k = step.k
        self._init: Any = getattr(step, "init", Settings.init)
        if isinstance(step, schema.Fit) and step.init_from is not None:
            self._init = starts.centers(*self._locate(step.init_from), points.features, self._k).tolist()
        self.recipe |= {"k": self._k, "init": self._init}
        check_k(self._k, points)
        return points

    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        init = self._init if isinstance(self._init, str) else np.array(self._init)
        settings = self.step.settings(self._k, folder.seed, init=init)
        warm_fit(client, settings, self.points)
        model = fit(self.points, settings, folder.run)
        return storage.write_fit(folder, model, self.points, distances=self.step.distances)


class Sweeping(Job[schema.Sweep]):
    def _open(self) -> Points:
        points = self._input()
        check_k(max(self.step.k), points)
        return points

    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        settings = self.step.settings(max(self.step.k), folder.seed)
        warm_fit(client, settings, self.points)
        return storage.write_sweep(folder, sweep(self.points, settings, self.step.k, folder.run))


class Predicting(Job[schema.Predict]):
    def _open(self) -> Points:
        path, options = self._locate(self.step.model)
        model, _ = storage.load_model(path, self.step.k, storage_options=options)
        self._model = replace(model, settings=replace(model.settings, nan_policy=self.step.nan_policy))
        self.recipe["model"] = storage.read_run(path, options).summary["id"]
        return self._input(like=model.features)

    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        warm_fit(client, self._model.settings, self.points)
        return storage.write_prediction(folder, self._model, self.points, distances=self.step.distances)


M = TypeVar("M", bound=schema.Measures)


class Measuring(Job[M]):
    """A step that measures distances between rows, and has no model."""

    def _open(self) -> Points:
        self._metric = Metric.of(metric_spec(self.step.metric))
        # A column of weights that all steps share is still no feature, and every row counts here.
        return replace(self._input(), weights=None)

    def _prepared(self, run: Run) -> Points:
        step = self.step
        return prepare(self.points, self._metric, run, standardize=step.standardize, nan_policy=step.nan_policy)


class Selecting(Measuring[schema.Select]):
    def _open(self) -> Points:
        points, step = super()._open(), self.step
        self._rows, self._ids = list(step.start or ()), list(step.start_ids or ())
        for place in step.start_from or ():
            self._rows += starts.rows(*self._locate(place))
        for path in step.start_ids_from or ():
            self._ids += starts.ids(*self._locate(path), points)
        self.recipe |= {"start": starts.digest(self._rows), "start_ids": starts.digest(self._ids)}
        return points

    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        pick = partial(farthest_first, metric=self._metric)
        warm(client, self.points, lambda sample, run: pick(sample, 4, run))
        found = sources.rows_of_ids(self.points, self._ids, folder.run).tolist() if self._ids else []
        start = list(dict.fromkeys([*self._rows, *found]))
        points = self._prepared(folder.run)
        picks = pick(points, self.step.n, folder.run, start=start or None, radius=self.step.radius)
        return storage.write_selection(folder, self.points, picks) | {"metric": self.step.metric, "start": start}


class Spanning(Measuring[schema.Diameter]):
    def write(self, folder: RunFolder, client: "Client | None") -> Facts:
        span = self.measure(folder.run, client)
        return storage.write_diameter(folder, self.points, span) | {"metric": self.step.metric}

    def tell(self, run: Run, client: "Client | None") -> Facts:
        """The same facts as `write` gives, with no folder."""
        span = self.measure(run, client)
        facts = span._asdict() | {"n_rows": self.points.n_rows, "n_omitted": run.census and run.census.n_omitted}
        return (
            facts | {"ids": sources.ids_of_rows(self.points, span.indices, run).to_pydict()}
            if self.points.carried
            else facts
        )

    def measure(self, run: Run, client: "Client | None") -> Diameter:
        span = partial(diameter, metric=self._metric, exact=self.step.exact)
        warm(client, self.points, span)
        return span(self._prepared(run), run, coreset_size=self.step.coreset_size)


def check_k(k: int, points: Points) -> None:
    if points.n_rows and k > points.n_rows:
        raise InputError(f"k is {k:,}, but {points.name} has only {points.n_rows:,} rows. Ask for fewer clusters.")


JOBS: dict[type[schema.Step], type[Job]] = {
    schema.Ingest: Ingesting,
    schema.Fit: Fitting,
    schema.Cover: Fitting,
    schema.Sweep: Sweeping,
    schema.Predict: Predicting,
    schema.Select: Selecting,
    schema.Diameter: Spanning,
}
