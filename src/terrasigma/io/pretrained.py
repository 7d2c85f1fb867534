"""Other people's depth networks, from a file, a folder or the Hugging Face hub. Weights only."""

import re
from pathlib import Path
from typing import Any

from terrasigma.errors import InputError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ONNX_NAMES = ("onnx/model.onnx", "model.onnx")
_FATAL_ONLY = 4


def load_zoedepth(source: str) -> Any:
    """From safetensors alone, since a pickle can run code."""
    from transformers import ZoeDepthConfig, ZoeDepthForDepthEstimation
    from transformers.utils import logging

    folder = Path(source)
    if not folder.is_dir():
        _download(source, "config.json")
        folder = _download(source, "model.safetensors").parent
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        settings = ZoeDepthConfig.get_config_dict(folder)[0]
        if settings.get("model_type") != "zoedepth":
            raise ValueError("its config.json does not describe one")
        network, report = ZoeDepthForDepthEstimation.from_pretrained(
            folder, use_safetensors=True, dtype="float32", output_loading_info=True
        )
    except Exception as error:  # Its errors share no other base.
        raise InputError(f"{source} cannot be loaded as ZoeDepth: {_gist(error)}") from error
    if missing := report["missing_keys"]:
        raise InputError(f"{source} lacks the weights {min(missing)}; copy it again")
    return network.eval()


def load_onnx(source: str, gpu: int | None, may_use_cpu: bool = True) -> Any:
    """A session of ONNX Runtime, on this CUDA device if that build has them."""
    from terrasigma.io.onnx_runtime import onnxruntime

    path = Path(source)
    if path.is_dir():
        path = next((path / name for name in _ONNX_NAMES if (path / name).is_file()), path)
    elif not path.is_file() and path.suffix.lower() != ".onnx":
        path = _download(source, _ONNX_NAMES[0])
    if not path.is_file():
        raise InputError(f"there is no ONNX model at {source}")
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": gpu}))
    elif not may_use_cpu:
        raise InputError(f"{source} needs onnxruntime-gpu to run on a GPU; or pass --device cpu")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # As above.
        raise InputError(f"{source} is not an ONNX model, or is damaged") from error


def _download(name: str, file: str) -> Path:
    """What has been fetched once needs no network."""
    if not _HUB_NAME.fullmatch(name):
        raise InputError(f"model {name} does not exist, and is not a hub name such as owner/model")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        kept = try_to_load_from_cache(name, file)
        return Path(kept if isinstance(kept, str) else hf_hub_download(name, file))
    except Exception as error:  # As above.
        raise InputError(
            f"{file} of {name} cannot be fetched from the Hugging Face hub ({_gist(error)}); "
            "give a local copy, or --depth maps"
        ) from error


def _gist(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:160]
