"""Run folders and the cache: what is found again, and what is left alone."""

import json
import os
import pwd
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from bcn.config import PoseConfig, preset
from bcn.core import settings
from bcn.core.errors import InputError
from bcn.core.files import cache_folder, cached, read_json
from bcn.core.recipe import Recipe
from bcn.core.runs import Run, open_run
from bcn.data.store import Dataset
from bcn.training.folders import config_as_started, default_folder

STORED = Path(__file__).parents[1] / "stored/format-1"


def start(folder, config, task="pose", **facts):
    with open_run(folder, task, config, facts):
        (folder / "latest.npz").touch()


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "text", ['{"name": "theirs"}', '{"format_version": 1, "loss": 3}', "[]", "not JSON", ""]
)
def test_another_tool_s_run_is_left_as_it_is(text, tmp_path):
    (tmp_path / "run.json").write_text(text)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="Choose another --out"):
        start(tmp_path, Recipe())
    assert contents(tmp_path) == before


def test_a_model_copied_without_its_checkpoints_is_not_taken_over(tmp_path):
    for name in ("run.json", "model.keras"):
        shutil.copy(STORED / "run" / name, tmp_path)
    with pytest.raises(InputError, match="holds a different run"):
        start(tmp_path, preset("demo"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda fields: fields.pop("config"),
        lambda fields: fields.update(dataset=[]),
        lambda fields: fields.update(task=None),
        lambda fields: fields["config"].pop("recipe"),
        lambda fields: fields["config"]["recipe"].update(steps="many"),
        lambda fields: fields["dataset"].pop("trained_subjects"),
        lambda fields: fields["dataset"].update(trained_subjects="S1"),
    ],
)
def test_a_damaged_run_json_is_named(damage, tmp_path):
    fields = read_json(STORED / "run/run.json")
    damage(fields)
    (tmp_path / "run.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match=r"run\.json is damaged: .{10,150}$"):
        run = Run.load(tmp_path, "pose")
        run.config_as(PoseConfig), run.dataset["trained_subjects"]


def test_a_new_setting_matters_only_away_from_its_default(tmp_path):
    @dataclass(frozen=True)
    class Later(Recipe):
        novelty: int = 0

    start(tmp_path, Recipe(), "toy")
    with pytest.raises(InputError, match="novelty is 0 there and 1 here"):
        start(tmp_path, Later(novelty=1), "toy")
    start(tmp_path, Later(), "toy")


def test_the_renamed_setting_is_refused_with_its_new_name():
    with pytest.raises(InputError, match=r"network\.axes"):
        settings.override(preset("demo"), {}, ["network.frame=camera"])


def test_epochs_overrule_a_presets_steps_but_not_the_commands():
    def samples(**changes):
        recipe = settings.override(preset("demo"), changes, ["recipe.epochs=2"]).recipe
        return recipe.total_samples(example_count=320)

    assert (samples(), samples(**{"recipe.steps": 3})) == (640, 3 * 32)


def test_each_config_and_dataset_has_a_folder_of_its_own(tmp_path):
    demo, dataset = preset("demo"), Dataset(STORED / "dataset").fingerprint
    longer, hastier = (
        settings.override(demo, {f"recipe.{name}": 9}) for name in ("steps", "checkpoint_seconds")
    )
    assert default_folder(tmp_path, demo, None) == tmp_path / "demo-III"
    start(tmp_path / "demo-III", longer, path=None)  # as if the preset had changed since
    assert default_folder(tmp_path, longer, None) == tmp_path / "demo-III"
    cases = [(longer, None), (demo, None), (demo, dataset), (longer, dataset)]
    assert len({default_folder(tmp_path, *case) for case in cases}) == 4
    assert default_folder(tmp_path, hastier, dataset) == default_folder(tmp_path, demo, dataset)


def test_only_the_command_that_started_a_run_gets_its_earlier_preset(tmp_path):
    runs, dataset = STORED / "unfinished/runs", Dataset(STORED / "dataset").fingerprint
    [folder] = runs.glob("modern-*")
    words = read_json(STORED / "unfinished/commands.json")["modern"].split()
    options = [word.removeprefix("--set=") for word in words if word.startswith("--set=")]
    options += ["recipe.steps=6", "recipe.batch_size=4"]

    def resumes(options, dataset=dataset, out=None):
        asked = settings.override(preset("modern"), {}, options)
        given = [option.partition("=")[0] for option in options]
        config = config_as_started(asked, given, dataset, out, runs)
        assert config in (asked, Run.load(folder, "pose").config_as(PoseConfig))
        return config != asked and default_folder(runs, config, dataset) == folder

    assert resumes(options) and resumes(options, out=folder)
    assert not resumes(options, out=tmp_path) and not resumes(options, dataset=None)
    assert not resumes(options[:-1]) and not resumes([*options, "recipe.seed=1"])


def test_a_cache_entry_is_made_once_repaired_and_read_without_writing(tmp_path, monkeypatch):
    monkeypatch.setenv("BCN_CACHE", str(tmp_path))
    made = []

    def entry(name):
        def make(folder):
            made.append((folder / "value").write_text("7"))

        return cached(name, lambda folder: read_json(folder / "value"), make)

    assert (entry("a"), entry("a"), len(made)) == (7, 7, 1)
    (tmp_path / "a/value").write_text("{")
    assert (entry("a"), len(made)) == (7, 2)
    (tmp_path / "a/.lock").unlink(missing_ok=True)
    (tmp_path / "a/.lock").mkdir()  # which cannot be locked
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # chmod does not hold root back
    assert entry("a") == 7
    with pytest.raises(InputError, match="BCN_CACHE"):
        entry("b")


def test_with_no_home_the_cache_asks_for_a_place(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "BCN_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(InputError, match="BCN_CACHE"):
        cache_folder()
