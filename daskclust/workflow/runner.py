"""Run a workflow: check all of it, find it a place to run, and take its steps in order."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dask

from daskclust.errors import DaskclustError, DaskclustWarning, InputError, counted
from daskclust.io.folder import RunFolder, check_output, open_run
from daskclust.io.layout import read_summary
from daskclust.io.places import Place
from daskclust.io.readers.location import Location
from daskclust.kernels.jit import on_compile
from daskclust.passes import Run, watching
from daskclust.passes.events import Sink, StepFinished, StepPlanned, StepStarted
from daskclust.points import Features, Points
from daskclust.report.live import dashboard_page, page_address
from daskclust.report.page import render_report
from daskclust.report.status import broadcast
from daskclust.workflow import schema
from daskclust.workflow.cluster import cluster
from daskclust.workflow.preflight import preflight
from daskclust.workflow.steps import JOBS, STORE, Facts, Ingesting, Job, Spanning, open_source, options_for

if TYPE_CHECKING:
    from distributed import Client

_COMPILING = "Compiling kernels for this machine. That takes a while, and is done once for each kind of job."


@dataclass(frozen=True)
class Outcome:
    """What one step found."""

    step: schema.Step
    summary: Facts
    place: Place | None
    """Its run folder, or the store that a lone ingest wrote."""


class Runner:
    """A workflow that has passed every check that needs no pass over the data. Nothing is written yet.

    Parameters
    ----------
    tell
        Is given each line that the user should read while the work goes on.
    file
        The workflow's file: each step gets a folder inside the output. Without it the workflow is one
        command, whose one step writes the output itself.
    """

    def __init__(
        self,
        workflow: schema.Workflow,
        tell: Callable[[str], None],
        *,
        overwrite: bool = False,
        file: str | None = None,
    ) -> None:
        self.workflow, self._tell, self._overwrite, self._file = workflow, tell, overwrite, file
        self._options = options_for(workflow.output or "", workflow.storage_options)
        self.place = Place.of(workflow.output, self._options) if workflow.output else None
        self._client: Client | None = None
        self._features: dict[str, Features] = {}
        self._inputs: list[tuple[tuple[str, ...], dict[str, Any] | None]] = []
        self._jobs: dict[str, Job] = {}
        self._protect = [file] if file else []
        for step in workflow.steps:
            with self._blaming(step):
                self._check(step)
        self.writes_run_folder = bool(self.place and (file or not isinstance(workflow.steps[0], schema.Ingest)))
        if self.place and self.writes_run_folder:
            check_output(self.place.url, overwrite=overwrite, storage_options=self._options, protect=self._protect)

    def run(self, sink: Sink, on_cluster: bool) -> list[Outcome]:
        with ExitStack() as stack:
            if on_cluster:
                sink = broadcast(sink, self._connect(stack))
            elif threads := self.workflow.cluster.threads:
                stack.enter_context(dask.config.set(num_workers=threads))
            stack.enter_context(watching(sink))
            stack.enter_context(on_compile(partial(self._tell, _COMPILING)))
            for step in self.workflow.steps:
                sink(StepPlanned(step.title))
            try:
                return self._all(sink) if self._file else [self._alone(sink)]
            except KeyboardInterrupt:
                if self._client and self._client.cluster:
                    self._tell("Stopping the local workers.")
                raise

    def _check(self, step: schema.Step) -> None:
        """Open all that the step reads, except what earlier steps have yet to write."""
        source, points = self.workflow.source(step), None
        for path in step.files():
            if Location.of(path, options_for(path, self.workflow.storage_options)).kind() is None:
                raise InputError(f"There is nothing at {path}. Check the path.")
            self._protect.append(path)
        if not any(step.needs()):
            self._jobs[step.title] = JOBS[type(step)](self.workflow, step, {})
            points = self._jobs[step.title].points
        elif source.path is not None:
            model = getattr(step, "model", None)
            points = open_source(self.workflow, step, source.path, model and self._features[model.step])
        if points is None:
            self._features[step.title] = self._features[str(source.step)]
        else:
            self._features[step.title] = points.features
            self._protect += points.paths
            self._inputs.append((points.paths, source.storage_options))

    def _connect(self, stack: ExitStack) -> Sink:
        """Start or join the cluster, and return the sink of its dashboard page."""
        self._client = client = stack.enter_context(cluster(**self.workflow.cluster.arguments()))
        for paths, options in self._inputs:
            preflight(client, paths, None, options)
        if self.place:
            preflight(client, (), self.place.url, self._options)
        page = stack.enter_context(dashboard_page(client, self._file or self.workflow.steps[0].title))
        self._tell(f"Dashboard: {page_address(client)}")
        self._tell(f"Dask's own panels: {client.dashboard_link}")
        return page

    def _alone(self, sink: Sink) -> Outcome:
        (step,) = self.workflow.steps
        job = self._jobs[step.title]
        with self._stepping(job, sink):
            if isinstance(job, Ingesting) and self.place:
                run = Run()
                return Outcome(step, _totals(job.copy(self.place.url, run, self._overwrite), run), self.place)
            if isinstance(job, Spanning) and not self.place:
                run = Run()
                return Outcome(step, _totals(job.tell(run, self._client), run), None)
            with self._open(job.recipe, [job.points], getattr(step, "seed", None)) as folder:
                return Outcome(step, self._complete(job, folder), self.place)

    def _all(self, sink: Sink) -> list[Outcome]:
        assert self.place
        finished: dict[str, str] = {}
        outcomes = []
        with self._open({"kind": "workflow"}, [], self.workflow.seed) as top:
            self._say(top.notes)
            for step in self.workflow.steps:
                place = self.place.child(step.title)
                if top.summary is not None:
                    outcomes.append(Outcome(step, read_summary(place), place))
                    continue
                with self._blaming(step):
                    job = self._jobs.get(step.title) or JOBS[type(step)](self.workflow, step, finished)
                    seed = getattr(step, "seed", None)
                    with self._stepping(job, sink), top.step(step.title, job.recipe, [job.points], seed=seed) as folder:
                        outcomes.append(Outcome(step, self._complete(job, folder), place))
                finished[step.title] = folder.url
            if top.summary is None:
                seconds = {done.step.title: sum(done.summary["seconds"].values()) for done in outcomes}
                passes = sum(done.summary["passes"] for done in outcomes)
                facts = {"command": "run", "input": self._file, "passes": passes, "seconds": seconds}
                top.finish({"kind": "workflow", **facts}, self._report)
        return outcomes

    def _open(self, recipe: Facts, inputs: list[Points], seed: int | None) -> AbstractContextManager[RunFolder]:
        assert self.place
        return open_run(
            self.place.url,
            recipe,
            inputs,
            seed=seed,
            overwrite=self._overwrite,
            storage_options=self._options,
            protect=self._protect,
        )

    def _complete(self, job: Job, folder: RunFolder) -> Facts:
        """Do what is left to do of ``job``, and return its summary."""
        step = job.step
        prefix = f"{step.title}: " if self._file else ""
        if folder.summary is None:
            self._say(prefix + note for note in folder.notes)
            with _relayed() as warned:
                facts = job.write(folder, self._client)
            notes = dict.fromkeys([*job.points.notes, *warned, *facts.get("notes", ()), *_omissions(facts)])
            facts |= {"command": step.do, "notes": list(notes)}
            if self.place and job.source.step:
                # The store is read where it is staged, and ends up here.
                facts["input"] = str(self.place.child(job.source.step).child(STORE))
            folder.finish({"kind": step.do, **facts}, self._report)
        else:
            self._tell(f"{prefix}Finished already.")
        assert folder.summary is not None
        self._say(folder.summary["notes"])
        return folder.summary

    def _report(self, url: str) -> str:
        return render_report(url, self._options)

    def _say(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._tell(note)

    @contextmanager
    def _stepping(self, job: Job, sink: Sink) -> Iterator[None]:
        sink(StepStarted(job.step.title))
        self._say(job.points.notes)
        yield
        sink(StepFinished(job.step.title))

    @contextmanager
    def _blaming(self, step: schema.Step) -> Iterator[None]:
        """Say which of a file's steps an error belongs to."""
        try:
            yield
        except DaskclustError as error:
            if self._file:
                number = [each.title for each in self.workflow.steps].index(step.title) + 1
                error.add_note(f"This is in step {number} ({step.title}) of {self._file}.")
            raise


@contextmanager
def _relayed() -> Iterator[list[str]]:
    """Keep the text of our warnings, for the summary, while they are shown as usual."""
    texts: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def relay(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
            if issubclass(category, DaskclustWarning):
                texts.append(str(message))
            show(message, category, *rest, **more)

        warnings.showwarning = relay
        yield texts


def _omissions(facts: Facts) -> list[str]:
    if not facts.get("n_omitted"):
        return []
    return [f"Left out {facts['n_omitted']:,} of {counted(facts['n_rows'], 'row')} for missing values."]


def _totals(facts: Facts, run: Run) -> Facts:
    return {**facts, "passes": run.n_passes, "seconds": run.seconds}
