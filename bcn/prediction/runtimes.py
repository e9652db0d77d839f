"""Running LiteRT exports, of which the pretrained model is one, without TensorFlow."""

import contextlib
import functools
import hashlib
import os
import queue
import threading
from collections.abc import Callable, Iterable

import numpy as np

from bcn.core.cores import usable_cores
from bcn.core.errors import InputError
from bcn.core.files import read_json
from bcn.core.native_logs import quiet_native_logs
from bcn.prediction.model import PRETRAINED_FOLDER, Engine, Model, ModelInfo, description_path

SHIPPED_MODEL = PRETRAINED_FOLDER / "model-int8.tflite"

SignatureRunner = Callable[..., dict[str, np.ndarray]]


def by_name(images: np.ndarray, patches: np.ndarray | None) -> dict[str, np.ndarray]:
    """An export's inputs."""
    return {"images": images} | ({} if patches is None else {"patches": patches.astype(np.int32)})


def _idle(runners: Iterable[SignatureRunner | None]) -> queue.LifoQueue[SignatureRunner | None]:
    idle: queue.LifoQueue[SignatureRunner | None] = queue.LifoQueue()
    for runner in runners:
        idle.put(runner)
    return idle


def litert_engine(content: bytes, threads: int = 1, at_once: int = 1) -> Engine:
    """Of a .tflite file. Up to `at_once` calls run side by side, each with `threads` of its own."""
    from ai_edge_litert.interpreter import Interpreter

    def new_runner() -> SignatureRunner:
        interpreter = Interpreter(model_content=content, num_threads=threads)
        interpreter.allocate_tensors()
        return interpreter.get_signature_runner()

    # LiteRT announces itself on stderr, which cannot be hushed under other threads' feet.
    with quiet_native_logs() if threading.active_count() == 1 else contextlib.nullcontext():
        first = new_runner()
    # Each holds a copy of the weights, so the others are made only when all are busy.
    # A forked child has its own: the threads that held its parent's are gone.
    idle_by_process = {os.getpid(): _idle([*[None] * (at_once - 1), first])}

    def run(images: np.ndarray, patches: np.ndarray | None = None) -> dict[str, np.ndarray]:
        if (idle := idle_by_process.get(os.getpid())) is None:
            idle = idle_by_process.setdefault(os.getpid(), _idle([None] * at_once))
        runner = idle.get()
        try:
            runner = runner or new_runner()
            results = [runner(**by_name(image[None], patches)) for image in images]
        finally:
            idle.put(runner)
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    return run


def shipped_model() -> Model:
    """The pretrained model in int8. It is checked, since damaged weights can still give poses."""
    try:
        description = read_json(description_path(SHIPPED_MODEL))
        info, digest = ModelInfo.from_plain(description["model"]), description["sha256"]
        content = SHIPPED_MODEL.read_bytes()
        if hashlib.sha256(content).hexdigest() != digest:
            raise ValueError("its checksum differs")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The pretrained model, {SHIPPED_MODEL}, is missing or damaged. Install bcn again."
        ) from error
    # A look for each core gets more done than all cores on each look.
    narrow = litert_engine(content, at_once=usable_cores())
    wide = functools.cache(lambda: litert_engine(content, usable_cores()))
    return Model(narrow, info, digest, lambda *inputs: wide()(*inputs))
