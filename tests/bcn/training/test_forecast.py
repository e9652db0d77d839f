"""What `bcn tables` says before it starts, and what it refuses."""

import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bcn.cli.main import main
from bcn.config import PoseConfig
from bcn.core.recipe import Recipe
from bcn.core.runs import LATEST_CHECKPOINT, Run
from bcn.data.prepare.survey import Survey
from bcn.training import checkpoint
from bcn.training.forecast import Forecast, in_words
from bcn.training.pace import Pace, measure_pace
from tests.bcn import toys
from tests.data import layouts
from tests.data.scene import VIEWS

PACE = Pace(0.0, 0.025, 0.025, checkpoint_bytes=1_800_000_000, model_bytes=600_000_000)
RECIPE = Recipe(epochs=50, batch_size=20)
DATA = Survey(["S1"], training_frames=312_000, test_frames=Counter({1: 110_000}))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BCN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def leave_free(monkeypatch, free_bytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))


def test_only_what_is_left_is_counted(tmp_path):
    finished, halfway, new = folders = [tmp_path / name for name in "abc"]
    (halfway / LATEST_CHECKPOINT).parent.mkdir(parents=True)
    checkpoint.save(halfway / LATEST_CHECKPOINT, {}, {"position": 25 * 312_000})
    finished.mkdir()
    (finished / "metrics.json").touch()
    forecast = Forecast.of(PACE, RECIPE, DATA, new.parent, folders, 0)
    assert forecast.seconds["training"] == pytest.approx(75 * 312_000 * 0.025)
    assert forecast.most_bytes == {tmp_path: 2 * 1.8e9 + 2 * 0.6e9}
    assert "2 runs will take about 6.8 days here: 6.8 days of training" in forecast.describe()


def test_a_growing_batch_gives_a_range(tmp_path):
    forecast = Forecast.of(replace(PACE, first_image_s=0.25), RECIPE, DATA, tmp_path, [None], 0)
    assert "about 4.5 days" in forecast.describe() and "to 45.1 days" in forecast.describe()


def test_needs_on_one_disk_are_added(tmp_path, monkeypatch):
    data = replace(DATA, prepared_bytes=10.5e9)
    forecast = Forecast.of(PACE, RECIPE, data, tmp_path / "runs", [None] * 3, 0)
    leave_free(monkeypatch, 15e9)
    assert "up to 19.5 GB" in forecast.describe()
    assert "4.5 GB too small" in forecast.lack_of_space()
    leave_free(monkeypatch, 20e9)
    assert not forecast.lack_of_space()


def test_times_in_words():
    words = ["1 second", "119 seconds", "2.0 minutes", "47.0 hours", "2.5 days"]
    assert list(map(in_words, [1.2, 119, 120, 47 * 3600, 60 * 3600])) == words


def test_the_trial_knows_the_size_of_a_real_run(tiny_run):
    pace = measure_pace(Run.load(tiny_run, "pose").config_as(PoseConfig))
    with np.load(tiny_run / LATEST_CHECKPOINT) as stored:
        assert pace.checkpoint_bytes == sum(stored[n].nbytes for n in stored if "/" in n)
        weights_bytes = sum(stored[n].nbytes for n in stored if n.startswith("weights/"))
    assert weights_bytes < pace.model_bytes < 2 * weights_bytes


def test_a_disk_that_is_too_small_is_refused(tiny_command, tmp_path, monkeypatch, capsys):
    leave_free(monkeypatch, 1000)
    assert main(["tables", *tiny_command]) == 2
    assert "The disk that holds runs is" in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def test_raw_data_is_foretold_before_it_is_prepared(tmp_path, capsys):
    source = layouts.write_mmpose(tmp_path / "source")
    options = [f"--data={source}", "--seeds=2", "--batch-growth", "--forecast"]
    assert main(["tables", *toys.TINY, *options]) == 0
    output = capsys.readouterr().out
    for words in ("lacks S5, S6, S8", "6 runs will take", "the batch grows", "cache and runs"):
        assert words in output
    assert not [*tmp_path.glob("r*"), *tmp_path.glob("cache/prepared/*")]


@pytest.mark.parametrize(
    ("views", "reason"), [(VIEWS[:4], "tests S11, whose"), (VIEWS[3:], "only test subjects")]
)
def test_unfit_raw_data_is_refused_before_it_is_prepared(views, reason, tmp_path, capsys):
    source = layouts.write_mmpose(tmp_path / "source", views)
    assert main(["tables", *toys.TINY, f"--data={source}"]) == 2
    output = capsys.readouterr()
    assert reason in output.err and "Preparing" not in output.out
