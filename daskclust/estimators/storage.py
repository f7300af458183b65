"""Results in run folders, and back. Nothing here imports scikit-learn, so commands use it too.

The ``write_*`` functions that take an open `RunFolder` fill it, and return the facts for its ``finish``.
"""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import zarr

from daskclust import __version__
from daskclust.algorithms.assign import tally as tally_rows
from daskclust.algorithms.model import Model, Tally
from daskclust.errors import DaskclustError, InputError
from daskclust.estimators import packing
from daskclust.io import layout, results
from daskclust.io.folder import PathLike, RunFolder, open_run
from daskclust.io.labels import LabelOutput
from daskclust.io.layout import RESULT
from daskclust.io.places import Place
from daskclust.io.results import CLUSTER, MODELS, Variable
from daskclust.passes import Run
from daskclust.points import Points

if TYPE_CHECKING:
    from daskclust.algorithms.diameter import Diameter
    from daskclust.algorithms.farthest import Traversal
    from daskclust.algorithms.sweep import SweepResult

Facts = dict[str, Any]
Options = dict[str, Any] | None


@dataclass(frozen=True)
class SavedRun:
    """A finished run folder."""

    summary: dict[str, Any]
    group: Any
    """``result.zarr``, read-only; None for a workflow or an ingest."""
    models: dict[int, Model]
    tallies: dict[int, Tally]

    @property
    def default_k(self) -> int | None:
        """The only model's, or the one that a sweep suggests."""
        return self.summary["n_clusters"] if self.models else None


def save_model(
    model: Model,
    path: PathLike,
    tally: Tally | None = None,
    *,
    overwrite: bool = False,
    storage_options: Options = None,
) -> None:
    """Write a run folder that has no labels."""
    recipe = {"kind": "model", "once": secrets.token_hex()}
    seed = model.settings.seed
    with open_run(path, recipe, [], seed=seed, overwrite=overwrite, storage_options=storage_options) as folder:
        k = len(model.centers)
        facts = _write_models(folder, {k: model}, {} if tally is None else {k: tally}, k)
        folder.finish({"kind": "model", **facts, **_of_fit(model), "passes": model.n_passes})


def write_result(
    model: Model,
    points: Points,
    out: PathLike,
    run: Run,
    *,
    overwrite: bool = False,
    distances: bool = False,
    storage_options: Options = None,
) -> Tally:
    """Label ``points`` in one pass, and write a run folder. A write that was cut off carries on."""
    recipe = {"kind": "predict", "model": _digest(model), "distances": distances}
    options: dict[str, Any] = {"overwrite": overwrite, "storage_options": storage_options}
    with open_run(out, recipe, [points], seed=model.settings.seed, **options) as folder:
        folder.run.sink = run.sink
        if folder.summary is not None:
            return read_run(out, storage_options).tallies[len(model.centers)]
        facts, tally = _write_labelled(folder, model, points, distances)
        folder.finish({"kind": "predict", **facts, "passes": model.n_passes + folder.run.n_passes})
    run.n_passes += folder.run.n_passes
    run.census = folder.run.census
    return tally


def write_fit(folder: RunFolder, model: Model, points: Points, *, distances: bool = False) -> Facts:
    """Label the ``points`` that ``model`` was fitted on, in one pass, and write both."""
    return _write_labelled(folder, model, points, distances)[0] | _of_fit(model)


def write_prediction(folder: RunFolder, model: Model, points: Points, *, distances: bool = False) -> Facts:
    """Like `write_fit` for other points, of which the fit's bounds and notes say nothing."""
    return _write_labelled(folder, model, points, distances)[0]


def write_sweep(folder: RunFolder, sweep: "SweepResult") -> Facts:
    """Write every model. The suggested one is the result's own."""
    facts = _write_models(folder, sweep.models, sweep.tallies, sweep.suggested_k)
    results.write_csv(folder.staging.child("sweep.csv"), [*sweep.table[0]], (r.values() for r in sweep.table))
    facts |= _of_fit(sweep.models[sweep.suggested_k])
    return facts | {"table": sweep.table, "suggested_k": sweep.suggested_k}


def write_selection(folder: RunFolder, points: Points, traversal: "Traversal") -> Facts:
    """Write the rows that a farthest-first traversal picked, in order."""
    indices, radii = np.asarray(traversal.indices, np.int64), np.asarray(traversal.radii, np.float64)
    ids = _ids_of(points, indices, folder.run)
    _write_rows(
        folder.staging.child("selected.csv"),
        {"rank": range(len(indices)), "row": indices.tolist()},
        ids,
        {"radius": radii.tolist()},
    )
    _close(folder, {"indices": (["rank"], indices, {}), "radii": (["rank"], radii, {})}, {})
    radius = radii[-1] if len(radii) else None
    return {"n_selected": len(indices), "radius": radius, **_counts(points, folder.run)}


def write_diameter(folder: RunFolder, points: Points, diameter: "Diameter") -> Facts:
    """Write the two rows found farthest apart, and the interval that holds the diameter."""
    indices = np.asarray(diameter.indices, np.int64)
    bounds = {"lower": diameter.lower, "upper": diameter.upper}
    _close(folder, {"indices": (["end"], indices, {})}, bounds)
    ids = _ids_of(points, indices, folder.run)
    return {**bounds, "indices": indices, **({"ids": ids} if ids else {}), **_counts(points, folder.run)}


def read_run(path: PathLike, storage_options: Options = None) -> SavedRun:
    """Open a finished run folder. A function of the user's comes back as one that refuses to be called."""
    return _read(path, storage_options, lambda argument, name: partial(_refuse, path, argument, name))


def load_model(
    path: PathLike,
    k: int | None = None,
    *,
    metric: Callable[..., Any] | None = None,
    coreset: Callable[..., Any] | None = None,
    storage_options: Options = None,
) -> tuple[Model, Tally | None]:
    """The model in a run folder; of a sweep's models, the suggested one unless ``k`` names another.

    Functions are not stored, so a ``metric`` or a ``coreset`` that was one must be given again.
    """
    given = {"metric": metric, "coreset": coreset}
    saved = _read(path, storage_options, lambda arg, name: given[arg] or _refuse(path, arg, name))
    shown = Place.of(path)
    if saved.default_k is None:
        steps = saved.summary.get("steps")
        mend = f"Give the folder of one of its steps: {', '.join(steps)}" if steps else "Give that of a fit"
        raise InputError(f"The run in {shown} holds no model. {mend}.")
    k = saved.default_k if k is None else k
    if k not in saved.models:
        raise InputError(
            f"The run in {shown} has no model with k={k}. Choose from {', '.join(map(str, saved.models))}."
        )
    for argument, function in given.items():
        if function is not None and not (
            callable(function) and getattr(saved.models[k].settings, argument) is function
        ):
            raise InputError(
                f"{argument}= is only for a function that the model in {shown} was fitted with. Leave it out."
            )
    return saved.models[k], saved.tallies.get(k)


def _read(path: PathLike, storage_options: Options, functions: packing.Functions) -> SavedRun:
    place = Place.of(path, storage_options)
    if place.url.endswith(f"/{RESULT}") and layout.SUMMARY not in place.names():
        place = Place.of(place.url.removesuffix(f"/{RESULT}"), storage_options)
    summary = layout.read_summary(place)
    if RESULT not in summary["files"]:
        return SavedRun(summary, None, {}, {})
    try:
        group = zarr.open_group(place.child(RESULT).store(read_only=True), mode="r")
        models, tallies = packing.read_models(group[MODELS], functions) if MODELS in group else ({}, {})
    except DaskclustError:
        raise
    except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{place.child(RESULT)} is damaged ({error}). Restore it, or make it again with --overwrite."
        ) from error
    return SavedRun(summary, group, models, tallies)


def _refuse(path: PathLike, argument: str, name: str, *_: object) -> NoReturn:
    raise InputError(
        f"The model in {Place.of(path)} was fitted with the function {name!r} as its {argument}, and "
        f"functions are not stored. Give it again in Python: daskclust.load(path, {argument}=...)."
    )


def _write_labelled(folder: RunFolder, model: Model, points: Points, distances: bool) -> tuple[Facts, Tally]:
    output = LabelOutput(folder, points, distances, cosine=model.settings.goal.metric.unit)
    tally = tally_rows(points, model, folder.run, write=output.writer, carry=output.is_table)
    k, ids = len(model.centers), output.close(tally.nearest)
    return _write_models(folder, {k: model}, {k: tally}, k, ids), tally


def _write_models(
    folder: RunFolder,
    models: Mapping[int, Model],
    tallies: Mapping[int, Tally],
    k: int,
    nearest_ids: Mapping[str, list[Any]] | None = None,
) -> Facts:
    """Store all the models, and lay out the one with ``k`` clusters for people and for xarray."""
    model, tally = models[k], tallies.get(k)
    metric, n = model.settings.goal.metric, len(model.centers)
    per_cluster: dict[tuple[str, str], Any] = {("center_indices", "center_row"): model.center_indices}
    if tally is not None:
        per_cluster = {
            ("sizes", "size"): tally.sizes,
            ("weights", "weight"): tally.weights,
            ("costs", "cost"): tally.costs,
            **per_cluster,
            ("nearest_distances", "nearest_distance"): tally.nearest_distances,
            ("nearest_rows", "nearest_row"): tally.nearest,
        }
    variables = results.center_variables(model.centers, model.features, in_units=not metric.unit)
    columns: dict[str, Any] = {CLUSTER: range(n)}
    for (array, column), values in per_cluster.items():
        if values is not None:
            variables[array], columns[column] = ([CLUSTER], values, {}), values.tolist()
    columns |= {results.apart(f"nearest_{name}", columns): ids for name, ids in (nearest_ids or {}).items()}
    names = model.features.names or [f"feature_{i}" for i in range(model.features.size)]
    results.write_csv(
        folder.staging.child("centers.csv"),
        [*(results.apart(column, names) for column in columns), *names],
        ([*facts, *center.tolist()] for *facts, center in zip(*columns.values(), model.centers, strict=True)),
    )
    packing.write_models(folder.staging.child(RESULT), models, tallies)
    parameters = packing.parameters(model.settings)
    _close(folder, variables, parameters)
    return {
        "objective": model.settings.objective,
        "metric": metric.name,
        "n_clusters": k,
        "n_rows": (tally or model).n_rows,
        "n_omitted": (tally or model).n_omitted,
        "n_outliers": tally and tally.n_outliers,
        "cost": tally and tally.cost,
        "lower_bound": None,
        "upper_bound": None,
        "n_iter": model.n_iter,
        "seed": model.settings.seed,
        "parameters": parameters,
        "notes": [],
    }


def _of_fit(model: Model) -> Facts:
    return {"lower_bound": model.lower_bound, "upper_bound": model.upper_bound, "notes": list(model.notes)}


def _counts(points: Points, run: Run) -> Facts:
    return {"n_rows": points.n_rows, "n_omitted": run.census.n_omitted if run.census else 0}


def _close(folder: RunFolder, variables: Mapping[str, Variable], attrs: Mapping[str, Any]) -> None:
    result = folder.staging.child(RESULT)
    results.write_variables(result, variables)
    marks = {"format": layout.FORMAT, "format_version": layout.FORMAT_VERSION, "version": __version__}
    results.close(result, {**marks, **attrs})


def _ids_of(points: Points, numbers: np.ndarray, run: Run) -> dict[str, list[Any]]:
    if points.carried is None or not len(numbers):
        return {}
    from daskclust.io.sources import ids_of_rows

    return ids_of_rows(points, numbers, run).to_pydict()


def _write_rows(file: Place, before: Facts, ids: Facts, after: Facts) -> None:
    columns = {**before, **{results.apart(name, before | after): ids[name] for name in ids}, **after}
    results.write_csv(file, [*columns], zip(*columns.values(), strict=True))


def _digest(model: Model) -> str:
    """Covers all that decides a row's label. What a function does cannot be known, so it matches nothing."""
    if model.settings.goal.metric.function is not None:
        return secrets.token_hex()
    digest = hashlib.sha256(repr((packing.parameters(model.settings), model.cutoff)).encode())
    for part in (model.centers, *model.scaling):
        digest.update(b"-" if part is None else np.asarray(part).tobytes())
    return digest.hexdigest()
