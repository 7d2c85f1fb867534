"""Class schemes: what the codes in a labelled file mean."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.text_files import parse_toml, read_settings

N_CODES = 256
OVERLAP = 12
CATCH_ALLS = ("other", "unclassified", "unassigned", "default")
"""Names for the class in which a vendor leaves what it does not label."""
USUAL_WHOLES = {"road": "ground", "rail": "ground", "shield wire": "wire"}
"""LAS has codes for these, but most deliveries do not tell them apart."""
_BUILT_IN = Path(__file__).parent / "data" / "schemes"
_BAND_NAMES = {2: ("low", "high"), 3: ("low", "medium", "high")}


@dataclass(frozen=True)
class PointClass:
    """One class. If it has several codes, `heights` in metres above the ground part them."""

    name: str
    codes: tuple[int, ...]
    heights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.codes:
            raise InputError(f"class {self.name!r} needs a name and a code")
        check_codes(self.codes)
        numbers = all(type(h) in (int, float) and np.isfinite(h) for h in self.heights)
        rising = numbers and all(a < b for a, b in pairwise(self.heights))
        if len(self.heights) != len(self.codes) - 1 or not rising:
            raise InputError(
                f"class {self.name!r} has {len(self.codes)} code(s), so it needs "
                f"{len(self.codes) - 1} rising height(s), not {list(self.heights)}"
            )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["name"], tuple(stored["codes"]), tuple(stored["heights"]))

    def code_names(self) -> dict[int, str]:
        bands = _BAND_NAMES.get(len(self.codes))
        return {
            code: f"{bands[k]} {self.name}" if bands else self.name
            for k, code in enumerate(self.codes)
        }

    def codes_at(self, heights: NDArray) -> NDArray[np.uint8]:
        """The code for each height above the ground. An unknown one takes the highest band."""
        return np.array(self.codes, np.uint8)[np.searchsorted(self.heights, heights, "right")]

    def limited_to(self, codes: Iterable[int]) -> Self:
        """A band whose code is missing joins the band below, or above if it is the lowest."""
        kept = [k for k, code in enumerate(self.codes) if code in codes]
        heights = tuple(self.heights[k - 1] for k in kept[1:])
        return replace(self, codes=tuple(self.codes[k] for k in kept), heights=heights)


@dataclass(frozen=True)
class PartialLabel:
    """A code that says only that a point is one of `names`, or none of them."""

    names: frozenset[str]
    negated: bool

    def allows(self, name: str) -> bool:
        return (name in self.names) != self.negated

    def __str__(self) -> str:
        return ("not " if self.negated else "") + " or ".join(sorted(self.names))


@dataclass(frozen=True)
class Scheme:
    classes: tuple[PointClass, ...]
    partial: Mapping[int, PartialLabel]
    unlabelled: frozenset[int]
    synthetic: frozenset[int]
    """Codes of points that were not measured, and so take no part."""
    near_ground: float
    """Points within this many metres of the labelled ground may be ground too."""
    part_of: Mapping[str, str] = field(default_factory=dict)
    """For a class finer than other schemes', the name of the class that includes it."""

    @property
    def names(self) -> list[str]:
        return [c.name for c in self.classes]

    def merged_into(self, names: Collection[str]) -> Self:
        """For comparing with these classes: a finer class that they lack takes its whole's name."""
        wholes = {a: b for a, b in self.part_of.items() if a not in names and b in names}
        classes = tuple(replace(c, name=wholes.get(c.name, c.name)) for c in self.classes)
        partial = {
            code: replace(label, names=frozenset(wholes.get(name, name) for name in label.names))
            for code, label in self.partial.items()
            if not label.negated
        }
        return replace(self, classes=classes, partial={**self.partial, **partial})

    def classes_for(self, codes: Iterable[int]) -> tuple[PointClass, ...]:
        """The classes of a file with these codes. An undefined code is a class of its own."""
        present = {int(code) for code in codes} - self.unlabelled - self.synthetic
        defined = [c.limited_to(present) for c in self.classes if present.intersection(c.codes)]
        undefined = present.difference(self.partial, *(c.codes for c in defined))
        return (
            *defined,
            *(PointClass(self.class_name(code), (code,)) for code in sorted(undefined)),
        )

    def narrowed_by(self, codes: Iterable[int]) -> Self:
        """The scheme for a tile with these codes: what it labels apart is not in its catch-all.

        Otherwise nothing tells a catch-all such as `other` from the classes that it may be, and a
        rare one, with a few exact labels, takes all of its points.
        """
        apart = {self.class_name(code) for code in codes if code not in self.partial}
        partial = dict(self.partial)
        for code in partial.keys() & {code for c in self.classes for code in c.codes}:
            label, others = partial[code], apart - {self.class_name(code)}
            names = label.names | others if label.negated else label.names - others
            partial[code] = PartialLabel(names, label.negated)
        return replace(self, partial=partial)

    def class_name(self, code: int) -> str:
        return next((c.name for c in self.classes if code in c.codes), f"class {code}")

    def label_names(self) -> list[str]:
        """What each code says about a point."""
        return [str(self.partial.get(code) or self.class_name(code)) for code in range(N_CODES)]

    def allowed(self, names: Sequence[str]) -> NDArray[np.bool_]:
        """For each code, which of the named classes it may be. No class means no label."""
        merged = self.merged_into(names)
        table = np.equal([[merged.class_name(code)] for code in range(N_CODES)], names)
        table[[*self.unlabelled, *self.synthetic]] = False
        for code, label in merged.partial.items():
            table[code] = [label.allows(name) for name in names]
        # A scheme without a finer class labels its points as the whole.
        for part, whole in self.part_of.items():
            if part not in self.names and {part, whole} <= set(names):
                table[:, names.index(part)] = table[:, names.index(whole)]
        return table

    def aware_of(self, other: Self) -> Self:
        """For scoring a model trained under `other`, whose classes may be finer."""
        return replace(self, part_of={**other.part_of, **self.part_of})

    def to_table(self) -> dict[str, Any]:
        """As its TOML file would read."""
        return {
            "classes": {
                c.name: {"codes": list(c.codes), "heights": list(c.heights)} for c in self.classes
            },
            "partial": {
                str(code): {"not" if label.negated else "any": sorted(label.names)}
                for code, label in self.partial.items()
            },
            "unlabelled": sorted(self.unlabelled),
            "synthetic": sorted(self.synthetic),
            "near_ground": self.near_ground,
            "part_of": dict(self.part_of),
        }


def load_scheme(source: str | Path | Scheme) -> Scheme:
    """A built-in scheme by name, or a TOML file."""
    if isinstance(source, Scheme):
        return source
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    remedy = f"give a TOML file or one of {', '.join(built_in)}"
    text = read_settings(built_in.get(str(source).lower(), source), "scheme", remedy)
    try:
        return scheme_from_table(parse_toml(text))
    except (InputError, ValueError) as error:
        raise InputError(f"scheme {source} is not valid: {error}") from error


def scheme_from_table(data: dict[str, Any]) -> Scheme:
    kinds = {"classes": dict, "partial": dict, "unlabelled": list, "synthetic": list}
    _check_table(data, {**kinds, "near_ground": int | float, "part_of": dict}, "the file")
    classes = tuple(_parse_class(*item) for item in data.get("classes", {}).items())
    partial = {int(code): _parse_partial(code, v) for code, v in data.get("partial", {}).items()}
    unlabelled, synthetic = data.get("unlabelled", []), data.get("synthetic", [])
    if len({c.name for c in classes}) != len(classes) or not classes:
        raise InputError("it needs a [classes] table that names each class once")
    check_codes([*unlabelled, *synthetic, *(code for c in classes for code in c.codes)])
    check_codes([*unlabelled, *synthetic, *partial])
    names = {c.name for c in classes}
    for code, label in partial.items():
        _check_names(label.names, names, f"partial code {code}")
    part_of = {a.lower(): str(b).lower() for a, b in data.get("part_of", {}).items()}
    _check_names([*part_of, *part_of.values()], names, "[part_of]")
    near_ground = float(data.get("near_ground", 0))
    codes = frozenset(unlabelled), frozenset(synthetic)
    return Scheme(classes, partial, *codes, near_ground, part_of)


def _check_names(names: Iterable[str], own: set[str], where: str) -> None:
    if unknown := set(names) - own:
        # The built-in model's classes may be named too, so that a label can allow them.
        unknown -= set(load_scheme("asprs").names)
    if unknown:
        raise InputError(f"{where} names {min(unknown)!r}, which is no class")


def _parse_class(name: str, value: Any) -> PointClass:
    if not isinstance(value, dict):
        return PointClass(name.lower(), (value,))
    _check_table(value, {"codes": list, "heights": list}, f"class {name!r}")
    return PointClass(name.lower(), tuple(value.get("codes", ())), tuple(value.get("heights", ())))


def _parse_partial(code: str, value: Any) -> PartialLabel:
    if not isinstance(value, dict) or len(value) != 1:
        raise InputError(f"partial code {code} needs {{ any = [...] }} or {{ not = [...] }}")
    _check_table(value, {"any": list, "not": list}, f"partial code {code}")
    [(kind, names)] = value.items()
    return PartialLabel(frozenset(str(name).lower() for name in names), kind == "not")


def _check_table(table: dict[str, Any], kinds: Mapping[str, Any], where: str) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise InputError(f"{where} has {key!r}, which is not one of {', '.join(kinds)}")
        if not isinstance(value, kinds[key]):
            raise InputError(f"{where} cannot have {key} = {value!r}")


def check_codes(codes: Sequence[Any]) -> None:
    for code in codes:
        if type(code) is not int or not 0 <= code < N_CODES:
            raise InputError(f"{code!r} is not a class code, which is a whole number from 0 to 255")
        if codes.count(code) > 1:
            raise InputError(f"code {code} is given two meanings")
