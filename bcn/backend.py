"""Starting TensorFlow without its chatter, but with what it has to say about a GPU."""

import logging
import os
import platform
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from bcn.core.native_logs import quiet_native_logs

LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
ONEDNN_VARIABLE = "TF_ENABLE_ONEDNN_OPTS"


def expects_gpu() -> bool:
    """Whether there is an NVIDIA driver, and the user has not chosen the CPU."""
    has_driver = Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None
    return has_driver and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def start_tensorflow() -> None:
    """Imports TensorFlow and Keras. Call it before importing any module that does.

    A program that has imported TensorFlow itself keeps its own settings.
    """
    if "tensorflow" in sys.modules:
        return
    # Warnings are where TensorFlow says that CUDA failed, or that it must compile for half an hour.
    talkative = expects_gpu() or os.environ.get(LOG_LEVEL, "3") != "3"
    level = os.environ.get(LOG_LEVEL, "1" if talkative else "3")
    variables = {"KERAS_BACKEND": "tensorflow", LOG_LEVEL: level}
    if platform.machine() == "x86_64":
        # TensorFlow enables oneDNN only with AVX-512 VNNI or later, but it is faster with AVX2 too.
        variables[ONEDNN_VARIABLE] = os.environ.get(ONEDNN_VARIABLE, "1")
    with _environment(variables):
        # The first lines are written before TensorFlow reads its log level.
        with quiet_native_logs():
            import keras  # noqa: F401
            import tensorflow as tf
        with nullcontext() if talkative else quiet_native_logs():
            gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Sets variables for a while, so that the host program's children do not inherit them."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
