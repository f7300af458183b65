"""What the plots draw, gathered from a run folder, a fitted estimator or a sweep."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskclust.algorithms.model import Model, Tally
from daskclust.errors import InputError
from daskclust.estimators.storage import read_run

Raster = tuple[Any, Sequence[str], Mapping[str, Any]]
"""Labels of two or more dimensions, the names of those, and the coordinates that there are for them."""


@dataclass(frozen=True)
class Subject:
    """Whatever its source lacks is None or empty. What could cost a pass over the data is a function."""

    summary: dict[str, Any] = field(default_factory=dict)
    """The keys of ``summary.json``."""
    model: Model | None = None
    tally: Tally | None = None
    sizes: Callable[[], np.ndarray | None] = lambda: None
    raster: Callable[[], Raster | None] = lambda: None
    indices: np.ndarray | None = None
    radii: np.ndarray | None = None

    @property
    def measure(self) -> str:
        """What the objective minimises."""
        return "radius" if self.model and self.model.settings.objective == "kcenter" else "cost"


def subject_of(source: Any, k: int | None = None, storage_options: dict[str, Any] | None = None) -> Subject:
    """``k`` chooses among the models of a sweep."""
    if isinstance(source, str | os.PathLike):
        return _of_folder(source, k, storage_options)
    if hasattr(source, "suggested_k"):
        model = source.model(source.suggested_k if k is None else k)
        summary = {"table": source.table, "suggested_k": source.suggested_k}
        return Subject(summary, model.model_, sizes=lambda: model.cluster_sizes_)
    if isinstance(getattr(source, "model_", None), Model):
        _check_k(k, [len(source.model_.centers)])
        return Subject({}, source.model_, sizes=lambda: source.cluster_sizes_, raster=lambda: _raster(source))
    if hasattr(source, "radii"):
        _check_k(k, [])
        return Subject(indices=source.indices, radii=source.radii)
    raise InputError(
        f"There is nothing to plot in this {type(source).__name__}. "
        "Pass a fitted daskclust estimator, a sweep, a selection or the path of a run folder."
    )


def _check_k(k: int | None, held: Sequence[int]) -> None:
    if k is not None and k not in held:
        there = f"; there is k = {', '.join(map(str, held))}" if held else ""
        raise InputError(f"There is no model with k = {k} here{there}.")


def _raster(estimator: Any) -> Raster | None:
    labels = estimator.labels_
    if labels.ndim < 2:
        return None
    dims = getattr(labels, "dims", [f"axis {i}" for i in range(labels.ndim)])
    return labels, dims, getattr(labels, "coords", {})


def _of_folder(path: Any, k: int | None, storage_options: dict[str, Any] | None) -> Subject:
    saved = read_run(path, storage_options)
    _check_k(k, list(saved.models))
    k = saved.default_k if k is None else k
    model, tally = (None, None) if k is None else (saved.models[k], saved.tallies.get(k))

    def stored(name: str) -> Any:
        return None if saved.group is None else saved.group.get(name)

    def raster() -> Raster | None:
        labels = stored("labels")
        if labels is None or labels.ndim < 2:
            return None
        dims = labels.metadata.dimension_names
        return labels, dims, {dim: stored(dim) for dim in dims[-2:]}

    picks = {name: stored(name)[:] for name in ("indices", "radii") if "n_selected" in saved.summary}
    return Subject(saved.summary, model, tally, lambda: None if tally is None else tally.sizes, raster, **picks)
