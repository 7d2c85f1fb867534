"""How long work tells its caller where it is. Only the command line prints."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the amount done and the stage's total."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
