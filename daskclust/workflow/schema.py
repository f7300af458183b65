"""What a workflow holds. docs/workflows.md describes every key."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from daskclust.algorithms.settings import METHODS, Settings
from daskclust.workflow import fields
from daskclust.workflow.fields import Earlier, Location, OrEarlier, Positive, Section

FITS = ("kmeans", "kmedian", "kcenter")


class Source(Section):
    """An input, and how to read it."""

    path: Location | None = None
    step: str | None = None
    features: fields.Names | None = None
    columns: fields.Names | None = None
    exclude: fields.Names | None = None
    ids: fields.Names | None = None
    nodata: fields.Numbers | None = None
    weights: str | None = None
    decimal: Literal[".", ","] | None = None
    storage_options: dict[str, Any] | None = Field(None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.step is None):
            raise ValueError("give either path, or the step that ingests the data.")
        return self


class Tls(Section):
    ca_file: Location | None = None
    cert: Location | None = None
    key: Location | None = None


class Cluster(Section):
    scheduler: fields.Scheduler | None = None
    workers: Positive | None = None
    threads: Positive | None = None
    memory: fields.Memory | None = None
    dashboard_port: Annotated[int, Field(ge=0, le=65535)] | None = None
    timeout: Annotated[fields.Length, Field(gt=0)] = 30
    tls: Tls = Field(default_factory=Tls)

    def arguments(self) -> dict[str, Any]:
        """For `daskclust.workflow.cluster.cluster`."""
        return self.model_dump(exclude={"tls"}) | {f"tls_{key}": value for key, value in self.tls}


class Step(Section):
    do: str
    name: fields.StepName | None = None
    input: Source | None = None

    @property
    def title(self) -> str:
        return self.name or self.do

    def needs(self) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        """Each key that refers to an earlier step, that step's name, and the kinds of step that can serve."""
        if self.input and self.input.step is not None:
            yield "input", self.input.step, ("ingest",)
        models = (*FITS, "sweep")
        for key, kinds in {"k": ("sweep",), "model": models, "init_from": models, "start_from": ("select",)}.items():
            yield from ((key, item.step, kinds) for item in self._values(key) if isinstance(item, Earlier))

    def files(self) -> list[str]:
        """The paths that it reads besides its input."""
        keys = ("model", "init_from", "start_from", "start_ids_from")
        return [item for key in keys for item in self._values(key) if isinstance(item, str)]

    def _values(self, key: str) -> list[Any]:
        value = getattr(self, key, None)
        return value if isinstance(value, list) else [value]


class Ingest(Step):
    do: Literal["ingest"]


class Reads(Step):
    nan_policy: Literal["auto", "omit", "raise"] = "auto"


class Measures(Reads):
    metric: fields.MetricName = Settings.metric
    standardize: bool = Settings.standardize


class Solves(Measures):
    effort: Literal["fast", "balanced", "best"] = Settings.effort  # type: ignore[assignment]
    seed: fields.Natural | None = None
    coreset_size: fields.PositiveOrAuto = Settings.coreset_size

    def settings(self, k: int, seed: int, **more: Any) -> Settings:
        values = self.model_dump(include=set(Settings.__dataclass_fields__))
        values |= {"metric": fields.metric_spec(self.metric), "n_clusters": k, "seed": seed}
        values |= {"objective": getattr(self, "objective", self.do), "n_outliers": getattr(self, "outliers", 0)}
        return Settings(**values | more)


class Centers(Solves):
    centers: Literal["auto", "free", "rows"] = "auto"
    coreset: Literal[METHODS] = Settings.coreset  # type: ignore[valid-type]
    n_init: fields.PositiveOrAuto = Settings.n_init
    tol: fields.Length = Settings.tol


class Fit(Centers):
    do: Literal["kmeans", "kmedian"]
    k: OrEarlier[Positive]
    max_iter: fields.NaturalOrAuto = Settings.max_iter
    init: fields.Init = Settings.init
    init_from: OrEarlier[Location] | None = None
    distances: bool = False

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if {"init", "init_from"} <= self.model_fields_set:
            raise ValueError("give a seeding or a place to take the centers from, not both.")
        return self


class Cover(Solves):
    do: Literal["kcenter"]
    k: OrEarlier[Positive]
    max_iter: fields.NaturalOrAuto = Settings.max_iter
    outliers: fields.Natural = 0
    distances: bool = False


class Sweep(Centers):
    do: Literal["sweep"]
    k: fields.Ks
    objective: Literal["kmeans", "kmedian"] = "kmeans"


class Predict(Reads):
    do: Literal["predict"]
    model: OrEarlier[Location]
    k: Positive | None = None
    distances: bool = False


class Select(Measures):
    do: Literal["select"]
    n: Positive | None = None
    radius: fields.Length | None = None
    start: fields.Rows | None = None
    start_ids: fields.Names | None = None
    start_from: fields.Locations | None = None
    start_ids_from: fields.Files | None = None

    @model_validator(mode="after")
    def _stops(self) -> Self:
        if self.n is None and self.radius is None:
            raise ValueError("say when to stop, with n (-n), radius (--radius) or both.")
        return self


class Diameter(Measures):
    do: Literal["diameter"]
    coreset_size: fields.PositiveOrAuto = "auto"
    exact: bool = False


AnyStep = Ingest | Fit | Cover | Sweep | Predict | Select | Diameter


class Workflow(Section):
    output: Location | None = None
    seed: fields.Natural | None = None
    storage_options: dict[str, Any] | None = Field(None, repr=False)
    input: Source | None = None
    cluster: Cluster = Field(default_factory=Cluster)
    steps: Annotated[list[Annotated[AnyStep, Field(discriminator="do")]], Field(min_length=1)]

    def source(self, step: Step) -> Source:
        source = step.input or self.input
        assert source is not None
        return source
