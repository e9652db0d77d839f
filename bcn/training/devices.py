"""Choosing devices, precision and compilation from the hardware."""

import functools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf

from bcn.backend import expects_gpu
from bcn.core.cores import usable_cores
from bcn.core.errors import InputError
from bcn.core.runs import tf_config

MAX_DEFAULT_INPUT_WORKERS = 32
CORES_PER_INPUT_WORKER = 4  # when the step also runs on the CPU, where it is far slower than input


@functools.cache
def strategy() -> tf.distribute.Strategy:
    """Every worker of TF_CONFIG, or else every local GPU.

    A cluster must be joined before TensorFlow runs any operation, so commands call this first.
    """
    if expects_gpu() and not tf.config.list_physical_devices("GPU"):
        raise InputError(
            "There is an NVIDIA driver, but TensorFlow cannot use a GPU. Check that nvidia-smi "
            "lists one, and run `pip install '.[cuda]'` in bcn's folder.\n"
            "To train on the CPU, set CUDA_VISIBLE_DEVICES=-1."
        )
    if tf_config():
        return tf.distribute.MultiWorkerMirroredStrategy()
    accelerators = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(accelerators) > 1:
        return tf.distribute.MirroredStrategy([device.name for device in accelerators])
    return tf.distribute.get_strategy()


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def choose_input_worker_count() -> int:
    """Choose the default number of augmentation processes.

    Returns:
        With a GPU, one for each core except the one that drives it; otherwise one for every
        `CORES_PER_INPUT_WORKER` cores. At least 1, and at most `MAX_DEFAULT_INPUT_WORKERS`.
    """
    core_count = usable_cores(at_most=CORES_PER_INPUT_WORKER * MAX_DEFAULT_INPUT_WORKERS)
    worker_count = core_count - 1 if has_gpu() else core_count // CORES_PER_INPUT_WORKER
    return min(max(1, worker_count), MAX_DEFAULT_INPUT_WORKERS)


def has_bfloat16() -> bool:
    """Whether bfloat16 is native. Emulated, it is slower than float32."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()


def is_mixed(precision: str) -> bool:
    return precision == "bfloat16" or (precision == "auto" and has_bfloat16())


def describe(precision: str) -> str:
    """Such as "2 x NVIDIA H100, in bfloat16"."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    names = Counter(gpu.get("device_name", "GPU") for gpu in details)
    local = " and ".join(f"{count} x {name}" for name, count in names.items()) or "the CPU"
    cluster = f" (of {strategy().num_replicas_in_sync} in the cluster)" if tf_config() else ""
    return f"{local}{cluster}, in {'bfloat16' if is_mixed(precision) else 'float32'}"


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise InputError("The device ran out of memory. Lower --batch-size.") from None


@contextmanager
def arithmetic_scope(precision: str) -> Iterator[None]:
    """Keeps float32 exact inside. Otherwise recent GPUs multiply it with 10 bits, as TF32."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(is_mixed(precision))
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@contextmanager
def precision_scope(precision: str) -> Iterator[None]:
    """Layers that are created inside compute in `precision`. Their weights stay float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if is_mixed(precision) else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
