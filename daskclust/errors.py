"""What daskclust raises and warns, and the wording of messages. Commands print each with no traceback."""


class DaskclustError(Exception):
    """A failure whose message names the cause and the mend."""


class InputError(DaskclustError, ValueError):
    """The data, an argument or an output place cannot be used as given."""


class DaskclustWarning(UserWarning):
    """The result is valid, but probably not what the caller expects."""


def counted(n: int, noun: str) -> str:
    """``1 row``, ``1,000 rows``, ``2 passes``."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
