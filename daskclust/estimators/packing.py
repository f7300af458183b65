"""Models as plain arrays and JSON, in the ``models`` group of ``result.zarr``.

Each field has one flat array for all the models, so that a sweep takes no more files than one fit. The
group's attributes describe each model, and give the span of that array which holds each of its fields.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np
import zarr

from daskclust.algorithms.model import Model, Preview, Tally
from daskclust.algorithms.settings import Settings
from daskclust.io import results
from daskclust.io.places import Place
from daskclust.io.readers.features import plain
from daskclust.points import Features, Scaling

Functions = Callable[[str, str], Any]
"""Given an argument's name and the name of the function that it was, gives the function to use."""

_RECORDS: dict[str, Any] = {"settings": Settings, "scaling": Scaling, "preview": Preview}


def parameters(settings: Settings) -> dict[str, Any]:
    """The arguments of a fit, for people to read."""
    shown = _fields(settings)
    for name, value in shown.items():
        if callable(value):
            shown[name] = f"function {_function_name(value)}"
    return plain(shown | ({} if isinstance(settings.init, str) else {"init": "array"}))


def write_models(result: Place, models: Mapping[int, Model], tallies: Mapping[int, Tally]) -> None:
    stored: dict[str, list[np.ndarray]] = defaultdict(list)

    def pack(name: str, value: Any) -> Any:
        if callable(value):
            return {"function": _function_name(value)}
        if isinstance(value, Settings | Scaling | Preview | Tally):
            return {field: pack(f"{name}_{field}", each) for field, each in _fields(value).items()}
        if isinstance(value, np.ndarray) or (name == "settings_init" and not isinstance(value, str)):
            value, parts = np.asarray(value), stored[name]
            value = value.astype(np.float64) if value.dtype.hasobject else value
            # The models of a sweep share their preview and their scale.
            if not (parts and np.array_equal(parts[-1], value.ravel())):
                parts.append(value.ravel())
            start = sum(map(len, parts[:-1]))
            return {"array": name, "start": start, "shape": value.shape, "dtype": value.dtype.name}
        if isinstance(value, tuple | list):
            return [pack(name, each) for each in value]
        if isinstance(value, float | np.floating) and not math.isfinite(value):
            return {"float": str(value)}
        return value

    described = [
        {
            "k": k,
            "model": {name: pack(name, each) for name, each in _fields(model).items() if name != "features"},
            "tally": pack("tally", tallies.get(k)),
        }
        for k, model in models.items()
    ]
    attrs = {"features": asdict(next(iter(models.values())).features), "models": described}
    zarr.create_group(result.store(), path=results.MODELS, attributes=plain(attrs), overwrite=True)
    arrays: dict[str, results.Variable] = {
        f"{results.MODELS}/{name}": ([name], np.concatenate(parts), {}) for name, parts in stored.items()
    }
    results.write_variables(result, arrays)


def read_models(group: Any, functions: Functions) -> tuple[dict[int, Model], dict[int, Tally]]:
    """The inverse of `write_models`, from the ``models`` group."""

    @cache
    def whole(name: str) -> np.ndarray:
        array = group[name]
        if array.size and array.nchunks_initialized < array.nchunks:
            raise ValueError(f"a chunk of {name} is missing")
        return array[...]

    def unpack(name: str, value: Any) -> Any:
        match value:
            case {"function": function}:
                return functions(name, function)
            case {"float": text}:
                return float(text)
            case {"array": array, "start": start, "shape": shape, "dtype": dtype}:
                return whole(array)[start : start + math.prod(shape)].reshape(shape).astype(dtype)
            case dict():
                kind = Tally if name == "tally" else _RECORDS[name]
                return kind(**{field: unpack(field, each) for field, each in value.items()})
            case list():
                return tuple(unpack(name, each) for each in value)
        return value

    stored = group.attrs["features"]
    names = None if stored["names"] is None else tuple(stored["names"])
    features = Features(tuple(stored["dims"]), tuple(stored["shape"]), names, stored["meta"])
    models, tallies = {}, {}
    for entry in group.attrs["models"]:
        values = {name: unpack(name, each) for name, each in entry["model"].items()}
        models[entry["k"]] = Model(features=features, **values)
        if entry["tally"] is not None:
            tallies[entry["k"]] = unpack("tally", entry["tally"])
    return models, tallies


def _fields(record: Any) -> dict[str, Any]:
    if is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in fields(record)}
    return record._asdict()


def _function_name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
