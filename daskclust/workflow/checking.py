"""From a file's or a command's values to a `Workflow`, with every fault named by its key."""

import difflib
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from daskclust.errors import InputError
from daskclust.workflow import schema
from daskclust.workflow.cluster import check_options
from daskclust.workflow.fields import Earlier, Section
from daskclust.workflow.schema import Predict, Solves, Workflow

Key = tuple[str | int, ...]
Fault = tuple[Key, str]

_STEPS = {do: step for step in get_args(schema.AnyStep) for do in get_args(step.model_fields["do"].annotation)}
_SECTIONS: dict[Any, type[Section]] = {"input": schema.Source, "cluster": schema.Cluster, "tls": schema.Tls}
_LOCAL_KEYS = ("workers", "threads", "memory", "dashboard_port")
_FORMS = {
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "bool_type": "true or false, without quotes",
    "string_type": "text in quotes",
    "model_type": "a table",
    "dict_type": "a table",
    "model_attributes_type": "a table",
}


def from_file(path: str, cluster: Mapping[str, Any], **overrides: Any) -> Workflow:
    """Read a TOML file. The other arguments come from the command line, and win over its keys."""
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the workflow file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    heading = f"{path} cannot be run:\n"
    workflow = _validate(values, _in_file, heading, folder=os.path.realpath(os.path.dirname(path)))
    given = _validate(values | overrides | {"cluster": cluster}, _as_option)
    # A scheduler named on the command line takes the place of the file's local cluster.
    local = dict.fromkeys(_LOCAL_KEYS) if "scheduler" in cluster else {}
    placed = workflow.cluster.model_copy(update=local | {key: getattr(given.cluster, key) for key in cluster})
    workflow = workflow.model_copy(update={key: getattr(given, key) for key in overrides} | {"cluster": placed})
    faults = list(_faults(workflow))
    if workflow.output is None:
        faults.insert(0, (("output",), "is missing; name the folder to write, here or with -o."))
    _refuse(faults, _in_file, heading)
    return workflow


def from_options(values: Mapping[str, Any]) -> Workflow:
    """The one-step workflow that a command stands for."""
    workflow = _validate(values, _as_option)
    _refuse(list(_faults(workflow)), _as_option)
    return workflow


def _validate(values: Mapping[str, Any], spell: Callable[[Key], str], heading: str = "", folder: str = "") -> Workflow:
    try:
        return Workflow.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        faults = [_explain(fault) for fault in error.errors()]
    _refuse(faults, spell, heading)
    raise AssertionError


def _refuse(faults: list[Fault], spell: Callable[[Key], str], heading: str = "") -> None:
    if faults:
        lines = (f"{name}: {text}" if (name := spell(key)) else text[0].upper() + text[1:] for key, text in faults)
        raise InputError(heading + "\n".join(f"  {line}" if heading else line for line in lines))


def _explain(fault: Any) -> Fault:
    place, kind = fault["loc"], fault["type"]
    section: type[Section] = Workflow
    if place[0] == "steps" and len(place) > 2:
        section, place = _STEPS[place[2]], place[:2] + place[3:]
    key = tuple(part for part in place if part not in ("<value>", "<earlier>"))
    if kind == "extra_forbidden":
        section = Earlier if "<earlier>" in place else _SECTIONS.get(key[-2:-1] and key[-2], section)
        known = list(section.model_fields)
        close = difflib.get_close_matches(str(key[-1]).lower(), known, 1)
        return key, "unknown key; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(known)}.")
    if kind.startswith("union_tag"):
        wrong = f"{fault['ctx']['tag']!r} is not a step" if kind == "union_tag_invalid" else "is missing"
        return (*key, "do"), f"{wrong}; use {', '.join(_STEPS)}."
    if kind == "missing":
        return key, "is missing."
    if kind == "value_error":
        return key, str(fault["ctx"]["error"])
    if key == ("steps",):
        return key, "give one [[steps]] table, in double brackets, for each step."
    if kind in _FORMS:
        return key, f"should be {_FORMS[kind]}."
    shown = "" if isinstance(fault["input"], dict | list) else f", not {fault['input']!r}"
    return key, f"{fault['msg'].removeprefix('Input ')}{shown}."


def _faults(workflow: Workflow) -> Iterator[Fault]:
    """What is wrong between keys that are each right alone."""
    try:
        check_options(**workflow.cluster.arguments())
    except InputError as error:
        yield ("cluster",), str(error)
    if workflow.input and workflow.input.step is not None:
        yield ("input", "step"), "only a step's own input can name an earlier step."
    earlier: dict[str, str] = {}
    for number, step in enumerate(workflow.steps):
        at = ("steps", number)
        # Each name becomes a folder, and some file systems ignore case.
        if step.title.lower() in map(str.lower, earlier):
            yield (*at, "name"), f"an earlier step is called {step.title!r} too; give each its own name."
        if not (step.input or workflow.input):
            yield (*at, "input"), "is missing; give it here, or once for all steps in [input]."
        for key, name, kinds in step.needs():
            if earlier.get(name) not in kinds:
                fit = ", ".join(repr(other) for other, kind in earlier.items() if kind in kinds)
                mend = f"use {fit}" if fit else "add one above"
                yield (*at, key), f"{name!r} is not an earlier {'/'.join(kinds)} step; {mend}."
        for key in sorted(_unused(step) & (step.input.model_fields_set if step.input else set())):
            yield (*at, "input", key), f"{step.do} has no use for it; leave it out."
        if isinstance(step, Solves):
            k = step.k
            try:
                step.settings(1 if isinstance(k, Earlier) else max(k) if isinstance(k, list) else k, 0)
            except InputError as error:
                yield at, str(error)
        earlier[step.title] = step.do


def _unused(step: schema.Step) -> set[str]:
    if isinstance(step, Predict):
        return {"features", "columns", "exclude"}
    return set() if isinstance(step, Solves | schema.Ingest) else {"weights"}


def _in_file(key: Key) -> str:
    if key[0] == "steps" and len(key) > 1:
        rest = ".".join(part for part in key[2:] if isinstance(part, str))
        return f"step {int(key[1]) + 1}" + (rest and f", {rest}")
    return ".".join(part for part in key if isinstance(part, str))


def _as_option(key: Key) -> str:
    names = [part for part in key if isinstance(part, str) and part not in ("steps", "input", "cluster")]
    name = "-".join(names).replace("_", "-")
    return {"": "", "path": "INPUT", "model": "MODEL", "k": "-k", "n": "-n", "output": "-o"}.get(name, f"--{name}")
