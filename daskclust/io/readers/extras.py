"""Libraries that only some inputs need."""

from importlib import import_module
from typing import Any

from daskclust.errors import DaskclustError


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DaskclustError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'Install it from the daskclust folder with: pip install ".[{extra}]"'
        ) from None
