"""Sums over an object's points and voxels. They are whole numbers, so parts add up exactly."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry.ticks import Cloud
from terrasigma.lidar.instances.kernels import opinions as said
from terrasigma.lidar.instances.kernels.cells import BITS, Numbers, Rows
from terrasigma.lidar.instances.kernels.opinions import N_SAMPLES

POINTS, MODELLED, DISPUTED, RULED_OUT, DOUBT, ALEATORIC, EPISTEMIC, VOXELS, ENTROPY = range(9)
N_SUMS = 9

_OWNER, _LEVEL, _NEXT, _SAMPLES, _COUNT, _ENTROPY = range(6)
# A voxel's entropy is summed in coarser steps, so that it fits 32 bits.
_COARSER = 5
_EVERY_SAMPLE = (1 << N_SAMPLES) - 1
PAIRS = np.triu_indices(N_SAMPLES)


class Tally:
    """A column is a cell's points of one object. `owners` has each column's object, or -1."""

    def __init__(self, owners: Numbers, n_owners: int) -> None:
        self._owners, self._heads = owners, np.zeros(len(owners), np.int32)
        self._voxels, self._used = np.empty((1, _ENTROPY + 1), np.int32), 1
        self._sums = np.zeros((n_owners, N_SUMS), np.int64)

    def add(
        self,
        cloud: Cloud,
        kinds: NDArray[np.uint8],
        opinions: NDArray[np.uint16],
        kind: int,
        rows: Numbers,
        columns: Numbers,
    ) -> None:
        """A point of another kind counts only in the samples that give it this one."""
        if len(self._voxels) < (needed := self._used + len(rows)):
            old, self._voxels = self._voxels, np.empty((4 * needed, _ENTROPY + 1), np.int32)
            self._voxels[: self._used] = old[: self._used]
        state = self._owners, self._heads, self._voxels, self._used, self._sums
        self._used = _enter(cloud, kinds, opinions, kind, rows, columns, *state)

    def finish(self) -> tuple[Numbers, Rows]:
        """Each object's sums, and for each of `PAIRS` the voxels that both samples hold."""
        shared = np.zeros((len(self._sums), len(PAIRS[0])), np.int32)
        _close(self._voxels[1 : self._used], self._sums, shared)
        return self._sums, shared


@kernel
def _enter(
    cloud: Cloud,
    kinds: NDArray[np.uint8],
    opinions: NDArray[np.uint16],
    kind: int,
    rows: Numbers,
    columns: Numbers,
    owners: Numbers,
    heads: Rows,
    voxels: Rows,
    used: int,
    sums: Numbers,
) -> int:
    for n in range(len(rows)):
        i, column = rows[n], columns[n]
        owner = owners[column]
        if owner < 0:
            continue
        level, voxel = cloud[i, 2] >> BITS, heads[column]
        while voxel and voxels[voxel, _LEVEL] != level:
            voxel = voxels[voxel, _NEXT]
        if not voxel:
            voxel, used = used, used + 1
            voxels[voxel, _OWNER], voxels[voxel, _LEVEL] = owner, level
            voxels[voxel, _NEXT], heads[column] = heads[column], voxel
            voxels[voxel, _SAMPLES] = voxels[voxel, _COUNT] = voxels[voxel, _ENTROPY] = 0
        if kinds[i, 0] != kind:
            voxels[voxel, _SAMPLES] |= opinions[i, said.RIVAL_SAMPLES]
            continue
        aleatoric, epistemic = opinions[i, said.ALEATORIC], opinions[i, said.EPISTEMIC]
        voxels[voxel, _SAMPLES] |= opinions[i, said.SAMPLES]
        voxels[voxel, _COUNT] += 1
        voxels[voxel, _ENTROPY] += np.int64(aleatoric) + epistemic + (1 << _COARSER - 1) >> _COARSER
        sums[owner, POINTS] += 1
        sums[owner, MODELLED] += opinions[i, said.FLAGS] & said.IS_MODELLED > 0
        sums[owner, DISPUTED] += opinions[i, said.FLAGS] & said.IS_DISPUTED > 0
        sums[owner, RULED_OUT] += opinions[i, said.FLAGS] & said.IS_RULED_OUT > 0
        sums[owner, DOUBT] += opinions[i, said.DOUBT]
        sums[owner, ALEATORIC] += aleatoric
        sums[owner, EPISTEMIC] += epistemic
    return used


@kernel
def _close(voxels: Rows, sums: Numbers, shared: Rows) -> None:
    certain = np.zeros(len(sums), np.int32)
    for voxel in range(len(voxels)):
        owner, samples = voxels[voxel, _OWNER], voxels[voxel, _SAMPLES]
        count = voxels[voxel, _COUNT]
        if count:
            sums[owner, VOXELS] += 1
            sums[owner, ENTROPY] += np.int64(voxels[voxel, _ENTROPY] / count * (1 << _COARSER))
        if samples == _EVERY_SAMPLE:
            certain[owner] += 1
        elif samples:
            pair = 0
            for a in range(N_SAMPLES):
                both = samples * (samples >> a & 1)
                for b in range(a, N_SAMPLES):
                    shared[owner, pair] += both >> b & 1
                    pair += 1
    for owner in range(len(shared)):
        for pair in range(shared.shape[1]):
            shared[owner, pair] += certain[owner]
