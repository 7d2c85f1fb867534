"""How long work tells its caller where it is. Only the command line prints."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the amount done and the stage's total."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


Notify = Callable[[str], None]
"""Called with a note that should not wait for the end, such as that a tile is left out."""


def unheard(note: str) -> None:
    """Tell nobody."""
