"""Speed at the paper's size, on random data, as ratios to `benchmarks.baseline` in one run.

python -m benchmarks.speed [training] [inference] [--batch-size N]
"""

import argparse
import dataclasses
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bcn.backend import start_tensorflow


def median_seconds(function: Callable[[], Any], repeats: int) -> float:
    """After two calls that warm up."""
    times = []
    for _ in range(repeats + 2):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def random_batch(count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {
        "images": rng.integers(256, size=(count, 256, 256, 3), dtype=np.uint8),
        "pose_3d_mm": rng.normal(0, 300, (count, 17, 3)).astype(np.float32),
        "pose_2d": rng.random((count, 17, 2), np.float32),
    }


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def baseline_step(batch_size: int, xla: bool) -> tuple[float, float] | None:
    start_tensorflow()
    import gc

    import tensorflow as tf

    from bcn.models import PaperNetwork
    from benchmarks.baseline import Baseline, full_size_masks

    network, arrays = PaperNetwork(), random_batch(batch_size)
    network(arrays)
    baseline, expected = Baseline(network), float(sum(network.losses))
    del network
    gc.collect()
    arrays["masks"] = full_size_masks(arrays["pose_2d"])
    batch = {name: tf.constant(array) for name, array in arrays.items()}
    np.testing.assert_allclose(baseline.loss(batch, training=False), expected, rtol=1e-4)
    step = tf.function(baseline.train_step, jit_compile=xla)
    try:
        return median_seconds(lambda: float(step(batch)), 3 if xla else 8), peak_gb()
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
        return None


def our_step(batch_size: int, precision: str) -> tuple[float, float]:
    start_tensorflow()
    from bcn.config import preset
    from bcn.data.pipeline import Examples, Stream
    from bcn.models import PaperNetwork
    from bcn.training.step import TrainingStep

    data = random_batch(batch_size)
    examples = Examples(batch_size, lambda rows, _: {name: data[name][rows] for name in data})
    recipe = dataclasses.replace(preset("paper").recipe, precision=precision)
    step = TrainingStep(PaperNetwork, Stream(examples, 0), recipe)
    batches = step.batches(0, batch_size)
    return median_seconds(lambda: step.read([step(batches, 0, 1e-5)]), 8), peak_gb()


def training(batch_size: int) -> None:
    results = {
        "baseline": in_own_process(baseline_step, batch_size, False),
        "baseline, XLA": in_own_process(baseline_step, batch_size, True),
        "bcn, float32": in_own_process(our_step, batch_size, "float32"),
        "bcn": in_own_process(our_step, batch_size, "auto"),
    }
    base_s = min(result[0] for name, result in results.items() if result and "baseline" in name)
    for name, result in results.items():
        if result is None:
            print(f"{name}: does not compile on this device")
            continue
        seconds, memory_gb = result
        rate = f"{batch_size / seconds:.0f} images/s"
        print(
            f"{name}: {seconds:.3f} s a step, {rate}, {memory_gb:.2f} GB, {base_s / seconds:.2f}x"
        )


def compare_errors(run: Path, network: Any, engine: Callable[[np.ndarray], Any]) -> None:
    """MPJPE of the Keras model and of an export, on some of the run's test or training frames."""
    from bcn.data.opening import open_data
    from bcn.evaluation import evaluate, metrics, splits
    from bcn.model_card import ModelCard

    source = ModelCard.read(run).run.dataset["path"]
    dataset = open_data(source and Path(source), network.config.image_px)
    rows = splits.best_available(dataset, 1).indices
    rows = evaluate.evenly_spread(rows if len(rows) else np.arange(len(dataset)), 200)
    images = dataset.images(rows, network.config.image_px)
    truth = dataset.poses_mm(network.config.axes)[rows]
    for name, model in (("Keras", network), ("int8", engine)):
        error_mm = metrics.mpjpe(np.asarray(model(images)["pose_3d_mm"]), truth).mean()
        print(
            f"{name}: MPJPE {error_mm:.2f} mm on {len(rows)} frames of {dataset.description.name}"
        )


def inference(run: Path | None) -> None:
    start_tensorflow()
    import tensorflow as tf

    from bcn.export import convert
    from bcn.export.engines import open_export
    from bcn.export.saved_model import export_saved_model
    from bcn.models import PaperNetwork
    from bcn.prediction.model import ModelInfo
    from bcn.trained import TrainedModel
    from benchmarks.baseline import Baseline

    network = TrainedModel.load(run).network if run else PaperNetwork()
    info = ModelInfo(network.config.image_px, network.config.axes, finds_people=False)
    images = random_batch(1)["images"]
    tensor = tf.constant(images)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        export_saved_model(network, None, folder / "saved")
        saved = tf.saved_model.load(folder / "saved")
        poses = tf.function(Baseline(network).poses)
        calls = {
            "baseline": partial(poses, tensor),
            "SavedModel": partial(saved.serving_default, tensor),
        }
        for name in ("float.onnx", "float.tflite", "int8.tflite"):
            convert.export(network, info, folder / name, "int8" in name, poses_only=True)
            calls[name] = partial(open_export(folder / name), images)
            print(f"{name}: {convert.check(network, folder / name):.2g} mm from Keras")
        if run:
            compare_errors(run, network, open_export(folder / "int8.tflite"))
        seconds = {name: median_seconds(call, 50) for name, call in calls.items()}
        for name, taken in seconds.items():
            print(f"one frame, {name}: {1000 * taken:.1f} ms, {seconds['baseline'] / taken:.2f}x")
        once, fifty = (median_seconds(partial(saved.sample, tensor, n, 0), 15) for n in (1, 50))
    passes = 50 * min(once, seconds["SavedModel"])
    print(f"50 draws: {1000 * fifty:.0f} ms, {fifty / passes:.2f} of 50 separate passes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["training", "inference"])
    parser.add_argument("--batch-size", type=int, default=20)
    parser.add_argument("--run", type=Path, help="a paper run, whose weights inference then uses")
    args = parser.parse_args()
    if "training" in args.parts:
        training(args.batch_size)
    if "inference" in args.parts:
        in_own_process(inference, args.run)
