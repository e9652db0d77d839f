"""The training loop: resuming, checkpoints, signals, validation and logs."""

import dataclasses
import gc
import math
import signal
import time
from collections.abc import Callable
from contextlib import closing

import keras
import tensorflow as tf

from bcn.core.errors import InputError, Stopped
from bcn.core.progress import Progress
from bcn.core.recipe import Recipe
from bcn.core.runs import LATEST_CHECKPOINT, Run, is_chief, tf_config
from bcn.core.signals import deferred_signals
from bcn.data.pipeline import Examples, Stream
from bcn.training import checkpoint, devices
from bcn.training.logs import Logs, draw_curves
from bcn.training.state import State
from bcn.training.step import TrainingStep, build_on

HISTORY_ROWS = 200
READ_STEPS = 20  # Reading a log waits for the device, so logs are read this many at a time.

Validate = Callable[[keras.Model], float]


def fit(
    run: Run,
    build_model: Callable[[], keras.Model],
    examples: Examples,
    recipe: Recipe,
    validate: Validate | None = None,
    initialise: Callable[[keras.Model], None] | None = None,
    input_worker_count: int | None = None,
) -> keras.Model:
    """Trains from the run's checkpoint, or from the start, and gives the model in float32.

    Args:
        build_model: Creates the model; see `TrainingStep` for how it is called.
        validate: Scores the model on held-out data. The weights with the lowest score are kept.
        initialise: Gives the model its first weights, where they are not random.
        input_worker_count: The processes for `examples.augment`; by default, from the hardware.

    Raises:
        Stopped: After a signal, once saved. In a cluster, also on all but the chief at the end.
    """
    print(f"Computing on {devices.describe(recipe.precision)}.", flush=True)
    if input_worker_count is None:
        input_worker_count = devices.choose_input_worker_count()
    stream = Stream(examples, recipe.seed, input_worker_count)
    loop = _Loop(run, TrainingStep(build_model, stream, recipe), validate)
    if initialise and loop.state.step == 0:
        initialise(loop.step.model)
    with closing(stream), devices.arithmetic_scope(recipe.precision):
        loop.run_to_end()
    if not is_chief():
        raise Stopped("This worker is done. The chief saves the run.", 0)
    print(
        f"Trained and saved, at step {loop.state.step}. If stopped now, the same command finishes.",
        flush=True,
    )
    draw_curves(loop.state.history, run.folder / "loss_curves.png")
    kept = loop.latest_path if loop.state.best_score is None else loop.best_path
    del loop  # The optimiser's memory is needed for the copy below.
    gc.collect()
    with devices.precision_scope("float32"):
        model = build_on(build_model, stream)
    checkpoint.restore(kept, checkpoint.weights_of(model))
    return model


class _Loop:
    def __init__(self, run: Run, step: TrainingStep, validate: Validate | None) -> None:
        self.step, self.recipe, self.validate = step, step.recipe, validate
        self.total = self.recipe.total_samples(step.stream.examples.count)
        self.latest_path = run.folder / LATEST_CHECKPOINT
        self.best_path = self.latest_path.with_name("best.npz")
        self.logs = Logs(run.folder / "logs") if is_chief() else None
        self.unread: list[tuple[tf.Tensor, float]] = []  # each step's logs and learning rate
        self.state = State(batch_size=1 if self.recipe.batch_growth else self.recipe.batch_size)
        if self.latest_path.exists():
            self.state = State(**checkpoint.restore(self.latest_path, step.variables))
            print(f"Resuming {run.folder} from step {self.state.step}.", flush=True)
        if not step.workers_agree(self.state.step):
            raise InputError("The workers see different checkpoints. Put --out on a shared disk.")

    def run_to_end(self) -> None:
        try:
            with deferred_signals() as signals, devices.explaining_lack_of_memory():
                self._train(signals)
        except FloatingPointError as error:
            step = error.args[0] if error.args else self.state.step
            kept = "The last good checkpoint is kept. " if self.latest_path.exists() else ""
            raise InputError(
                f"Training diverged: the loss or a weight is not finite at step {step}."
                f"\n{kept}Try a lower --learning-rate, with another --out."
            ) from None
        except (tf.errors.UnavailableError, tf.errors.AbortedError):
            raise InputError("A worker was lost. Restart all of them to resume.") from None
        if self.state.position < self.total:
            raise Stopped(
                f"Stopped and saved at step {self.state.step}. The same command resumes.",
                128 + (signals[0] if signals else signal.SIGTERM),
            )

    def _train(self, signals: list[int]) -> None:
        state, full_batch = self.state, self.recipe.batch_size
        batches = self.step.batches(state.position, state.batch_size)
        saved_s = tick_s = time.monotonic()
        stop, note, alone = False, "", not tf_config()
        with Progress("Training", self.total // full_batch, state.position // full_batch) as bar:
            while state.position < self.total and not stop:
                rate = self.recipe.rate_at((state.position + state.batch_size / 2) / self.total)
                self.unread.append((self.step(batches, state.step, rate, bool(signals)), rate))
                state.advance()
                # Workers must stop at the same step, so they go by what they have told each other.
                stop = alone and bool(signals)
                if state.step % READ_STEPS == 0 or state.ends_a_window(self.recipe):
                    stop |= self._read_logs()
                state.seconds += (now_s := time.monotonic()) - tick_s
                tick_s = now_s
                note = self._log_and_validate() or note
                if state.grow_batch_at_plateau(self.recipe):
                    batches = self.step.batches(state.position, state.batch_size)
                due = now_s - saved_s >= self.recipe.checkpoint_seconds
                if due or stop or state.position >= self.total:
                    self._save()
                    saved_s = time.monotonic()
                bar.update(state.position // full_batch, note)

    def _read_logs(self) -> bool:
        """Records the steps since the last call, and says whether a worker has asked to stop."""
        if not self.unread:
            return False
        tensors, rates = zip(*self.unread, strict=True)
        self.unread, stop = [], False
        steps = range(self.state.step - len(rates) + 1, self.state.step + 1)
        for step, logs, rate in zip(steps, self.step.read(tensors), rates, strict=True):
            if not math.isfinite(logs["loss"]):
                raise FloatingPointError(step)
            stop = bool(logs.pop("stop"))
            self.state.record({**logs, "learning_rate": rate})
        return stop

    def _completes_one_of(self, parts: int) -> bool:
        """Whether the last step crossed a boundary between `parts` equal parts of the training."""
        after = self.state.position
        return after * parts // self.total > (after - self.state.batch_size) * parts // self.total

    def _log_and_validate(self) -> str | None:
        state, scores = self.state, {}
        validate = self.validate if self._completes_one_of(self.recipe.validations) else None
        if self.logs is None or not (validate or self._completes_one_of(HISTORY_ROWS)):
            return None
        self._read_logs()
        if validate:
            score = scores["validation"] = float(validate(self.step.model))
            if state.best_score is None or score < state.best_score:
                state.best_score = score
                weights = checkpoint.weights_of(self.step.model)
                checkpoint.save(self.best_path, weights, {"step": state.step})
        row = state.close_row(**scores)
        self.logs.add(row)
        note = f"loss {row['loss']:.4g}"
        if "error_mm" in row:
            note += f", error {row['error_mm']:.0f} mm"
        return note + ("" if state.best_score is None else f", validation {state.best_score:.4g}")

    def _save(self) -> None:
        self._read_logs()
        if self.logs is not None:
            checkpoint.save(self.latest_path, self.step.variables, dataclasses.asdict(self.state))
            self.logs.write(self.state.history)
