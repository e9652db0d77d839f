"""Measure whether the input pipeline or the training step limits training on this machine.

python -m benchmarks.input_pipeline [paper] [modern] [scaling] [--data D] [--input-workers N]

Each rate is measured alone, with the preset's batch size, precision and compilation. "scaling" is
the rate of the modern preset's augmented crops against the number of worker processes.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from bcn.backend import start_tensorflow

if __name__ == "__main__":
    start_tensorflow()

import cv2
import tensorflow as tf

from bcn.config import PoseConfig, preset
from bcn.core.cores import usable_cores
from bcn.data import store
from bcn.data.motion.activities import perform
from bcn.data.opening import open_data
from bcn.data.pipeline import PENDING_CALLS_PER_WORKER, Examples, Stream
from bcn.data.prepare.cutting import CROP_PX
from bcn.data.render.wild import random_shot
from bcn.trained import new_network
from bcn.training import devices
from bcn.training.examples import supply, training_part
from bcn.training.optimizer import SOAP_REFRESH_STEPS
from bcn.training.step import TrainingStep

PRESETS = ("paper", "modern")
SAMPLE_COUNT = 256
NOISE_PX = 40  # enlarged from this size, noise compresses about as a photograph does
CONTEXT_PX = 448  # the largest context crop that `bcn prepare` stores
MIN_DURATION_S = 4.0
GPU_STEP_COUNT, CPU_STEP_COUNT = 2 * SOAP_REFRESH_STEPS, 3


class CachedStream(Stream):
    """Repeats its first `step_count` steps from memory, so that the step never waits for input."""

    def __init__(self, examples: Examples, step_count: int, worker_count: int) -> None:
        super().__init__(examples, 0, worker_count)
        self.step_count = step_count

    def dataset(
        self, position: int, batch_size: int, shards: range = range(1), shard_count: int = 1
    ) -> tf.data.Dataset:
        batches = super().dataset(position, batch_size, shards, shard_count)
        return batches.take(self.step_count * len(shards)).cache().repeat()


def write_dataset(output_directory: Path) -> store.Dataset:
    """Write random poses, with crops of noise as large as those of prepared photographs."""
    rng = np.random.default_rng(0)
    _, labels = random_shot(perform("Walking", rng.random(SAMPLE_COUNT), rng), [], 16, rng)
    labels["window_px"] = 0, 0, CROP_PX
    crops = (
        tuple(cv2.resize(noise, (side_px, side_px)) for side_px in (CROP_PX, CONTEXT_PX))
        for noise in rng.integers(256, size=(SAMPLE_COUNT, NOISE_PX, NOISE_PX, 3), dtype=np.uint8)
    )
    key = store.ClipKey("subject", "Walking", 1, "camera")
    store.write_clip(output_directory, key, labels, crops)
    description = store.Description("noise", CROP_PX, ("camera", "body"), "own")
    return store.finish(output_directory, description, [key])


def build_examples(dataset: store.Dataset, config: PoseConfig) -> Examples:
    """Build the examples that `bcn train` would use."""
    return supply([training_part(dataset, config)], config).examples


def measure_input_rate(examples: Examples, batch_size: int, worker_count: int) -> float:
    """Measure the images per second that tf.data delivers to a consumer that does no work."""
    with closing(Stream(examples, 0, worker_count)) as stream:
        batches = iter(stream.dataset(0, batch_size))
        # Calls finish in bursts of this many, so whole bursts are timed.
        burst_size = worker_count or usable_cores()
        # This drains whatever was buffered while the slowest worker was starting.
        for _ in range(2 * PENDING_CALLS_PER_WORKER * burst_size + 2):
            next(batches)
        batch_count, start_s = 0, time.perf_counter()
        while (elapsed_s := time.perf_counter() - start_s) < MIN_DURATION_S:
            batch_count += len([next(batches) for _ in range(burst_size)])
    return batch_count * batch_size / elapsed_s


def measure_step_rate(examples: Examples, config: PoseConfig, worker_count: int) -> float:
    """Measure the images per second of the training step, on batches that are in memory."""
    recipe = config.recipe
    step_count = GPU_STEP_COUNT if devices.has_gpu() else CPU_STEP_COUNT
    with closing(CachedStream(examples, step_count, worker_count)) as stream:
        step = TrainingStep(lambda: new_network(config.network), stream, recipe)
        rng = np.random.default_rng(0)
        for weight in step.model.weights:
            if "/backbone/" in weight.path:  # Until it is loaded it is zero, which gives NaN.
                weight.assign(rng.normal(0, 0.02, weight.shape).astype(np.float32))
        batches = step.batches(0, recipe.batch_size)

        def time_steps() -> float:
            # From this index on, SOAP refreshes its bases at the interval of a long run.
            indices = SOAP_REFRESH_STEPS + 1 + np.arange(step_count)
            start_s = time.perf_counter()
            step.read([step(batches, int(index), 0.0) for index in indices])
            return time.perf_counter() - start_s

        with devices.arithmetic_scope(recipe.precision):
            time_steps()  # fills the cache, and compiles each shape of batch
            return step_count * recipe.batch_size / time_steps()


def report_bottleneck(dataset: store.Dataset, config: PoseConfig, worker_count: int) -> None:
    """Print the input pipeline's rate and the step's, and name the lower."""
    examples, batch_size = build_examples(dataset, config), config.recipe.batch_size
    worker_count = worker_count if examples.augment else 0
    input_rate = measure_input_rate(examples, batch_size, worker_count)
    step_rate = measure_step_rate(examples, config, worker_count)
    bottleneck = "the step" if step_rate < input_rate else "THE INPUT PIPELINE"
    print(
        f"{config.preset}, batch {batch_size}: input {input_rate:,.0f} images/s "
        f"({describe_workers(worker_count)}), step {step_rate:,.1f} images/s. "
        f"The limit is {bottleneck}.",
        flush=True,
    )


def report_scaling(dataset: store.Dataset, config: PoseConfig) -> None:
    """Print the rate of augmented crops with 1, 2, 4, ... worker processes, and with threads."""
    examples, rates = build_examples(dataset, config), {}
    core_count = usable_cores(devices.MAX_DEFAULT_INPUT_WORKERS)
    worker_counts = {min(2**power, core_count) for power in range(core_count.bit_length() + 1)}
    for count in (*sorted(worker_counts), 0):
        rates[count] = measure_input_rate(examples, config.recipe.batch_size, count)
        print(
            f"Augmented crops, {describe_workers(count)}: {rates[count]:,.0f} images/s, "
            f"{rates[count] / rates[1]:.2f} times one worker.",
            flush=True,
        )


def describe_workers(worker_count: int) -> str:
    """Describe where the batches are made."""
    return f"{worker_count} worker{'s' * (worker_count > 1)}" if worker_count else "threads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*PRESETS, "scaling"])
    parser.add_argument("--data", type=Path, help="a dataset with 3D labels; default: noise")
    parser.add_argument("--input-workers", type=int, default=devices.choose_input_worker_count())
    args = parser.parse_args()
    if unknown_parts := set(args.parts) - {*PRESETS, "scaling"}:
        parser.error(f"parts must be paper, modern or scaling, not {', '.join(unknown_parts)}")
    devices.strategy()
    print(f"Computing on {devices.describe('auto')}.", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        dataset = open_data(args.data, CROP_PX) if args.data else write_dataset(Path(directory))
        for part in args.parts:
            if part in PRESETS:
                report_bottleneck(dataset, preset(part, gpu=devices.has_gpu()), args.input_workers)
            else:
                report_scaling(dataset, preset("modern", gpu=devices.has_gpu()))


if __name__ == "__main__":
    main()
