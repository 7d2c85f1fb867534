"""ONNX Runtime, which is to be imported from here alone."""

import os

# Its official builds report to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

__all__ = ["onnxruntime"]
