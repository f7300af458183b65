"""The kinds of value in a workflow, each with one message for a value that does not fit."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    Tag,
    ValidationError,
    ValidationInfo,
    WrapValidator,
)

from daskclust.algorithms.settings import MOST_CLUSTERS, SEEDINGS
from daskclust.core.metrics import Metric
from daskclust.io.layout import UNFINISHED


class Section(BaseModel):
    # Strict, because `k = true` or `standardize = "no"` is a slip, and any reading of it would be a guess.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True, hide_input_in_errors=True)


class Earlier(Section):
    """``{ step = "name" }``: what an earlier step produced."""

    step: str


def _expecting(form: str) -> WrapValidator:
    """One message for a value that fits no member of a union, in place of one for each member."""

    def check(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"{value!r} does not fit; use {form}.") from None

    return WrapValidator(check)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _locate(text: str, info: ValidationInfo) -> str:
    """A local path starts at the folder of the workflow file."""
    if not text.strip():
        raise ValueError("is empty; give a path.")
    if "://" in text:
        return text
    folder, path = (info.context or {}).get("folder"), os.path.expanduser(text)
    return os.path.normpath(os.path.join(folder, path)) if folder else path


def _locate_scheduler(text: str, info: ValidationInfo) -> str:
    return _locate(text, info) if text.endswith(".json") else text


def _metric(text: str) -> str:
    Metric.of(metric_spec(text))
    return text


def metric_spec(text: str) -> str | tuple[str, float]:
    """The estimators' ``metric`` for a name such as ``"cosine"`` or ``"minkowski:3"``."""
    name, _, p = text.partition(":")
    if name not in ("euclidean", "manhattan", "chebyshev", "cosine", "minkowski") or bool(p) != (name == "minkowski"):
        raise ValueError(f"{text!r} is not a metric; use euclidean, manhattan, chebyshev, cosine or minkowski:P.")
    try:
        return (name, float(p)) if p else name
    except ValueError:
        raise ValueError(f"{text!r} needs a number after the colon, as in minkowski:3.") from None


def _ks(value: Any) -> Any:
    """Expand ``"2:64"``, ``"8:64:8"`` or ``"2,4,8"``. Both ends of a range count."""
    if not isinstance(value, str):
        return _listed(value)
    ks: list[int] = []
    for part in value.split(","):
        found = re.fullmatch(r"(\d+)(?::(\d+)(?::([1-9]\d*))?)?", "".join(part.split()))
        if not found or int(found[1]) > (last := int(found[2] or found[1])):
            raise ValueError(f"{value!r} does not fit; use FIRST:LAST, FIRST:LAST:STEP or a list such as 2,4,8.")
        if last > MOST_CLUSTERS:
            raise ValueError(f"{last:,} is too large; the most is {MOST_CLUSTERS:,}.")
        ks += range(int(found[1]), last + 1, int(found[3] or 1))
    return ks


def _step_name(name: str) -> str:
    if not (re.fullmatch(r'[^./\\:*?"<>|#\[\]]{1,60}', name) and name.isprintable() and name == name.strip()):
        raise ValueError(f"{name!r} cannot name a folder; use up to 60 letters, digits, spaces, - and _.")
    if name.lower() == UNFINISHED:
        raise ValueError(f"{name!r} cannot name a folder, since runs keep their work in one of that name.")
    return name


def _rectangular(init: Any) -> Any:
    if isinstance(init, str) and init not in SEEDINGS:
        raise ValueError(f"{init!r} is not a seeding; use {', '.join(SEEDINGS)}.")
    if isinstance(init, list) and len({len(center) for center in init}) != 1:
        raise ValueError("give at least one center, and the same number of values for each.")
    return init


Natural = Annotated[int, Field(ge=0, lt=1 << 63)]
Positive = Annotated[int, Field(ge=1, lt=1 << 63)]
NaturalOrAuto = Annotated[Natural | Literal["auto"], _expecting('a whole number of 0 or more, or "auto"')]
PositiveOrAuto = Annotated[Positive | Literal["auto"], _expecting('a whole number of 1 or more, or "auto"')]
Length = Annotated[FiniteFloat, Field(ge=0)]
Names = Annotated[
    list[Annotated[str | int, _expecting("a name or a number")]], Field(min_length=1), BeforeValidator(_listed)
]
Numbers = Annotated[list[float], BeforeValidator(_listed)]
Rows = Annotated[list[Natural], BeforeValidator(_listed)]
Ks = Annotated[list[Positive], Field(min_length=1), BeforeValidator(_ks), AfterValidator(lambda ks: sorted(set(ks)))]
Location = Annotated[str, AfterValidator(_locate)]
Scheduler = Annotated[str, Field(min_length=1), AfterValidator(_locate_scheduler)]
Memory = Annotated[str | Positive, _expecting('a size such as "2GB"')]
MetricName = Annotated[str, AfterValidator(_metric)]
StepName = Annotated[str, AfterValidator(_step_name)]
Init = Annotated[
    str | list[list[FiniteFloat]],
    _expecting("the name of a seeding, or a list of centers"),
    AfterValidator(_rectangular),
]


def _reference_or_value(value: Any) -> str:
    return "<earlier>" if isinstance(value, dict | Earlier) else "<value>"


_T = TypeVar("_T")
OrEarlier = Annotated[
    Annotated[_T, Tag("<value>")] | Annotated[Earlier, Tag("<earlier>")], Discriminator(_reference_or_value)
]
Locations = Annotated[list[OrEarlier[Location]], BeforeValidator(_listed)]
Files = Annotated[list[Location], BeforeValidator(_listed)]
