"""What a task may use of the machine that it runs on."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.lidar.blocks import BLOCK_BYTES
from terrasigma.progress import Progress, silent

LEAST_MEMORY = 600 << 20
# Python, its libraries and a batch of points on its way in or out.
_FIXED_BYTES = 450 << 20
_LEAST_BLOCK_BYTES = 32 << 20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Bench:
    workers: Workers
    scratch: Path
    memory: int
    progress: Progress = silent

    def block_bytes(self, n_networks: int) -> int:
        """Larger blocks than `BLOCK_BYTES` are no faster. Several networks take twice the room."""
        in_hand = min(2, self.workers.count) * min(2, n_networks)
        share = (self.memory - _FIXED_BYTES) // in_hand
        return max(_LEAST_BLOCK_BYTES, min(share, BLOCK_BYTES))


def machine_memory() -> int:
    """Half of what the machine or its container has."""
    limits = [psutil.virtual_memory().total]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_bytes()))
    return min(limits) // 2


def parse_memory(memory: str | int) -> int:
    """Bytes, from a size such as "4GB" or "1.5 GiB". A bare number under 4,096 is in GB."""
    found = re.fullmatch(r"(\d+(?:[.,]\d+)?) *(?:([kmgt])(i?)b?|b?)", str(memory).strip().lower())
    if not found:
        raise InputError(f"--memory takes a size such as 4GB or 900MB, not {memory!r}")
    number = float(found[1].replace(",", "."))
    power = " kmgt".index(found[2]) if found[2] else 3 * (number < 4096)
    if (size := int(number * (1024 if found[3] else 1000) ** power)) < LEAST_MEMORY:
        raise InputError(f"--memory {memory} is too little; give {LEAST_MEMORY >> 20}MiB or more")
    return size
