"""Notes about many files, as a short list."""

from collections.abc import Mapping, Sequence

from terrasigma.report.wording import first_of


def merged_notes(by_file: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, saying where it applies unless that is everywhere."""
    files: dict[str, list[str]] = {}
    for name, notes in by_file.items():
        for note in dict.fromkeys(notes):
            files.setdefault(note, []).append(name)

    def where(names: list[str]) -> str:
        return "" if len(names) == len(by_file) else f"{first_of(names)}: "

    return [where(names) + note for note, names in files.items()]
