"""Augmentation in worker processes, from the batches to a resumed run."""

import os
import pickle
import shutil
import signal
import sys
from contextlib import closing, suppress

import keras
import numpy as np
import pytest

from bcn.cli.main import main
from bcn.core.errors import InputError, Stopped
from bcn.core.process_pool import ProcessPool
from bcn.core.recipe import Recipe
from bcn.core.runs import open_run
from bcn.data import fresh_crops
from bcn.data.pipeline import Examples, Stream
from bcn.data.store import Dataset
from bcn.training import devices
from bcn.training.examples import Part, fresh_examples
from bcn.training.loop import fit
from tests.bcn import toys
from tests.bcn.training.worker_barrier import count_concurrent_workers

RECIPE = Recipe(steps=30, batch_size=4, optimizer="soap", precision="float32")


class BatchProbe(keras.Model):
    """A matrix whose gradient depends on the crops, the patches and the simulated keypoints."""

    def __init__(self):
        super().__init__()
        self.kernel = self.add_weight((8, 8))

    def call(self, batch):
        names = ("images", "patches", "rehearsal_observed")
        means = [keras.ops.mean(keras.ops.cast(batch[name], "float32")) for name in names]
        self.add_loss(keras.ops.sum(keras.ops.sin(self.kernel * sum(means))))
        return {}


def build_examples(*datasets):
    return fresh_examples([Part(d, np.arange(len(d))) for d in datasets], toys.LIFTED).examples


def read_batches(examples, worker_count, count, *dataset_arguments):
    with closing(Stream(examples, 7, worker_count)) as stream:
        dataset = stream.dataset(*dataset_arguments).take(count)
        return [batch for batch, _ in dataset.as_numpy_iterator()]


def train_probe(directory, dataset, worker_count, validate=None):
    with open_run(directory, "toy", RECIPE, {}) as run:
        examples = build_examples(dataset)
        fit(run, BatchProbe, examples, RECIPE, validate, input_worker_count=worker_count)
    with np.load(directory / "checkpoints/latest.npz") as archive:
        return {name: archive[name] for name in archive if name != "state.json"}


@pytest.fixture
def worker_ids(monkeypatch):
    """The process ID of the worker that served each call, for a pool of one."""
    process_ids, call_function = [], ProcessPool.call_function

    def call_and_record(pool, *arguments):
        process_ids.append(call_function(pool, os.getpid))
        return call_function(pool, *arguments)

    monkeypatch.setattr(ProcessPool, "call_function", call_and_record)
    return process_ids


def test_batches_do_not_depend_on_the_worker_count(sticks):
    examples = build_examples(sticks)
    expected = read_batches(examples, 0, 12, 10, 5, range(2), 2)
    np.testing.assert_equal(read_batches(examples, 2, 12, 10, 5, range(2), 2), expected)


def test_stream_keeps_all_workers_busy_at_once(tmp_path):
    loaded = tmp_path, 4, os.getpid()
    examples = Examples(8, lambda *_: loaded, augment=count_concurrent_workers)
    [batch] = read_batches(examples, 4, 1, 0, 1)
    assert batch["worker_count"] == 4


def test_mixed_batch_holds_the_crops_of_the_requested_samples(sticks, tmp_path):
    other = toys.stick_figures(tmp_path, subjects=["S1"], frames=range(20))
    examples, rng = build_examples(sticks, other), np.random.default_rng(0)
    batch = examples.augment(examples.load(np.array([7, 400, 3, 7]), rng), rng, rng)
    rng = np.random.default_rng(0)
    samples = [(other, 3), (sticks, 200), (other, 1), (other, 3)]
    expected = fresh_crops.stack([fresh_crops.fresh_crop(*each, 28, rng) for each in samples])
    np.testing.assert_equal({name: batch[name] for name in expected}, expected)


def test_patch_count_depends_on_the_step_alone(sticks):
    examples = build_examples(sticks)
    shards = read_batches(examples, 0, 3 * 30, 0, 3, range(3), 3)
    counts = np.reshape([shard["patches"].shape[1] for shard in shards], (30, 3))
    expected = [batch["patches"].shape[1] for batch in read_batches(examples, 0, 30, 0, 3)]
    assert counts.T.tolist() == [expected] * 3
    assert set(expected) == {6, 7, 9, 16}


def test_worker_receives_only_its_batch_and_imports_no_tensorflow(sticks):
    examples, rng = build_examples(sticks), np.random.default_rng(0)
    source = examples.load(np.arange(2), rng)
    assert len(pickle.dumps(source)) < sticks.labels.nbytes / 20
    with closing(ProcessPool(1)) as pool:
        pool.call_function(examples.augment, source, rng, rng)
        modules = pool.call_function(eval, "list(__import__('sys').modules)")
    assert "bcn.data.fresh_crops" in modules
    assert not {"tensorflow", "keras"} & set(modules)


def test_run_resumed_with_another_worker_count_ends_with_the_same_weights(sticks, tmp_path):
    def request_stop(model):
        signal.raise_signal(signal.SIGTERM)
        return 0.0

    with pytest.raises(Stopped, match="at step 4"):
        train_probe(tmp_path / "resumed", sticks, 1, request_stop)
    resumed = train_probe(tmp_path / "resumed", sticks, 2)
    np.testing.assert_equal(resumed, train_probe(tmp_path / "uninterrupted", sticks, 0))


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_fit_raises_a_worker_s_error_and_stops_the_worker(sticks, tmp_path, worker_ids):
    dataset = Dataset(shutil.copytree(sticks.folder, tmp_path / "dataset"))
    for clip in dataset.clips[1:]:  # The first sample is read in this process, for its shapes.
        (dataset.folder / f"clips/{clip.file_stem}.jpegs").write_bytes(b"")
    with pytest.raises(InputError, match=r"\.jpegs is damaged") as raised:
        train_probe(tmp_path / "run", dataset, 1)
    assert "in fresh_crop" in str(raised.value.__cause__)
    with pytest.raises(ProcessLookupError):
        os.kill(worker_ids[0], 0)


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_fit_reports_a_killed_worker(sticks, tmp_path, worker_ids):
    def kill_worker(model):
        with suppress(ProcessLookupError):  # Prefetched batches may last until a second call.
            os.kill(worker_ids[0], signal.SIGKILL)
        return 0.0

    with pytest.raises(ChildProcessError, match=r"killed by signal 9.*--input-workers"):
        train_probe(tmp_path, sticks, 1, kill_worker)


@pytest.mark.parametrize(
    ("has_gpu", "core_count", "expected"),
    [(False, 2, 1), (False, 16, 4), (True, 1, 1), (True, 16, 15), (True, 96, 32)],
)
def test_default_worker_count_follows_the_hardware(has_gpu, core_count, expected, monkeypatch):
    monkeypatch.setattr(devices, "has_gpu", lambda: has_gpu)
    monkeypatch.setattr(devices, "usable_cores", lambda at_most: min(core_count, at_most))
    assert devices.choose_input_worker_count() == expected


def test_train_command_rejects_a_negative_worker_count(capsys):
    assert main(["train", "--input-workers=-1"]) == 2
    assert "--input-workers must be from 0 to 256, not -1" in capsys.readouterr().err
