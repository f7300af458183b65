"""What a fit would do with an input, from its metadata alone."""

from typing import NamedTuple

from daskclust.algorithms.expectation import Expectation, expect
from daskclust.algorithms.settings import Settings
from daskclust.io.sources import absent_chunks
from daskclust.points import Points
from daskclust.workflow.schema import Cover, Fit, Workflow
from daskclust.workflow.steps import open_source


class Outlook(NamedTuple):
    points: Points
    storage: str
    """The format, the shape and the chunks as they are stored."""
    absent: int
    settings: Settings
    expected: Expectation


def look(workflow: Workflow) -> Outlook:
    """For a workflow of one fit."""
    (step,) = workflow.steps
    assert isinstance(step, Fit | Cover) and isinstance(step.k, int)
    points = open_source(workflow, step, str(workflow.source(step).path))
    settings = step.settings(step.k, seed=0)
    storage = points.learned.get("storage", "")
    return Outlook(points, storage, absent_chunks(points), settings, expect(points, settings))
