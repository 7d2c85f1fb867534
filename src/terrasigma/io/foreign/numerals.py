"""Numbers as spreadsheets write them, with either decimal mark and perhaps grouped thousands."""

import re
from dataclasses import dataclass

from terrasigma.errors import InputError

NUMERAL = re.compile(r"[-+−]?(nan|inf|[.,]?\d([\d.,'\xa0\u202f]| (?=\d{3}\b))*(e[-+]?\d+)?)", re.I)
_GROUPED = {
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}


@dataclass(frozen=True)
class Marks:
    decimal: str
    grouped: bool = False

    def parse(self, cell: str) -> float:
        if self.grouped and _GROUPED[self.decimal].fullmatch(cell):
            cell = re.sub(rf"[^-−\d{self.decimal}]", "", cell)
        return float(cell.replace("−", "-").replace(self.decimal, "."))


def find_marks(numerals: list[str], separator: str | None, name: str) -> Marks:
    """Judge from a sample. A number such as 1,250 can be read two ways, and settles nothing."""
    for cell in numerals:
        readings = [mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(cell)]
        if len(readings) == 1 and len(re.findall(r"[.,'\s]", cell)) > 1:
            return Marks(readings[0], grouped=True)
    grouped = any(re.search(r"['\s]", cell) for cell in numerals)
    commas = [cell for cell in numerals if "," in cell]
    has_points = any("." in cell for cell in numerals)
    # Spreadsheets separate with semicolons because their comma marks decimals.
    may_be_thousands = separator != ";" and all(map(_GROUPED["."].fullmatch, commas))
    if commas and (has_points or may_be_thousands):
        raise InputError(
            f"{name} has numbers such as {commas[0][:30]!r}, whose comma could mark decimals or "
            "thousands; save it with decimal points and no thousands separators"
        )
    return Marks("," if commas or not (has_points or separator == ",") else ".", grouped)
