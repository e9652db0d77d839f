"""What a released version wrote must open in every later one. Never regenerate `stored`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from bcn.cli.main import main
from bcn.core.errors import Stopped
from bcn.core.files import read_json
from bcn.data.fresh_crops import fresh_crop
from bcn.data.store import Dataset
from bcn.model_card import ModelCard
from bcn.trained import TrainedModel
from bcn.training import checkpoint
from bcn.training.pose import train

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())
FIRST, SECOND = RELEASES[:2]
UNFINISHED = [
    pytest.param(release, name, command, id=name)
    for release in RELEASES
    for name, command in json.loads((release / "unfinished/commands.json").read_text()).items()
]


def assert_predicts_as_it_did(release, run):
    model, dataset = TrainedModel.load(run), Dataset(release / "dataset")
    poses = model.network(dataset.images([0, 35], 8))["pose_3d_mm"]
    np.testing.assert_allclose(poses, np.load(release / "pose_3d_mm.npy"), atol=0.05)
    assert len(model.calibration.factors) == 17


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_datasets_models_and_checkpoints_still_open(release, tmp_path, capsys):
    assert_predicts_as_it_did(release, release / "run")

    run = shutil.copytree(release / "run", tmp_path / "run")
    config = ModelCard.read(run).config
    for name in ("metrics.json", "model.keras"):
        (run / name).unlink()
    train(run, config, Dataset(release / "dataset"), None)
    assert "Resuming" in capsys.readouterr().out
    assert_predicts_as_it_did(release, run)


def test_a_modern_model_gives_what_it_gave():
    network = TrainedModel.load(FIRST / "modern").network
    outputs = network(Dataset(FIRST / "dataset").images([0, 35], 8))
    for name, expected in np.load(FIRST / "modern/outputs.npz").items():
        np.testing.assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-3, err_msg=name)


def stop_at_first_checkpoint(monkeypatch):
    """Ends the command as SIGTERM would: what follows training is slow, and tested elsewhere."""
    save = checkpoint.save

    def save_and_stop(path, variables, state):
        save(path, variables, state)
        if path.name == "latest.npz":
            raise Stopped("Saved.", 143)

    monkeypatch.setattr(checkpoint, "save", save_and_stop)


@pytest.mark.parametrize(("release", "name", "command"), UNFINISHED)
def test_the_same_command_resumes_an_unfinished_run(
    release, name, command, tmp_path, monkeypatch, capsys
):
    """Each was stopped at step 3 of 6. `resumed` holds what its own version made of the rest."""
    runs = shutil.copytree(release / "unfinished/runs", tmp_path / "runs")
    shutil.copytree(release / "dataset", tmp_path / "dataset")
    for path in runs.glob(f"{name}-*/run.json") if name not in ("paper", "modern") else ():
        fields = json.loads(path.read_text())
        del fields["dataset"]["fingerprint"]  # generated data's last bits vary with the processor
        path.write_text(json.dumps(fields))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BCN_BACKBONE", str(FIRST / "backbone"))
    stop_at_first_checkpoint(monkeypatch)
    folders = set(runs.iterdir())
    assert main(command.split()) == 143
    assert set(runs.iterdir()) == folders
    [folder] = re.findall(r"Resuming (.*) from step 3", capsys.readouterr().out)
    with np.load(Path(folder, "checkpoints/latest.npz")) as archive:
        assert json.loads(archive["state.json"])["step"] == 6
        ours = [archive[entry] for entry in archive if entry != "state.json"]
    if (path := release / f"resumed/{name}.npz").exists():
        theirs = [array for entry, array in np.load(path).items() if entry != "state.json"]
        for actual, expected in zip(ours, theirs, strict=True):
            # Adam turns a gradient that is only rounding error into a step of the learning rate.
            np.testing.assert_allclose(actual, expected, rtol=1e-2, atol=2e-3)
        assert np.median([np.abs(a - b).max() for a, b in zip(ours, theirs, strict=True)]) < 1e-5


def test_stored_photos_with_2d_labels_give_augmented_crops():
    dataset = Dataset(SECOND / "photos")
    assert len(dataset.labels) == 4 and not dataset.labels["has_3d"].any()
    assert dataset.surroundings(0)[1] == 2
    sample = fresh_crop(dataset, 0, 32, np.random.default_rng(0))
    assert sample["images"].any() and (sample["weight_2d"] == 1).sum() == 13


def test_killed_prediction_keeps_its_journal_s_poses_and_resumes(tmp_path, monkeypatch):
    """a.jpg is in poses.json, b.jpg only in the journal, and c.jpg was not begun."""
    for name in ("images", "poses"):
        shutil.copytree(SECOND / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    journal = map(json.loads, Path("poses/.poses-journal").read_text().splitlines())
    expected = read_json(Path("poses/poses.json"))["poses"] + [e for e in journal if "frame" in e]
    assert main(["predict", "images/c.jpg", "--no-pictures", "--out=poses"]) == 0
    *stored, added = read_json(Path("poses/poses.json"))["poses"]
    assert stored == expected and len(stored) == 2
    assert added["file"] == "images/c.jpg" and added["person_found"]
    assert len(Path("poses/poses.csv").read_text().splitlines()) == 4


def test_motion_replaces_a_stored_directory_and_keeps_its_fields(tmp_path):
    stored = SECOND / "motion/person_0"
    replaced = shutil.copytree(stored, tmp_path / "person_0")
    assert main(["motion", str(SECOND / "clip.mp4"), f"--out={tmp_path}"]) == 0
    assert {path.name for path in replaced.iterdir()} >= {path.name for path in stored.iterdir()}
    assert read_json(replaced / "summary.json").keys() >= read_json(stored / "summary.json").keys()
    before, after = ((each / "angles.csv").read_text().splitlines() for each in (stored, replaced))
    assert after[0].startswith(before[0]) and len(after) == len(before)
