"""Words for pages and the terminal alike. It imports nothing, so that `--help` stays quick."""


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
