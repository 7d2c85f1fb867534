"""A model of roof types: its networks, their calibration, and its file."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.errors import InputError
from terrasigma.io.model_file import write_model
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.roofs.forest import Forest, measures
from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.layers import Layers
from terrasigma.roofs.model_files import opened, trial_roof
from terrasigma.roofs.networks import Network, Opinion
from terrasigma.roofs.tokens import Tokens
from terrasigma.uncertainty import Calibration, ClassUncertainty, decompose_logits

KIND, UNKNOWN = "roof-types", "unknown"
_BATCH = 16
_NOVELTY_GAIN = 12
# Where there is a forest, the odds of unknown are its own and a network's, to these powers.
_FOREST_GAIN, _NETWORK_GAIN = 2.5, 0.5


@dataclass(frozen=True)
class Member:
    network: Network
    weights: Mapping[str, Floats]


@dataclass(frozen=True)
class Opinions(Rowwise):
    logits: Floats
    """(roofs, members, types and then unknown)."""
    likeness: Floats
    """A unit vector for each roof."""
    descriptor: Floats
    measures: Floats


@dataclass(frozen=True)
class TypeModel:
    types: tuple[str, ...]
    members: tuple[Member, ...]
    calibration: Calibration = field(default_factory=Calibration)
    forest: Forest | None = None
    """Only if it learnt from examples of the unknown."""
    unknown_bias: float = 0.0
    """Added to the logit of unknown, so that few roofs of a known type are called that."""
    prototypes: Floats | None = None
    """Descriptors that are typical of the known types, scaled to unit length."""
    novelty_limit: float = 1.0
    """A roof this far from every prototype is as likely unknown as not."""
    training: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    sha256: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.types, UNKNOWN)

    def consult(
        self, tokens: Tokens, *, parts: bool = False, workers: Workers = SERIAL
    ) -> Opinions:
        """With `parts`, much of each roof may be missing."""

        def ask(first: int) -> Opinions:
            own = tokens[first : first + _BATCH]
            flags = np.full((len(own), 1), parts, np.float32)
            inputs = {n: n.inputs(own) for n in {member.network for member in self.members}}
            each: list[Opinion] = [
                m.network.run(Layers(m.weights), inputs[m.network], flags, len(self.types))
                for m in self.members
            ]
            return Opinions(
                np.stack([opinion.logits for opinion in each], axis=1),
                unit(np.hstack([opinion.likeness for opinion in each])),
                unit(np.hstack([opinion.descriptor for opinion in each])),
                measures(own),
            )

        return Opinions.joined(workers.map(ask, range(0, len(tokens), _BATCH)))

    def novelty(self, opinions: Opinions) -> Floats:
        if self.prototypes is None:
            return np.zeros(len(opinions), np.float32)
        return 1 - (opinions.descriptor @ self.prototypes.T).max(axis=1)

    def unknown_odds(self, opinions: Opinions) -> NDArray:
        """As learnt from examples; logarithms against the likeliest type, (members, roofs)."""
        odds = (opinions.logits[..., -1] - opinions.logits[..., :-1].max(axis=-1)).T
        if self.forest:
            odds = _NETWORK_GAIN * odds + _FOREST_GAIN * self.forest.unknown_odds(opinions.measures)
        return odds + self.unknown_bias

    def logits(self, opinions: Opinions) -> Floats:
        """(members, roofs, types and then unknown). A roof unlike any example is unknown too."""
        logits = opinions.logits.transpose(1, 0, 2).copy()
        novel = _NOVELTY_GAIN * np.log(self.novelty(opinions).clip(1e-6) / self.novelty_limit)
        odds = np.logaddexp(self.unknown_odds(opinions), novel)
        logits[..., -1] = logits[..., :-1].max(axis=-1) + odds
        return logits

    def judge(self, opinions: Opinions) -> ClassUncertainty:
        return decompose_logits(self.logits(opinions), self.calibration)

    def only(self, kind: str) -> Self:
        """The networks of one kind, with nothing to help them."""
        members = tuple(member for member in self.members if member.network.kind == kind)
        return replace(self.for_parts(), members=members)

    def for_parts(self) -> Self:
        """The forest and the prototypes know whole roofs, so any part would look new to them."""
        return replace(self, forest=None, prototypes=None, unknown_bias=0.0)

    def save(self, path: Path) -> None:
        arrays: dict[str, NDArray] = {
            f"{k}/{name}": values
            for k, member in enumerate(self.members)
            for name, values in member.weights.items()
        }
        if self.forest:
            arrays |= {f"forest/{name}": values for name, values in vars(self.forest).items()}
        if self.prototypes is not None:
            arrays["novelty/prototypes"] = self.prototypes
        description = {
            "types": self.types,
            "networks": [asdict(member.network) for member in self.members],
            "calibration": self.calibration.to_dict(),
            "unknown_bias": self.unknown_bias,
            "novelty_limit": self.novelty_limit,
            "training": self.training,
        }
        write_model(path, KIND, description, arrays)

    @classmethod
    def load(cls, source: str | Path | None = None) -> Self:
        """None and "builtin" are the built-in model."""
        with opened(source, KIND) as (name, file):
            about, parts = file.description, defaultdict[str, dict[str, Any]](dict)
            for key, values in file.arrays.items():
                part, own = key.split("/")
                parts[part][own] = values
            networks = enumerate(Network(**network) for network in about["networks"])
            model = cls(
                tuple(about["types"]),
                tuple(Member(network, parts[str(k)]) for k, network in networks),
                Calibration.from_dict(about["calibration"]),
                Forest(**parts["forest"]) if parts["forest"] else None,
                float(about["unknown_bias"]),
                parts["novelty"].get("prototypes"),
                float(about["novelty_limit"]),
                dict(about["training"]),
                name,
                file.sha256,
            )
            check_types(model.types)
            if not np.isfinite(model.logits(model.consult(trial_roof()))).all():
                raise InputError("its answers are not finite")
        return model


def unit(rows: NDArray) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def check_types(types: Sequence[str]) -> None:
    counts = Counter(name.casefold() for name in (*types, UNKNOWN))
    if len(types) < 2 or max(counts.values()) > 1:
        raise InputError(f"a model needs two or more distinct types, not {list(types)}")
