"""Words for pages and the terminal alike. It imports nothing, so that `--help` stays quick."""

from collections.abc import Sequence


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def first_of(names: Sequence[str], most: int = 1) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
