import itertools
import json
import signal
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bcn.core import settings
from bcn.core.errors import InputError, Stopped
from bcn.core.recipe import Recipe
from bcn.core.runs import Run, open_run
from bcn.data.pipeline import Examples, Stream
from bcn.training.loop import fit
from bcn.training.optimizer import Optimizer
from bcn.training.state import State
from bcn.training.step import TrainingStep

RECIPE = Recipe(steps=10, batch_size=4, learning_rate=0.1, checkpoint_seconds=0)
ONES = Examples(40, lambda indices, _: {"x": np.ones(len(indices), "float32")})


class Slope(keras.Model):
    """Its one weight falls by the learning rate at each step."""

    def __init__(self):
        super().__init__()
        self.weight = self.add_weight((), "zeros", autocast=False)

    def call(self, batch):
        self.add_loss(self.weight * keras.ops.mean(batch["x"]))
        return {}


def fit_slope(folder, examples=ONES, recipe=RECIPE, validate=None):
    with open_run(folder, "toy", recipe, {"name": "ones"}) as run:
        return float(fit(run, Slope, examples, recipe, validate).weight.numpy())


def spoilt_after(count, spoil):
    late = Stream(ONES, RECIPE.seed).indices(count, 40 - count)

    def load(indices, rng):
        is_late = len(indices) > 1 and np.isin(indices, late).any()
        return spoil(ONES.load(indices, rng)) if is_late else ONES.load(indices, rng)

    return Examples(40, load)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_checkpoint(tmp_path):
    with pytest.raises(InputError, match="not finite at step 4"):
        fit_slope(tmp_path, spoilt_after(12, lambda batch: {"x": batch["x"] * np.nan}))
    with np.load(tmp_path / "checkpoints/latest.npz") as archive:
        assert json.loads(archive["state.json"])["step"] == 3
        assert archive["weights/weight"] == pytest.approx(-0.3, abs=1e-4)


def test_logs_are_read_in_batches_and_divergence_is_still_dated(tmp_path, monkeypatch):
    reads, read = [], TrainingStep.read
    monkeypatch.setattr(TrainingStep, "read", lambda s, logs: reads.append(logs) or read(s, logs))
    recipe = Recipe(steps=100_000, batch_size=1)
    spoilt = Stream(Examples(99, None), recipe.seed).indices(44, 1)
    examples = Examples(99, lambda rows, _: {"x": np.where(rows == spoilt, np.nan, 1).astype("f4")})
    with pytest.raises(InputError, match="not finite at step 45"):
        fit_slope(tmp_path, examples, recipe)
    assert list(map(len, reads)) == [20, 20, 20]


def test_a_signal_saves_and_raises_without_ending_the_process(tmp_path):
    def interrupt(model):
        signal.raise_signal(signal.SIGTERM)
        return 0.0

    with pytest.raises(Stopped, match="The same command resumes") as stop:
        fit_slope(tmp_path, validate=interrupt)
    assert stop.value.status == 128 + signal.SIGTERM
    assert (tmp_path / "checkpoints/latest.npz").exists()


def test_an_error_in_the_pipeline_reaches_the_user_as_it_was_raised(tmp_path):
    def fail(batch):
        raise InputError("that file is damaged")

    with pytest.raises(InputError, match=r"^that file is damaged$"):
        fit_slope(tmp_path, spoilt_after(12, fail))


def test_the_weights_with_the_best_validation_score_are_kept(tmp_path):
    kept = fit_slope(tmp_path, validate=lambda model: abs(model.weight.numpy() + 0.4))
    assert kept == pytest.approx(-0.4, abs=1e-3)


def test_tensorboard_reads_the_logs(tmp_path):
    fit_slope(tmp_path)
    losses = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("loss")
    assert [event.step for event in losses] == list(range(1, 11))
    assert [event.value for event in losses] == pytest.approx(-0.1 * np.arange(10), abs=1e-3)


def test_a_different_config_or_dataset_is_refused_with_the_difference(tmp_path):
    with open_run(tmp_path, "toy", replace(RECIPE, seed=1), {"name": "failed before a checkpoint"}):
        pass
    fit_slope(tmp_path)
    with (
        pytest.raises(InputError, match=r"steps is 10 there and 20 here; dataset\.name is 'ones'"),
        open_run(tmp_path, "toy", replace(RECIPE, steps=20), {"name": "twos"}),
    ):
        pass


def test_a_run_has_one_writer_and_never_takes_over_other_files(tmp_path):
    with (
        open_run(tmp_path / "run", "toy", RECIPE, {}),
        pytest.raises(InputError, match="Another process"),
        open_run(tmp_path / "run", "toy", RECIPE, {}),
    ):
        pass
    with pytest.raises(InputError, match="is not a run"), open_run(tmp_path, "toy", RECIPE, {}):
        pass


def test_a_run_from_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade bcn"):
        Run.load(tmp_path, "toy")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("steps=0", "greater than 0"), ("step=1", "no setting"), ("steps", "NAME=VALUE")],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        settings.override(RECIPE, {}, [assignment])


@pytest.mark.parametrize(
    ("recipe", "reference"),
    [
        (
            Recipe(weight_decay=0.1, clip_norm=1.0),
            lambda: keras.optimizers.AdamW(0.01, 0.1, epsilon=1e-8, global_clipnorm=1.0),
        ),
        (Recipe(optimizer="sgd"), lambda: keras.optimizers.SGD(0.01, momentum=0.9)),
    ],
)
def test_updates_match_keras_optimisers(recipe, reference):
    start, *gradients = np.random.default_rng(0).normal(size=(6, 3, 3)).astype("float32")
    ours, theirs, reference = tf.Variable(start), keras.Variable(start), reference()
    optimizer = Optimizer([ours], recipe)
    for step, gradient in enumerate(map(tf.constant, gradients)):
        optimizer.apply([gradient], tf.constant(0.01), tf.constant(step))
        reference.apply([gradient], [theirs])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)


def test_the_batch_grows_tenfold_at_each_plateau():
    recipe, state = Recipe(batch_size=20, batch_growth=True, plateau_steps=2), State(batch_size=1)
    sizes = []
    for loss in [9, 9, 5, 5, 5, 5, 4, 4, 6, 6, 7, 7, 8, 8]:
        state.advance()
        state.record({"loss": loss})
        state.grow_batch_at_plateau(recipe)
        sizes.append(state.batch_size)
    assert sizes == [1] * 5 + [10] * 4 + [20] * 5


def test_shards_cover_each_epoch_once_from_any_position():
    stream = Stream(Examples(10, lambda indices, _: {"index": indices}), seed=3)
    shards = list(itertools.islice(stream.dataset(0, 5, range(2), 2).as_numpy_iterator(), 8))
    order = np.concatenate([batch["index"] for batch, _ in shards])
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert order[:10].tolist() != order[10:].tolist()
    assert [share for _, share in shards[:2]] == pytest.approx([0.6, 0.4])
    np.testing.assert_array_equal(stream.indices(7, 6), order[7:13])
