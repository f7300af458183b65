"""What daskclust raises and warns. Commands print these as one message, with no traceback."""


class DaskclustError(Exception):
    """A failure whose message names the cause and the mend."""


class InputError(DaskclustError, ValueError):
    """The data, an argument or an output place cannot be used as given."""


class DaskclustWarning(UserWarning):
    """The result is valid, but probably not what the caller expects."""
