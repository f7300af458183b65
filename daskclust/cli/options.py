"""The options that commands share, each declared once, in groups.

An option has the name of its key in a workflow file. The workflow's schema checks the values and holds the
defaults, so a command hands on only what was typed.
"""

import csv
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal, TypedDict, get_type_hints, is_typeddict

from typer import Argument, BadParameter, Option

_INPUT, _METHOD, _OUTPUT, _CLUSTER = "Reading the input", "Method", "Output", "Where it runs"


def option(panel: str, metavar: str | None, text: str, *flags: str, default: str = "", **more: Any) -> Any:
    text += f" Default: {default}." if default else ""
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more)


def commas(values: list[str] | None) -> list[str] | None:
    """Split ``a,b`` as a line of CSV, so that a name with a comma in it can be quoted."""
    if not all(map(str.strip, values or ())):
        raise BadParameter("it is empty; give a value, or leave the option out.")
    return values and [name.strip() for row in csv.reader(values, skipinitialspace=True) for name in row]


def whole_or_word(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text


def row_numbers(values: list[str] | None) -> list[int | str] | None:
    return [whole_or_word(text) for text in commas(values) or ()] or None


def pairs(values: list[str] | None) -> list[str] | None:
    if any("=" not in value for value in values or ()):
        # The value is not echoed: it may be a secret.
        raise BadParameter("write it as KEY=VALUE, such as anon=true.")
    return values


def _count(text: str, default: str = "auto") -> Any:
    return option(_METHOD, "N", text, default=default, parser=whole_or_word)


Input = Annotated[
    str,
    Argument(
        metavar="INPUT",
        help="A path, glob or URL: Zarr, NetCDF, HDF5, GeoTIFF, .npy, Parquet or CSV. "
        "Name an array inside a group as atlas.zarr/obsm/X_pca.",
        show_default=False,
    ),
]
K = Annotated[int, Option("-k", metavar="K", help="The number of clusters.", show_default=False)]
Out = Annotated[str, option(_OUTPUT, "OUT", "The run folder to write: a path or a URL.", "-o", "--output")]
Overwrite = Annotated[
    bool, option(_OUTPUT, None, "Replace a finished result, once the new one is whole.", "--overwrite")
]
Distances = Annotated[
    bool, option(_OUTPUT, None, "Store each row's distance to its center in result.zarr.", "--distances")
]
OBJECTIVE = option(_METHOD, None, "What to minimise.", default="kmeans")
Outliers = Annotated[int | None, option(_METHOD, "Z", "Leave out the Z farthest rows, and label them -1.", default="0")]
NanPolicy = Annotated[
    Literal["auto", "omit", "raise"] | None,
    option(
        _INPUT,
        None,
        "Rows with a missing value: omit them, stop at the first, or omit unless that drops over half.",
        default="auto",
    ),
]
Standardize = Annotated[
    bool, option(_METHOD, None, "Scale each column to unit variance. Costs one more read.", "--standardize")
]
Effort = Annotated[
    Literal["fast", "balanced", "best"] | None,
    option(_METHOD, None, "The dial between time and cost.", default="balanced"),
]
Seed = Annotated[int | None, option(_METHOD, "N", "The same seed gives the same result.", default="drawn and stored")]
MaxIter = Annotated[Any, _count("The most refining passes over all rows.")]
CoresetSize = Annotated[Any, _count("Points kept in the summary of the data.")]
Weights = Annotated[
    str | None, option(_INPUT, "NAME", "Weigh rows by this column or variable, or by area with coslat.")
]


class Access(TypedDict, total=False):
    """What any input needs, a fitted model's new data included."""

    ids: Annotated[
        list[str] | None, option(_INPUT, "A,B", "The table columns to carry to the output.", callback=commas)
    ]
    nodata: Annotated[list[float] | None, option(_INPUT, "VALUE", "A value that marks missing data. Repeat for more.")]
    decimal: Annotated[
        Literal[".", ","] | None, option(_INPUT, None, "A CSV file's decimal mark, where it cannot be told.")
    ]
    storage_options: Annotated[
        list[str] | None,
        option(
            _INPUT,
            "KEY=VALUE",
            "An fsspec option for an INPUT that is a URL, such as anon=true. Repeat for more.",
            "--storage-option",
            callback=pairs,
        ),
    ]


class Choosing(TypedDict, total=False):
    features: Annotated[
        list[str] | None,
        option(_INPUT, "DIM,DIM", "The dimensions that make up a row, by name or number.", callback=commas),
    ]
    columns: Annotated[list[str] | None, option(_INPUT, "A,B", "Use only these columns or variables.", callback=commas)]
    exclude: Annotated[
        list[str] | None, option(_INPUT, "A,B", "Leave out these columns or variables.", callback=commas)
    ]


class Reading(Access, Choosing):
    pass


class Measuring(TypedDict, total=False):
    metric: Annotated[
        str | None,
        option(_METHOD, "NAME", "euclidean, manhattan, chebyshev, cosine or minkowski:P.", default="euclidean"),
    ]
    standardize: Standardize
    nan_policy: NanPolicy


class Solving(Measuring, total=False):
    effort: Effort
    seed: Seed
    coreset_size: CoresetSize


class Centering(TypedDict, total=False):
    centers: Annotated[
        Literal["auto", "free", "rows"] | None,
        option(_METHOD, None, "Whether centers may lie anywhere or must be input rows.", default="auto"),
    ]
    coreset: Annotated[
        str | None,
        option(_METHOD, "NAME", "The summary: cells, sensitivity, kmeans++, farthest or uniform.", default="auto"),
    ]
    n_init: Annotated[Any, _count("Solves to try; the best is kept.")]
    tol: Annotated[
        float | None, option(_METHOD, "X", "Stop refining when centers move less than this.", default="0.0001")
    ]


class Seeding(TypedDict, total=False):
    max_iter: MaxIter
    init: Annotated[
        str | None,
        option(_METHOD, "NAME", "The seeding: coreset, 'k-means||', k-means++ or random.", default="coreset"),
    ]
    init_from: Annotated[
        str | None, option(_METHOD, "PATH", "Start from the centers of a run folder, or the rows of a file.")
    ]


class Starting(TypedDict, total=False):
    start: Annotated[
        list[str] | None, option(_METHOD, "ROW,ROW", "Carry on from these rows, numbered from 0.", callback=row_numbers)
    ]
    start_ids: Annotated[
        list[str] | None, option(_METHOD, "ID,ID", "Carry on from the rows with these ids.", callback=commas)
    ]
    start_from: Annotated[
        list[str] | None,
        option(_METHOD, "PATH", "Carry on from an earlier selection's folder, or a file of row numbers."),
    ]
    start_ids_from: Annotated[list[str] | None, option(_METHOD, "PATH", "Carry on from a file of ids.")]
    radius: Annotated[float | None, option(_METHOD, "R", "Stop once every row is within this distance of a pick.")]


class Writing(TypedDict, total=False):
    overwrite: Overwrite
    storage_options: Annotated[
        list[str] | None,
        option(
            _OUTPUT,
            "KEY=VALUE",
            "An fsspec option for an output or model that is a URL. Repeat for more.",
            "--output-storage-option",
            callback=pairs,
        ),
    ]


class Placing(TypedDict, total=False):
    threads: Annotated[
        int | None, option(_CLUSTER, "N", "Threads in this process, or in each local worker.", default="all cores")
    ]
    dashboard: Annotated[
        bool, option(_CLUSTER, None, "Start a local cluster and print its dashboard's address.", "--dashboard")
    ]
    dashboard_port: Annotated[
        int | None, option(_CLUSTER, "PORT", "The dashboard's port on 127.0.0.1; 0 is any.", default="8787")
    ]
    workers: Annotated[int | None, option(_CLUSTER, "N", "Start a local cluster of N worker processes.")]
    memory: Annotated[str | None, option(_CLUSTER, "SIZE", "Each local worker's memory limit, such as 2GB.")]
    scheduler: Annotated[str | None, option(_CLUSTER, "ADDRESS", "Join a Dask cluster, by address or scheduler file.")]
    timeout: Annotated[
        float | None, option(_CLUSTER, "SECONDS", "How long to wait for the scheduler and a worker.", default="30")
    ]
    tls_ca_file: Annotated[str | None, option(_CLUSTER, "PEM", "The authority of a tls:// scheduler.")]
    tls_cert: Annotated[str | None, option(_CLUSTER, "PEM", "This client's certificate.")]
    tls_key: Annotated[str | None, option(_CLUSTER, "PEM", "This client's private key.")]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a group's options in place of each parameter whose type is a group.

    The command gets the group as a dictionary of the options that were typed.
    """
    flat: list[inspect.Parameter] = []
    groups: dict[str, dict[str, str]] = {}
    for parameter in inspect.signature(command).parameters.values():
        if not is_typeddict(parameter.annotation):
            flat.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        members = groups[parameter.name] = {}
        for key, hint in get_type_hints(parameter.annotation, include_extras=True).items():
            # Two groups may hold the same key under different flags.
            name = f"{parameter.name}_{key}" if any(key == other.name for other in flat) else key
            members[key] = name
            default = False if hint.__origin__ is bool else None
            flat.append(inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=hint))

    @wraps(command)
    def regroup(**values: Any) -> None:
        for group, members in groups.items():
            values[group] = typed(**{key: values.pop(name) for key, name in members.items()})
        command(**values)

    regroup.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    regroup.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return regroup


def typed(**values: Any) -> dict[str, Any]:
    """Those of ``values`` that are not an untouched option's."""
    return {key: value for key, value in values.items() if value is not None and value is not False and value != []}
