"""The commands. Each turns its options into a workflow, and holds no logic of its own."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer, echo

import daskclust
from daskclust.cli import options
from daskclust.cli.options import (
    OBJECTIVE,
    Access,
    Centering,
    CoresetSize,
    Distances,
    Effort,
    Input,
    K,
    MaxIter,
    Measuring,
    NanPolicy,
    Out,
    Outliers,
    Overwrite,
    Placing,
    Reading,
    Seed,
    Seeding,
    Solving,
    Standardize,
    Starting,
    Weights,
    Writing,
    typed,
)
from daskclust.cli.terminal import Terminal
from daskclust.errors import InputError

app = Typer(
    help="k-means, k-median, k-center and diameter for arrays larger than memory. Start with: daskclust demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command(no_args_is_help=function.__name__ != "demo")(options.grouped(function))


def _version(asked: bool) -> None:
    if asked:
        echo(f"daskclust {daskclust.__version__}")
        raise Exit


@app.callback()
def _top(
    version: Annotated[bool, Option("--version", help="Show the version.", callback=_version, is_eager=True)] = False,
) -> None:
    pass


@command
def demo(placing: Placing, output: Out = "out/demo", overwrite: Overwrite = False) -> None:
    """Write a sample store under data/ and cluster it. Needs no network."""
    with Terminal() as terminal:
        from daskclust.io.folder import check_output
        from daskclust.workflow import samples

        overwrite = overwrite or samples.is_demo_run(output)
        check_output(output, overwrite=overwrite)
        path = samples.demo_store("data", terminal.tell)
    step = {"do": "kmeans", "k": samples.DEMO_CLUSTERS, "seed": 0}
    _launch(step, _source(path, {}), output, {"overwrite": overwrite}, placing)


def _fitting(do: str, text: str) -> None:
    def fit(
        path: Input,
        k: K,
        output: Out,
        reading: Reading,
        solving: Solving,
        seeding: Seeding,
        centering: Centering,
        writing: Writing,
        placing: Placing,
        weights: Weights = None,
        distances: Distances = False,
    ) -> None:
        step = typed(do=do, k=k, distances=distances, **solving, **seeding, **centering)
        _launch(step, _source(path, reading, weights), output, writing, placing)

    fit.__name__, fit.__doc__ = do, text
    command(fit)


_fitting("kmeans", "Find K centers with a low sum of squared distances, and label every row.")
_fitting("kmedian", "Find K centers with a low sum of distances, which outliers sway less.")


@command
def kcenter(
    path: Input,
    k: K,
    output: Out,
    reading: Reading,
    solving: Solving,
    writing: Writing,
    placing: Placing,
    outliers: Outliers = None,
    max_iter: MaxIter = None,
    weights: Weights = None,
    distances: Distances = False,
) -> None:
    """Find K rows that leave no row far away, with a proven bound on the best radius."""
    step = typed(do="kcenter", k=k, outliers=outliers, max_iter=max_iter, distances=distances, **solving)
    _launch(step, _source(path, reading, weights), output, writing, placing)


@command
def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="The run folder of a fit or a sweep, or a saved model.")],
    path: Input,
    output: Out,
    access: Access,
    writing: Writing,
    placing: Placing,
    k: Annotated[
        int | None, Option("-k", metavar="K", help="Which model of a sweep. Default: the suggested one.")
    ] = None,
    weights: Weights = None,
    nan_policy: NanPolicy = None,
    distances: Distances = False,
) -> None:
    """Label new data with a fitted model. Columns are matched by name."""
    step = typed(do="predict", model=model, k=k, nan_policy=nan_policy, distances=distances)
    _launch(step, _source(path, access, weights), output, writing, placing)


@command
def sweep(
    path: Input,
    k: Annotated[
        str, Option("-k", metavar="FIRST:LAST", help="The values to try, ends included: 2:64, 8:64:8 or 2,4,8.")
    ],
    output: Out,
    reading: Reading,
    solving: Solving,
    centering: Centering,
    writing: Writing,
    placing: Placing,
    objective: Annotated[Literal["kmeans", "kmedian"] | None, OBJECTIVE] = None,
    weights: Weights = None,
) -> None:
    """Solve for many values of k from two reads, and suggest one."""
    step = typed(do="sweep", k=k, objective=objective, **solving, **centering)
    _launch(step, _source(path, reading, weights), output, writing, placing)


@command
def select(
    path: Input,
    output: Out,
    reading: Reading,
    starting: Starting,
    measuring: Measuring,
    writing: Writing,
    placing: Placing,
    n: Annotated[int | None, Option("-n", metavar="N", help="The most rows to pick.")] = None,
) -> None:
    """Pick diverse rows: each is the farthest from all picked before it."""
    _launch(typed(do="select", n=n, **starting, **measuring), _source(path, reading), output, writing, placing)


@command
def diameter(
    path: Input,
    reading: Reading,
    measuring: Measuring,
    writing: Writing,
    placing: Placing,
    exact: Annotated[bool, Option("--exact", help="Close the interval, with more reads.")] = False,
    coreset_size: CoresetSize = None,
    output: Annotated[str | None, Option("-o", "--output", metavar="OUT", help="Also write a run folder.")] = None,
) -> None:
    """Find the two rows farthest apart, with a proven interval for the diameter."""
    step = typed(do="diameter", exact=exact, coreset_size=coreset_size, **measuring)
    _launch(step, _source(path, reading), output, writing, placing)


@command
def info(
    path: Input,
    reading: Reading,
    k: Annotated[int, Option("-k", metavar="K", help="The number of clusters to plan for.")] = 8,
    objective: Annotated[Literal["kmeans", "kmedian", "kcenter"] | None, OBJECTIVE] = None,
    effort: Effort = None,
    standardize: Standardize = False,
    weights: Weights = None,
) -> None:
    """Show how an input would be read, and the passes and memory to expect."""
    step = typed(do=objective or "kmeans", k=k, effort=effort, standardize=standardize)
    with Terminal() as terminal:
        from daskclust.cli.results import show_outlook
        from daskclust.workflow.checking import from_options
        from daskclust.workflow.outlook import look

        show_outlook(terminal, look(from_options({"input": _source(path, reading, weights), "steps": [step]})))


@command
def ingest(
    path: Input,
    output: Annotated[str, Option("-o", "--output", metavar="DATA.zarr", help="The store to write.")],
    reading: Reading,
    writing: Writing,
    placing: Placing,
    weights: Weights = None,
) -> None:
    """Copy any input to a well-chunked, checksummed Zarr store."""
    _launch({"do": "ingest"}, _source(path, reading, weights), output, writing, placing)


@command
def run(
    path: Annotated[str, Argument(metavar="WORKFLOW.toml", help="Paths in it start at its own folder.")],
    placing: Placing,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="OUT", help="The folder to write, in place of the file's.")
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    check: Annotated[bool, Option("--check", help="Check the file and its inputs, and run nothing.")] = False,
    cluster: Annotated[
        bool, Option("--cluster/--no-cluster", help="Use a cluster, or only threads of this process.")
    ] = True,
) -> None:
    """Run the steps of a workflow file, on a cluster with a dashboard."""
    with Terminal() as terminal:
        from daskclust.workflow.checking import from_file
        from daskclust.workflow.runner import Runner

        if not cluster and _wants_cluster(placing):
            raise InputError("--no-cluster contradicts the options for a cluster; of those it takes only --threads.")
        workflow = from_file(path, **typed(output=output, seed=seed), cluster=_cluster(placing))
        runner = Runner(workflow, terminal.tell, overwrite=overwrite, file=path)
        if check:
            terminal.say(f"{path} is ready to run: {', '.join(step.title for step in workflow.steps)}.")
        else:
            terminal.run(runner, on_cluster=cluster)


def _launch(
    step: dict[str, Any], source: dict[str, Any], output: str | None, writing: Writing, placing: Placing
) -> None:
    """Run one step as a workflow of its own."""
    with Terminal() as terminal:
        from daskclust.workflow.checking import from_options
        from daskclust.workflow.runner import Runner

        values = typed(output=output, storage_options=_mapping(writing.get("storage_options")))
        workflow = from_options({**values, "input": source, "cluster": _cluster(placing), "steps": [step]})
        runner = Runner(workflow, terminal.tell, overwrite=writing.get("overwrite", False))
        terminal.run(runner, on_cluster=_wants_cluster(placing))


def _source(path: str, reading: Mapping[str, Any], weights: str | None = None) -> dict[str, Any]:
    storage = _mapping(reading.get("storage_options"))
    return typed(**{**reading, "path": path, "weights": weights, "storage_options": storage})


def _mapping(pairs: list[str] | None) -> dict[str, Any] | None:
    """``KEY=VALUE`` pairs. A value that is JSON, such as ``true`` or a nested table, is read as JSON."""
    mapping: dict[str, Any] = {}
    for key, _, text in (pair.partition("=") for pair in pairs or ()):
        mapping[key] = text
        with suppress(ValueError):
            mapping[key] = json.loads(text)
    return mapping or None


def _cluster(placing: Placing) -> dict[str, Any]:
    tls = {key.removeprefix("tls_"): value for key, value in placing.items() if key.startswith("tls_")}
    plain = {key: value for key, value in placing.items() if key != "dashboard" and not key.startswith("tls_")}
    return typed(**plain, tls=tls or None)


def _wants_cluster(placing: Placing) -> bool:
    return bool(placing.keys() - {"threads"})
