"""Each point's kind of object, and the model's opinion of it."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.geometry.ticks import METRE_BITS, Cloud, scrambled

NONE, BUILDING, TREE, POLE, WIRE, GROUND, NOISE = range(7)
N_KINDS = 7

# An opinion is a row of uint16. Its samples have a bit for each; its amounts count `STEPS` to 1.
FLAGS, SAMPLES, RIVAL_SAMPLES, DOUBT, ALEATORIC, EPISTEMIC = range(6)
N_OPINIONS = 6
IS_MODELLED, IS_DISPUTED, IS_RULED_OUT = 1, 2, 4
STEPS = 0xFFFF
N_SAMPLES = 16

PATCH_BITS = METRE_BITS + 2
"""The points of a 4 m cube share their luck, since mistakes come in patches."""
# Heights count from a level that depends on the order of the points, but in steps of 32 m.
_WITHIN_CELL = (32 << METRE_BITS) - 1
_SURE = 0.998
_DELIVERED_ODDS = 8
"""A delivered label is evidence too: it multiplies the odds on its own kind by this."""
OURS = 256
"""Added to a code that `classify` wrote. That is the model's word again, and so no evidence."""


@inline
def _luck(lot: int, sample: int) -> float:
    """From 0 to 1. A patch's samples take one sixteenth of that each, in an order of its own."""
    place = ((lot >> 20 | 1) * sample + (lot >> 28)) & N_SAMPLES - 1
    place = ((lot >> 36 | 1) * (place ^ place >> 2) + (lot >> 44)) & N_SAMPLES - 1
    return (place + ((lot >> 52 & 255) + 0.5) / 256) / N_SAMPLES


@kernel
def opine(
    cloud: Cloud,
    corner: NDArray[np.int64],
    codes: NDArray[np.uint16],
    label: NDArray[np.int32],
    probabilities: NDArray[np.float32],
    aleatoric: NDArray[np.float32],
    epistemic: NDArray[np.float32],
    kind_of_class: NDArray[np.uint8],
    chosen: NDArray[np.uint8],
    possible: NDArray[np.bool_],
    kinds: NDArray[np.uint8],
    opinions: NDArray[np.uint16],
) -> None:
    """`probabilities` are (members, classes, points). A row of `kinds` is the point's own, and
    another that some sample gives it. The tables are as in `Legend`."""
    n_members = len(probabilities)
    each = np.zeros((n_members + 1, N_KINDS), np.float32)
    for i in range(len(cloud)):
        code, guess = codes[i] & OURS - 1, kind_of_class[label[i]]
        own, rival = chosen[code, guess], NONE
        each[:] = 0
        for m in range(n_members):
            for c in range(len(kind_of_class)):
                each[m, kind_of_class[c]] += probabilities[m, c, i]
            for kind in range(BUILDING, WIRE + 1):
                each[n_members, kind] += each[m, kind] / n_members
        for kind in range(BUILDING, WIRE + 1):
            if kind != own and each[n_members, kind] > max(each[n_members, rival], 1 - _SURE):
                rival = kind
        samples, rival_samples = (1 << N_SAMPLES) - 1, 0
        if rival or (BUILDING <= own <= WIRE and each[n_members, own] < _SURE):
            x, y, z = corner[0] + cloud[i, 0], corner[1] + cloud[i, 1], cloud[i, 2] & _WITHIN_CELL
            samples, lot = 0, scrambled(x >> PATCH_BITS, y >> PATCH_BITS, z >> PATCH_BITS)
            member = 0
            for sample in range(N_SAMPLES):
                luck = _luck(int(lot), sample)
                samples |= (luck < each[member, own]) << sample
                rival_samples |= (1 - luck < each[member, rival]) << sample
                member = member + 1 if member + 1 < n_members else 0
        kinds[i, 0], kinds[i, 1] = own, rival if rival_samples else NONE
        is_modelled, doubt = own != chosen[code, NONE], max(1 - each[n_members, own], 0)
        if not is_modelled and codes[i] < OURS:
            doubt /= doubt + _DELIVERED_ODDS * (1 - doubt)
        opinions[i, FLAGS] = (
            IS_MODELLED * is_modelled
            | IS_DISPUTED * (own != guess)
            | IS_RULED_OUT * (not possible[code, own])
        )
        opinions[i, SAMPLES], opinions[i, RIVAL_SAMPLES] = samples, rival_samples
        opinions[i, DOUBT] = doubt * STEPS + 0.5
        opinions[i, ALEATORIC] = aleatoric[i] * STEPS + 0.5
        opinions[i, EPISTEMIC] = epistemic[i] * STEPS + 0.5
