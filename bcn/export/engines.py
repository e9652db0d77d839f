"""Running an ONNX or LiteRT export, as its check does."""

import functools
import importlib
import os
from pathlib import Path
from types import ModuleType

import numpy as np

from bcn.core.cores import usable_cores
from bcn.prediction.model import Engine
from bcn.prediction.runtimes import by_name, litert_engine

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


@functools.cache
def import_onnxruntime() -> ModuleType:
    """With its telemetry off, which would store a device's identity and report to its maker."""
    is_chosen = _NO_TELEMETRY in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        return importlib.import_module("onnxruntime")  # which reads the setting, once
    finally:
        if not is_chosen:
            del os.environ[_NO_TELEMETRY]


def onnx_engine(path: Path, threads: int = 1) -> Engine:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(images: np.ndarray, patches: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return dict(zip(names, session.run(names, by_name(images, patches)), strict=True))

    return run


def open_export(path: Path) -> Engine:
    if path.suffix == ".onnx":
        return onnx_engine(path, usable_cores())
    return litert_engine(path.read_bytes(), usable_cores())
