"""The one decorator that holds every Numba option."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import njit
from numba.core import event

# "nnan" and "ninf" are left out: infinity stands for "no center yet".
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and keep the machine code on disk if there is a place for it."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable cache folder
        return njit(**_OPTIONS)(function)


@contextmanager
def on_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call ``callback`` the first time that a kernel is compiled, and not just loaded, inside this block."""

    class FirstCompile(event.Listener):
        told = False

        def on_start(self, happened: event.Event) -> None:
            if not self.told and happened.data["dispatcher"].py_func.__module__.startswith("daskclust"):
                self.told = True
                callback()

        def on_end(self, happened: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", FirstCompile()):
        yield
