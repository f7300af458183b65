"""Which columns of a table are clustered, which are carried to the output, and which are left out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from daskclust.errors import InputError
from daskclust.io.readers.options import Options, check_names, listed
from daskclust.points import Features

Kind = Literal["number", "vector", "other"]

# "heat_index" is a measurement, so "index" counts only by itself.
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|unnamed: 0|__index_level_\d+__)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Columns:
    clustered: tuple[str, ...]
    vectors: tuple[str, ...]
    """Those of ``clustered`` that hold a list in each row."""
    ids: tuple[str, ...]
    weights: str | None
    notes: tuple[str, ...]

    @property
    def numbers(self) -> list[str]:
        return list(dict.fromkeys([*self.clustered, *filter(None, [self.weights])]))

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.numbers, *self.ids]))

    def features(self, widths: Mapping[str, int]) -> Features:
        """``widths`` gives the length of each vector."""
        meta = {"kind": "table", "columns": list(self.clustered)}
        if len(self.clustered) == 1 and self.vectors:
            return Features(("feature",), (widths[self.vectors[0]],), None, {**meta, "vector": self.vectors[0]})
        names = [
            label
            for name in self.clustered
            for label in ([f"{name}[{i}]" for i in range(widths[name])] if name in self.vectors else [name])
        ]
        return Features(("feature",), (len(names),), tuple(names), meta)


def choose(name: str, columns: Sequence[tuple[str, Kind]], options: Options, index: Sequence[str] = ()) -> Columns:
    """Sort the ``columns`` of the table ``name``, of which ``index`` are declared to be its index."""
    kinds, names, weights = dict(columns), [column for column, _ in columns], options.weights_name
    if twice := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(f"{name} has more than one column named {listed(twice)}. Rename them.")
    if options.features is not None:
        raise InputError(
            f"features= (--features) names dimensions of an array, but {name} is a table. "
            "Choose its columns with columns= (--columns)."
        )
    check_names([*(options.ids or ()), *filter(None, [weights])], names, "column")
    id_like = [column for column in names if column in index or _ID.fullmatch(column)]
    spare = [column for column in names if column not in {*id_like, *(options.ids or ()), *options.exclude, weights}]
    vectors = [column for column in spare if kinds[column] == "vector"]
    default = vectors or [column for column in spare if kinds[column] == "number"]
    if options.columns is None and (fitted := _fitted(options.like, kinds, vectors)):
        if lacking := [column for column in fitted if column not in kinds]:
            raise InputError(
                f"The model was fitted on the columns {listed(lacking)}, which {name} lacks. It has {listed(names)}."
            )
        default = fitted
    elif options.columns is None and len(vectors) > 1:
        raise InputError(f"{name} has several list columns: {listed(vectors)}. Choose with columns= (--columns).")
    clustered = options.choose(names, default, "column")
    if options.like and set(clustered) == set(options.like.meta.get("columns", ())):
        clustered = options.like.meta["columns"]
    if not clustered:
        raise InputError(
            f"{name} has no column of numbers to cluster, ids aside. Its columns are {listed(names)}. "
            "Name those to use with columns= (--columns)."
        )
    text = [column for column in clustered if kinds[column] == "other"]
    if text := text + ([weights] if weights and kinds[weights] != "number" else []):
        raise InputError(f"Column {listed(text)} of {name} does not hold numbers. Convert it, or choose another.")
    used = {*clustered, *options.exclude, weights}
    ids = [column for column in id_like if column not in used] if options.ids is None else list(options.ids)
    notes = [f"Carried to the output, not clustered: {listed(ids)}."] if ids else []
    if rest := [column for column in names if column not in used and column not in ids]:
        notes.append(f"Columns left out: {listed(rest)}.")
    vectors = [column for column in clustered if kinds[column] == "vector"]
    return Columns(tuple(clustered), tuple(vectors), tuple(ids), weights, tuple(notes))


def _fitted(like: Features | None, kinds: Mapping[str, Kind], vectors: list[str]) -> list[str]:
    """The columns that a model was fitted on, if it knows their names."""
    if like is None or (like.meta.get("vector", "") not in kinds and "vector" in like.meta and len(vectors) == 1):
        return []
    named = list(like.names or ())
    return like.meta.get("columns", named if set(named) & set(kinds) else [])
