"""The templates. Every value is escaped as it goes in, except the markup of a plot."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from daskclust.report import bar, text


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("daskclust.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (text.brief, text.duration, text.number, text.printable, bar.speed, bar.timing, bar.value)
    environment.filters.update({function.__name__: function for function in filters})
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
