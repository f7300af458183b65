"""Where finished work is kept, and the form that values take there. Nothing is pickled."""

import dataclasses
import io
import json
import zipfile
from importlib import import_module
from typing import Any, Protocol, Self

import numpy as np

from daskclust.errors import DaskclustError


class Store(Protocol):
    """A file or folder that the client and every worker can reach. It is picklable."""

    def child(self, name: str) -> Self: ...

    def names(self) -> list[str]: ...

    def make(self) -> None: ...

    def read(self) -> bytes: ...

    def write(self, data: bytes) -> None: ...

    def remove(self) -> None: ...


class DamagedCheckpoint(DaskclustError):
    """A checkpoint did not read back, as after a power cut. It is removed, and its work is done again."""


def save(file: Store, value: Any, most_bytes: float = np.inf) -> None:
    """Store arrays, scalars, Arrow tables, and containers and daskclust's own records of them.

    A value whose arrays take more than ``most_bytes`` is not stored.
    """
    arrays: list[np.ndarray] = []
    outline = json.dumps(_outline(value, arrays)).encode()
    if sum(array.nbytes for array in arrays) > most_bytes:
        return
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, outline=np.frombuffer(outline, np.uint8))
    file.write(buffer.getvalue())


def load(file: Store) -> Any:
    try:
        with np.load(io.BytesIO(file.read()), allow_pickle=False) as arrays:
            return _restore(json.loads(arrays["outline"].tobytes()), arrays)
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        file.remove()
        raise DamagedCheckpoint(f"The checkpoint {file} is damaged. Run the same command again.") from error


def _outline(value: Any, arrays: list[np.ndarray]) -> Any:
    """``value`` as JSON, in which each array is its place in ``arrays``."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays.append(np.asarray(value))
        return ["array" if isinstance(value, np.ndarray) else "scalar", len(arrays) - 1]
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple):
        return [kind.__name__, [_outline(item, arrays) for item in value]]
    if kind is dict:
        return ["dict", _outline(list(value.items()), arrays)]
    if (kind.__module__, kind.__name__) == ("pyarrow.lib", "Table"):
        import pyarrow as pa

        sink = io.BytesIO()
        with pa.ipc.new_stream(sink, value.schema) as writer:
            writer.write_table(value)
        return ["table", _outline(np.frombuffer(sink.getvalue(), np.uint8), arrays)]
    if (names := _record_fields(kind)) is not None:
        fields = {name: _outline(getattr(value, name), arrays) for name in names}
        return ["record", [kind.__module__, kind.__name__, fields]]
    raise TypeError(f"A checkpoint cannot hold a {kind.__module__}.{kind.__qualname__}.")


def _restore(outline: Any, arrays: Any) -> Any:
    match outline:
        case ["array", number]:
            return arrays[f"arr_{number}"]
        case ["scalar", number]:
            return arrays[f"arr_{number}"][()]
        case ["list", items]:
            return [_restore(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(_restore(item, arrays) for item in items)
        case ["dict", items]:
            return dict(_restore(items, arrays))
        case ["table", stream]:
            import pyarrow as pa

            return pa.ipc.open_stream(_restore(stream, arrays).tobytes()).read_all()
        case ["record", [module, name, fields]]:
            # The names come from a file, so they may choose among our own records and nothing else.
            kind: Any = getattr(import_module(module), name, None) if _is_ours(module) else None
            if _record_fields(kind) != list(fields):
                raise ValueError(f"{module}.{name} is not a record of daskclust's.")
            return kind(**{field: _restore(item, arrays) for field, item in fields.items()})
    return outline


def _is_ours(module: str) -> bool:
    return module.startswith("daskclust.") and "__" not in module


def _record_fields(kind: Any) -> list[str] | None:
    """The fields of one of daskclust's named tuples or dataclasses; None for anything else."""
    if not isinstance(kind, type) or not _is_ours(kind.__module__):
        return None
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return list(getattr(kind, "_fields", ())) or None
