"""Trains a teacher, labels the photographs with it, and trains the small network and its detector.

KERAS_BACKEND=jax python -m release.pretrain DATA_DIRECTORY OUTPUT_DIRECTORY --seconds T S

The learning rates follow the clock: the teacher trains for T seconds, and the whole command ends
after about S. Shards that appear in DATA_DIRECTORY while the teacher trains are used. A teacher
that is already in OUTPUT_DIRECTORY is not trained again.
"""

import argparse
import functools
import itertools
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import jax
import keras
import numpy as np

from bcn.body.skeleton import FOOT_INDICES, JOINT_COUNT, KEYPOINTS
from bcn.core.cores import usable_cores
from release import corpus, recipe
from release.batches import load_batch
from release.crops import Batch
from release.labelling import Labeller
from release.learner import Learner, apply_adamw, compute_rates
from release.loader import BatchLoader
from release.recipe import BatchSpec, Stage
from release.weights import load_weights, save_weights

WARMUP_STEPS, DECAY_FRACTION = 300, 0.8
LOG_INTERVAL_S, CHECKPOINT_INTERVAL_S = 30, 200
INFERENCE_BATCH_SIZE = 128
MAX_ERROR = 0.15  # of the crop, so that a swapped limb does not dominate a mean
LIMB_INDICES = KEYPOINTS.indices("hip", "knee", "ankle", "shoulder", "elbow", "wrist")

logger = logging.getLogger("pretrain")


def create_jobs(
    specs: Iterator[BatchSpec], stage: Stage, directories: Sequence[Path], seed: int
) -> Iterator[Callable[[], Batch]]:
    for index, spec in enumerate(specs):
        yield functools.partial(load_batch, spec, directories, stage.mixture, (seed, index))


def create_labeller(learner: Learner, loader: BatchLoader, size_px: int) -> Labeller:
    predict = functools.partial(learner.predict, jax.device_put(learner.weights))
    return Labeller(predict, loader, size_px, INFERENCE_BATCH_SIZE)


def log_validation(name: str, labeller: Labeller, data_directory: Path) -> None:
    """Logs errors on the held-out shards: in thousandths of the crop, and in mm on renders."""
    scores = {}
    for path in corpus.list_shards([data_directory / "validation"]):
        people, source = corpus.load_shard(path).people, corpus.get_source(path)
        if not len(people := people[people["person"] & (people["sampling_weight"] > 0.5)]):
            continue
        outputs = labeller.predict_people(path, people)
        errors = (
            np.linalg.norm(outputs["points_px"] - people["points_px"], axis=-1) / outputs["side_px"]
        )
        errors = 1000 * np.where(people["in_image"] == 1, errors.clip(0, MAX_ERROR), np.nan)
        scores[source] = np.nanmean(errors[:, LIMB_INDICES])
        if source == "feet":
            scores["heels and toes"] = np.nanmean(errors[:, FOOT_INDICES])
        if source == "render":
            errors_mm = np.linalg.norm(outputs["pose_3d_mm"] - people["pose_3d_mm"], axis=-1)
            scores["render mm"] = errors_mm[people["in_image"][:, :JOINT_COUNT].all(axis=1)][
                :, LIMB_INDICES
            ].mean()
    summary = ", ".join(f"{key} {value:.1f}" for key, value in scores.items())
    logger.info("Validation of %s at %d px: %s", name, labeller.size_px, summary)


def train_stage(
    learner: Learner,
    loader: BatchLoader,
    directories: Sequence[Path],
    seconds: Callable[[], float],
    output: Path,
) -> None:
    """Trains for `seconds()`, which is called once compilation ends, and saves to `output`."""
    stage = learner.stage
    functions = {spec: future.result() for spec, future in learner.gradient_functions.items()}
    rates = jax.device_put(compute_rates(learner.weights, stage))
    start, weights = jax.device_put(learner.weights), jax.tree.map(jax.numpy.array, learner.weights)
    gradients = jax.tree.map(jax.numpy.zeros_like, weights)
    moments = {path: (0 * array, 0 * array) for path, array in weights.items()}
    specs = itertools.cycle(itertools.chain(*stage.steps))
    jobs = create_jobs(specs, stage, directories, seed=len(directories))
    history: dict[str, list] = defaultdict(list)
    unfinished: deque = deque()
    duration_s, waited_s, image_count = seconds(), 0.0, 0
    started_s = logged_s = saved_s = time.monotonic()
    logger.info("Training the %s for %.0f s", output.name, duration_s)
    with closing(loader.load_batches(jobs)) as batches:
        for step, step_specs in enumerate(itertools.cycle(stage.steps), start=1):
            for index, spec in enumerate(step_specs):
                waited_s -= time.monotonic()
                batch = next(batches)
                waited_s += time.monotonic()
                seed = np.uint32(8 * step + index)
                gradients, logs = functions[spec](weights, start, gradients, batch, seed)
                history[str(spec)] = [*history[str(spec)][-9:], logs]
                image_count += spec.size * (spec.task != "lifting")
            now_s = time.monotonic()
            if (remaining := 1 - (now_s - started_s) / duration_s) <= 0:
                break
            factor = np.float32(min(step / WARMUP_STEPS, 1, remaining / DECAY_FRACTION))
            weights, moments, gradients, norm = apply_adamw(
                weights, moments, gradients, rates, factor, np.float32(step)
            )
            unfinished.append(norm)
            if len(unfinished) > 2:  # keeps the host from running ahead of the clock
                unfinished.popleft().block_until_ready()
            if now_s - logged_s > LOG_INTERVAL_S:
                message = (
                    "Step %d: %d images, %.0f a second, %.1f s waiting for data, gradient norm %.1f"
                )
                logger.info(
                    message, step, image_count, image_count / (now_s - started_s), waited_s, norm
                )
                for name, entries in jax.device_get(dict(history)).items():
                    means = (
                        f"{key.removeprefix('loss_')} {np.mean([e[key] for e in entries]):.3g}"
                        for key in entries[0]
                    )
                    logger.debug("  %s: %s", name, ", ".join(means))
                logged_s, waited_s = now_s, 0.0
            if now_s - saved_s > CHECKPOINT_INTERVAL_S and len(directories) > 1:
                save_weights(weights, output)
                saved_s = now_s
    learner.weights = weights
    save_weights(weights, output)
    logger.info("The %s trained for %d steps on %d images", output.name, step - 1, image_count)


def _log_compilation(name: str, future: Future) -> None:
    logger.info("Compiled the %s", name, exc_info=future.exception())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seconds", type=float, nargs=2, required=True)
    parser.add_argument("--workers", type=int, default=max(1, usable_cores() - 1))
    args = parser.parse_args()
    logging.basicConfig(format="%(relativeCreated)8d ms %(message)s")
    logger.setLevel(logging.DEBUG)
    end_s, data, output = (
        time.monotonic() + args.seconds[1],
        args.data_directory,
        args.output_directory,
    )
    (labelled := output / "labelled").mkdir(parents=True, exist_ok=True)
    loader, compiler = BatchLoader(args.workers), ThreadPoolExecutor(2)
    keras.utils.set_random_seed(0)

    def create_learner(name: str, config: recipe.LiftedConfig, stage: Stage) -> Learner:
        learner = Learner(config, stage, load_weights(data / name))
        examples = loader.load_batches(create_jobs(iter(stage.specs), stage, [data], seed=0))
        learner.compile(dict(zip(stage.specs, examples, strict=True)), compiler)
        for spec, future in learner.gradient_functions.items():
            future.add_done_callback(functools.partial(_log_compilation, f"{name}'s {spec}"))
        return learner

    teacher = create_learner("teacher", recipe.TEACHER_CONFIG, recipe.TEACHER_STAGE)
    student = create_learner("student", recipe.STUDENT_CONFIG, recipe.STUDENT_STAGE)
    student_px = recipe.STUDENT_CONFIG.image_px
    log_validation("the start", create_labeller(student, loader, student_px), data)
    if (output / "teacher").exists():
        teacher.weights = load_weights(output / "teacher")
    else:
        train_stage(teacher, loader, [data], lambda: args.seconds[0], output / "teacher")
    labeller = create_labeller(teacher, loader, recipe.TEACHER_CONFIG.image_px)
    log_validation("the teacher", labeller, data)
    for path in corpus.list_shards([data]):
        if corpus.get_source(path) not in ("render", "empty"):
            labeller.label_shard(path, labelled)
            count = np.count_nonzero(
                corpus.load_shard(labelled / path.name).people["sampling_weight"]
            )
            logger.info("Labelled %s: %d people", path.name, count)
    train_stage(
        student,
        loader,
        [data, labelled],
        lambda: max(end_s - time.monotonic(), 15),
        output / "student",
    )
    for size_px in (
        student_px,
        *sorted({s.image_px for s in student.stage.specs} - {0, student_px}),
    ):
        log_validation("the student", create_labeller(student, loader, size_px), data)


if __name__ == "__main__":
    main()
