"""Where a network runs."""

import torch

from terrasigma.errors import InputError


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is the first CUDA GPU if there is one, and otherwise the CPU."""
    text, count = str(name).strip().lower(), torch.cuda.is_available() and torch.cuda.device_count()
    gpus = {f"cuda:{k}": k for k in range(count)} | dict.fromkeys(["auto", "cuda"][: 2 * count], 0)
    if text in gpus:
        return torch.device("cuda", gpus[text])
    if text in ("auto", "cpu"):
        return torch.device("cpu")
    choices = ", ".join(["auto", "cpu", *(f"cuda:{k}" for k in range(count))])
    raise InputError(f"--device {name} is not on this machine; choose from {choices}")


def mixed_precision(device: torch.device, dtype: torch.dtype = torch.bfloat16) -> torch.autocast:
    """Only on a GPU: few CPUs multiply half floats faster."""
    return torch.autocast(device.type, dtype, enabled=device.type == "cuda")
