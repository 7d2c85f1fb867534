"""Every failure that a user can act on. A message is one line: file, finding, remedy."""


class TerrasigmaError(Exception):
    """Root of all errors that terrasigma raises on purpose."""


class InputError(TerrasigmaError):
    """An input file, array or option cannot be used."""


class OutputError(TerrasigmaError):
    """An output cannot be written, or would replace something."""


class MissingExtraError(TerrasigmaError):
    """An optional dependency is not installed."""
